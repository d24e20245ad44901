//go:build lab

package e2e

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

// The product as it is deployed: the OVS kernel module, a real VRF, and FRR on
// both ends. Each end knows of the other's addresses only what BGP told it.
func TestGuestForwarding(t *testing.T) {
	if !lab.KernelDatapath() {
		t.Fatal("the kernel has no OVS module")
	}
	s := newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{FRR: true, LearnDefaults: true}}})
	tagged := s.ProviderNetwork(lab.NetworkSpec{Name: "tagged", VLAN: 100, Subnets: []string{"198.19.0.0/24", "2001:db8:200::/64"}})
	tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.51.100.0/24"}})
	router := s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: s.Nodes}, tenant)
	taggedVM, server := tagged.VM("tagged-vm", s.node), tenant.VM("server", s.node)
	addrs := slices.Concat(s.vm.Addrs(), taggedVM.Addrs(), []netip.Addr{router.FloatingIP(server).Addr})

	// Adding a device's first qdisc stops its queues for an instant.
	s.node.Sh("tc qdisc add dev br-ex clsact; tc qdisc add dev %s clsact", lab.Uplink)
	s.start(lab.AgentSpec{Config: "dataplane = ovs\nfastpath_lease = 3600\n"})
	s.waitRoutes(addrs...)
	s.Client.WaitPing(addrs...)
	if routed := s.kernelRouted(addrs); routed.IPv4 == 0 || routed.IPv6 == 0 {
		t.Errorf("in mode ovs the kernel forwarded %+v, want packets of each family", routed)
	}

	s.switchUnderTraffic(addrs, state.ModeEBPF)
	if routed := s.kernelRouted(addrs); routed != (lab.Forwarded{}) {
		t.Errorf("in mode ebpf the kernel forwarded %+v; the programs passed %v", routed, s.waitMode(state.ModeEBPF).Dataplane.Passed)
	}

	s.withoutRewriteFlows(func() {
		// A real gateway's MAC, which a VM may have cached, is not the bridge's.
		for _, vm := range []*lab.VM{s.vm, taggedVM} {
			for _, gateway := range vm.Network.Gateways() {
				vm.Run("ip", "neigh", "replace", gateway.String(), "lladdr", foreignGatewayMAC, "dev", "eth0", "nud", "permanent")
			}
		}
		s.NBCtl("--wait=hv", "create", "Static_MAC_Binding", "logical_port="+router.GatewayPort,
			"ip="+s.public.Gateways()[0].String(), "mac="+strconv.Quote(foreignGatewayMAC), "override_dynamic_mac=true")
		if routed := s.kernelRouted(addrs); routed != (lab.Forwarded{}) {
			t.Errorf("without the flows the kernel forwarded %+v", routed)
		}
		s.node.Sh("tc filter del dev br-ex ingress")
		eachAtOnce(addrs, func(addr netip.Addr) {
			if s.Client.TryPing(addr) == nil {
				t.Errorf("%s answers with neither flows nor program, so its gateway's MAC is not foreign", addr)
			}
		})
	})

	// The gateway's MAC is still foreign, so from here on the flows do the work.
	s.switchUnderTraffic(addrs, state.ModeOVS)
}

const foreignGatewayMAC = "02:00:00:99:99:99"

func eachAtOnce(addrs []netip.Addr, fn func(netip.Addr)) {
	var runs []func()
	for _, addr := range addrs {
		runs = append(runs, func() { fn(addr) })
	}
	lab.Parallel(runs...)
}

// kernelRouted pings each address and makes a TCP transfer with it, and returns
// how many packets the node's kernel forwarded meanwhile.
func (s *site) kernelRouted(addrs []netip.Addr) lab.Forwarded {
	s.t.Helper()
	before := s.node.Forwarded()
	eachAtOnce(addrs, func(addr netip.Addr) {
		s.Client.Ping(addr, 5)
		s.Client.Transfer(addr, 256<<10)
	})
	after := s.node.Forwarded()
	return lab.Forwarded{IPv4: after.IPv4 - before.IPv4, IPv6: after.IPv6 - before.IPv6}
}

// switchUnderTraffic restarts the agent in another mode.
func (s *site) switchUnderTraffic(addrs []netip.Addr, mode state.Mode) {
	s.t.Helper()
	s.undisturbed(addrs, func() {
		s.agent.RestartWith("--dataplane=" + string(mode))
		s.waitMode(mode)
	})
}

// withoutRewriteFlows runs fn while the agent is paused and its flows are gone.
func (s *site) withoutRewriteFlows(fn func()) {
	s.t.Helper()
	const ours = "cookie=999/-1"
	count := func() int { return strings.Count(s.node.OFCtl("dump-flows", "br-ex", ours), "mod_dl_dst") }
	before := count()
	if before == 0 {
		s.t.Fatal("br-ex has no flow that rewrites the MAC")
	}
	s.agent.Pause()
	s.node.OFCtl("del-flows", "br-ex", ours)
	s.node.Run("ovs-appctl", "revalidator/purge") // The datapath caches what the flows did.
	fn()
	if n := count(); n != 0 {
		s.t.Errorf("%d flows came back while the agent was paused", n)
	}
	s.agent.Resume()
	s.Until("the agent restores its flows", func() bool { return count() == before })
}
