//go:build lab && full

package e2e

import (
	"fmt"
	"slices"
	"strings"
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

func TestGuestAttributesThroughFRR(t *testing.T) {
	s := newTaggedSite(t, lab.NodeSpec{FRR: true}, lab.DriverNB)
	plain := frrState(s.node)
	s.retag()

	s.reload("")
	s.waitAttributes("", s.all...)
	s.Eventually("FRR to be as without attributes", func() error {
		if running := s.node.FRR.Vtysh("show running-config"); !slices.Equal(frrState(s.node), plain) || strings.Contains(running, "route-map ovn-bgp-agent") {
			return fmt.Errorf("it runs:\n%s", running)
		}
		return nil
	})

	// A route with a class would pass the operator's filter by.
	s.node.FRR.Vtysh("configure", "route-map mine permit 10", "exit", fmt.Sprintf("router bgp %d vrf bgp-vrf", lab.NodeAS),
		"address-family ipv4 unicast", "redistribute connected route-map mine")
	s.reload(routeRules)
	s.waitNotReady("the operator's line", "route-map mine")
	s.waitAttributes("", s.all...)
	s.expectCommand(0, []string{"drain", "--force", "--wait=1s"}, "The node is drained")
	s.waitWithdrawn(s.all...)
}
