//go:build lab

package fastpath

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

const (
	ethSize = 14

	dontFragment, moreFragments = 0x4000, 0x2000
)

var be = binary.BigEndian

// packet describes a frame to send. The zero values make a small UDP datagram.
type packet struct {
	in       wire
	src, dst netip.Addr
	dstMAC   state.MAC // The node's, if zero.
	vlan     uint16
	ttl, tos uint8
	protocol uint8
	port     uint16
	label    uint32 // IPv6's flow label.
	size     int    // Of the IP packet.
	fragment uint16 // IPv4's flags and offset.
	options  []byte // IPv4's options, or an IPv6 extension header of type extension.
	// extension is a protocol number, like protocol.
	extension uint8
	payload   []byte
}

func sum16(parts ...[]byte) uint16 {
	var sum uint32
	for _, part := range parts {
		for i, b := range part {
			sum += uint32(b) << (8 * (1 - i%2))
		}
	}
	for sum > 0xffff {
		sum = sum&0xffff + sum>>16
	}
	return ^uint16(sum)
}

// transport builds a header with a right checksum, and the payload.
func (p packet) transport(size int) []byte {
	header, sumAt := make([]byte, 8), 6
	switch p.protocol {
	case unix.IPPROTO_TCP:
		header, sumAt = make([]byte, 20), 16
		header[12], header[13] = 5<<4, 0x02
	case unix.IPPROTO_ICMP, unix.IPPROTO_ICMPV6:
		sumAt = 2
	}
	data := append(header, p.payload...)
	data = append(data, make([]byte, max(0, size-len(data)))...)
	be.PutUint16(data, cmp.Or(p.port, 4000)) // For ICMP, the type and code.
	if sumAt != 2 {
		be.PutUint16(data[2:], 9)
	}
	if p.protocol == unix.IPPROTO_UDP {
		be.PutUint16(data[4:], uint16(len(data)))
	}
	pseudo := slices.Concat(p.src.AsSlice(), p.dst.AsSlice(), []byte{0, p.protocol, byte(len(data) >> 8), byte(len(data))})
	if p.protocol == unix.IPPROTO_ICMP {
		pseudo = nil
	}
	be.PutUint16(data[sumAt:], sum16(pseudo, data))
	return data
}

func (p packet) frame() []byte {
	p.protocol, p.ttl = cmp.Or(p.protocol, unix.IPPROTO_UDP), cmp.Or(p.ttl, 64)
	to := cmp.Or(p.dstMAC, p.in.nodeMAC)
	frame := slices.Concat(to[:], p.in.peer[:])
	if p.vlan != 0 {
		frame = be.AppendUint16(append(frame, 0x81, 0), p.vlan)
	}
	if p.src.Is4() {
		ip := slices.Concat(make([]byte, 12), p.src.AsSlice(), p.dst.AsSlice(), p.options)
		data := p.transport(p.size - len(ip))
		ip[0], ip[1], ip[5], ip[8], ip[9] = 0x40|byte(len(ip)/4), p.tos, 7, p.ttl, p.protocol
		be.PutUint16(ip[2:], uint16(len(ip)+len(data)))
		be.PutUint16(ip[6:], p.fragment)
		be.PutUint16(ip[10:], sum16(ip))
		return slices.Concat(frame, []byte{0x08, 0}, ip, data)
	}
	ip := slices.Concat(make([]byte, 8), p.src.AsSlice(), p.dst.AsSlice(), p.options)
	data := p.transport(p.size - len(ip))
	be.PutUint32(ip, 6<<28|uint32(p.tos)<<20|p.label)
	be.PutUint16(ip[4:], uint16(len(ip)+len(data)-40))
	ip[6], ip[7] = p.protocol, p.ttl
	if p.options != nil {
		ip[6], ip[40] = p.extension, p.protocol
	}
	return slices.Concat(frame, []byte{0x86, 0xdd}, ip, data)
}

// arrival is a frame that the node sent, with its tag taken out.
type arrival struct {
	device string
	vlan   uint16
	frame  []byte
}

func (a arrival) ip() []byte { return a.frame[ethSize:] }
func (a arrival) is4() bool  { return be.Uint16(a.frame[12:]) == unix.ETH_P_IP }
func (a arrival) is6() bool  { return be.Uint16(a.frame[12:]) == unix.ETH_P_IPV6 }

// icmp returns the ICMP message of either family, or nil.
func (a arrival) icmp() []byte {
	switch ip := a.ip(); {
	case a.is4() && ip[9] == unix.IPPROTO_ICMP:
		return ip[4*int(ip[0]&0xf):]
	case a.is6() && ip[6] == unix.IPPROTO_ICMPV6:
		return ip[40:]
	}
	return nil
}

// port is the peer's end of a wire.
type port struct {
	*lab.Wire
	name string
}

func openPort(h *lab.Host, name string) *port { return &port{h.Wire(name), name} }

// drain returns the frames that have arrived.
func (p *port) drain() (arrivals []arrival) {
	for _, frame := range p.Take() {
		a := arrival{device: p.name, frame: frame}
		if be.Uint16(frame[12:]) == unix.ETH_P_8021Q {
			a.vlan = be.Uint16(frame[14:])
			a.frame = slices.Delete(frame, 12, 16)
		}
		arrivals = append(arrivals, a)
	}
	return arrivals
}

func setMAC(t *testing.T, h *lab.Host, name string, mac state.MAC) {
	h.Do(func() {
		link, err := netlink.LinkByName(name)
		if err == nil {
			err = netlink.LinkSetHardwareAddr(link, mac[:])
		}
		if err != nil {
			t.Fatalf("set the MAC of %s: %v", name, err)
		}
	})
}

