//go:build lab

package fastpath

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

var (
	seedFlag   = flag.Uint64("seed", 1, "of the frames that TestEquivalence generates")
	framesFlag = flag.Int("frames", 0, "how many frames TestEquivalence sends to each kind of host")
)

// Two equal nodes, of which one has the fast path, get the same frames.
func TestEquivalence(t *testing.T) {
	t.Parallel()
	frames := *framesFlag
	if frames == 0 {
		frames = map[bool]int{false: 20_000, true: 1_500}[lab.InGuest()]
	}
	for i, ecmp := range []bool{false, true} {
		t.Run(map[bool]string{false: "one uplink", true: "ECMP and rp_filter"}[ecmp], func(t *testing.T) {
			classic, fast := newTwin(t, ecmp), newTwin(t, ecmp)
			fast.start(Options{}).expectFast()
			classic.drain()
			fast.drain()
			pinToOneCPU(t)

			g := generator{Rand: rand.New(rand.NewPCG(*seedFlag, uint64(i)))}
			var differing, errorsSent int
			for n := 0; n < frames; n++ {
				in, frame := g.next()
				want, got := classic.answer(in, frame), fast.answer(in, frame)
				if !slices.Equal(want, got) {
					t.Errorf("-seed %d, frame %d, by %s:\n%.160x\nthe kernel sends %.400q\nthe fast path    %.400q", *seedFlag, n, in.name, frame, want, got)
					if differing++; differing == 5 {
						t.FailNow()
					}
				}
				if len(want) > 0 && strings.HasPrefix(want[0], ownPacket) {
					errorsSent++
				}
			}

			status := fast.fast.Status()
			t.Logf("%d answers of the node's own, forwarded %v, passed %v", errorsSent, status.Forwarded, status.Passed)
			status.Forwarded["inbound"] -= uint64(frames) // The barriers.
			for direction, n := range status.Forwarded {
				if int(n) < frames/100 || errorsSent < frames/100 {
					t.Errorf("too little was compared: %d frames went %s, and the node answered %d", n, direction, errorsSent)
				}
			}
		})
	}
}

// pinToOneCPU keeps the frames that the test sends in one queue of the kernel,
// and so in order. The thread ends with the test.
func pinToOneCPU(t *testing.T) {
	runtime.LockOSThread()
	var allowed, one unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}
	for cpu := 0; one.Count() == 0; cpu++ {
		if allowed.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	if err := unix.SchedSetaffinity(0, &one); err != nil {
		t.Fatal(err)
	}
}

// twin is a rig from which time and chance have been removed.
type twin struct {
	*rig
	ecmp bool
}

const (
	ownTTL    = 222 // Of what the node itself sends.
	ownPacket = "own "
)

var (
	prohibited = addrs("198.18.2.1", "2001:db8:b::1")
	narrow     = addrs("198.18.4.1", "2001:db8:e::1")  // Behind a route with an mtu.
	elsewhere  = addrs("198.18.1.1", "2001:db8:d::1")  // Behind up1 alone.
	unexposed  = addrs("192.0.2.99", "2001:db8:1::99") // On br-ex's network, but not on this node.
)

func newTwin(t *testing.T, ecmp bool) twin {
	r := newRig(t)
	devices := []string{"up0", "up1", "br-ex", "br-two"}
	if lab.InGuest() {
		r.addVLAN()
		devices = append(devices, "br-ex.100")
	}
	if ecmp {
		r.useECMP()
		r.node.Sysctl("net.ipv4.conf.all.rp_filter", "1")
	}
	for name, value := range map[string]string{
		"ipv4.icmp_ratemask": "0", "ipv6.icmp.ratemask": "\n", "ipv4.conf.all.send_redirects": "0",
		"ipv4.ip_default_ttl": fmt.Sprint(ownTTL), "ipv6.auto_flowlabels": "0",
		"ipv4.ipfrag_time": "3600", "ipv6.ip6frag_time": "3600",
	} {
		r.node.Sysctl("net."+name, value)
	}
	batch := `
		link set br-two mtu 1400
		route add blackhole 198.18.2.0/24
		route add prohibit 2001:db8:b::/64
		route add 198.18.1.0/24 via 203.0.113.5
		route add 2001:db8:d::/64 via 2001:db8:f1::1
		route add 198.18.4.0/24 via 203.0.113.1 mtu 1350
		route add 2001:db8:e::/64 via 2001:db8:f0::1 mtu 1350
		`
	for _, dev := range devices {
		batch += fmt.Sprintf("-6 addr flush dev %s scope link\n-6 addr add fe80::2/64 dev %[1]s\n", dev)
	}
	r.ip(r.node, "%s", batch)
	for _, dev := range devices {
		dev = strings.ReplaceAll(dev, ".", "/")
		r.node.Sysctl("net.ipv6.conf."+dev+".hop_limit", fmt.Sprint(ownTTL))
		r.node.Sysctl("net.ipv4.conf."+dev+".send_redirects", "0") // Their rate has no switch.
		r.node.Sysctl("net.ipv4.neigh."+dev+".retrans_time_ms", "3600000")
		r.node.Sysctl("net.ipv6.neigh."+dev+".retrans_time_ms", "3600000")
	}

	// The peers only listen. Neighbours that answer are resolved beforehand.
	var neighbours strings.Builder
	for w, all := range map[wire][]netip.Addr{up0: leaf0.both(), up1: leaf1.both(), brEx: askedVM.both()} {
		for _, addr := range all {
			fmt.Fprintf(&neighbours, "neigh replace %s lladdr %s dev %s nud permanent\n", addr, w.peer, w.name)
		}
	}
	r.ip(r.node, "%s", &neighbours)
	for _, peer := range []*lab.Host{r.leaf, r.vms} {
		peer.Sh(`nft 'table inet mute { chain in { type filter hook prerouting priority -500; policy drop; }; }
			table arp mute { chain in { type filter hook input priority 0; policy drop; }; }'`)
	}
	return twin{r, ecmp}
}

