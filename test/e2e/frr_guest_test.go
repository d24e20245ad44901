//go:build lab && full

package e2e

import (
	"fmt"
	"testing"

	"ovn-bgp-agent/test/lab"
)

// zebra can miss an address that is added while its device joins a VRF. That
// race cannot be staged, so a route map keeps the address out of the RIB.
func TestGuestAddressThatFRRMissedIsAddedAgain(t *testing.T) {
	s := newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{FRR: true}}, Daemons: lab.NoDaemons})
	s.start(lab.AgentSpec{})
	s.waitRoutes(s.vm.Addrs()...)
	redistribute := func(suffix string) {
		s.node.FRR.Vtysh("configure", "route-map nothing deny 10", "exit",
			fmt.Sprintf("router bgp %d vrf bgp-vrf", lab.NodeAS), "address-family ipv4 unicast",
			"no redistribute connected", "redistribute connected"+suffix)
	}
	redistribute(" route-map nothing")
	later := s.public.VM("later", s.node)
	s.waitNotReady("not in FRR's RIB")
	s.agent.WaitLog(fmt.Sprintf("adding it again prefix=%s/32", later.IPv4))

	redistribute("")
	s.agent.WaitReady()
	s.waitRoutes(later.Addrs()...)
}
