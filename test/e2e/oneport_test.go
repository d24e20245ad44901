//go:build lab

package e2e

import (
	"slices"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// With the timers off, no periodic check follows these changes.
func TestOnePortAtATime(t *testing.T) {
	t.Parallel()
	s := newFaultSite(t, lab.CloudSpec{})
	s.begin(state.ModeEBPF, lab.AgentSpec{})

	s.endures("a new agent finds nothing to do", func() {
		for range 2 {
			s.toggleSpare()
			s.waitCalm()
			s.agent.Restart()
			s.waitCalm()
			if st := s.waitStatus("a pass", func(st status.Status) bool { return st.Passes > 0 }); st.Writes != 0 {
				t.Errorf("with the spare VM up = %v, it made %d writes", s.spareUp, st.Writes)
			}
		}
	})
	s.endures("an operator's route is in the way", func() {
		s.toggleSpare()
		s.waitCalm()
		s.node.Sh("ip route add %s dev eth0 table br-ex proto static", s.spare.IPv4)
		s.toggleSpare()
		s.waitFault(s.spare.IPv4.String(), "is not the agent's")
		s.waitRoutes(s.spare.IPv6)
		s.waitStatus("the address to be held", func(st status.Status) bool {
			return slices.ContainsFunc(st.Exposed, func(e status.Exposed) bool { return e.Prefix.Addr() == s.spare.IPv4 && e.Stage == status.Held })
		})
		if paths := s.Leaf.Routes()[state.HostPrefix(s.spare.IPv4)]; len(paths) > 0 {
			t.Errorf("the leaf holds %v", paths)
		}
		s.node.Sh("ip route del %s dev eth0 table br-ex proto static", s.spare.IPv4)
	})
	for range 2 {
		s.toggleSpare()
		s.waitCalm()
	}
	s.expectExplanation(s.spare.IPv4, 0, "fast-path yes entry", "kernel yes route")
	s.Client.WaitPing(s.spare.Addrs()...)
}