func (r *rig) drain() (arrivals []arrival) {
	for _, p := range r.ports {
		arrivals = append(arrivals, p.drain()...)
	}
	return arrivals
}

// mark gives a packet a payload by which it, or an error that quotes it, is known.
func (r *rig) mark(p *packet) []byte {
	r.serial++
	p.payload = be.AppendUint32([]byte("mark"), r.serial)
	return p.payload
}

// outcome is what a packet should lead to.
type outcome struct {
	// counter rises.
	counter string
	// out is the device by which the packet, or the error, leaves. "up*" is either uplink.
	out  string
	vlan uint16
	// icmp is the error's type in IPv4 and in IPv6. Zero is for the packet itself.
	icmp [2]uint8
}

var (
	timeExceeded = [2]uint8{11, 3}
	tooBig       = [2]uint8{3, 2}
	unreachable  = [2]uint8{3, 1}
)

func (o outcome) matches(a arrival) bool {
	if a.vlan != o.vlan || a.device != o.out && (o.out != "up*" || a.device != up0.name && a.device != up1.name) {
		return false
	}
	icmp := a.icmp()
	if o.icmp == [2]uint8{} {
		return icmp == nil
	}
	return len(icmp) > 0 && (a.is4() && icmp[0] == o.icmp[0] || a.is6() && icmp[0] == o.icmp[1])
}

// try sends a packet once. An outcome without a device wants nothing to come out.
func (r *rig) try(p packet, want outcome) (arrival, error) {
	mark, before := r.mark(&p), uint64(0)
	if want.counter != "" {
		before = r.count(want.counter)
	}
	r.drain()
	r.ports[p.in.name].Send(p.frame())

	var seen []string
	for deadline := time.Now().Add(lab.Scale(20 * time.Millisecond)); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		for _, a := range r.drain() {
			if !bytes.Contains(a.frame, mark) {
				continue
			}
			if want.matches(a) && (want.counter == "" || r.count(want.counter) > before) {
				return a, nil
			}
			seen = append(seen, fmt.Sprintf("%s vlan %d: %x", a.device, a.vlan, a.frame[:min(len(a.frame), 64)]))
		}
	}
	if want.out == "" && seen == nil && (want.counter == "" || r.count(want.counter) > before) {
		return arrival{}, nil
	}
	var status state.FastPathStatus
	if r.fast != nil {
		status = r.fast.Status()
	}
	return arrival{}, fmt.Errorf("saw %q with status %+v", seen, status)
}

// expect repeats a packet until it has the outcome: neighbours resolve, and the
// guard follows a change, in their own time.
func (r *rig) expect(p packet, want outcome) (got arrival) {
	r.t.Helper()
	r.Eventually(fmt.Sprintf("%s to %s by %s leads to %+v", p.src, p.dst, p.in.name, want), func() (err error) {
		got, err = r.try(p, want)
		return err
	})
	return got
}

// expectBoth is expect for each family.
func (r *rig) expectBoth(src, dst pair, p packet, want outcome) {
	r.t.Helper()
	for _, p.src = range src.both() {
		p.dst = dst.like(p.src)
		r.expect(p, want)
	}
}

// expectCounted checks that a VM and the client reach each other, with these counters rising.
func (r *rig) expectCounted(outbound, inbound string) {
	r.t.Helper()
	r.expectBoth(knownVM, client, packet{in: brEx}, outcome{counter: outbound, out: "up*"})
	r.expectBoth(client, knownVM, packet{in: up0}, outcome{counter: inbound, out: "br-ex"})
}

func (r *rig) expectFast() { r.t.Helper(); r.expectCounted("outbound", "inbound") }

// withoutLoss runs a change under steady traffic in both directions and
// families, and checks that each packet arrives once.
func (r *rig) withoutLoss(change func()) {
	r.t.Helper()
	// A device's queues stop for an instant when it gets its first qdisc.
	r.node.Sh("for dev in up0 up1 br-ex; do tc qdisc add dev $dev clsact 2>/dev/null || tc qdisc show dev $dev ingress | grep -q .; done")
	r.expectCounted("", "") // Resolves the neighbours.
	// A port of its own, since expect empties the rig's.
	watchers := []*port{openPort(r.leaf, up0.name), openPort(r.leaf, up1.name), openPort(r.vms, brEx.name)}
	stop, sent := make(chan struct{}), make(chan int)
	go func() {
		for n := 0; ; time.Sleep(lab.Scale(500 * time.Microsecond)) {
			for _, vm := range knownVM.both() {
				r.ports[brEx.name].Send(packet{in: brEx, src: vm, dst: client.like(vm), payload: []byte("steady")}.frame())
				r.ports[up0.name].Send(packet{in: up0, src: client.like(vm), dst: vm, payload: []byte("steady")}.frame())
				n += 2
			}
			select {
			case <-stop:
				sent <- n
				return
			default:
			}
		}
	}()
	var total int
	func() {
		defer func() { close(stop); total = <-sent }()
		change()
	}()
	arrived := 0
	r.Eventually("every packet arrives", func() error {
		for _, w := range watchers {
			for _, a := range w.drain() {
				if a.icmp() == nil && bytes.HasSuffix(a.frame, []byte("steady")) {
					arrived++
				}
			}
		}
		if arrived != total {
			return fmt.Errorf("%d of %d arrived", arrived, total)
		}
		return nil
	})
}
