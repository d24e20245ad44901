//go:build lab && full

package e2e

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"ovn-bgp-agent/test/lab"
)

// Security groups admit these ports from outside, and no others.
const (
	openRule   = "(tcp.dst >= 22000 && tcp.dst < 23000) || (udp.dst >= 22000 && udp.dst < 23000)"
	openPort   = 22000
	closedPort = 23000
)

// A scriptTarget is a VM under one of its addresses.
type scriptTarget struct {
	vm              *end
	inside, outside netip.Addr
}

// A script is a seeded sequence of packets, honest and forged.
type script struct {
	*stage
	targets []scriptTarget
	// rival is a VM that has its own flows, and sends those of the others too.
	rival *end
	rand  *rand.Rand
}

func TestGuestTheSameFramesArriveWithAndWithoutTheCache(t *testing.T) {
	s := newCacheSite(t, lab.CloudSpec{})
	tagged := s.ProviderNetwork(lab.NetworkSpec{Name: "tagged", Subnets: []string{"198.51.100.0/24", "2001:db8:101::/64"}, VLAN: 123})
	tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.18.64.0/24"}})
	router := s.Router(lab.RouterSpec{Name: "router", External: s.public, Gateways: s.Nodes}, tenant)
	rival, onVLAN, floating := s.public.VM("rival", s.node), tagged.VM("on-vlan", s.node), tenant.VM("floating", s.node)
	fip := router.FloatingIP(floating)
	s.SecurityGroup("guarded", []string{openRule, "icmp"}, s.vm, onVLAN, floating)
	second := s.addUplink()
	s.start(lab.AgentSpec{Config: cacheOn})
	s.Client.WaitPing(slices.Concat(s.vm.Addrs(), rival.Addrs(), onVLAN.Addrs(), []netip.Addr{fip.Addr})...)

	sc := &script{stage: &stage{cacheSite: s, uplinks: []*end{s.leafEnd(s.node.LeafDevice, lab.Uplink), second}}, rival: s.vmEnd(rival)}
	ends := append([]*end{sc.rival}, sc.uplinks...)
	for _, vm := range []*lab.VM{s.vm, onVLAN} {
		e := s.vmEnd(vm)
		ends, sc.targets = append(ends, e), append(sc.targets, scriptTarget{e, vm.IPv4, vm.IPv4}, scriptTarget{e, vm.IPv6, vm.IPv6})
	}
	ends = append(ends, s.vmEnd(floating))
	sc.targets = append(sc.targets, scriptTarget{ends[len(ends)-1], floating.IPv4, fip.Addr}, scriptTarget{sc.rival, rival.IPv4, rival.IPv4})

	compare := func(seed uint64) {
		s.reloadCache("")
		sc.play(seed, ends)
		want := map[*end][][]byte{}
		for _, e := range ends {
			if want[e] = slices.SortedFunc(slices.Values(e.arrived()), bytes.Compare); len(want[e]) == 0 {
				t.Fatalf("nothing reached %s without the cache", e.name)
			}
		}
		s.reloadCache(cacheOn)
		for _, device := range []string{s.vm.Tap, rival.Tap, onVLAN.Tap, floating.Tap, lab.Uplink, "eth9"} {
			s.waitDevice(device, "")
		}
		// A busy machine may keep the guard from its work, and the cache from being tested.
		s.Until("a run in which the cache has its share", func() bool {
			before := s.hits()
			sc.play(seed, ends)
			for _, e := range ends {
				expectFrames(t, e, want[e])
			}
			hits := s.hits() - before
			t.Logf("seed %d: %d hits among %d packets", seed, hits, sc.number)
			return t.Failed() || hits > uint64(sc.number/5)
		})
	}
	s.step("in front of the fast path", func() { compare(1) })
	s.step("in front of a host firewall", func() {
		s.dropInvalid()
		compare(2)
	})
}

// addUplink gives the node a second link to the leaf, and default routes over both.
func (s *cacheSite) addUplink() *end {
	lab.Link(s.node.Host, "eth9", s.Leaf.Host, "second")
	s.node.AddAddress("eth9", "198.18.100.2/30", "2001:db8:e000::2/64")
	s.Leaf.AddAddress("second", "198.18.100.1/30", "2001:db8:e000::1/64")
	s.node.Sh("ip route replace default nexthop via %s nexthop via 198.18.100.1", s.node.LeafIPv4)
	s.node.Sh("ip -6 route replace default nexthop via %s nexthop via 2001:db8:e000::1", s.node.LeafIPv6)
	return s.leafEnd("second", "eth9")
}

