//go:build lab && full

package e2e

import (
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// The agent is offered every packet path. It uses those that the kernel allows, says
// why not of the others, and carries each kind of address either way.
func TestGuestUsesWhatTheKernelHas(t *testing.T) {
	kernel := lab.Kernel(os.Getenv("LAB_KERNEL"))
	hasFastPath := kernel != lab.Linux510
	hasFlowCache := hasFastPath && kernel != lab.Linux61

	s := newSite(t, guestFRRCloud)
	tagged := s.ProviderNetwork(lab.NetworkSpec{Name: "tagged", VLAN: 100, Subnets: []string{"198.19.0.0/24", "2001:db8:200::/64"}})
	tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.51.100.0/24"}})
	router := s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: s.Nodes}, tenant)
	addrs := slices.Concat(s.vm.Addrs(), tagged.VM("tagged", s.node).Addrs(), []netip.Addr{router.FloatingIP(tenant.VM("server", s.node)).Addr})
	s.addQdiscs(lab.Uplink, "br-ex")
	s.start(lab.AgentSpec{Config: "fastpath_flow_cache = true\n"})
	s.waitRoutes(addrs...)
	s.Client.WaitPing(addrs...)
	s.waitStatus("the flow cache to load", func(st status.Status) bool { return st.Dataplane.FlowCache.Reason != "it is starting" })

	mode := map[bool]state.Mode{true: state.ModeEBPF, false: state.ModeOVS}[hasFastPath]
	st := s.waitMode(mode)
	if routed := s.kernelRouted(addrs); hasFastPath != (routed == lab.Forwarded{}) {
		t.Errorf("in mode %s the kernel forwarded %+v", mode, routed)
	}
	if !hasFastPath && !strings.Contains(st.Dataplane.Reason, "lacks") {
		t.Errorf("the reason for the classic path is %q", st.Dataplane.Reason)
	}
	if cache := st.Dataplane.FlowCache; cache.Active != hasFlowCache || !cache.Active && !strings.Contains(cache.Reason, "lacks") {
		t.Errorf("the flow cache is %+v", cache)
	}
	t.Logf("the fast path: %s\nthe flow cache: %s", st.Dataplane.Reason, st.Dataplane.FlowCache.Reason)
	s.expectCommand(0, withConfig("check"), "0 failures")
	s.undisturbed(addrs, s.agent.Restart)
}
