//go:build lab && full

package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/pkg/wiring"
	"ovn-bgp-agent/test/lab"
)

// resolveEverything has VMs and a router find their gateway, each other, and a neighbour on another node.
// The nodes have only specific routes, and their agents are stopped.
func resolveEverything(t *testing.T, driver string, vlan int) {
	network := lab.PublicNetwork
	network.VLAN = vlan
	s := &site{Lab: lab.New(t), t: t}
	s.Cloud = s.Lab.Cloud(lab.CloudSpec{Nodes: []lab.NodeSpec{{}, {}}})
	s.node, s.public = s.Nodes[0], s.ProviderNetwork(network)
	other := s.Nodes[1]

	s.vm = s.public.VM("vm", s.node)
	near, far := s.public.VM("near", s.node), s.public.VM("far", other)
	near.DisablePortSecurity()
	far.DisablePortSecurity()
	tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.19.1.0/24", "2001:db8:200::/64"}})
	router := s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: []*lab.Node{s.node}}, tenant)
	s.NBCtl("--may-exist", "lr-route-add", router.Name, "::/0", gateway6.String())
	inside := tenant.VM("inside", s.node)
	fip := router.FloatingIP(inside)

	s.SecurityGroup("stateful", []string{"icmp4", "icmp6"}, s.vm)

	keepOnlySpecificRoutes(s.node, far.Addrs()...)
	keepOnlySpecificRoutes(other, slices.Concat(s.vm.Addrs(), near.Addrs())...)
	s.start(lab.AgentSpec{Driver: driver, Config: "expose_tenant_networks = true\n"})
	otherAgent := other.StartAgent(lab.AgentSpec{Driver: driver})
	s.waitRoutes(slices.Concat(s.vm.Addrs(), near.Addrs(), []netip.Addr{fip.Addr, inside.IPv6})...)
	s.Leaf.WaitRoute(far.IPv6, other)

	// No device has a link-local address of the kernel's any more.
	s.node.Sh(`for device in /sys/class/net/br-ex*; do ip -6 address flush dev "${device##*/}" scope link; done`)
	s.Until("a link-local address", func() bool {
		return !slices.ContainsFunc(strings.Fields(s.node.Sh("cd /sys/class/net; echo br-ex*")), func(device string) bool {
			return s.node.Run("ip", "-6", "address", "show", "dev", device, "scope", "link") == ""
		})
	})
	s.agent.Stop()
	otherAgent.Stop()

	for _, vm := range []*lab.VM{s.vm, near, far} {
		useGateways(vm, gateway4, gateway6)
		vm.WaitPing(client4, client6)
	}
	inside.WaitPing(client4, client6)
	s.vm.WaitPing(far.Addrs()...)
	near.WaitPing(far.Addrs()...)
	s.expectResponder(near)
	s.expectDirectNeighbour(s.vm, near)

	s.vm.WaitPing(fip.Addr, router.Gateway.IPv4, router.Gateway.IPv6)
	s.vm.WaitNeighbour(router.Gateway.HardwareAddr, router.Gateway.Addrs()...)
	if entry := s.vm.Run("ip", "neighbour", "show", fip.Addr.String()); strings.Contains(entry, s.node.MAC("br-ex").String()) {
		t.Errorf("the host has taken the floating IP: %s", entry)
	}
	inside.WaitPing(near.Addrs()...)
}

func TestEverythingResolvesOnAFlatNetwork(t *testing.T) {
	for _, driver := range []string{lab.DriverNB, lab.DriverSB} {
		t.Run(driver, func(t *testing.T) { resolveEverything(t, driver, 0) })
	}
}

func TestGuestEverythingResolvesOnAVLAN(t *testing.T) { resolveEverything(t, lab.DriverSB, 100) }

func TestAStationBehindANICKeepsItsAddress(t *testing.T) {
	s := newSite(t, lab.CloudSpec{})
	station := s.Host("station")
	lab.Link(station, "eth0", s.node.Host, "nic")
	station.AddAddress("eth0", "192.0.2.254/24")
	s.node.AddTap("br-ex", "nic")
	keepOnlySpecificRoutes(s.node)
	s.start(lab.AgentSpec{})
	s.waitRoutes(s.vm.Addrs()...)

	// The host answers no station, and OVN's VMs only until a station does.
	wire := station.Wire("eth0")
	wire.Send(lab.Question{SrcMAC: station.MAC("eth0"), Sender: addr("192.0.2.254"), Target: gateway4}.Frame())
	s.vm.Probe(addr("192.0.2.254"))
	s.vm.WaitNeighbour(station.MAC("eth0"), addr("192.0.2.254"))
	useGateways(s.vm, gateway4, gateway6)
	s.vm.WaitPing(client4, client6)
	if answers := wire.Answers(); len(answers) > 0 {
		t.Errorf("the station got the answers %q", answers)
	}
}

