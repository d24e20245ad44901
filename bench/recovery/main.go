// Package recovery times how long a node between two leaves takes to recover from an
// event, with the embedded speaker and with FRR. Each speaker is called an arm.
package recovery

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/bench/report"
	"ovn-bgp-agent/test/lab"
	"ovn-bgp-agent/test/lab/fabric"
)

// A plan says what to measure. It enters the lab as JSON.
type plan struct {
	Arms      []fabric.Speaker `json:"arms"`
	Sessions  []string         `json:"sessions"`
	Scenarios []string         `json:"scenarios"`
	Rounds    int              `json:"rounds"`
	Listen    bool             `json:"listen"`
	Cutoff    time.Duration    `json:"cutoff"`
	Release   lab.Release      `json:"release"`
}

type options struct {
	launch.Options
	plan
}

func parseOptions(args []string) (options, error) {
	var o options
	var sessionNames, scenarioNames []string
	for _, session := range fabric.Sessions {
		sessionNames = append(sessionNames, session.String())
	}
	for _, s := range scenarios {
		scenarioNames = append(scenarioNames, s.name)
	}
	o.Arms = []fabric.Speaker{fabric.Embedded, fabric.FRR}
	o.Sessions = []string{"unnumbered-bfd", "ipv4"}

	flags := launch.NewFlagSet("recovery", "Times the recovery from events on an uplink or a leaf, beside FRR.")
	flags.Var(launch.List[fabric.Speaker]{Chosen: &o.Arms, All: []fabric.Speaker{fabric.Embedded, fabric.Released, fabric.FRR}},
		"arms", "the speakers; there is also released")
	flags.Var(launch.List[string]{Chosen: &o.Sessions, All: sessionNames},
		"sessions", "the kinds of session: unnumbered, ipv4 or ipv6, each also with -bfd")
	flags.Var(launch.SomeOf(&o.Scenarios, scenarioNames), "measure", "the groups of events")
	flags.IntVar(&o.Rounds, "rounds", 5, "times that each event happens")
	flags.BoolVar(&o.Listen, "listen", true, "have the embedded speaker accept connections too, as FRR does")
	flags.DurationVar(&o.Cutoff, "cutoff", 15*time.Second, "how long to wait for a recovery")
	launch.AddReleaseFlag(flags, &o.Release)
	err := o.Parse(flags, args)
	if err != nil {
		return o, err
	}
	if o.Rounds < 1 || o.Rounds > 100 {
		return o, fmt.Errorf("--rounds: %d is not between 1 and 100", o.Rounds)
	}
	if o.Cutoff <= 0 {
		return o, fmt.Errorf("--cutoff: %v is not positive", o.Cutoff)
	}
	if slices.Contains(o.Arms, fabric.Released) {
		return o, o.CheckRelease(o.Release)
	}
	return o, nil
}

// Main runs the benchmark.
func Main(args []string) error {
	launch.ServeInLab(carryOut)
	o, err := parseOptions(args)
	if err != nil {
		return err
	}
	r, err := launch.Measure[results](o.Options, "recovery", o.plan, lab.WithKernel(lab.HostKernel))
	if err != nil {
		return err
	}
	o.Print(r.tables()...)
	return o.Save("recovery.json", r)
}

// carryOut runs in the lab. The trials run side by side, since they mostly wait for timers.
// Each round has new sites, so that no router suffers for long from an earlier event.
func carryOut(t lab.T, p plan) (r results) {
	var trials []*trial
	for _, session := range fabric.Sessions {
		for _, arm := range p.Arms {
			if slices.Contains(p.Sessions, session.String()) {
				trials = append(trials, &trial{t: t, plan: p, arm: arm, session: session})
			}
		}
	}
	progress := report.NewProgress(os.Stderr, p.Rounds)
	for range p.Rounds {
		progress.Step("a round of all events")
		sideBySide(trials, (*trial).replaceSite)
		sideBySide(trials, (*trial).playRound)
	}
	for _, tr := range trials {
		r = append(r, tr.results...)
	}
	return r
}

func sideBySide(trials []*trial, do func(*trial)) {
	var calls []func()
	for _, tr := range trials {
		calls = append(calls, func() { do(tr) })
	}
	lab.Parallel(calls...)
}

// A trial measures one arm with one kind of session.
type trial struct {
	plan
	t       lab.T
	arm     fabric.Speaker
	session fabric.Session
	site    *fabric.Site
	results results
}

const (
	// steady is how long all must stay right for a recovery to count.
	steady = 300 * time.Millisecond
	// bfdPatience is how long BFD may take to come up after BGP has.
	bfdPatience = 5 * time.Second
)

// replaceSite builds a new site, and waits until it works.
func (tr *trial) replaceSite() {
	if tr.site != nil {
		tr.site.Close()
	}
	spec := fabric.Spec{Sessions: [2]fabric.Session{tr.session, tr.session}, Listen: tr.Listen, Release: tr.Release}
	tr.site = fabric.New(tr.t, tr.arm, spec)
	_, err := tr.site.Settle(steady, time.Minute)
	if err == nil {
		err = tr.site.WaitBFD(time.Minute)
	}
	if err != nil {
		tr.t.Fatalf("%s, %v: the site did not come up: %v\n%s", tr.arm, tr.session, err, tr.site.Describe())
	}
}

func (tr *trial) playRound() {
	for _, s := range scenarios {
		if slices.Contains(tr.Scenarios, s.name) {
			tr.play(s)
		}
	}
}

// play takes the steps of a scenario. If the site does not recover, a new one takes its place.
func (tr *trial) play(s scenario) {
	// Without BFD, a later event would be timed by the hold timer.
	if err := tr.site.WaitBFD(bfdPatience); err != nil {
		tr.t.Logf("%s, %v: %v, so a new site takes the events of %q", tr.arm, tr.session, err, s.name)
		tr.replaceSite()
	}
	for _, st := range s.steps {
		if !tr.site.Possible(st.event) {
			continue
		}
		// Without this, each event would meet the routers' timers in the same phase in every round.
		time.Sleep(rand.N(steady))
		happened := tr.site.Apply(st.event)
		recovered, err := tr.site.Settle(steady, tr.Cutoff)
		if err != nil {
			tr.t.Logf("%s, %v: no recovery from %v: %v", tr.arm, tr.session, st.event, err)
			tr.record(st, noRecovery)
			tr.replaceSite()
			return
		}
		tr.record(st, float64(recovered.Sub(happened))/float64(time.Millisecond))
		_ = tr.site.WaitBFD(bfdPatience) // If BFD stays down, the next scenario says so.
	}
}

func (tr *trial) record(st step, milliseconds float64) {
	if st.title == "" {
		return
	}
	i := slices.IndexFunc(tr.results, func(f figure) bool { return f.Event == st.title })
	if i < 0 {
		i = len(tr.results)
		tr.results = append(tr.results, figure{Session: tr.session.String(), Arm: tr.arm, Event: st.title})
	}
	tr.results[i].Milliseconds = append(tr.results[i].Milliseconds, milliseconds)
}
