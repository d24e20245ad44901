//go:build lab

package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

var localOVNClient = netip.MustParseAddr(lab.ClientIPv4)

// localOVNRun is a site with a VM on the provider network, and one behind a
// router and a floating IP. Its methods are the steps of the tests.
type localOVNRun struct {
	*localOVNSite
	router   *lab.Router
	tenantVM *lab.VM
	fip      *lab.FloatingIP
}

func startLocalOVNRun(t *testing.T) *localOVNRun {
	r := &localOVNRun{localOVNSite: newLocalOVNSite(t)}
	t.Cleanup(func() {
		if t.Failed() {
			r.describe()
		}
	})
	tenant := r.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.19.0.0/24"}})
	r.router = r.Router(lab.RouterSpec{Name: "router", External: r.public, Gateways: r.Nodes}, tenant)
	r.tenantVM = tenant.VM("tenant-vm", r.node)
	r.fip = r.router.FloatingIP(r.tenantVM)

	r.node.AddBridge("br-foo")
	r.node.Sh(`ovs-ofctl add-flow br-foo cookie=7,priority=1000,ip,in_port=9,actions=drop
		ovs-ofctl add-flow br-up1 cookie=7,priority=5,udp,tp_dst=19,actions=drop
		ovs-appctl fdb/add br-up1 br-up1 0 02:00:00:00:00:99
		ip link add vxlan-foo type vxlan id 7 dstport 4790
		ip link add vrf-foo type vrf table 77 || ip link add vrf-foo type bridge`)
	r.localNB.Ctl("lr-add", "lr-foo", "--", "ls-add", "ls-foo", "--", "lrp-add", "lr-foo", "lrp-foo", "02:00:00:00:00:98", "198.18.50.1/24",
		"--", "static-mac-binding-add", "lrp-foo", "198.18.50.2", "02:00:00:00:00:97")

	r.node.WriteAgentConfig(r.agentSpec())
	r.expectCommand(0, withConfig("check"), "ok local OVN_Northbound")
	r.expectCommand(0, withConfig("plan"), "add Logical_Router bgp-router", "add Static_MAC_Binding bgp-router-openstack "+r.fip.Addr.String())
	r.start(r.agentSpec())
	r.waitPaths(2, r.vm.IPv4, r.fip.Addr, r.router.Gateway.IPv4)
	r.waitSessions("up", "up")
	r.agent.WaitReady()
	return r
}

func (r *localOVNRun) carriesTraffic() {
	r.t.Helper()
	r.Client.WaitPing(r.vm.IPv4, r.fip.Addr)
	for _, vm := range []*lab.VM{r.vm, r.tenantVM} {
		vm.WaitPing(localOVNClient)
		vm.Transfer(localOVNClient, 50_000)
	}
	r.Client.Transfer(r.vm.IPv4, 50_000)
	r.Client.Transfer(r.fip.Addr, 50_000)
}

func (r *localOVNRun) keepsVMsOut() {
	// The router sends through either peer, so the second needs a way to the first.
	r.Leaf.Sh("ip route add 198.18.32.0/30 via 198.18.40.2")
	own, peer := netip.MustParseAddr("198.18.32.2"), netip.MustParseAddr("198.18.32.1")
	sink := r.Sink(r.node.Host, r.peers[0], r.Client)
	r.vm.Probe(own, peer)
	r.tenantVM.Probe(own, peer)
	r.peers[0].Transfer(r.vm.IPv4, 10_000)
	r.vm.Probe(localOVNClient)
	sink.ExpectOnly(lab.Arrival(r.vm.Host, localOVNClient, r.Client))
}

func (r *localOVNRun) usesBothPeers() {
	const size = 50_000
	for peer := range r.peers {
		r.Until(fmt.Sprint("a connection through peer ", peer+1), func() bool {
			before := r.received(peer)
			r.vm.Transfer(localOVNClient, size)
			return r.received(peer)-before >= size
		})
	}
}

func (r *localOVNRun) reportsItsLimits() {
	var got status.Status
	r.agent.Status(&got)
	if text := fmt.Sprint(got.Faults); !strings.Contains(text, "carries only IPv4") || !strings.Contains(got.Dataplane.Reason, "no fast path") {
		r.t.Errorf("the faults are %s, and the dataplane's reason is %q", text, got.Dataplane.Reason)
	}
	r.waitPaths(0, r.vm.IPv6)
}

