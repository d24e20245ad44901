//go:build lab

package flowcache

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/test/lab"
)

func TestHitsAreWhatTheSlowPathSends(t *testing.T) {
	for _, fences := range []bool{false, true} {
		tune := forever
		tune.fences = fences
		r, random := newRig(t, small, tune), rand.New(rand.NewPCG(1, 1))
		eachKind(func(family int, tcp bool) {
			out := r.vm.to(r.outside, family, tcp, 1000)
			in := r.open(r.vm, r.outside, out)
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
	r := newRig(t, small, forever)
	twin := r.vm.ifindex + int(r.objects.Maps[bpfMapRoles].MaxEntries())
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
	r := newRig(t, small, forever)
	r.node.Sh("ip link add tap1.7 link tap1 up type vlan id 7")
	r.route(r.vm, "tap1.7")
	r.must(r.StartCaching(r.ifindex("tap1.7"), Bridge))
	// IPv6 clones a packet that lacks headroom for a VLAN device, and nothing is learned
	// from a clone. A NIC leaves enough, and a packet socket only on such a device.
	r.outside.host.Sh("ip link add eth0.0 link eth0 up type vlan id 0")
	roomy := &end{Wire: r.outside.host.Wire("eth0.0")}
	eachKind(func(family int, tcp bool) {
		out := r.vm.to(r.outside, family, tcp, 1000)
		out.VLAN = 7
		in := r.open(r.vm, r.outside, out)
		r.teach(r.vm, r.outside, out)
		if tagged := r.teach(roomy, r.vm, in); !bytes.HasPrefix(tagged[12:], []byte{0x81, 0, 0, 7}) {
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
	r := newRig(t, small, forever)
	var taught []lab.Packet
	eachKind(func(family int, tcp bool) {
		p := r.vm.to(r.outside, family, tcp, 1000)
		if tcp {
			r.open(r.vm, r.outside, p)
		}
		taught = append(taught, p)
	})
	for _, p := range taught {
		r.teach(r.vm, r.outside, p)
	}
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
			"size":   func(p *lab.Packet) { p.Payload = append([]byte(marker), make([]byte, MinMTU)...) },
		} {
			other := p
			if change(&other); r.learns(other) {
				t.Errorf("%v, TCP %v: a hit with another %s", p.Src, p.TCP, name)
			}
		}
		if r.hits(r.rival, r.outside, p) {
			t.Errorf("%v, TCP %v: a hit from another tap", p.Src, p.TCP)
		}
		if p.ID, p.Payload, p.Flags = 7, p.Payload[:18], lab.ACK|lab.PSH; !r.hits(r.vm, r.outside, p) {
			t.Errorf("%v, TCP %v: a shorter packet of the flow misses", p.Src, p.TCP)
		}
		for _, flags := range []lab.TCPFlags{0, lab.SYN, lab.ACK | lab.SYN, lab.ACK | lab.FIN, lab.ACK | lab.RST, lab.ACK | lab.URG} {
			other := p
			if other.Flags = flags; p.TCP && r.hits(r.vm, r.outside, other) {
				t.Errorf("%v: a hit with the flags %#x", p.Src, flags)
			}
		}
	}
}

func TestGuestAConnectionWithAHelperIsNotLearned(t *testing.T) {
	r := newRig(t, small, forever)
	r.nft(`table inet t {
		ct helper tftp { type "tftp" protocol udp; }
		chain help { type filter hook prerouting priority 0; udp sport 1000 ct helper set "tftp"; }
	}`)
	for family := range 2 {
		if r.learns(r.vm.to(r.outside, family, false, 1000)) {
			t.Error("a flow with a helper is cached")
		}
		if !r.learns(r.vm.to(r.outside, family, false, 1001)) {
			t.Error("the flow beside it is not cached")
		}
	}
}

func TestAStoppedTapLosesItsFlows(t *testing.T) {
	r := newRig(t, small, forever)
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

func TestAnEntryNeedsTheLease(t *testing.T) {
	r := newRig(t, small, forever)
	p := r.vm.to(r.outside, 0, false, 1000)
	hitsUnchecked := func() bool {
		_, hit := r.passUnchecked(r.vm, r.outside, p.Frame())
		return hit
	}
	if first, second := hitsUnchecked(), hitsUnchecked(); first || second {
		t.Fatal("a hit before the first lease")
	}
	r.Until("a hit", func() bool { return r.hits(r.vm, r.outside, p) })
	r.Until("the lease to run out", func() bool { return !hitsUnchecked() })
	if !r.hits(r.vm, r.outside, p) {
		t.Error("a new lease does not bring the hits back")
	}
}

// Nobody reads the socket, as when the agent is frozen.
func TestANotificationEndsTheLease(t *testing.T) {
	r := newRig(t, small, forever)
	r.node.Do(func() {
		fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
		r.must(err)
		t.Cleanup(func() { unix.Close(fd) })
		r.must(r.WatchHost(fd))
		r.must(unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: unix.RTMGRP_IPV4_ROUTE}))
	})
	p := r.vm.to(r.outside, 0, false, 1000)
	r.teach(r.vm, r.outside, p)
	before, err := r.Changes()
	r.must(err)

	r.node.Sh("ip route replace blackhole %v", p.Dst.Addr())
	if arrived, _ := r.passUnchecked(r.vm, r.outside, p.Frame()); arrived != nil {
		t.Error("a packet has passed after its route was removed")
	}
	if current, err := r.Renew(before); current || err != nil {
		t.Errorf("a lease is granted for a host that has changed since, with the error %v", err)
	}
	if arrived, _ := r.pass(r.vm, r.outside, p.Frame()); arrived != nil {
		t.Error("the entry has outlived the change")
	}
}

func TestAForgottenMACRevokesOnlyItsFlows(t *testing.T) {
	r := newRig(t, small, forever)
	out, across := r.vm.to(r.outside, 0, false, 1000), r.vm.to(r.rival, 0, false, 1000)
	r.teach(r.vm, r.outside, out)
	r.teach(r.vm, r.rival, across)
	r.must(r.ForgetMAC([6]byte(r.outside.mac)))
	if r.hits(r.vm, r.outside, out) {
		t.Error("a hit for the MAC")
	}
	if !r.hits(r.vm, r.rival, across) {
		t.Error("no hit for another MAC")
	}
}

// A flow can share its place among the sightings with another, and is then learned at once.
func TestASinglePacketMakesNoEntry(t *testing.T) {
	r := newRig(t, small, forever)
	r.Until("a flow whose first packet makes no entry", func() bool {
		before := r.Counters().Learned
		p := r.vm.to(r.outside, 0, false, 1000+uint16(before))
		r.pass(r.vm, r.outside, p.Frame())
		if r.Counters().Learned != before {
			return false
		}
		if r.hits(r.vm, r.outside, p) || !r.hits(r.vm, r.outside, p) {
			t.Errorf("the third packet is not the first to hit: %+v", r.Counters())
		}
		return true
	})
}

func TestAnEntryEnds(t *testing.T) {
	r := newRig(t, small, tuning{lifetime: lab.Scale(100 * time.Millisecond)})
	p := r.vm.to(r.outside, 0, false, 1000)
	r.Until("a hit", func() bool { return r.hits(r.vm, r.outside, p) })
	r.nft("add rule inet t filter drop")
	r.Until("the flow to stop", func() bool {
		arrived, _ := r.pass(r.vm, r.outside, p.Frame())
		return arrived == nil
	})
}

// A packet waits for its neighbour while the record of its miss is reused for a forbidden flow.
func TestADelayedPacketTeachesNothing(t *testing.T) {
	r := newRig(t, small, forever)
	r.nft("add rule inet t filter udp dport 10 drop")
	r.node.Sh("sysctl -q net.ipv4.neigh.up0.mcast_solicit=100; ip neighbour del %v dev up0", r.outside.addrs[0])
	allowed := r.rival.to(r.outside, 0, false, 1000)
	forbidden := allowed
	forbidden.Dst = netip.AddrPortFrom(allowed.Dst.Addr(), 10)
	r.rival.Send(allowed.Frame())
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
	r := newRig(t, Options{Flows: flowsPerSet, WithoutOVS: true}, forever)
	flood := func(first uint16) {
		for port := range uint16(200) {
			for range 2 {
				r.rival.Send(r.rival.to(r.outside, 0, false, first+port).Frame())
			}
		}
	}
	flood(1000)
	if r.Counters().NoRoom == 0 {
		t.Fatal("the flood has not filled the table")
	}
	flows := []lab.Packet{r.vm.to(r.outside, 0, false, 1000), r.vm.to(r.outside, 1, false, 1000)}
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

// The fast path's maps take 5 MiB, and all together are to stay within 48 on a host with many CPUs.
func TestTheMapsAreSmall(t *testing.T) {
	r := newRig(t, Options{Flows: DefaultFlows, WithoutOVS: true}, forever)
	total := maxMisses * r.objects.Maps[bpfMapMisses].ValueSize()
	for name, m := range r.objects.Maps {
		if name != bpfMapMisses {
			total += m.MaxEntries() * m.ValueSize()
		}
	}
	if total > 43<<20 {
		t.Errorf("the maps hold %d bytes", total)
	}
}
