// Package moves counts the packets that are lost when a VM, a virtual IP or a gateway
// moves between two nodes under a real Neutron. Each way to reach the cloud is called
// an arm, and gets a cloud of its own.
package moves

import (
	"fmt"
	"os"
	"slices"

	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/bench/report"
	"ovn-bgp-agent/test/lab"
)

// A plan says what to measure in one arm. It enters the lab as JSON.
type plan struct {
	Arm    string   `json:"arm"`
	Moves  []string `json:"moves"`
	Rounds int      `json:"rounds"`
	// Release is the version that runs in the arms of the released agent.
	Release lab.Release `json:"release"`
}

type options struct {
	launch.Options
	plan
	arms []string
}

func parseOptions(args []string) (options, error) {
	var o options
	var armNames, moveNames []string
	for _, a := range arms {
		armNames = append(armNames, a.name)
		// A released agent exists only in a checkout, so its arms must be asked for.
		if !a.released {
			o.arms = append(o.arms, a.name)
		}
	}
	for _, m := range moves {
		moveNames = append(moveNames, m.name)
	}

	flags := launch.NewFlagSet("moves", "Counts the packets that are lost when a VM, a virtual IP or a gateway moves.")
	flags.Var(launch.List[string]{Chosen: &o.arms, All: armNames}, "arms",
		"the ways to reach the cloud; there are also embedded-released and frr-released")
	flags.Var(launch.SomeOf(&o.Moves, moveNames), "measure", "the moves")
	flags.IntVar(&o.Rounds, "rounds", 7, "times that each move is made, of which the median counts")
	launch.AddReleaseFlag(flags, &o.Release)
	err := o.Parse(flags, args)
	if err != nil {
		return o, err
	}
	if o.Rounds < 1 || o.Rounds > 100 {
		return o, fmt.Errorf("--rounds: %d is not between 1 and 100", o.Rounds)
	}
	return o, o.checkRelease()
}

// checkRelease fails if an arm needs the released agent and the lab would not find it.
func (o options) checkRelease() error {
	needed := slices.ContainsFunc(o.arms, func(name string) bool { return armNamed(name).released })
	if !needed {
		return nil
	}
	return o.CheckRelease(o.Release)
}

// Main runs the benchmark. Each arm gets a lab of its own.
func Main(args []string) error {
	launch.ServeInLab(carryOut)
	o, err := parseOptions(args)
	if err != nil {
		return err
	}

	var all results
	progress := report.NewProgress(os.Stderr, len(o.arms))
	for _, name := range o.arms {
		progress.Step("%s", name)
		o.Arm = name
		r, err := launch.Measure[results](o.Options, "moves", o.plan, lab.WithKernel(lab.HostKernel))
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		all = append(all, r...)
	}
	o.Print(all.table())
	return o.Save("moves.json", all)
}

// carryOut runs in the lab. It gives up on a move after a round in which the address never answered.
func carryOut(t lab.T, p plan) (r results) {
	s := newSite(t, armNamed(p.Arm), p.Release)
	for _, m := range moves {
		if !slices.Contains(p.Moves, m.name) {
			continue
		}
		f := figure{Arm: p.Arm, Move: m.name}
		round := m.prepare(s)
		for len(f.Lost) < p.Rounds && !slices.Contains(f.Lost, noAnswer) {
			f.Lost = append(f.Lost, round())
		}
		t.Logf("%s: %v", m.name, f.Lost)
		r = append(r, f)
	}
	return r
}
