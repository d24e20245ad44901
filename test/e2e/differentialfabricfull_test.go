//go:build lab && full

package e2e

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"ovn-bgp-agent/test/lab/fabric"
)

var fabricSteps = flag.Int("steps", 40, "how many steps TestSameRoutesAsFRRAtLength takes")

// The seed also chooses the sessions, and whether the embedded speaker listens.
// Its default is fixed, because some orders of events leave an FRR leaf stuck for no fault of the node.
func TestSameRoutesAsFRRAtLength(t *testing.T) {
	t.Parallel()
	seed := cmp.Or(*faultSeed, 28)
	random := rand.New(rand.NewPCG(seed, 0))
	spec := fabric.Spec{VM: true, Listen: random.IntN(2) == 0}
	for i := range spec.Sessions {
		spec.Sessions[i] = fabric.Sessions[random.IntN(len(fabric.Sessions))]
	}
	w := newTwins(t, seed, spec)
	for range *fabricSteps {
		// One step in four has several events, which meet the speakers while they still recover.
		count := 1
		if random.IntN(4) == 0 {
			count = 2 + random.IntN(3)
		}
		events := w.randomEvents(random, count)
		steady := twinsSteady
		if slices.ContainsFunc(events, func(e fabric.Event) bool {
			return e.Kind == fabric.NodeMACChanged && spec.Sessions[e.Uplink-1].Addressing == fabric.Unnumbered
		}) {
			// The next router advertisement, within 10 s, must not bring the old MAC back.
			steady = 11 * time.Second
		}
		w.compare(steady)
	}
	if w.frrRestarts > 2+*fabricSteps/4 {
		t.Errorf("FRR was stuck %d times, which is too often for a comparison", w.frrRestarts)
	}
}

// If the carrier goes again just after the node has dialled, the leaf's reset is lost.
// The node must not wait for that connection. It does not listen, so only its own dial can help.
func TestFlappingCarrier(t *testing.T) {
	t.Parallel()
	random := seededRandom(t)
	session := fabric.Session{Addressing: fabric.Unnumbered, BFD: true}
	site := fabric.New(t, fabric.Embedded, fabric.Spec{Sessions: [2]fabric.Session{session, session}})
	both := func(kind *fabric.Kind) {
		site.Apply(fabric.Event{Kind: kind, Uplink: 1})
		site.Apply(fabric.Event{Kind: kind, Uplink: 2})
	}
	for round := range 60 {
		// This is half of the time for which the speaker waits for an OPEN message.
		if _, err := site.Settle(twinsSteady, 15*time.Second); err != nil {
			t.Fatalf("after %d rounds: %v\n%s", round, err, site.Describe())
		}
		both(fabric.CarrierLost)
		for range 3 {
			both(fabric.CarrierBack)
			time.Sleep(time.Duration(random.Int64N(int64(20 * time.Millisecond))))
			both(fabric.CarrierLost)
		}
		both(fabric.CarrierBack)
	}
}
