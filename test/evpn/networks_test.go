//go:build lab && full

package evpn

import (
	"fmt"
	"net"
	"net/netip"
	"testing"

	"ovn-bgp-agent/test/lab"
)

func TestGuestProviderNetworksInVRFs(t *testing.T) {
	f := newFabric(t)
	var red, blue site
	lab.Parallel(func() { red = f.addSite("red", 0, f.red) }, func() { blue = f.addSite("blue", 123, f.blue) })
	fip := red.router.FloatingIP(red.tenant.Network.VM("floating", f.node))
	f.start(lab.DriverNB, vrfMethod)

	f.step("flat and VLAN networks with the same prefixes carry traffic, and stay apart", func() {
		for v, s := range map[*vpn]site{f.red: red, f.blue: blue} {
			f.exchange(v, s.vm)
			f.exchange(v, s.tenant)
		}
		f.red.client.WaitPing(fip.Addr)
		f.expectConfined(red.vm, f.blue)
		f.expectConfined(blue.tenant, f.red)
		f.waitText("the VM's neighbours and routes", func() string { return blue.vm.Sh("ip neigh; ip -6 route") },
			[]string{"192.0.2.1 dev eth0 lladdr 02:00:03:ea:00:7b", "default via fe80::200:3ea:7b dev eth0 proto ra"})
	})
	f.step("a gateway that no DHCP option names is answered too", func() {
		for _, gateway := range []string{"192.0.2.254", "2001:db8:100::fe"} {
			blue.vm.Probe(netip.MustParseAddr(gateway))
			blue.vm.WaitNeighbour(net.HardwareAddr{2, 0, 3, 0xea, 0, 0x7b}, netip.MustParseAddr(gateway))
		}
	})
	f.step("the flow cache carries them, and keeps them apart", func() {
		f.start(lab.DriverNB, vrfMethod+"fastpath_flow_cache = true\n")
		f.expectCached(f.red, append(red.vm.Addrs(), fip.Addr)...)
		f.expectCached(f.blue, blue.vm.Addrs()...)
		f.expectConfined(red.vm, f.blue)
		f.start(lab.DriverNB, vrfMethod)
	})
	f.step("routes get attributes, and lose them", func() { f.expectAttributes(f.red, red.tenant, lab.DriverNB, vrfMethod) })
	f.step("a restart loses nothing", func() { f.expectQuietRestart(f.red, red.tenant) })

	f.step("a bad annotation costs only its network", func() {
		watcher := f.Leaf.Watch()
		bad := f.ProviderNetwork(lab.NetworkSpec{Name: "bad", Subnets: providerSubnets, VLAN: 200})
		bad.VM("bad-vm", f.node)
		for _, tt := range [][3]string{
			{"abc", "", `"abc" is not a number`},
			{"254", "", "254 is the number of one of the kernel's own"},
			{"1003", "['64999:1\nhostname injected']", "neutron_bgpvpn:rt"},
		} {
			f.annotate("Logical_Switch", bad.Switch, "type", "l3", "vni", tt[0], "rt", tt[1])
			f.waitFault(tt[2])
		}
		f.agent.WaitReady()
		f.waitText("the node", f.host, nil, "injected", "-1003", "-254")
		f.annotate("Logical_Switch", bad.Switch, "vni", "76", "rt", "")
		f.waitFault("routing table 76 belongs to vrf-foo")
		f.NBCtl("ls-del", bad.Switch)
		f.agent.WaitReady()
		watcher.ExpectNone()
	})

	f.step("an edited distinguisher and route target replace the old ones", func() {
		routes := func() string { return f.Leaf.FRR.Vtysh("show bgp l2vpn evpn route type prefix") }
		f.annotate("Logical_Switch", red.network.Switch, "et", "['64999:7']")
		f.waitText("the leaf's routes", routes, []string{"RT:64999:7 ", endpoint + ":1001"}, "RT:64999:1001")
		f.waitWithdrawn(f.red, red.vm.Addrs()...)
		f.annotate("Logical_Switch", red.network.Switch, "et", "", "rt", "['65000:1001']", "rd", "['64999:5']")
		f.waitText("the leaf's routes", routes, []string{"Distinguisher: 64999:5"}, "RT:64999:7 ")
		f.exchange(f.red, red.vm)
	})

	f.step("a bridge that is rebuilt outside its VRF goes back in", func() {
		f.agent.Pause()
		f.node.Sh("ip link del br-1001; ip link add br-1001 type bridge; ovs-ofctl del-flows br-ex cookie=999/-1")
		f.agent.Resume()
		f.exchange(f.red, red.vm)
	})
	f.step("the flows follow a patch port that is made anew", func() {
		f.node.VSCtl("del-port", "patch-provnet-red-to-br-int")
		f.exchange(f.red, red.vm)
	})
	f.step("a restart of FRR is repaired", func() { f.expectFRRRepair(f.blue, blue.vm) })

	f.step("a switch that goes before its gateway takes its VNI with it", func() {
		f.NBCtl("ls-del", blue.network.Switch)
		f.waitWithdrawn(f.blue, blue.tenant.Addrs()...)
		f.waitGone(f.blue)
		f.exchange(f.red, red.tenant)
	})
}

func TestGuestProviderNetworkComesAndGoes(t *testing.T) {
	const config = vrfMethod + "advertisement_method_tenant_networks = subnet\n"
	f := newFabric(t)
	red := f.addSite("red", 0, f.red)
	f.start(lab.DriverNB, config)

	f.step("subnets are announced instead of hosts", func() {
		f.waitText("the leaf's VNI", func() string { return f.imported(f.red) }, tenantSubnets, routeLines(red.tenant.Addrs())...)
		f.red.client.WaitPing(red.tenant.Addrs()...)
	})
	f.step("the last network goes while the agent is down, and its VRF only if it may", func() {
		f.agent.Stop()
		f.NBCtl("clear", "Logical_Switch", red.network.Switch, "external_ids")
		f.start(lab.DriverNB, config+"delete_vrf_on_disconnect = false\n")
		f.waitWithdrawn(f.red, red.vm.Addrs()...)
		f.waitText("the node", f.host, []string{": vrf-1001", " vni 1001"}, ": br-1001", ": vxlan-1001", "cookie=0x3e7", "ipv6 nd")
		f.start(lab.DriverNB, config)
		f.waitUntouched()
	})
	f.step("a VNI that was removed works again", func() {
		f.annotate("Logical_Switch", red.network.Switch, "type", "l3", "vni", "1001")
		f.exchange(f.red, red.vm)
		f.agent.WaitReady()
		if !f.node.FRR.Zebra.Running() {
			t.Error("zebra has crashed, as it does when a device goes while it sends router advertisements")
		}
	})
	f.step("plan, check, explain, drain and cleanup work", func() { f.expectCommands(f.red, red.vm) })
}

// expectCached sends TCP to each address and back, until the flow cache has carried some of it.
func (f *fabric) expectCached(v *vpn, addrs ...netip.Addr) {
	f.t.Helper()
	for _, addr := range addrs {
		before := f.status().Dataplane.FlowCache.Packets["hit"]
		attempts := 0
		f.Eventually("hits for "+addr.String(), func() error {
			v.client.Transfer(addr, 2<<20)
			if c := f.status().Dataplane.FlowCache; c.Packets["hit"] < before+10 {
				if c.Active {
					attempts++
				}
				if attempts > 10 {
					f.t.Fatalf("there are no hits for %s, and the cache's status is %+v", addr, c)
				}
				return fmt.Errorf("the cache's status is %+v", c)
			}
			return nil
		})
	}
}
