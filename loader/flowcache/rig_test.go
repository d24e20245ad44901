//go:build lab

package flowcache

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// small is a table that is large enough for a test.
var small = Options{Flows: 4096, WithoutOVS: true}

// forever keeps the clock out of a test.
var forever = tuning{lifetime: time.Hour / 2}

// rig has the programs without their guard. The slow path is the node's kernel, which
// translates the first VM's addresses and ports.
type rig struct {
	*lab.Lab
	*Programs
	t                  *testing.T
	node               *lab.Host
	vm, rival, outside *end
}

// end is a host that only its wire speaks for.
type end struct {
	*lab.Wire
	host         *lab.Host
	device       string
	ifindex      int
	mac, gateway net.HardwareAddr
	addrs        [2]netip.Addr
}

func newRig(t *testing.T, opts Options, tune tuning) *rig {
	r := newBareRig(t, opts, tune)
	r.node.EnableForwarding()
	r.nft(`table inet t {
		chain nat { type nat hook postrouting priority 0
			ip saddr %v meta l4proto { tcp, udp } snat ip to 192.0.2.1:5000-5999
			ip6 saddr %v meta l4proto { tcp, udp } snat ip6 to [2001:db8:ffff::1]:5000-5999
		}
		chain filter { type filter hook forward priority 0; ct state invalid drop; }
	}`, r.vm.addrs[0], r.vm.addrs[1])
	return r
}

// newBareRig returns a rig whose node does not forward yet.
func newBareRig(t *testing.T, opts Options, tune tuning) *rig {
	r := &rig{Lab: lab.New(t), t: t}
	r.node = r.Host("node")
	var err error
	r.node.Do(func() { r.Programs, err = load(opts, tune) })
	if err != nil {
		t.Fatalf("%+v", err)
	}
	t.Cleanup(func() { r.Close() })
	r.vm, r.rival, r.outside = r.addEnd("tap1", 1, Tap), r.addEnd("tap2", 2, Tap), r.addEnd("up0", 3, Uplink)
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) nft(format string, args ...any) {
	r.t.Helper()
	r.node.WriteFile("/run/rules", fmt.Sprintf(format+"\n", args...))
	r.node.Run("nft", "-f", "/run/rules")
}

func (r *rig) addEnd(device string, n int, role Role) *end {
	h := r.Host(device)
	lab.Link(h, "eth0", r.node, device)
	e := &end{Wire: h.Wire("eth0"), host: h, device: device, mac: h.MAC("eth0"), gateway: r.node.MAC(device), addrs: [2]netip.Addr{
		netip.MustParseAddr(fmt.Sprintf("198.18.%d.2", n)), netip.MustParseAddr(fmt.Sprintf("2001:db8:%d::2", n)),
	}}
	r.route(e, device)
	e.ifindex = r.ifindex(device)
	r.node.Do(func() {
		attachment, err := r.Attach(e.ifindex, role)
		r.must(err)
		r.t.Cleanup(attachment.Close)
	})
	r.must(r.StartCaching(e.ifindex, role))
	return e
}

func (r *rig) ifindex(device string) (ifindex int) {
	r.node.Do(func() {
		link, err := net.InterfaceByName(device)
		r.must(err)
		ifindex = link.Index
	})
	return ifindex
}

func (r *rig) route(e *end, device string) {
	for _, addr := range e.addrs {
		r.node.Sh("ip route replace %v dev %s; ip neighbour replace %[1]v dev %[2]s lladdr %v", addr, device, e.mac)
	}
}

// to describes a packet of an established flow.
func (e *end) to(other *end, family int, tcp bool, port uint16) lab.Packet {
	return lab.Packet{
		SrcMAC: e.mac, DstMAC: e.gateway, TCP: tcp, Flags: lab.ACK, Payload: []byte(marker),
		Src: netip.AddrPortFrom(e.addrs[family], port), Dst: netip.AddrPortFrom(other.addrs[family], 9),
	}
}

// marker tells the tests' frames from neighbour discovery.
const marker = "a payload that fills the least frame"

// pass sends a frame, and returns what arrives, or nil, and whether it was a hit.
// The lease is renewed just before.
func (r *rig) pass(from, to *end, frame []byte) (arrived []byte, hit bool) {
	r.t.Helper()
	r.renew()
	return r.passUnchecked(from, to, frame)
}

func (r *rig) renew() {
	r.t.Helper()
	seen, err := r.Changes()
	r.must(err)
	_, err = r.Renew(seen)
	r.must(err)
}

// open has conntrack see a flow from both sides, and returns the packet that answers p. Conntrack
// is liberal with a TCP connection whose start it has missed.
func (r *rig) open(from, to *end, p lab.Packet) lab.Packet {
	r.t.Helper()
	arrived, _ := r.pass(from, to, p.Frame())
	if arrived == nil {
		r.t.Fatalf("%v to %v does not pass", p.Src, p.Dst)
	}
	source, ports := arrived[26:30], arrived[34:]
	if p.Src.Addr().Is6() {
		source, ports = arrived[22:38], arrived[54:]
	}
	addr, _ := netip.AddrFromSlice(source)
	answer := p
	answer.SrcMAC, answer.DstMAC, answer.VLAN = to.mac, to.gateway, 0
	answer.Src, answer.Dst = p.Dst, netip.AddrPortFrom(addr, binary.BigEndian.Uint16(ports))
	r.pass(to, from, answer.Frame())
	r.pass(from, to, p.Frame())
	r.must(r.Invalidate())
	return answer
}

func (r *rig) passUnchecked(from, to *end, frame []byte) (arrived []byte, hit bool) {
	r.t.Helper()
	before := r.Counters().Hit
	to.Take()
	from.Send(frame)
	for _, f := range to.Take() {
		if bytes.Contains(f, []byte(marker[:16])) {
			arrived = f
		}
	}
	return arrived, r.Counters().Hit > before
}

// teach fails unless a packet misses, and then hits with the same result, which it returns.
func (r *rig) teach(from, to *end, p lab.Packet) []byte {
	r.t.Helper()
	r.sight(from, to, p)
	slow, hit := r.pass(from, to, p.Frame())
	if slow == nil || hit {
		r.t.Fatalf("%v to %v, the first packet: hit %v, arrived as %x", p.Src, p.Dst, hit, slow)
	}
	if fast, hit := r.pass(from, to, p.Frame()); !hit || !bytes.Equal(fast, slow) {
		r.t.Fatalf("%v to %v, the second packet: hit %v, arrived as\n%x, want\n%x\n%+v", p.Src, p.Dst, hit, fast, slow, r.Counters())
	}
	return slow
}

// sight makes a flow worth an entry, by a packet that differs from p in its TTL.
func (r *rig) sight(from, to *end, p lab.Packet) {
	r.t.Helper()
	p.TTL = 99
	r.pass(from, to, p.Frame())
}

func (r *rig) hits(from, to *end, p lab.Packet) bool {
	r.t.Helper()
	_, hit := r.pass(from, to, p.Frame())
	return hit
}

// learns reports whether a packet from the VM hits, at once or by the third time.
func (r *rig) learns(p lab.Packet) bool {
	r.t.Helper()
	for range 3 {
		if r.hits(r.vm, r.outside, p) {
			return true
		}
	}
	return false
}

func eachKind(fn func(family int, tcp bool)) {
	for family := range 2 {
		fn(family, false)
		fn(family, true)
	}
}
