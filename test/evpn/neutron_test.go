//go:build lab && full

package evpn

import (
	"fmt"
	"slices"
	"testing"

	"ovn-bgp-agent/test/lab"
	"ovn-bgp-agent/test/lab/neutron"
)

func TestGuestProviderNetworkOfNeutronInAVRF(t *testing.T) {
	const chosen = "192.0.2.222"
	l := lab.New(t)
	cloud := neutron.Start(t, l, lab.CloudSpec{})
	f := newFabricOver(t, l, cloud.Cloud)
	network := cloud.ProviderNetwork("public", neutron.Segment{Physnet: "public", VLAN: 100, Subnets: providerSubnets[:1]})
	f.annotate("Logical_Switch", "neutron-"+network.ID, "type", "l3", "vni", f.red.vni.String())
	withOption := neutron.Attrs{"extra_dhcp_opts": []neutron.Attrs{{"opt_name": "router", "opt_value": chosen}}}
	servers := []*neutron.Server{network.Server("first", f.node, withOption), network.Server("second", f.node, withOption)}
	f.start(lab.DriverNB, vrfMethod)

	f.step("a tenant's own router option gives the host no address", func() {
		f.red.client.WaitPing(slices.Concat(servers[0].Addrs, servers[1].Addrs)...)
		f.waitText("the DHCP options", func() string { return f.NBCtl("list", "DHCP_Options") }, []string{chosen})
		f.waitText("the node's addresses", func() string { return f.node.Sh("ip -br address") }, []string{" 192.0.2.1/"}, chosen)
	})
	f.step("a virtual port's address reaches each master", func() {
		vip := network.VirtualIP("vip", servers)
		for _, master := range servers {
			vip.MoveTo(master)
			f.red.client.WaitPing(vip.Addrs...)
		}
	})
	f.step("the devices follow the network's MTU", func() {
		const mtu = 8000
		network.Update(neutron.Attrs{"mtu": mtu})
		f.waitText("the devices of the VNI", func() string {
			return f.node.Sh(`ip -o link | grep -E ': (vrf[0-9a-f]|ovs[0-9a-f]|br-1001|vxlan-1001)' | grep -o 'mtu [0-9]*' | tr '\n' ' '`)
		}, []string{fmt.Sprintf("mtu %[1]d mtu %[1]d mtu %[1]d mtu %[1]d", mtu)})
	})
}
