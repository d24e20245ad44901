//go:build lab && full

package e2e

import (
	"strings"
	"testing"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

func TestSpeakerThroughEveryEvent(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]leavesSpec{
		"eBGP with unnumbered FRR":                {nodeAS: lab.NodeAS},
		"iBGP with unnumbered BIRD and a helper":  {nodeAS: lab.LeafAS, unnumberedBIRD: true, unprivileged: true},
		"eBGP with GoBGP":                         {nodeAS: lab.NodeAS, goBGP: true},
		"iBGP with unnumbered GoBGP and a helper": {nodeAS: lab.LeafAS, goBGP: true, unnumberedBIRD: true, unprivileged: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTwoLeaves(t, spec)
			f.waitConverged()
			f.checkAttributes()
			f.restartEverything()
			f.changeWhileStopped()
			f.changeByReload()
			f.followUpdates()
			f.loseBIRD()
			f.leaveToFRR()
			if strings.Contains(f.speaker.Log(), "esame") {
				t.Error("a password is in the log")
			}
		})
	}
}

func (f *twoLeaves) restartEverything() {
	f.t.Log("a restart, a crash, a crash of the second leaf, and a reload that needs a new session")
	f.lossless(func() {
		f.speaker.Restart()
		f.waitConverged()
		f.crash()
		f.waitConverged()

		f.bird.Kill()
		f.waitPeer("bird", "to be down", func(p status.Peer) bool { return p.Sent == 0 })
		f.bird.Start()
		f.waitConverged()

		f.reload("hold_time = 60\nkeepalive_time = 7")
		f.Until("the second leaf to have the new hold time", func() bool { return f.second.hasHoldTime(60) })
	})
}

func (f *twoLeaves) changeWhileStopped() {
	f.t.Log("a route that its peer no longer offers goes with the end-of-RIB")
	f.speaker.Stop()
	f.second.offer(noRoutes)
	f.speaker.Start()
	f.waitDefaults(lab.Uplink)
	f.second.offer(usualRoutes)
	f.waitConverged()
}

func (f *twoLeaves) changeByReload() {
	f.t.Log("other communities and imports, in the same session")
	const sessionUp = "BGP session is up"
	sessions := strings.Count(f.speaker.Log(), sessionUp)
	f.reload("hold_time = 60\nkeepalive_time = 7\ncommunities = 64999:7\nimport_prefixes = ::/0+, 198.51.100.0/24+")
	f.waitBIRD("64999:7")
	f.waitLearned("default "+lab.Uplink, leafExtra+" "+birdUplink, "default "+lab.Uplink+" "+birdUplink)
	f.reload("hold_time = 60\nkeepalive_time = 7\nimport_prefixes = 0.0.0.0/0+")
	f.waitLearned("default "+lab.Uplink+" "+birdUplink, leafExtra+" "+birdUplink, "default "+lab.Uplink)
	if now := strings.Count(f.speaker.Log(), sessionUp); now != sessions {
		f.t.Errorf("%d new sessions", now-sessions)
	}
}

func (f *twoLeaves) followUpdates() {
	f.t.Log("routes of both families come and go")
	f.reload("hold_time = 60\nkeepalive_time = 7\nimport_prefixes = 0.0.0.0/0+, ::/0+")
	both := "default " + lab.Uplink + " " + birdUplink
	without := []string{both, leafExtra + " " + birdUplink, both}
	with := []string{both, leafExtra + " " + birdUplink, leafMoreIPv4 + " " + birdUplink, leafMoreIPv6 + " " + birdUplink, both}
	f.waitLearned(without...)
	f.second.offer(moreRoutes)
	f.waitLearned(with...)
	f.second.offer(usualRoutes)
	f.waitLearned(without...)

	f.t.Log("a path through the node's own AS withdraws the one before it")
	f.second.offer(loopedExtra)
	f.waitLearned(both, both)
	f.second.offer(usualRoutes)
	f.waitLearned(without...)
}

func (f *twoLeaves) loseBIRD() {
	f.t.Log("a wrong password")
	f.reload("password = closed$esame")
	f.waitPeer("bird", "to be refused", func(p status.Peer) bool { return strings.Contains(p.Problem, "password") })
	f.reload("")
	f.waitConverged()

	f.t.Log("a link without carrier")
	f.birdHost.Sysctl("net.ipv6.conf.node.keep_addr_on_down", "1")
	f.birdHost.Run("ip", "link", "set", "node", "down")
	f.waitDefaults(lab.Uplink)
	f.birdHost.SetUp("node")
	f.waitConverged()

	f.t.Log("a peer that falls silent")
	f.reload("hold_time = 3")
	f.Until("the second leaf to have the short hold time", func() bool { return f.second.hasHoldTime(3) })
	f.waitBIRD()
	f.bird.Pause()
	f.waitDefaults(lab.Uplink)
	f.Client.WaitPing(f.addrs()...)
}

func (f *twoLeaves) leaveToFRR() {
	f.t.Log("a cleanup removes the learned routes, and so does an agent with FRR")
	f.speaker.Stop()
	f.waitDefaults(lab.Uplink)
	f.node.Run(withConfig("ovn-bgp-agent", "cleanup")...)
	f.waitLearned()
	f.speaker.Start()
	f.waitDefaults(lab.Uplink)
	f.speaker.Stop()
	f.writeConfig("[DEFAULT]\nbgp_speaker = frr")
	f.speaker.Start()
	f.waitLearned()
}