func expectFrames(t *testing.T, e *end, want [][]byte) {
	t.Helper()
	got := slices.SortedFunc(slices.Values(e.arrived()), bytes.Compare)
	report := func(what string, these, butNot [][]byte) {
		for _, frame := range these {
			if _, found := slices.BinarySearchFunc(butNot, frame, bytes.Compare); !found {
				t.Errorf("packet %d reached %s only %s:\n%s", numberOf(frame), e.name, what, decode(frame))
				return
			}
		}
	}
	report("with the cache", got, want)
	report("without the cache", want, got)
	if len(got) != len(want) {
		t.Errorf("%d frames reached %s with the cache, and %d without", len(got), e.name, len(want))
	}
}

// play starts from an empty conntrack, and leaves what has arrived in the ends.
func (sc *script) play(seed uint64, ends []*end) {
	sc.node.Run("conntrack", "-F")
	for _, e := range ends {
		e.arrived()
		e.got = nil
	}
	sc.rand, sc.number = rand.New(rand.NewPCG(seed, 0)), 0
	for _, to := range sc.targets {
		for _, tcp := range []bool{true, false} {
			sc.converse(to, tcp, inbound)
			sc.converse(to, tcp, outbound)
		}
	}
	sc.settle()
}

func (sc *script) converse(to scriptTarget, tcp bool, first direction) {
	peer := peers4.Addr().AsSlice()
	if to.inside.Is6() {
		peer = peers6.Addr().AsSlice()
	}
	peer[len(peer)-1] = byte(1 + sc.rand.IntN(250))
	peerAddr, _ := netip.AddrFromSlice(peer)
	port := uint16(closedPort + sc.rand.IntN(1000))
	if first == inbound {
		port -= closedPort - openPort
	}
	f := &flow{
		vm: to.vm, tcp: tcp, sent: [2]uint32{sc.rand.Uint32(), sc.rand.Uint32()},
		inside: netip.AddrPortFrom(to.inside, port), outside: netip.AddrPortFrom(to.outside, port),
		peer: netip.AddrPortFrom(peerAddr, uint16(firstPort+sc.rand.IntN(1000))),
	}
	sc.open(f, first)
	for range 150 {
		time.Sleep(time.Millisecond)
		d, payload := direction(sc.rand.IntN(2)), append(sc.label(), make([]byte, sc.rand.IntN(3)*300)...)
		if sc.rand.IntN(4) > 0 {
			sc.send(f, d, lab.ACK|lab.PSH*lab.TCPFlags(sc.rand.IntN(2)), payload)
		} else {
			sc.sendOdd(f, d, payload)
		}
	}
	sc.settleFlow(f)
	sc.deliver(f, first, lab.ACK|[]lab.TCPFlags{lab.FIN, lab.RST}[sc.rand.IntN(2)])
}

// settleFlow keeps a connection's end from overtaking its data.
func (sc *script) settleFlow(f *flow) {
	sc.deliver(f, inbound, lab.ACK)
	sc.deliver(f, outbound, lab.ACK)
}

// sendOdd sends a packet that is nearly the flow's next.
func (sc *script) sendOdd(f *flow, d direction, payload []byte) {
	p, from := f.packet(d, lab.ACK, payload), sc.sender(f, d)
	switch sc.rand.IntN(10) {
	case 0:
		p.TTL = uint8(1 + sc.rand.IntN(3))
	case 1:
		p.TOS = uint8(sc.rand.IntN(8)) << 1
	case 2:
		p.SrcMAC = net.HardwareAddr{2, 0, 0, 0, 0, byte(sc.rand.IntN(2))}
	case 3:
		p.VLAN = 123
	case 4:
		p.Flags = []lab.TCPFlags{0, lab.ACK | lab.URG, lab.SYN | lab.FIN}[sc.rand.IntN(3)]
	case 5:
		p = f.packet(outbound, lab.ACK, payload)
		p.Src, from = netip.AddrPortFrom(p.Src.Addr().Next().Next().Next(), p.Src.Port()), f.vm
	case 6:
		p = f.packet(inbound, lab.ACK, payload)
		p.Dst, from = netip.AddrPortFrom(p.Dst.Addr(), closedPort+1000), sc.uplinks[0]
	case 7: // The rival sends the flow's own packet, with either MAC.
		p, from = f.packet(outbound, lab.ACK, payload), sc.rival
		p.SrcMAC = []net.HardwareAddr{f.vm.mac, sc.rival.mac}[sc.rand.IntN(2)]
	case 8: // The rival poses as the peer.
		p, from = f.packet(inbound, lab.ACK, payload), sc.rival
	case 9:
		p.ID, p.Payload = uint16(sc.rand.Uint32()), fmt.Appendf(payload, "%*s", 1400-len(payload), "")
	}
	from.send(p)
}
