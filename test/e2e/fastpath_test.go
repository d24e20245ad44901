//go:build lab && full

package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// staysFast waits until traffic no longer raises the kernel's counters. The
// first packets to a neighbour that is not pinned are the kernel's.
func (s *site) staysFast(what string, traffic func()) {
	s.t.Helper()
	s.Eventually(what+" stays on the fast path", func() error {
		before := s.node.Forwarded()
		traffic()
		if after := s.node.Forwarded(); after != before {
			return fmt.Errorf("the kernel's forwarded packets went from %v to %v", before, after)
		}
		return nil
	})
}

func TestFastPathCarriesWhatEachDriverExposes(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{Mappings: "public:br-ex,second:br-two"}}})
	second := s.ProviderNetwork(lab.NetworkSpec{Name: "second", Physnet: "second", Subnets: []string{"198.19.0.0/24", "2001:db8:200::/64"}})
	tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.51.100.0/24", "2001:db8:300::/64"}})
	router := s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: s.Nodes, NoSNAT: true}, tenant)
	neighbour, server := second.VM("neighbour", s.node), tenant.VM("server", s.node)
	// The SB driver proxies an IPv6 gateway only on a network with a router or a virtual port.
	neighbour.Sh("ip neigh replace %s lladdr %s dev eth0", second.Gateways()[1], s.node.MAC("br-two"))
	balancer := router.LoadBalancer("lb", s.public, server)
	addrs := slices.Concat(s.vm.Addrs(), neighbour.Addrs(), server.Addrs())

	for _, driver := range []string{lab.DriverSB, lab.DriverNB} {
		s.start(lab.AgentSpec{Driver: driver, Config: "expose_tenant_networks = true\n", Flags: []string{"--dataplane=ebpf"}})
		s.waitRoutes(append(addrs, balancer.VIP)...)
		s.Client.WaitPing(addrs...)
		s.vm.WaitPing(neighbour.Addrs()...)
		for _, addr := range append(addrs, balancer.VIP) {
			s.staysFast(fmt.Sprintf("%s under %s", addr, driver), func() { s.Client.Transfer(addr, 32<<10) })
		}
		for _, addr := range neighbour.Addrs() {
			s.staysFast("VM to VM under "+driver, func() { s.vm.Transfer(addr, 32<<10) })
		}
		s.agent.Stop()
	}
}

func TestForeignRouteInBridgeScopeStandsDown(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	s.start(lab.AgentSpec{Config: "rule_scope = bridge\n", Flags: []string{"--dataplane=ebpf"}})
	ping := func() { s.Client.Ping(s.vm.IPv4, 3) }
	s.undisturbed(s.vm.Addrs(), func() {
		s.staysFast("the VM", ping)
		s.node.Sh("ip route add 198.19.9.0/24 via %s dev %s table br-ex", s.node.LeafIPv4, lab.Uplink)
		s.waitNotReady("foreign route to 198.19.9.0/24")
		before := s.node.Forwarded()
		if ping(); s.node.Forwarded() == before {
			t.Error("the kernel forwards nothing while the fast path stands down")
		}
		s.node.Sh("ip route del 198.19.9.0/24 table br-ex")
		s.waitMode(state.ModeEBPF)
		s.staysFast("the VM", ping)
	})
}

// The programs of the agent before must go too, or they would run on stale maps.
func TestAutoFallsBackWithoutACapability(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	s.start(lab.AgentSpec{})
	s.undisturbed(s.vm.Addrs(), func() {
		s.agent.Stop()
		s.node.Start("setpriv", "--bounding-set=-perfmon,-sys_admin", "ovn-bgp-agent", "--config-file", lab.AgentConfig)
		if reason := s.waitMode(state.ModeOVS).Dataplane.Reason; !strings.Contains(reason, "CAP_PERFMON") {
			t.Errorf("the reason is %q", reason)
		}
		if filters := s.node.Run("tc", "filter", "show", "dev", "br-ex", "ingress"); filters != "" {
			t.Errorf("br-ex still has %s", filters)
		}
	})
}

func TestManyRulesBringAdvice(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NoDaemons})
	big := s.ProviderNetwork(lab.NetworkSpec{Name: "big", Subnets: []string{"198.19.0.0/16"}})
	vm := big.VM("many", s.node)
	s.start(lab.AgentSpec{Config: "rule_scope = address\n"})
	if advice := s.waitMode(state.ModeEBPF).Dataplane.Advice; advice != "" {
		t.Errorf("with three addresses the advice is %q", advice)
	}
	addresses := vm.HardwareAddr.String()
	for addr, n := netip.MustParseAddr("198.19.1.0"), 0; n < 501; addr, n = addr.Next(), n+1 {
		addresses += " " + addr.String()
	}
	s.NBCtl("lsp-set-addresses", vm.Name, addresses)
	s.waitStatus("advice", func(st status.Status) bool { return strings.Contains(st.Dataplane.Advice, "rule_scope = bridge") })
	s.reload("")
	s.waitStatus("no advice", func(st status.Status) bool { return st.Ready && len(st.Exposed) > 500 && st.Dataplane.Advice == "" })
}

func TestGuestFastPathAcrossSwitchRestarts(t *testing.T) {
	s := newSite(t, lab.CloudSpec{})
	s.start(lab.AgentSpec{Config: "fastpath_lease = 3600\n"})
	ifindex := func() string { return strings.Fields(s.node.Run("ip", "-o", "link", "show", "br-ex"))[0] }
	fast := func() {
		t.Helper()
		s.waitRoutes(s.vm.Addrs()...)
		s.Client.WaitPing(s.vm.Addrs()...)
		s.staysFast("the VM", func() { eachAtOnce(s.vm.Addrs(), func(addr netip.Addr) { s.Client.Ping(addr, 3) }) })
	}
	fast()

	// With the agent paused, only a filter that has survived can do the work.
	first := ifindex()
	s.agent.Pause()
	s.node.VSwitchd.Restart()
	s.node.VSCtl("init")
	s.Client.WaitPing(s.vm.Addrs()...)
	s.staysFast("the VM", func() { s.Client.Ping(s.vm.IPv4, 3) })
	s.agent.Resume()

	s.node.Run("ovs-appctl", "exit", "--cleanup")
	s.node.VSwitchd.Wait()
	s.node.VSwitchd.Start()
	s.node.VSCtl("init")
	if ifindex() == first {
		t.Fatal("the bridge has kept its ifindex")
	}
	fast()
}