// The node-local router answers for the whole pool, whoever asks and whoever has the address.
func TestLocalOVNLeavesAnAddressToItsOwner(t *testing.T) {
	r := startLocalOVNRun(t)
	neighbour := r.public.VM("neighbour", r.node)
	neighbour.DisablePortSecurity()
	r.agent.Stop()

	probed, announced := addr("192.0.2.31"), addr("192.0.2.32")
	r.expectAnswers(neighbour, wiring.RouterMAC[:],
		[]lab.Question{{Sender: netip.IPv4Unspecified(), Target: probed}, {Sender: announced, Target: announced}},
		[]lab.Question{{Sender: neighbour.IPv4, Target: gateway4}})
	r.vm.Probe(neighbour.IPv4)
	r.vm.WaitNeighbour(neighbour.HardwareAddr, neighbour.IPv4)
	r.carriesTraffic()
}

// OVS allows 4,096 look-ups for a packet, and one broadcast to so many ports needs more than half of them.
// A newer OVN therefore has ovn-controller send a part of the broadcast.
func TestTheHostAnswersOnACrowdedNetwork(t *testing.T) {
	const ports = 200
	s := newSite(t, lab.CloudSpec{})
	neighbour := s.public.VM("neighbour", s.node)
	neighbour.DisablePortSecurity()
	var nb, ovs []string
	for i := range ports {
		name := fmt.Sprint("idle", i)
		nb = append(nb, "--", "lsp-add", s.public.Switch, name, "--", "lsp-set-addresses", name, fmt.Sprintf("02:00:00:00:01:%02x", i))
		ovs = append(ovs, "--", "add-port", "br-int", name, "--", "set", "Interface", name, "type=internal", "external_ids:iface-id="+name)
	}
	s.NBCtl(nb...)
	s.node.VSCtl(ovs...)
	s.NBCtl("wait-until", "Logical_Switch_Port", fmt.Sprint("idle", ports-1), "up=true")
	keepOnlySpecificRoutes(s.node)
	s.start(lab.AgentSpec{})
	s.waitRoutes(s.vm.Addrs()...)

	useGateways(s.vm, gateway4, gateway6)
	s.vm.WaitPing(client4, client6)
	s.expectDirectNeighbour(s.vm, neighbour)
}

// Each version of OpenFlow prints the flows in its own way. Version 1.1 cannot match a register at all.
func TestTheResponderIsWrittenOnceInEveryVersionOfOpenFlow(t *testing.T) {
	s := newSite(t, lab.CloudSpec{})
	s.vm.DisablePortSecurity()
	s.node.VSCtl("add-port", "br-ex", "nic", "--", "set", "Interface", "nic", "type=internal")
	for _, version := range []string{"OpenFlow10", "OpenFlow12", "OpenFlow13", "OpenFlow14", "OpenFlow15"} {
		s.node.VSCtl("set", "Bridge", "br-ex", "protocols="+version)
		s.node.OFCtl("-O", version, "del-flows", "br-ex", "cookie=0x3e5000000000000/0xffff000000000000")
		s.start(lab.AgentSpec{Config: "dataplane = ovs\n"})
		s.waitRoutes(s.vm.Addrs()...)
		s.expectResponder(s.vm)
		s.expectCommand(0, withConfig("plan"), "would make 0 changes")
		s.agent.Stop()
	}
}

func TestTheResponderCostsEverydayPacketsNothing(t *testing.T) {
	s := newSite(t, lab.CloudSpec{})
	s.start(lab.AgentSpec{})
	s.waitRoutes(s.vm.Addrs()...)
	s.agent.Stop()

	// datapathFlows returns the match and the actions with which the datapath would forward a VM's packets.
	datapathFlows := func() (flows []string) {
		for _, packet := range []string{
			fmt.Sprintf("tcp,nw_src=%v,nw_dst=%v", s.vm.IPv4, client4),
			fmt.Sprintf("tcp6,ipv6_src=%v,ipv6_dst=%v", s.vm.IPv6, client6),
			fmt.Sprintf("udp6,ipv6_src=%v,ipv6_dst=%v", s.vm.IPv6, client6),
		} {
			frame := fmt.Sprintf("in_port=%s,dl_src=%v,dl_dst=%v,%s,nw_ttl=64", s.vm.Tap, s.vm.HardwareAddr, s.node.MAC("br-ex"), packet)
			_, flow, found := strings.Cut(s.node.Run("ovs-appctl", "ofproto/trace", "br-int", frame), "Megaflow:")
			if !found || strings.Contains(flow, "actions: drop") {
				t.Fatalf("%s is not forwarded: %s", packet, flow)
			}
			flows = append(flows, flow)
		}
		return flows
	}
	with := datapathFlows()
	const entries = "cookie=0x3e5e60000000000/0xffffff0000000000"
	if !strings.Contains(s.node.OFCtl("dump-flows", "br-ex", entries), "priority=60003") {
		t.Fatal("the responder has no flow in table 0")
	}
	s.node.OFCtl("del-flows", "br-ex", entries)
	if without := datapathFlows(); !slices.Equal(with, without) {
		t.Errorf("the flows are %q with the responder, and %q without", with, without)
	}
}
