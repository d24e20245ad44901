//go:build lab

package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"ovn-bgp-agent/test/lab"
	"ovn-bgp-agent/test/lab/fabric"
)

// twins are two sites that meet the same events. One node has the embedded speaker and
// the other has FRR. Both must reach the routes that the fabric's model expects, so they
// can neither agree on a wrong state nor pass on the one from before the event.
type twins struct {
	t         *testing.T
	ours, frr *fabric.Site
	// history has a line for each step so far.
	history []string
	// frrRestarts counts how often FRR was stuck.
	frrRestarts int
}

const (
	// twinsSteady is how long a site must stay right.
	twinsSteady = 100 * time.Millisecond
	// twinsPatience is far below the time for which a leaf keeps the routes of a restarting node.
	twinsPatience = 40 * time.Second
	// frrPatience is how long FRR may take beyond our node before it counts as stuck.
	frrPatience = 6 * time.Second
)

func newTwins(t *testing.T, seed uint64, spec fabric.Spec) *twins {
	w := &twins{t: t, history: []string{fmt.Sprintf("seed %d, sessions %v, listening %t", seed, spec.Sessions, spec.Listen)}}
	t.Cleanup(func() { t.Log(strings.Join(w.history, "\n")) })
	lab.Parallel(
		func() { w.ours = fabric.New(t, fabric.Embedded, spec) },
		func() { w.frr = fabric.New(t, fabric.FRR, spec) },
	)
	w.compare(twinsSteady)
	return w
}

// randomEvents lets some events happen to both sites, without a wait between them.
func (w *twins) randomEvents(random *rand.Rand, count int) (events []fabric.Event) {
	for range count {
		event := w.ours.RandomEvent(random)
		events = append(events, event)
		w.apply(event)
	}
	return events
}

func (w *twins) apply(event fabric.Event) {
	w.history = append(w.history, event.String())
	lab.Parallel(func() { w.ours.Apply(event) }, func() { w.frr.Apply(event) })
}

// compare waits until both sites are right. Then it changes a route at each end of each
// session and waits again, which a session that only looks alive would fail.
func (w *twins) compare(steady time.Duration) {
	w.t.Helper()
	began := time.Now()
	w.settle(steady)
	w.ours.NextMarkers()
	w.frr.NextMarkers()
	w.settle(0)
	w.history = append(w.history, fmt.Sprintf("  both are right after %v", time.Since(began).Round(time.Millisecond)))
}

func (w *twins) settle(steady time.Duration) {
	w.t.Helper()
	_, oursErr := w.ours.Settle(steady, twinsPatience)
	if oursErr == nil {
		oursErr = w.ours.WaitBFD(twinsPatience)
	}
	_, frrErr := w.frr.Settle(0, frrPatience)
	if oursErr != nil {
		w.t.Logf("what is wrong with FRR's site: %v", frrErr)
		w.fail(w.ours, oursErr)
	}
	if frrErr == nil {
		return
	}
	// FRR has faults of its own. If a restart brings it to the state that ours is in, that state is the right one.
	w.t.Logf("FRR is stuck after %q, and is restarted: %v", w.history[len(w.history)-1], frrErr)
	w.history = append(w.history, "  FRR is restarted")
	w.frrRestarts++
	w.frr.RestartFRR()
	if _, err := w.frr.Settle(0, twinsPatience); err != nil {
		w.fail(w.frr, err)
	}
}

func (w *twins) fail(site *fabric.Site, err error) {
	w.t.Helper()
	w.t.Fatalf("the site with the speaker %q is wrong: %v\n\n%s", site.Speaker, err, site.Describe())
}

// A few chosen events come first, since so few random ones would cover little.
func TestSameRoutesAsFRR(t *testing.T) {
	t.Parallel()
	const seed, steps = 1, 5
	random := rand.New(rand.NewPCG(seed, 0))
	w := newTwins(t, seed, fabric.Spec{VM: true, Sessions: [2]fabric.Session{{Addressing: fabric.Unnumbered, BFD: true}, {Addressing: fabric.OverIPv4}}})
	for _, event := range []fabric.Event{
		{Kind: fabric.Replaced, Uplink: 2},
		{Kind: fabric.LongerPath, Uplink: 1},
		{Kind: fabric.CarrierLost, Uplink: 2},
		{Kind: fabric.CarrierBack, Uplink: 2},
		{Kind: fabric.BadNextHop, Uplink: 2},
		{Kind: fabric.NodeMACChanged, Uplink: 1},
		{Kind: fabric.Silenced, Uplink: 1},
		{Kind: fabric.Heard, Uplink: 1},
	} {
		w.apply(event)
		w.compare(twinsSteady)
	}
	for range steps {
		w.randomEvents(random, 1)
		w.compare(twinsSteady)
	}
}