func (r *localOVNRun) takesCommands() {
	r.expectCommand(0, withConfig("plan"), "would make 0 changes")
	r.expectCommand(0, withConfig("check"), "ok switch ports", "ok ovs-appctl")
	out, err := r.node.Try("sh", "-c", `agent=$(command -v ovn-bgp-agent); PATH=/nowhere $agent check --config-file `+lab.AgentConfig)
	if err == nil || !containsAll(strings.Join(strings.Fields(out), " "), []string{"ok switch ports", "FAIL ovs-appctl"}) {
		r.t.Errorf("without its tools, check ends with %v and says:\n%s", err, out)
	}
	if lab.InGuest() { // FRR is asked about an address only in a real VRF.
		r.expectExplanation(r.fip.Addr, 0, "40:44:00:00:00:06")
	}
	r.expectCommand(1, []string{"drain"}, "is refused", r.vm.IPv4.String(), r.fip.Addr.String())
	r.expectCommand(0, []string{"drain", "--force", "--wait=0"})
	r.waitPaths(0, r.vm.IPv4, r.fip.Addr)
	r.waitBindings(r.vm.IPv4, r.fip.Addr, r.router.Gateway.IPv4)
	r.expectCommand(0, []string{"undrain"})
	r.waitPaths(2, r.vm.IPv4, r.fip.Addr)
}

// followsAVirtualPort moves an address between two VMs, as keepalived does.
func (r *localOVNRun) followsAVirtualPort() {
	vip, standby := netip.MustParseAddr("192.0.2.100"), r.public.VM("standby", r.node)
	r.NBCtl("lsp-add", r.public.Switch, "vip", "--", "lsp-set-addresses", "vip", "fa:16:3e:00:ff:ff "+vip.String(),
		"--", "set", "Logical_Switch_Port", "vip", "type=virtual", "options:virtual-ip="+vip.String(), `options:virtual-parents="vm,standby"`,
		`external_ids:"neutron:cidrs"="192.0.2.100/24"`, `external_ids:"neutron:network_name"=`+r.public.Switch)
	for _, master := range []*lab.VM{r.vm, standby} {
		r.NBCtl("--wait=hv", "lsp-set-port-security", master.Name, fmt.Sprint(master.HardwareAddr, " ", master.IPv4, " ", vip))
		master.AddAddress("eth0", vip.String()+"/32")
		r.Until("OVN to bind the address to "+master.Name, func() bool {
			// This has the kernel send a gratuitous ARP for each address.
			master.Sh("echo 1 >/proc/sys/net/ipv4/conf/eth0/arp_notify; ip link set eth0 address %v", master.HardwareAddr)
			return r.SBCtl("--bare", "--columns=virtual_parent", "list", "Port_Binding", "vip") == master.Name
		})
		r.Client.WaitPing(vip)
		master.Run("ip", "address", "del", vip.String()+"/32", "dev", "eth0")
	}
	r.NBCtl("lsp-del", "vip")
	standby.Unplug()
	r.waitPaths(0, standby.IPv4)
	standby.Plug()
	r.waitPaths(2, standby.IPv4)
	r.waitBindings(r.vm.IPv4, r.fip.Addr, r.router.Gateway.IPv4, standby.IPv4)
	standby.Delete()
	r.waitPaths(0, vip, standby.IPv4)
	r.Until("the leaf's kernel to follow", func() bool { return r.Leaf.Sh("ip route show %v; ip route show %v", vip, standby.IPv4) == "" })
	r.waitBindings(r.vm.IPv4, r.fip.Addr, r.router.Gateway.IPv4)
}

func (r *localOVNRun) restartsWithoutLoss() {
	rows := r.localColumn("Static_MAC_Binding", "_uuid")
	routes, stream := r.Leaf.Watch(), r.Client.Stream(r.fip.Addr)
	r.agent.Restart()
	r.agent.WaitReady()
	stream.ExpectNoLoss()
	routes.ExpectNone()
	var got status.Status
	if r.agent.Status(&got); got.Writes > 0 || !slices.Equal(rows, r.localColumn("Static_MAC_Binding", "_uuid")) {
		r.t.Errorf("the restart made %d writes, or replaced a binding", got.Writes)
	}
}