var barrier = packet{in: up0, src: client.v6, dst: otherVM.v6, payload: []byte("barrier")}

// answer sends a frame, and describes all that the node sends because of it.
func (w twin) answer(in wire, frame []byte) (sent []string) {
	w.ports[in.name].Send(frame)
	w.ports[up0.name].Send(barrier.frame())
	deadline := time.Now().Add(lab.Scale(20 * time.Second))
	// One more round after the barrier, for the ports that were read before its own.
	for passed, last := false, false; !last; {
		last = passed
		for _, a := range w.drain() {
			if bytes.HasSuffix(a.frame, barrier.payload) {
				passed = true
			} else if text := w.describe(a); text != "" {
				sent = append(sent, text)
			}
		}
		if time.Now().After(deadline) {
			w.t.Fatalf("the packet after %x was lost", frame)
		}
	}
	slices.Sort(sent)
	return sent
}

// describe leaves out what may differ: Ethernet padding, the ECMP member, and
// the random id of the node's own packets. It ignores what timers send.
func (w twin) describe(a arrival) string {
	const firstMLDOrND, lastMLDOrND, redirect = 130, 143, 137
	var own bool
	ip := a.ip()
	switch {
	case a.is4():
		a.frame = a.frame[:min(len(a.frame), ethSize+int(be.Uint16(ip[2:])))]
		if own = ip[8] == ownTTL; own {
			be.PutUint16(ip[4:], 0)
			be.PutUint16(ip[10:], 0)
		}
	case !a.is6():
		return ""
	case ip[24] == 0xff && (ip[7] == 1 || ip[7] == 255) && (a.icmp() == nil || a.icmp()[0] >= firstMLDOrND && a.icmp()[0] <= lastMLDOrND):
		return ""
	case ip[7] == 255 && len(a.icmp()) > 0 && a.icmp()[0] == redirect: // Their rate has no switch.
		return ""
	default:
		a.frame = a.frame[:min(len(a.frame), ethSize+40+int(be.Uint16(ip[4:])))]
		own = ip[7] == ownTTL
	}
	if w.ecmp && a.device == up1.name && bytes.HasPrefix(a.frame, slices.Concat(up1.peer[:], up1.nodeMAC[:])) {
		a.device = up0.name
		copy(a.frame, slices.Concat(up0.peer[:], up0.nodeMAC[:]))
	}
	return fmt.Sprintf("%s%s vlan %d: %x", map[bool]string{true: ownPacket}[own], a.device, a.vlan, a.frame)
}

// generator makes frames that are mostly ordinary, with an oddity or two.
type generator struct{ *rand.Rand }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g generator) next() (wire, []byte) {
	p := g.flow()
	g.vary(&p)
	frame := p.frame()
	if g.oneIn(5) {
		frame = g.damage(frame, ethSize+4*min(int(p.vlan), 1), p.src.Is4())
	}
	return p.in, frame[:min(len(frame), ethSize+map[wire]int{brTwo: 1400 - 1500}[p.in]+1500)]
}

