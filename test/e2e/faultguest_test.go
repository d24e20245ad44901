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
	s.endures("a bgpd that does not answer, interrupted dumps and kill -9", func() {
		s.hideBGPd()
		s.interruptDumps()
		s.agent.Kill()
		s.agent.Start()
	})
}

func TestGuestDriftOfLinksAndFRR(t *testing.T) {
	s := newFaultSite(t, guestFRRCloud)
	tagged := s.ProviderNetwork(lab.NetworkSpec{Name: "tagged", Subnets: []string{"198.51.100.0/24"}, VLAN: 100})
	s.steady = append(s.steady, tagged.VM("tagged", s.node).IPv4)
	s.beginBriefly(state.ModeEBPF)
	for _, script := range []string{
		"for link in br-ex.100 bgp-nic bgp-vrf; do ip link set $link down; done",
		"ip link del br-ex.100; ip link del bgp-nic",
		"ip link set bgp-nic nomaster",
		"ip link del bgp-vrf",
	} {
		t.Log(script)
		s.toggleSpare()
		s.waitSpare()
		devices := deviceState(s.node)
		s.node.Sh("%s", script)
		s.Until("the links and their addresses", func() bool { return len(minus(devices, deviceState(s.node))) == 0 })
		// A new announcement shows that the way through FRR is whole again.
		s.toggleSpare()
		s.waitSpare()
		s.waitRoutes(s.steady...)
		s.Client.WaitPing(s.steady...)
	}
	s.restartFRR(s.node.FRR.Stop)
	s.Client.WaitPing(s.steady...)
}