// survivesAPeer leaves the node's link up, so that only BFD can tell.
func (r *localOVNRun) survivesAPeer() {
	r.peers[0].Sh("ip link set leaf down; ip address flush dev node")
	r.waitSessions("down", "up")
	r.waitPaths(1, r.vm.IPv4, r.fip.Addr)
	r.carriesTraffic()
	for range 12 { // Each connection is hashed anew.
		r.vm.Transfer(localOVNClient, 100)
	}
}

func (r *localOVNRun) waitBindings(addrs ...netip.Addr) {
	r.t.Helper()
	want := []string{"198.18.50.2"} // The operator's.
	for _, addr := range addrs {
		want = append(want, addr.String())
	}
	slices.Sort(want)
	r.Eventually(fmt.Sprint("the bindings to be ", want), func() error {
		if got := r.localColumn("Static_MAC_Binding", "ip"); !slices.Equal(got, want) {
			return fmt.Errorf("they are %v", got)
		}
		return nil
	})
}

// catchesUp stops the agent while a peer dies, a floating IP goes, and the dead
// peer's bridge is unmapped.
func (r *localOVNRun) catchesUp() {
	r.agent.Stop()
	r.survivesAPeer()
	r.fip.Delete()
	r.node.VSCtl("set", "Open_vSwitch", ".", "external_ids:ovn-bridge-mappings-bgp=inner:br-osp,up2:br-up2")
	r.start(r.agentSpec("198.18.32.1,", ""))
	r.waitPaths(0, r.fip.Addr)
	r.waitBindings(r.vm.IPv4, r.router.Gateway.IPv4)
	r.agent.WaitReady()
	r.expectBare("br-up1")
	if got := fmt.Sprint(r.localColumn("Logical_Switch", "name"), r.localColumn("BFD", "dst_ip")); got != "[inner ls-foo up2] [198.18.33.1]" {
		r.t.Errorf("the switches and the BFD peers are %s", got)
	}
	r.tenantVM.WaitPing(localOVNClient) // Now through the gateway's SNAT.

	r.vm.Delete()
	r.waitPaths(0, r.vm.IPv4)
	r.waitBindings(r.router.Gateway.IPv4)
}

func (r *localOVNRun) expectBare(bridges ...string) {
	r.t.Helper()
	for _, bridge := range bridges {
		got := r.node.Sh("ovs-ofctl dump-flows %[1]s; ovs-appctl fdb/show %[1]s | sed -n /static/p", bridge)
		if strings.Contains(got, "cookie=0x3e7") || strings.Contains(got, r.node.MAC(bridge).String()) {
			r.t.Errorf("%s still has:\n%s", bridge, got)
		}
	}
}

func (r *localOVNRun) cleansUp() {
	r.agent.Stop()
	r.expectCommand(0, withConfig("cleanup"), "remove Logical_Router bgp-router")
	r.waitPaths(0, r.router.Gateway.IPv4)
	r.waitBindings()
	r.expectBare("br-osp", "br-up1", "br-up2")
	got := fmt.Sprint(r.localColumn("Logical_Router", "name"), r.localColumn("Logical_Switch", "name"), r.localColumn("BFD", "dst_ip"))
	if got != "[lr-foo] [ls-foo] []" {
		r.t.Errorf("the routers, switches and BFD peers are %s", got)
	}
	r.node.Sh(`ovs-ofctl dump-flows br-foo | grep cookie=0x7; ovs-ofctl dump-flows br-up1 | grep cookie=0x7
		ovs-appctl fdb/show br-up1 | grep 02:00:00:00:00:99; ip link show vrf-foo; ip link show vxlan-foo`)
}

func testLocalOVN(t *testing.T) {
	r := startLocalOVNRun(t)
	r.carriesTraffic()
	r.keepsVMsOut()
	r.usesBothPeers()
	r.reportsItsLimits()
	r.followsAVirtualPort()
	r.restartsWithoutLoss()
	r.takesCommands()
	r.catchesUp()
	r.cleansUp()
}

func TestLocalOVN(t *testing.T) {
	t.Parallel()
	testLocalOVN(t)
}