func (g generator) flow() packet {
	type place struct {
		in   wire
		vlan uint16
		at   pair
	}
	inside := []place{{brEx, 0, knownVM}, {brEx, 0, askedVM}, {brEx, 0, gateway}, {brEx, 0, tenantVM}, {brTwo, 0, otherVM}, {brTwo, 0, otherVM}, {brEx, 100, taggedVM}}
	outside := []place{{up0, 0, client}, {up1, 0, client}, {up0, 0, leaf0}, {up1, 0, elsewhere}, {up0, 0, narrow}}
	odd := []pair{
		nodeOwn, prohibited, unexposed, elsewhere, knownVM, otherVM,
		addrs("203.0.113.2", "2001:db8:f0::2"), addrs("203.0.113.3", "2001:db8:f0::"), addrs("198.19.0.255", "2001:db8:7::"),
		addrs("0.0.0.0", "::"), addrs("127.0.0.1", "::1"), addrs("0.1.2.3", "::ffff:192.0.2.1"), addrs("240.0.0.1", "fec0::1"),
		addrs("169.254.7.7", "fe80::7"), addrs("233.252.0.1", "ff0e::db8:0:1"), addrs("255.255.255.255", "ff02::1"),
	}
	from, to := pick(g, inside...), pick(g, outside...)
	switch g.IntN(5) {
	case 0, 1:
		from, to = to, from
	case 2:
		to = pick(g, inside...)
	}
	switch g.IntN(20) {
	case 0:
		from.at = pick(g, odd...)
	case 1:
		to.at = pick(g, odd...)
	case 2:
		from.in = pick(g, up0, up1, brEx, brTwo)
	case 3:
		from.vlan = pick[uint16](g, 0, 100, 101, 5<<13, 5<<13|100) // The top bits are a priority.
	}
	src := pick(g, from.at.both()...)
	return packet{in: from.in, vlan: from.vlan, src: src, dst: to.at.like(src)}
}

func (g generator) vary(p *packet) {
	p.port, p.tos, p.label = uint16(g.Uint32()), uint8(g.Uint32()), g.Uint32N(1<<20)
	p.protocol = pick[uint8](g, unix.IPPROTO_UDP, unix.IPPROTO_TCP, unix.IPPROTO_ICMP, unix.IPPROTO_ICMPV6, unix.IPPROTO_SCTP, uint8(g.Uint32()))
	p.ttl = pick[uint8](g, 64, 64, 64, 255, 2, 1, uint8(g.UintN(ownTTL)))
	p.size = pick(g, 0, 0, g.IntN(100), g.IntN(1500), pick(g, 1280, 1350, 1400, 1499)+g.IntN(2))
	p.fragment = pick[uint16](g, 0, dontFragment)
	if (p.protocol == unix.IPPROTO_ICMP || p.protocol == unix.IPPROTO_ICMPV6) && !g.oneIn(3) {
		p.port = pick[uint16](g, 0, 3, 8, 11, 1, 128, 129, 133, 134, 135, 136) << 8
	}
	switch g.IntN(30) {
	case 0:
		p.fragment = pick[uint16](g, moreFragments, 100, moreFragments|dontFragment, 0x8000)
	case 1:
		p.extension = pick[uint8](g, unix.IPPROTO_HOPOPTS, unix.IPPROTO_ROUTING, unix.IPPROTO_FRAGMENT, unix.IPPROTO_DSTOPTS, unix.IPPROTO_AH)
		// No options, record route, router alert, and an unknown IPv6 option that demands an error.
		p.options = pick(g, make([]byte, 8), []byte{7, 7, 4, 0, 0, 0, 0, 0}, []byte{0x94, 4, 0, 0, 1, 1, 1, 0}, []byte{0, 0, 0x9e, 4, 0, 0, 0, 0})
	case 2:
		p.dstMAC = pick(g, state.MAC{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}, state.MAC{1, 0, 0x5e, 0, 0, 1}, state.MAC{0x33, 0x33, 0, 0, 0, 1})
	case 3:
		// On br-ex the OVS flows, which the rig lacks, would have replaced it.
		if p.in != brEx {
			p.dstMAC = state.MAC{2, 9, 9, 9, 9, 9}
		}
	}
}

// damage spoils a frame whose IP header starts at an offset.
func (g generator) damage(frame []byte, at int, is4 bool) []byte {
	ip := frame[at:]
	switch g.IntN(6) {
	case 0:
		return frame[:at+g.IntN(len(ip))]
	case 1:
		return append(frame, bytes.Repeat([]byte{0xee}, 1+g.IntN(40))...)
	case 2:
		ip[g.IntN(min(len(ip), 48))] ^= 1 << g.IntN(8)
		return frame
	case 3:
		ip[g.IntN(min(len(ip), 48))] ^= 1 << g.IntN(8)
	case 4:
		ip[g.IntN(10)] = pick(g, 0, 0xff, uint8(g.Uint32()))
	case 5:
		lengthAt := map[bool]int{true: 2, false: 4}[is4]
		be.PutUint16(ip[lengthAt:], uint16(pick(g, g.IntN(30), int(be.Uint16(ip[lengthAt:]))+g.IntN(9)-4)))
	}
	if is4 {
		mendChecksum(ip)
	}
	return frame
}
