//go:build lab

package flowcache

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"ovn-bgp-agent/loader"
	"ovn-bgp-agent/test/lab"
)

// reply answers a packet that has arrived outside.
func (r *rig) reply(p lab.Packet, arrived []byte) lab.Packet {
	source, ports := arrived[26:30], arrived[34:]
	if p.Src.Addr().Is6() {
		source, ports = arrived[22:38], arrived[54:]
	}
	addr, _ := netip.AddrFromSlice(source)
	p.SrcMAC, p.DstMAC = r.outside.mac, r.outside.gateway
	p.Src, p.Dst = p.Dst, netip.AddrPortFrom(addr, binary.BigEndian.Uint16(ports))
	return p
}

func TestHitsAreWhatTheSlowPathSends(t *testing.T) {
	for _, fences := range []bool{false, true} {
		opts := forever
		opts.fences = fences
		r, random := newRig(t, opts), rand.New(rand.NewPCG(1, 1))
		r.node.Sysctl("net.netfilter.nf_conntrack_tcp_be_liberal", "1")
		eachKind(func(family int, tcp bool) {
			out := r.vm.to(r.outside, family, tcp, 1000)
			in := r.reply(out, r.teach(r.vm, r.outside, out))
			if in.Dst == out.Src {
				t.Fatal("the slow path does not translate")
			}
			for range 50 {
				payload := []byte(marker)
				for range random.IntN(1300) {
					payload = append(payload, byte(random.Uint32()))
				}
				id, tos := uint16(random.Uint32()), uint8(random.Uint32())
				out.Payload, out.ID, out.TOS, in.Payload, in.ID, in.TOS = payload, id, tos, payload, id, tos
				r.must(r.Invalidate())
				r.teach(r.vm, r.outside, out)
				r.teach(r.outside, r.vm, in)
			}
		})
	}
}

func TestDevicesThatShareAnIndexAreToldApart(t *testing.T) {
	r := newRig(t, forever)
	twin := r.vm.ifindex + int(r.objects.Roles.MaxEntries())
	if err := r.StartCaching(twin, Tap); err == nil {
		t.Error("two devices have one place in the map of roles")
	}
	r.must(r.StopCaching(r.vm.ifindex))
	r.must(r.StartCaching(twin, Tap))
	if p := r.vm.to(r.outside, 0, false, 1000); r.learns(p) {
		t.Error("a device is cached by its twin's role")
	}
}

func TestGuestTagsArePoppedAndPushed(t *testing.T) {
	r := newRig(t, forever)
	r.node.Sh("ip link add tap1.7 link tap1 up type vlan id 7")
	r.route(r.vm, "tap1.7")
	// IPv6 clones a packet that lacks headroom for a VLAN device, and nothing is learned
	// from a clone. A NIC leaves enough, and a packet socket only on such a device.
	r.outside.host.Sh("ip link add eth0.0 link eth0 up type vlan id 0")
	roomy := &end{Wire: r.outside.host.Wire("eth0.0")}
	eachKind(func(family int, tcp bool) {
		out := r.vm.to(r.outside, family, tcp, 1000)
		in := out
		out.VLAN = 7
		if tagged := r.teach(roomy, r.vm, r.reply(in, r.teach(r.vm, r.outside, out))); !bytes.HasPrefix(tagged[12:], []byte{0x81, 0, 0, 7}) {
			t.Errorf("the reply has no tag: %x", tagged)
		}
		out.VLAN = 8
		if arrived, _ := r.pass(r.vm, r.outside, out.Frame()); arrived != nil {
			t.Error("a frame with another tag has passed")
		}
	})
}

// With the slow path closed, only the cache can deliver.
func TestOnlyTheSameHeadersHit(t *testing.T) {
	r := newRig(t, forever)
	var taught []lab.Packet
	eachKind(func(family int, tcp bool) {
		p := r.vm.to(r.outside, family, tcp, 1000)
		r.teach(r.vm, r.outside, p)
		taught = append(taught, p)
	})
	r.nft("add rule inet t filter drop")
	for _, p := range taught {
		frame := p.Frame()
		for bit := range 8 * len(frame) {
			forged := slices.Clone(frame)
			forged[bit/8] ^= 1 << (bit % 8)
			if _, hit := r.pass(r.vm, r.outside, forged); hit {
				t.Errorf("%v, TCP %v: a hit with bit %d of byte %d flipped", p.Src, p.TCP, bit%8, bit/8)
			}
		}
		for name, change := range map[string]func(*lab.Packet){
			"TTL":    func(p *lab.Packet) { p.TTL = 1 },
			"TOS":    func(p *lab.Packet) { p.TOS = 4 },
			"port":   func(p *lab.Packet) { p.Dst = netip.AddrPortFrom(p.Dst.Addr(), 10) },
			"source": func(p *lab.Packet) { p.Src = netip.AddrPortFrom(p.Src.Addr().Next(), p.Src.Port()) },
			"size":   func(p *lab.Packet) { p.Payload = []byte(marker + "!") },
		} {
			other := p
			if change(&other); r.learns(other) {
				t.Errorf("%v, TCP %v: a hit with another %s", p.Src, p.TCP, name)
			}
		}
		for _, flags := range []lab.TCPFlags{0, lab.SYN, lab.ACK | lab.SYN, lab.ACK | lab.FIN, lab.ACK | lab.RST, lab.ACK | lab.URG} {
			other := p
			if other.Flags = flags; p.TCP && r.hits(r.vm, r.outside, other) {
				t.Errorf("%v: a hit with the flags %#x", p.Src, flags)
			}
		}
		if r.hits(r.rival, r.outside, p) {
			t.Errorf("%v, TCP %v: a hit from another tap", p.Src, p.TCP)
		}
		if p.ID, p.Payload, p.Flags = 7, p.Payload[:17], lab.ACK|lab.PSH; !r.hits(r.vm, r.outside, p) {
			t.Errorf("%v, TCP %v: a shorter packet of the flow misses", p.Src, p.TCP)
		}
	}
}

