//go:build lab && full

package e2e

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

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
