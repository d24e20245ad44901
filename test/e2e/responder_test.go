//go:build lab

package e2e

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
)

// The usual gateways of lab.PublicNetwork.
var gateway4, gateway6 = addr("192.0.2.1"), addr("2001:db8:100::1")

// keepOnlySpecificRoutes takes a node's default routes away, and leaves it routes to the client and to
// some addresses. The rest of the provider subnets is a black hole, as under an aggregate of FRR.
func keepOnlySpecificRoutes(node *lab.Node, to ...netip.Addr) {
	node.Sh("ip -4 route del default; ip -6 route del default")
	for _, subnet := range lab.PublicNetwork.Subnets {
		node.Run("ip", "route", "add", "blackhole", subnet)
	}
	for _, a := range append(to, client4, client6) {
		via := node.LeafIPv4
		if a.Is6() {
			via = node.LeafIPv6
		}
		node.Run("ip", "route", "add", a.String(), "via", via.String())
	}
}

// useGateways has a VM route through the gateways, and forget its neighbours.
func useGateways(vm *lab.VM, gateways ...netip.Addr) {
	for _, gateway := range gateways {
		vm.Sh("ip route replace default via %v dev eth0", gateway)
	}
	vm.Run("ip", "neighbour", "flush", "all")
}

// expectAnswers asks some questions that must stay unanswered, and then others that must be answered with
// a MAC. By the time of those answers, the first questions have had their turn.
func (s *site) expectAnswers(vm *lab.VM, mac net.HardwareAddr, unanswered, answered []lab.Question) {
	s.t.Helper()
	var want, got []string
	for _, q := range answered {
		answer := fmt.Sprint(q.Target, " is at ", mac)
		if q.Target.Is6() {
			answer += " router solicited"
		}
		want = append(want, answer)
	}

	wire := vm.Wire("eth0")
	for _, q := range slices.Concat(unanswered, answered) {
		q.SrcMAC = vm.HardwareAddr
		wire.Send(q.Frame())
	}
	s.Eventually("the answers", func() error {
		got = append(got, wire.Answers()...)
		if missing := minus(want, got); len(missing) > 0 {
			return fmt.Errorf("%q are missing from %q", missing, got)
		}
		return nil
	})
	for _, q := range unanswered {
		if slices.ContainsFunc(got, func(answer string) bool { return strings.HasPrefix(answer, q.Target.String()+" ") }) {
			s.t.Errorf("the question of %v for %v was answered: %q", q.Sender, q.Target, got)
		}
	}
}

// expectResponder checks which of a VM's questions the host answers. The VM has no port security.
func (s *site) expectResponder(vm *lab.VM) {
	s.t.Helper()
	host, stranger := s.node.MAC("br-ex"), net.HardwareAddr{2, 0, 0, 0, 0, 9}
	unanswered := []lab.Question{{Sender: vm.IPv6, Target: addr("fe80::f816:3eff:fe00:9")}}
	answered := []lab.Question{{Sender: vm.IPv6, Target: addr("fe80::1")}}
	for _, own := range vm.Addrs() {
		// Each question is for another address, so that its answer can be told from the others.
		last := own
		free := func() netip.Addr {
			for range 20 {
				last = last.Next()
			}
			return last
		}
		nobody := netip.IPv6Unspecified()
		if own.Is4() {
			nobody = netip.IPv4Unspecified()
			gratuitous := free()
			unanswered = append(unanswered, lab.Question{Sender: gratuitous, Target: gratuitous})
		}
		unanswered = append(unanswered,
			lab.Question{Sender: nobody, Target: free()},
			lab.Question{Sender: own, Target: free(), DstMAC: stranger})
		answered = append(answered,
			lab.Question{Sender: own, Target: free()},
			lab.Question{Sender: own, Target: free(), DstMAC: host})
	}
	s.expectAnswers(vm, host, unanswered, answered)
}

