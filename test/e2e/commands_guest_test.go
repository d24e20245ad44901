//go:build lab && full

package e2e

import (
	"testing"

	"ovn-bgp-agent/test/lab"
)

// Only with a real VRF does the agent make devices for FRR, and follow its routes.
func TestGuestCommandsWithAVRF(t *testing.T) {
	s := newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{FRR: true}}, Daemons: lab.NoDaemons})
	s.ProviderNetwork(lab.NetworkSpec{Name: "tagged", Subnets: []string{"198.51.100.0/24"}, VLAN: 100})
	s.node.SetUp("br-ex")
	before := hostState(s.node)
	s.node.WriteAgentConfig(lab.AgentSpec{})
	s.expectCommand(0, withConfig("check"), "ok kernel")
	s.waitHost("check makes no device", before)

	s.start(lab.AgentSpec{})
	s.expectExplanation(s.vm.IPv4, 0, "kernel yes address 192.0.2.10/32 dev bgp-nic", "bgp yes peer "+s.node.LeafIPv4.String())
	const filter = "ip prefix-list only-host-prefixes seq 1 deny 192.0.2.10/32"
	s.node.FRR.Vtysh("configure", filter, "do clear bgp * soft out")
	s.waitWithdrawn(s.vm.IPv4)
	s.expectExplanation(s.vm.IPv4, 1, "NOT announced", "export filter")

	s.agent.Stop()
	s.expectCommand(0, withConfig("cleanup"), "remove link bgp-nic", "remove link bgp-vrf", "remove link br-ex.100")
	s.waitWithdrawn(s.vm.IPv6)
	s.waitHost("nothing of the agent's is left", before)
}
