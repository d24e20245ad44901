//go:build lab && full

package evpn

import (
	"fmt"
	"testing"

	"ovn-bgp-agent/test/lab"
)

// expectNotReady runs damage, waits until the agent gives a reason with some words, and then runs repair.
func (f *fabric) expectNotReady(damage, repair string, words ...string) {
	f.t.Helper()
	f.node.Sh("%s", damage)
	f.waitText("the reasons not to be ready", func() string { return fmt.Sprint(f.status().NotReady) }, words)
	f.node.Sh("%s", repair)
	f.agent.WaitReady()
}

func TestGuestTunnelsThatLosePacketsAreNotReady(t *testing.T) {
	const mappings = "ovs-vsctl set Open_vSwitch . external_ids:ovn-bridge-mappings="
	f := newFabric(t)
	flat := f.ProviderNetwork(lab.NetworkSpec{Name: "flat", Subnets: providerSubnets})
	vm := f.addRouter("red", flat, tenantSubnets, f.red)
	f.start(evpnDriver, "")
	f.exchange(f.red, vm)

	// The far end is on the link, so the tunnels need neither a default route nor a forwarding uplink.
	f.Leaf.FRR.Vtysh("configure", fmt.Sprint("router bgp ", lab.LeafAS), "address-family ipv4 unicast", fmt.Sprintf("no neighbor %v default-originate", f.node.IPv4))
	f.node.Sh("ip route del default; ip -6 route del default; sysctl -w net.ipv4.conf.eth0.forwarding=0")
	f.waitText("the node's routes", func() string { return f.node.Sh("ip route") }, nil, "default")
	f.agent.Ctl("check", "--config-file", lab.AgentConfig)
	f.agent.WaitReady()
	f.exchange(f.red, vm)

	const forwarding = "sysctl -w net.ipv4.conf.br-1001.forwarding="
	f.expectNotReady(forwarding+"0", forwarding+"1", "br-1001.forwarding is off")
	f.expectNotReady(mappings+"pubilc:br-ex", mappings+"public:br-ex", "and not public")
	f.expectNotReady("ip route del 198.18.1.0/24", "ip route add 198.18.1.0/24 dev eth0 proto kernel", "the VXLAN tunnels lead nowhere")
	f.exchange(f.red, vm)

	f.annotate("Logical_Switch", flat.Switch, "type", "l3", "vni", f.blue.vni.String())
	f.start(lab.DriverNB, vrfMethod)
	f.expectNotReady(mappings+"pubilc:br-ex", mappings+"public:br-ex", "and not public")
}
