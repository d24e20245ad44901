//go:build lab && full

package e2e

import (
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

// Only the guest has what FRR needs to carry traffic, and the kinds of link that
// the agent makes. It is slow, so the whole node is compared only at the end.

var guestFRRCloud = lab.CloudSpec{Nodes: []lab.NodeSpec{{FRR: true}}}

// beginBriefly is begin for a test that ends with the spare VM up.
func (s *faultSite) beginBriefly(mode state.Mode) {
	s.t.Helper()
	s.mode = mode
	s.launch(lab.AgentSpec{NoWait: true})
	s.waitCalm()
	s.healthy[true] = hostState(s.node)
}

func TestGuestFaultsWithFRR(t *testing.T) {
	s := newFaultSite(t, guestFRRCloud)
	s.beginBriefly(state.ModeOVS)
	s.endures("a broken vtysh, interrupted dumps and kill -9", func() {
		s.breakVtysh()
		s.interruptDumps()
		s.agent.Kill()
		s.agent.Start()
	})
}