// expectDirectNeighbour checks that a VM comes to have the MAC of another VM on its node, which has no port
// security. That goes for addresses that OVN and the agent do not know, too.
func (s *site) expectDirectNeighbour(vm, neighbour *lab.VM) {
	s.t.Helper()
	unknown := []netip.Addr{addr("192.0.2.222"), addr("2001:db8:100::222")}
	neighbour.AddAddress("eth0", "192.0.2.222/24", "2001:db8:100::222/64")
	for _, a := range slices.Concat(neighbour.Addrs(), unknown) {
		vm.Probe(a)
		vm.WaitNeighbour(neighbour.HardwareAddr, a)
		vm.Ping(a, 1)
	}

	// The VM has resolved these before they came to the node. It finds their owner when it verifies them.
	late := []netip.Addr{addr("192.0.2.223"), addr("2001:db8:100::223")}
	vm.Probe(late...)
	vm.WaitNeighbour(s.node.MAC("br-ex"), late...)
	neighbour.AddAddress("eth0", "192.0.2.223/24", "2001:db8:100::223/64")
	for _, a := range late {
		vm.Sh("ip neighbour change %v dev eth0 nud probe", a)
	}
	vm.WaitNeighbour(neighbour.HardwareAddr, late...)
}

func TestTheHostAnswersWithoutARouteOrAnAgent(t *testing.T) {
	s := newSite(t, lab.CloudSpec{})
	neighbour := s.public.VM("neighbour", s.node)
	neighbour.DisablePortSecurity()
	unserved := s.ProviderNetwork(lab.NetworkSpec{Name: "private", VLAN: 4000, Subnets: []string{"198.19.4.0/24", "2001:db8:400::/64"}})
	private := unserved.VM("private", s.node)
	keepOnlySpecificRoutes(s.node)
	s.start(lab.AgentSpec{Config: "provider_vlans = public:100:199\n", Flags: []string{"--dataplane=ovs"}})
	s.waitRoutes(slices.Concat(s.vm.Addrs(), neighbour.Addrs())...)

	// The flows that build the answers are repaired like any other.
	s.node.OFCtl("mod-flows", "br-ex", "table=234,actions=drop")
	s.Until("the responder to be repaired", func() bool { return !strings.Contains(s.node.OFCtl("dump-flows", "br-ex", "table=234"), "drop") })
	s.agent.Stop()

	privateWire := private.Wire("eth0")
	private.Probe(client4, client6)

	useGateways(s.vm, gateway4, gateway6)
	s.vm.WaitPing(client4, client6)
	s.expectResponder(neighbour)
	s.expectDirectNeighbour(s.vm, neighbour)

	if answers := privateWire.Answers(); len(answers) > 0 {
		t.Errorf("a network that is not served got the answers %q", answers)
	}
	// The agent finds its flows as it has written them.
	if plan := s.node.Run(append([]string{"ovn-bgp-agent"}, withConfig("plan")...)...); strings.Contains(plan, "responder") {
		t.Errorf("the plan is:\n%s", plan)
	}
}

func TestABridgeGetsALinkLocalAddressIfItHasNone(t *testing.T) {
	s := newSite(t, lab.CloudSpec{})
	s.node.Sh("ip link set br-ex addrgenmode none; ip -6 address flush dev br-ex scope link")
	s.start(lab.AgentSpec{Driver: lab.DriverSB})
	s.waitRoutes(s.vm.IPv6)
	s.Client.WaitPing(s.vm.IPv6)

	s.node.Sh("ip -6 address flush dev br-ex scope link; ip neighbour flush dev br-ex")
	s.Client.WaitPing(s.vm.IPv6)

	s.agent.Stop()
	s.expectCommand(0, withConfig("cleanup"), "remove address fe80::fd53:d91e:400:7f17/64 dev br-ex", "remove responder on br-ex")
	if left := s.node.Run("ip", "address", "show", "br-ex"); strings.Contains(left, "inet") {
		t.Errorf("cleanup has left %s", left)
	}
}