func TestWhatIsNeverLearned(t *testing.T) {
	r := newRig(t, forever)
	for name, tt := range map[string]struct {
		to   *end
		port uint16
	}{"between taps": {r.rival, 1000}, "FTP": {r.outside, 21}, "TFTP": {r.outside, 69}} {
		eachKind(func(family int, tcp bool) {
			for range 3 {
				if arrived, hit := r.pass(r.vm, tt.to, r.vm.to(tt.to, family, tcp, tt.port).Frame()); arrived == nil || hit {
					t.Errorf("%s: hit %v, arrived as %x", name, hit, arrived)
				}
			}
		})
	}
}

func TestAStoppedTapLosesItsFlows(t *testing.T) {
	r := newRig(t, forever)
	out, in := r.rival.to(r.outside, 0, false, 1000), r.outside.to(r.rival, 0, false, 1000)
	r.teach(r.rival, r.outside, out)
	r.teach(r.outside, r.rival, in)
	r.must(r.StopCaching(r.rival.ifindex))
	for range 3 {
		if r.hits(r.rival, r.outside, out) || r.hits(r.outside, r.rival, in) {
			t.Error("a hit")
		}
	}
	if refused := r.Counters().Refused; refused != 3 {
		t.Errorf("%d packets count as refused, want 3", refused)
	}
}

func TestAnEntryNeedsTheGuardAndEnds(t *testing.T) {
	r := newRig(t, defaultOptions)
	p := r.vm.to(r.outside, 0, false, 1000)
	r.must(r.SetHostChecked(loader.Now()))
	for range 3 {
		if _, hit := r.passUnchecked(r.vm, r.outside, p.Frame()); hit {
			t.Fatal("a hit before the guard has looked")
		}
	}
	r.Until("a hit", func() bool { return r.hits(r.vm, r.outside, p) })

	outlive := func(each func()) {
		for end := loader.Now() + uint64(Lifetime); loader.Now() <= end; time.Sleep(time.Millisecond) {
			each()
		}
	}
	outlive(func() { r.passUnchecked(r.vm, r.outside, p.Frame()) })
	if arrived, hit := r.passUnchecked(r.vm, r.outside, p.Frame()); hit || arrived == nil {
		t.Errorf("a lifetime after the guard has stopped: hit %v, arrived as %x", hit, arrived)
	}

	r.Until("a hit", func() bool { return r.hits(r.vm, r.outside, p) })
	r.nft("add rule inet t filter drop")
	outlive(func() { r.hits(r.vm, r.outside, p) })
	if arrived, _ := r.pass(r.vm, r.outside, p.Frame()); arrived != nil {
		t.Error("a packet has passed a lifetime after its flow was revoked")
	}
}

// A packet waits for its neighbour while the record of its miss is reused for a forbidden flow.
func TestADelayedPacketTeachesNothing(t *testing.T) {
	r := newRig(t, forever)
	r.nft("add rule inet t filter udp dport 10 drop")
	r.node.Sh("sysctl -q net.ipv4.neigh.up0.mcast_solicit=100; ip neighbour del %v dev up0", r.outside.addrs[0])
	allowed := r.rival.to(r.outside, 0, false, 1000)
	forbidden := allowed
	forbidden.Dst = netip.AddrPortFrom(allowed.Dst.Addr(), 10)
	r.rival.Send(allowed.Frame())
	for range 2048 {
		r.rival.Send(forbidden.Frame())
	}
	r.route(r.outside, "up0")
	if !slices.ContainsFunc(r.outside.Take(), func(f []byte) bool { return bytes.Contains(f, []byte(marker)) }) {
		t.Fatal("the packet has not waited")
	}
	if arrived, _ := r.pass(r.rival, r.outside, forbidden.Frame()); arrived != nil {
		t.Error("the forbidden flow passes")
	}
}

func TestAFloodTakesOnlyItsShare(t *testing.T) {
	opts := forever
	opts.sets = 1
	r := newRig(t, opts)
	flood := func(first uint16) {
		for port := range uint16(200) {
			r.rival.Send(r.rival.to(r.outside, 0, false, first+port).Frame())
			r.outside.Send(r.outside.to(r.rival, 1, false, first+port).Frame())
		}
	}
	flood(1000)
	if r.Counters().NoRoom == 0 {
		t.Fatal("the flood has not filled the table")
	}
	flows := []lab.Packet{r.vm.to(r.outside, 0, false, 1000), r.vm.to(r.outside, 1, true, 1000)}
	for _, p := range flows {
		r.teach(r.vm, r.outside, p)
	}
	flood(2000)
	for _, p := range flows {
		if !r.hits(r.vm, r.outside, p) {
			t.Errorf("the flood has pushed out %v", p.Src)
		}
	}
}

func TestTheMapsAreSmall(t *testing.T) {
	r := newRig(t, defaultOptions)
	var total uint64
	for _, m := range []*ebpf.Map{r.objects.Sets, r.objects.Misses, r.objects.Roles, r.objects.Counts} {
		total += uint64(m.MaxEntries()) * uint64(m.KeySize()+m.ValueSize())
	}
	if total > 32<<20 {
		t.Errorf("the maps hold %d bytes", total)
	}
}
