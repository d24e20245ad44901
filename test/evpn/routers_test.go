//go:build lab && full

package evpn

import (
	"testing"

	"ovn-bgp-agent/test/lab"
)

const evpnDriver = "ovn_evpn_driver"

// addRouter returns a VM behind a new router in a VNI.
func (f *fabric) addRouter(name string, external *lab.Network, subnets []string, v *vpn) *lab.VM {
	inside := f.TenantNetwork(lab.NetworkSpec{Name: name + "-inside", Subnets: subnets})
	f.Router(lab.RouterSpec{Name: name, External: external, Gateways: f.Nodes, NoSNAT: true}, inside)
	f.annotateRouter(name, "vni", v.vni.String(), "as", "64999")
	return inside.VM(name+"-vm", f.node)
}

func (f *fabric) annotateRouter(name string, pairs ...string) {
	f.annotate("Logical_Switch_Port", name+"-gw", pairs...)
	f.annotate("Logical_Switch_Port", name+"-"+name+"-inside", pairs...)
}

func TestGuestTenantNetworksInVRFs(t *testing.T) {
	f := newFabric(t)
	flat := f.ProviderNetwork(lab.NetworkSpec{Name: "flat", Subnets: providerSubnets})
	tagged := f.ProviderNetwork(lab.NetworkSpec{Name: "tagged", Subnets: []string{"198.51.100.0/24", "2001:db8:101::/64"}, VLAN: 123})
	var red, blue, second *lab.VM
	lab.Parallel(
		func() { red = f.addRouter("red", flat, tenantSubnets, f.red) },
		func() { blue = f.addRouter("blue", flat, tenantSubnets, f.blue) },
		func() { second = f.addRouter("second", tagged, []string{"198.18.33.0/24", "2001:db8:201::/64"}, f.red) })
	// The routers find their next hops although the host has no route to them.
	f.node.Sh("ip route add blackhole %s; ip route add blackhole %s", flat.Subnets[0], tagged.Subnets[0])
	f.NBCtl("--may-exist", "lr-route-add", "neutron-second", "::/0", "2001:db8:101::1")
	f.start(evpnDriver, "")

	f.step("three routers in two VNIs carry traffic, and the VNIs stay apart", func() {
		f.exchange(f.red, red)
		f.exchange(f.blue, blue)
		f.exchange(f.red, second)
		f.expectConfined(red, f.blue)
		f.expectConfined(second, f.blue)
		f.waitText("the leaf's VNI", func() string { return f.imported(f.red) }, nil, "192.0.2.", "198.51.100.", "/24", "/64")
	})
	f.step("routes get attributes, and lose them", func() { f.expectAttributes(f.red, second, evpnDriver, "") })
	f.step("a restart loses nothing", func() { f.expectQuietRestart(f.red, second) })

	f.step("a bridge that is taken out of its VRF goes back in", func() {
		f.node.Run("ip", "link", "set", "br-1002", "nomaster")
		f.exchange(f.blue, blue)
	})
	f.step("a restart of FRR is repaired", func() { f.expectFRRRepair(f.blue, blue) })

	f.step("an edited AS is followed", func() {
		f.annotateRouter("blue", "as", "64998")
		f.waitText("the node", f.host, []string{"router bgp 64998 vrf vrf-1002"}, "64999 vrf vrf-1002")
		f.agent.WaitReady()
		f.exchange(f.blue, blue)
	})

	f.step("a router leaves a VNI to the other, and a bad VNI costs only its router", func() {
		streams := []*lab.Stream{f.red.client.Stream(second.IPv4), f.red.client.Stream(second.IPv6)}
		f.NBCtl("lr-del", "neutron-red")
		f.waitWithdrawn(f.red, red.Addrs()...)
		f.annotateRouter("blue", "vni", "254")
		f.waitFault("254 is the number of one of the kernel's own")
		f.waitWithdrawn(f.blue, blue.Addrs()...)
		f.waitGone(f.blue)
		f.waitText("the node", f.host, []string{"vlan-1001"}, "veth-")
		for _, s := range streams {
			s.ExpectNoLoss()
		}
	})

	f.step("the last router goes while the agent is down", func() {
		f.agent.Stop()
		f.annotateRouter("second", "vni", "", "as", "")
		f.Sync()
		f.agent.Start()
		f.waitWithdrawn(f.red, second.Addrs()...)
		f.waitUntouched()
	})
	f.step("a VNI that was removed works again", func() {
		f.annotateRouter("second", "vni", "1001", "as", "64999")
		f.exchange(f.red, second)
		f.agent.WaitReady()
	})
	f.step("plan, check, explain, drain and cleanup work", func() { f.expectCommands(f.red, second) })
}
