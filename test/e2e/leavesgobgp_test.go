//go:build lab && full

package e2e

import (
	"strings"
	"testing"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// TestSpeakerThroughEveryEvent has the scenarios that GoBGP shares with BIRD.

func TestGoBGPThatDials(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct{ unnumbered, passive bool }{
		"numbered":          {passive: true},
		"unnumbered":        {passive: true, unnumbered: true},
		"and is dialled to": {},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTwoLeaves(t, leavesSpec{nodeAS: lab.NodeAS, goBGP: true, unnumberedBIRD: tt.unnumbered, prepare: func(f *twoLeaves) {
				f.options, f.birdLines = f.options+"bgp_listen_port = 179\n", ""
				if tt.passive {
					f.birdOptions += "passive = true\n"
				}
			}})
			f.waitConverged()
			f.lossless(func() {
				f.speaker.Restart()
				f.waitConverged()
				f.bird.Kill()
				f.waitPeer("bird", "to be down", func(p status.Peer) bool { return p.Sent == 0 })
				f.bird.Start()
			})
		})
	}
}

func TestGoBGPThatIsShutDown(t *testing.T) {
	f := newTwoLeaves(t, leavesSpec{nodeAS: lab.NodeAS, goBGP: true})
	goBGP := f.second.(*goBGPLeaf)
	f.waitConverged()

	const message = "new line card, back at noon"
	goBGP.Disable(message)
	f.waitDefaults(lab.Uplink)
	f.waitPeer("bird", "to show its message", func(p status.Peer) bool { return strings.Contains(p.Problem, message) })
	goBGP.Enable()
	f.waitConverged()

	t.Log("a route that it no longer has after a graceful restart goes with its end-of-RIB")
	f.reload("import_prefixes = 0.0.0.0/0+, ::/0")
	both := "default " + lab.Uplink + " " + birdUplink
	f.waitLearned(both, leafExtra+" "+birdUplink, both)
	f.bird.Kill()
	goBGP.Withdraw(leafExtra)
	f.bird.Start()
	f.waitLearned(both, both)

	t.Log("an orderly stop is no graceful restart")
	f.bird.Stop()
	f.waitDefaults(lab.Uplink)
}
