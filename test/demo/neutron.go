package main

import (
	"fmt"
	"net/netip"

	"ovn-bgp-agent/test/lab"
	"ovn-bgp-agent/test/lab/neutron"
)

// underNeutron is the demo in which every row of OVN comes from Neutron.
func (d *demo) underNeutron() {
	d.step("Start Neutron, OVN, OVS, a leaf router and the agent")
	fmt.Print(topology)
	cloud := neutron.Start(d.t, lab.New(d.t), lab.CloudSpec{})
	d.cloud, d.node = cloud.Cloud, cloud.Nodes[0]
	public := cloud.ProviderNetwork("public", neutron.Segment{Physnet: "public", Subnets: []string{"192.0.2.0/24"}})
	d.agent = d.node.StartAgent(lab.AgentSpec{})

	d.step("Through Neutron's API: a VM on the provider network, and one behind a router with a floating IP")
	vm, private := public.Server("vm", d.node), cloud.TenantNetwork("private", "198.19.0.0/24")
	cloud.Router("router", public, private)
	fip := public.FloatingIP(private.Server("web", d.node).Port)
	d.guest, d.addr = vm.Host, vm.Addrs[0]
	for _, addr := range []netip.Addr{d.addr, fip.Addr} {
		d.cloud.Leaf.WaitRoute(addr, d.node)
		d.cloud.Client.WaitPing(addr)
	}
	d.showLeafRoutes()
	d.forward()

	d.step("The floating IP takes the fast path too, and the agent knows it by Neutron's ID")
	d.ping(fip.Addr)
	d.show(d.node.Host, "ovn-bgp-agent explain "+fip.ID)
}
