//go:build lab

package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"ovn-bgp-agent/test/lab"
)

const (
	tenantHosts   = "expose_tenant_networks = true\n"
	tenantSubnets = tenantHosts + "advertisement_method_tenant_networks = subnet\n"
)

// reachAt waits until only node announces the addresses, and then exchanges
// data with each by TCP from outside the cloud.
func (s *site) reachAt(node *lab.Node, addrs ...netip.Addr) {
	s.t.Helper()
	for _, addr := range addrs {
		s.Leaf.WaitRoute(addr, node)
	}
	s.reach(addrs...)
}

func (s *site) reach(addrs ...netip.Addr) {
	s.t.Helper()
	for _, addr := range addrs {
		s.Eventually("an echo from "+addr.String(), func() error { return s.Client.TryTransfer(addr, 1000) })
	}
}

func TestTrafficFollowsMigrationAndFailover(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{lab.DriverNB, lab.DriverSB} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, lab.CloudSpec{Nodes: make([]lab.NodeSpec, 2)})
			a, b := s.Nodes[0], s.Nodes[1]
			tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.51.100.0/24", "3fff:1::/64"}})
			router := s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: []*lab.Node{b, a}, NoSNAT: true}, tenant)
			server, floating := tenant.VM("server", a), tenant.VM("floating", a)
			fip := router.FloatingIP(floating)
			outer, inner := router.LoadBalancer("outer", s.public, server), router.LoadBalancer("inner", tenant, server)
			spec := lab.AgentSpec{Driver: driver, Config: lab.NoTimers + tenantHosts}
			agents := []*lab.Agent{a.StartAgent(spec), b.StartAgent(spec)}

			withVMs := append(s.vm.Addrs(), fip.Addr)
			behindGateway := append(server.Addrs(), inner.VIP)
			withGateway := append(slices.Clone(behindGateway), outer.VIP)
			// No gateway is on the first node, so the VM's IPv6 needs its own proxy entry.
			s.reachAt(a, withVMs...)
			s.reachAt(b, withGateway...)

			router.SetGateways(a, b)
			s.reachAt(a, withGateway...)
			for _, addr := range router.Gateway.Addrs() {
				s.Leaf.WaitRoute(addr, a)
			}

			s.vm.BeginMigration(b)
			s.reachAt(a, withVMs...)
			for _, vm := range []*lab.VM{s.vm, floating, server} {
				vm.Migrate(b)
			}
			s.reachAt(b, withVMs...)
			s.reachAt(a, withGateway...)

			spec.Config = lab.NoTimers + tenantSubnets
			for i, agent := range agents {
				s.Nodes[i].WriteAgentConfig(spec)
				agent.Restart()
			}
			router.SetGateways(b, a)
			for _, subnet := range tenant.Subnets {
				s.Leaf.WaitPrefix(subnet, b)
			}
			s.reach(behindGateway...)

			fip.Delete()
			outer.Delete()
			s.waitWithdrawn(fip.Addr, outer.VIP)
		})
	}
}

// OVN sends no gratuitous ARP when a floating IP gets another MAC on the same node.
func TestFloatingIPIsReachedAtItsNewMAC(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.19.1.0/24"}})
	fip := s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: s.Nodes}, tenant).FloatingIP(tenant.VM("floating", s.node))
	s.node.Sysctl("net.ipv4.neigh.br-ex.base_reachable_time_ms", "3600000") // The entry does not age by itself.
	s.start(lab.AgentSpec{Driver: lab.DriverSB})
	s.waitRoutes(fip.Addr)
	s.Client.WaitPing(fip.Addr)

	nat := s.NBCtl("--bare", "--columns=_uuid", "find", "NAT", "external_ip="+fip.Addr.String())
	s.NBCtl("--wait=hv", "clear", "NAT", nat, "external_mac")
	s.Client.WaitPing(fip.Addr)
	s.NBCtl("--wait=hv", "set", "NAT", nat, fmt.Sprintf("external_mac=%q", fip.HardwareAddr))
	s.Client.WaitPing(fip.Addr)
}
