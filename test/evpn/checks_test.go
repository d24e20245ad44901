//go:build lab && full

package evpn

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

var echoCounters = regexp.MustCompile(`(?m)^Icmp: \d.*$|^Icmp6InEchos.*$`)

// expectConfined has a VM ping the client of another VNI, and one that only the
// node's main table leads to. No packet may arrive, answered or not.
func (f *fabric) expectConfined(vm *lab.VM, other *vpn) {
	f.t.Helper()
	outside := []netip.Addr{netip.MustParseAddr(lab.ClientIPv4), netip.MustParseAddr(lab.ClientIPv6)}
	f.node.WaitPing(outside...)
	for h, addrs := range map[*lab.Host][]netip.Addr{f.Client: outside, other.client: other.addrs} {
		received := func() []string {
			return echoCounters.FindAllString(h.ReadFile("/proc/thread-self/net/snmp")+h.ReadFile("/proc/thread-self/net/snmp6"), -1)
		}
		before := received()
		for _, addr := range addrs {
			if vm.TryPing(addr) == nil {
				f.t.Errorf("%s reaches %v", vm.Name, addr)
			}
		}
		if after := received(); len(before) != 2 || !slices.Equal(before, after) {
			f.t.Errorf("packets of %s arrived at %s: its counters went from %q to %q", vm.Name, h.Name, before, after)
		}
	}
}

// expectQuietRestart requires that a restart loses no packet and writes nothing.
func (f *fabric) expectQuietRestart(v *vpn, vm *lab.VM) {
	f.t.Helper()
	watcher := f.Leaf.Watch()
	streams := []*lab.Stream{v.client.Stream(vm.IPv4), v.client.Stream(vm.IPv6)}
	f.agent.Kill()
	f.agent.Start()
	for _, s := range streams {
		s.ExpectNoLoss()
	}
	watcher.ExpectNone()
	s := f.status()
	if s.Writes != 0 {
		f.t.Errorf("the restart made %d writes", s.Writes)
	}
	if s.Dataplane.Mode != state.ModeOVS || !strings.Contains(s.Dataplane.Reason, "no fast path") {
		f.t.Errorf("the dataplane is %+v, want no fast path", s.Dataplane)
	}
}

// expectFRRRepair restarts FRR from a file that has none of the agent's lines.
func (f *fabric) expectFRRRepair(v *vpn, vm *lab.VM) {
	f.t.Helper()
	f.node.FRR.Stop()
	f.waitText("the reasons not to be ready", func() string { return fmt.Sprint(f.status().NotReady) }, []string{"FRR"})
	f.waitWithdrawn(v, vm.Addrs()...)
	f.node.FRR.Start()
	f.agent.WaitReady()
	f.exchange(v, vm)
}

// expectCommands runs the operator's commands on a converged node, and ends
// with a cleanup.
func (f *fabric) expectCommands(v *vpn, vm *lab.VM) {
	f.t.Helper()
	if out := f.agent.Ctl("plan", "--config-file", lab.AgentConfig); !strings.Contains(out, "would make 0 changes") {
		f.t.Errorf("plan says:\n%s", out)
	}
	f.agent.Ctl("check", "--config-file", lab.AgentConfig)
	f.agent.Ctl("explain", vm.IPv6.String())
	f.expectDrain(v, vm)
	f.agent.Stop()
	f.agent.Ctl("cleanup", "--config-file", lab.AgentConfig)
	f.waitUntouched()
	if flows := f.node.OFCtl("dump-flows", "br-ex"); strings.Contains(flows, "cookie=0x3e5") {
		f.t.Errorf("the barrier has outlasted the cleanup:\n%s", flows)
	}
}

// expectDrain requires that a drain first lowers the preference, and then leaves the
// leaf with no route at all, not even to a network's gateway.
func (f *fabric) expectDrain(v *vpn, vm *lab.VM) {
	f.t.Helper()
	destinations := func() string {
		return "\n" + f.Leaf.Sh("for f in -4 -6; do ip $f route show table %d proto bgp; done | cut -d' ' -f1", v.vni) + "\n"
	}
	refusal, err := f.node.Try("ovn-bgp-agent", "drain", "--wait=0")
	if err == nil || !strings.Contains(refusal, vm.IPv4.String()) {
		f.t.Errorf("a drain that would cut off %s ended with %v, and printed:\n%s", vm.IPv4, err, refusal)
	}
	before := destinations()
	f.expectRetagged(v, vm, "graceful-shutdown", func() { f.node.Start("ovn-bgp-agent", "drain", "--force", "--wait=1h") })
	f.agent.Ctl("drain", "--force", "--wait=0")
	f.waitText("the leaf's VNI", destinations, nil, ".", ":")
	f.agent.Ctl("undrain")
	f.waitText("the leaf's VNI", destinations, []string{before})
	f.exchange(v, vm)
	f.agent.Ctl("drain", "--force", "--wait=0")
}

// expectRetagged requires that a change gives a VM's routes attributes, and withdraws
// nothing. It counts no packets: FRR at the other end can drop one at any update of a route.
func (f *fabric) expectRetagged(v *vpn, vm *lab.VM, want string, change func()) {
	f.t.Helper()
	f.Leaf.Watch() // It has bgpd log what it receives.
	before := f.Leaf.FRR.BGPd.Log()
	change()
	f.Leaf.WaitAttributes(string(v.vni.VRF()), f.node, want, vm.IPv4)
	// The vrf method announces kernel routes, and FRR passes on the metric of a plain one.
	if f.status().Method == "vrf" && !strings.Contains(want, "med") {
		want = strings.TrimSpace(want + " med 1024")
	}
	f.Leaf.WaitAttributes(string(v.vni.VRF()), f.node, want, vm.IPv6)
	v.client.WaitPing(vm.Addrs()...)
	if since := strings.TrimPrefix(f.Leaf.FRR.BGPd.Log(), before); !strings.Contains(since, "l2vpn evpn") || strings.Contains(since, "-- withdrawn") {
		f.t.Errorf("the leaf logged:\n%s\nwant updates, and no withdrawal", since)
	}
}

// expectAttributes gives tenants' routes a community for a while.
func (f *fabric) expectAttributes(v *vpn, tenant *lab.VM, driver, config string) {
	f.t.Helper()
	rule := config + "[routes:a]\nkinds = tenant\ncommunities = 64999:4\n"
	f.start(driver, rule)
	f.Leaf.WaitAttributes(string(v.vni.VRF()), f.node, "64999:4", tenant.Addrs()...)
	v.client.WaitPing(tenant.Addrs()...)
	f.expectRetagged(v, tenant, "64999:4 med 7", func() { f.start(driver, rule+"med = 7") })
	f.expectRetagged(v, tenant, "", func() { f.start(driver, config) })
}

// waitGone waits until nothing on the node has the number of a VNI in its name.
func (f *fabric) waitGone(v *vpn) {
	f.t.Helper()
	f.waitText("the node", f.host, nil, "-"+v.vni.String(), "table "+v.vni.String())
}
