//go:build lab && full

package e2e

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"ovn-bgp-agent/test/lab"
)

// Hand-made packets have both ports at firstPort or above, and a peer in one of these.
const firstPort = 20000

// Security groups admit these ports from outside, and no others.
const (
	openRule = "(tcp.dst >= 22000 && tcp.dst < 23000) || (udp.dst >= 22000 && udp.dst < 23000)"
	openPort = 22000
)

var peers4, peers6 = netip.MustParsePrefix("198.19.0.0/24"), netip.MustParsePrefix("2001:db8:eeee::/64")

// An end sends and captures hand-made frames, on a VM or on the leaf.
type end struct {
	name       string
	wire       *lab.Wire
	mac        net.HardwareAddr
	hop4, hop6 net.HardwareAddr
	got        [][]byte
}

// vmEnd keeps the VM's own stack from answering such frames.
func (s *cacheSite) vmEnd(vm *lab.VM) *end {
	s.t.Helper()
	vm.Sh(`nft 'table inet mute { chain input { type filter hook input priority 0; meta l4proto { tcp, udp } th dport >= %[1]d th sport >= %[1]d drop; }; }'`, firstPort)
	e := &end{name: vm.Name, wire: vm.Wire("eth0"), mac: vm.HardwareAddr}
	hops := []*net.HardwareAddr{&e.hop4, &e.hop6}
	for i, gateway := range vm.Network.Gateways() {
		s.Eventually("the MAC of "+gateway.String(), func() (err error) {
			_ = vm.TryPing(netip.MustParseAddr([]string{lab.ClientIPv4, lab.ClientIPv6}[i])) // Only to resolve it.
			*hops[i], err = net.ParseMAC(vm.Sh(`ip neigh show %s | sed 's/.*lladdr \([^ ]*\).*/\1/'`, gateway))
			return err
		})
	}
	return e
}

// leafEnd is the far end of one of the node's uplinks.
func (s *cacheSite) leafEnd(leafDevice, uplink string) *end {
	s.t.Helper()
	s.Leaf.Sh("ip route replace blackhole %s; ip route replace blackhole %s", peers4, peers6)
	hop := s.node.MAC(uplink)
	return &end{name: "the leaf, from " + uplink, wire: s.Leaf.Wire(leafDevice), mac: s.Leaf.MAC(leafDevice), hop4: hop, hop6: hop}
}

// send fills in the MACs that the packet lacks.
func (e *end) send(p lab.Packet) {
	if p.SrcMAC == nil {
		p.SrcMAC = e.mac
	}
	if p.DstMAC = e.hop4; p.Src.Addr().Is6() {
		p.DstMAC = e.hop6
	}
	e.wire.Send(p.Frame())
}

// arrived returns all hand-made frames that have come so far.
func (e *end) arrived() [][]byte {
	e.got = append(e.got, slices.DeleteFunc(e.wire.Take(), func(frame []byte) bool { return !isHandMade(decode(frame)) })...)
	return e.got
}

func decode(frame []byte) gopacket.Packet {
	return gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Lazy)
}

func isHandMade(p gopacket.Packet) bool {
	if p.TransportLayer() == nil {
		return false
	}
	src, dst := p.NetworkLayer().NetworkFlow().Endpoints()
	return slices.ContainsFunc([]gopacket.Endpoint{src, dst}, func(e gopacket.Endpoint) bool {
		addr, _ := netip.AddrFromSlice(e.Raw())
		return peers4.Contains(addr) || peers6.Contains(addr)
	})
}

// label is a payload that tells a packet from all others. It fills a short frame, so
// that none has padding.
func label(number int) []byte { return fmt.Appendf(nil, "packet number %010d", number) }

// numberOf reads a frame's label. It is zero if there is none.
func numberOf(frame []byte) (number int) {
	_, _ = fmt.Sscanf(string(decode(frame).TransportLayer().LayerPayload()), "packet number %10d", &number)
	return number
}

// A flow is a TCP connection or a UDP exchange between a VM and a peer outside.
type flow struct {
	vm *end
	// inside is the VM's own address, and outside the one that its peer uses.
	inside, outside, peer netip.AddrPort
	tcp                   bool
	// sent holds the next sequence number of the peer, and of the VM.
	sent [2]uint32
}

type direction int

const (
	inbound direction = iota
	outbound
)

// packet is the flow's next one. Only advance makes it count.
func (f *flow) packet(d direction, flags lab.TCPFlags, payload []byte) lab.Packet {
	p := lab.Packet{Src: f.peer, Dst: f.outside, TCP: f.tcp, Flags: flags, Seq: f.sent[d], Ack: f.sent[1-d], Payload: payload}
	if d == outbound {
		p.Src, p.Dst = f.inside, f.peer
	}
	return p
}

func (f *flow) advance(d direction, p lab.Packet) {
	if f.sent[d] += uint32(len(p.Payload)); p.Flags&(lab.SYN|lab.FIN) != 0 {
		f.sent[d]++
	}
}

// A stage sends the flows' packets, and waits for those whose order matters.
type stage struct {
	*cacheSite
	// uplinks are the leaf's ends. Inbound packets take the first.
	uplinks []*end
	number  int
}

func (st *stage) label() []byte {
	st.number++
	return label(st.number)
}

func (st *stage) sender(f *flow, d direction) *end {
	if d == outbound {
		return f.vm
	}
	return st.uplinks[0]
}

func (st *stage) send(f *flow, d direction, flags lab.TCPFlags, payload []byte) {
	p := f.packet(d, flags, payload)
	st.sender(f, d).send(p)
	f.advance(d, p)
}

// deliver sends a packet and waits until it has arrived.
func (st *stage) deliver(f *flow, d direction, flags lab.TCPFlags) {
	st.t.Helper()
	receivers := st.uplinks
	if d == inbound {
		receivers = []*end{f.vm}
	}
	seen := map[*end]int{}
	for _, e := range receivers {
		seen[e] = len(e.arrived())
	}
	st.send(f, d, flags, st.label())
	st.Until(fmt.Sprintf("packet %d between %s and %s, with flags %#x", st.number, f.inside, f.peer, flags), func() bool {
		return slices.ContainsFunc(receivers, func(e *end) bool {
			return slices.ContainsFunc(e.arrived()[seen[e]:], func(frame []byte) bool { return numberOf(frame) == st.number })
		})
	})
}

// open plays a handshake, which UDP does without the flags.
func (st *stage) open(f *flow, first direction) {
	st.t.Helper()
	st.deliver(f, first, lab.SYN)
	st.deliver(f, 1-first, lab.SYN|lab.ACK)
	st.deliver(f, first, lab.ACK)
}

// settle returns once ovs-vswitchd has caught up with its packets and its tables.
func (s *cacheSite) settle() {
	s.t.Helper()
	s.node.Sh("ovs-appctl revalidator/wait; ovs-appctl revalidator/wait")
}
