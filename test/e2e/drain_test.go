//go:build lab

package e2e

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

func drainWith(flags ...string) []string { return append([]string{"drain", "--wait=0"}, flags...) }

func (s *site) offerGateways() {
	s.node.VSCtl("set", "Open_vSwitch", ".", "external_ids:ovn-cms-options=enable-chassis-as-gw")
}

func (s *site) expectGatewayDuty(want bool) {
	s.t.Helper()
	ids := s.node.VSCtl("get", "Open_vSwitch", ".", "external_ids")
	if strings.Contains(ids, "enable-chassis-as-gw") != want {
		s.t.Errorf("want gateway duty = %v, but the switch has %s", want, ids)
	}
}

// expectHomes requires that a dry run gives each of the addresses one home.
func (s *site) expectHomes(home status.Home, addrs ...netip.Addr) {
	s.t.Helper()
	verdict := commandJSON[status.DrainResult](s, "drain", "--dry-run").Drain
	for _, addr := range addrs {
		if !slices.ContainsFunc(verdict.PrefixesAt(home), func(p status.DrainPrefix) bool { return p.Prefix.Contains(addr) }) {
			s.t.Errorf("the home of %s is not %s in %+v", addr, home, verdict)
		}
	}
}

func TestDrainCutsNothingOff(t *testing.T) {
	onBothDrivers(t, lab.CloudSpec{Nodes: make([]lab.NodeSpec, 2)}, (*site).drainStepByStep)
}

// drainStepByStep moves the VMs away and then the router, and tries a drain before each.
func (s *site) drainStepByStep(driver string) {
	other := s.Nodes[1]
	tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.19.1.0/24"}})
	router := s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: s.Nodes[:1], NoSNAT: true}, tenant)
	server := tenant.VM("server", s.node)
	fip := router.FloatingIP(server)
	s.offerGateways()
	s.start(lab.AgentSpec{Driver: driver, Config: exposeTenants})
	s.waitRoutes(fip.Addr, server.IPv4, router.Gateway.IPv4)

	s.undisturbed([]netip.Addr{s.vm.IPv4, fip.Addr}, func() {
		s.expectHomes(status.HomeVM, s.vm.IPv4, s.vm.IPv6, fip.Addr)
		s.expectHomes(status.HomeRouter, router.Gateway.IPv4, server.IPv4)
		s.expectCommand(1, drainWith(), "nothing was changed", "192.0.2.10/32 port vm", "Migrate or stop", "--gateways", "--force")
		s.expectCommand(1, drainWith("--gateways"), "nothing was changed", "Migrate or stop")
		s.expectCommand(1, drainWith("--dry-run"), "would be refused")
		s.expectCommand(0, drainWith("--dry-run", "--force", "--gateways"), "The node is in service", "to move 1 gateway", "cut off")
		s.expectGatewayDuty(true)
	})

	s.vm.Unplug()
	server.Unplug()
	s.waitWithdrawn(s.vm.IPv4, s.vm.IPv6, fip.Addr)
	s.expectCommand(1, drainWith(), "nothing was changed", "only --gateways moves it")
	s.expectCommand(0, drainWith("--gateways", "--dry-run"), "to move 1 gateway")
	s.expectGatewayDuty(true)
	s.expectCommand(1, drainWith("--gateways", "--timeout=0"), "nothing was withdrawn", "Neutron has not moved it")
	s.expectGatewayDuty(false)
	s.waitRoutes(router.Gateway.IPv4)

	router.SetGateways(other)
	s.expectCommand(0, drainWith("--gateways"), "The node is drained", "No address or router is left")
}

func TestCentralisedFloatingIPLeavesWithItsRouter(t *testing.T) {
	onBothDrivers(t, lab.CloudSpec{Daemons: lab.NorthdOnly, CentralFIPs: true}, func(s *site, driver string) {
		tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.19.1.0/24"}})
		router := s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: s.Nodes}, tenant)
		fip := router.FloatingIP(tenant.VM("server", s.node))
		s.start(lab.AgentSpec{Driver: driver})
		s.waitRoutes(fip.Addr)
		s.expectHomes(status.HomeRouter, fip.Addr)
	})
}

func TestStretchedSubnetsAreNotInTheWayOfADrain(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NorthdOnly})
	tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.19.1.0/24"}})
	s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: s.Nodes, NoSNAT: true}, tenant)
	s.start(lab.AgentSpec{Driver: lab.DriverStretched, NoWait: true})
	s.expectCommand(0, drainWith("--dry-run"), "198.19.1.0/24 tenant-subnet elsewhere")
	s.expectCommand(0, drainWith(), "The node is drained", "only --gateways moves it")
}

func TestDrainWithoutAViewOfOVN(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NorthdOnly})
	s.vm.Unplug()
	s.offerGateways()
	s.start(lab.AgentSpec{})
	s.waitBindingsUsed(true)
	s.expectCommand(0, drainWith("--dry-run"), "No address or router is left")

	s.SB.Stop()
	s.expectCommand(1, drainWith("--dry-run"), "is not known: OVN_Southbound is not connected")
	s.NB.Stop()
	s.agent.Stop()
	s.start(lab.AgentSpec{NoWait: true})
	s.expectCommand(1, drainWith("--gateways"), "nothing was changed", "OVN_Northbound is not connected")
	s.expectGatewayDuty(true)
	s.expectCommand(0, drainWith("--force"), "The node is drained", "was forced", "is not known")
}
