//go:build lab

package fastpath

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

func TestForwardsEveryKindOfEntry(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(Options{})
	all := func() {
		for _, vm := range []pair{knownVM, askedVM, gateway, tenantVM} {
			r.expectBoth(vm, client, packet{in: brEx}, outcome{counter: "outbound", out: "up0"})
			r.expectBoth(client, vm, packet{in: up0}, outcome{counter: "inbound", out: "br-ex"})
			r.expectBoth(vm, otherVM, packet{in: brEx}, outcome{counter: "local", out: "br-two"})
			r.expectBoth(otherVM, vm, packet{in: brTwo}, outcome{counter: "local", out: "br-ex"})
		}
		r.expectBoth(otherVM, client, packet{in: brTwo}, outcome{counter: "outbound", out: "up0"})
		r.expectBoth(client, otherVM, packet{in: up0}, outcome{counter: "inbound", out: "br-two"})
		r.expectBoth(knownVM, leaf0, packet{in: brEx}, outcome{counter: "outbound", out: "up0"})
	}
	all()
	before := r.node.Forwarded()
	all()
	if after := r.node.Forwarded(); after != before {
		t.Errorf("with the neighbours resolved, the kernel's forwarded packets went from %v to %v", before, after)
	}

	// A subnet whose gateway the kernel resolves.
	for i, e := range r.want.Entries {
		if e.Via.IsValid() {
			r.want.Entries[i].MAC = state.MAC{}
		}
	}
	r.sync()
	r.expectBoth(client, tenantVM, packet{in: up0}, outcome{counter: "inbound", out: "br-ex"})
}

func TestForeignMAC(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(Options{})
	foreign := state.MAC{2, 9, 9, 9, 9, 9}
	r.expectBoth(knownVM, client, packet{in: brEx, dstMAC: foreign}, outcome{counter: "outbound", out: "up0"})
	// What is passed on must reach the kernel as its own.
	r.expectBoth(knownVM, client, packet{in: brEx, dstMAC: foreign, ttl: 1},
		outcome{counter: "ttl_expired", out: "br-ex", icmp: timeExceeded})
	// br-two has other ports.
	r.expectBoth(otherVM, client, packet{in: brTwo, dstMAC: foreign}, outcome{counter: "foreign_mac"})
	r.expectBoth(otherVM, client, packet{in: brEx, dstMAC: foreign}, outcome{counter: "not_exposed"})
	r.expectBoth(client, knownVM, packet{in: up0, dstMAC: foreign}, outcome{counter: "foreign_mac"})
	r.expectBoth(client, knownVM, packet{in: up0, vlan: 7}, outcome{counter: "tagged"})
}

// expectSpread checks that flows that differ only in a port use both uplinks,
// each always the same one.
func (r *rig) expectSpread() {
	r.t.Helper()
	for _, vm := range knownVM.both() {
		used := map[string]int{}
		for port := range uint16(32) {
			p := packet{in: brEx, src: vm, dst: client.like(vm), port: 5000 + port}
			first := r.expect(p, outcome{counter: "outbound", out: "up*"})
			if again := r.expect(p, outcome{counter: "outbound", out: "up*"}); again.device != first.device {
				r.t.Errorf("the flow from %s port %d moved from %s to %s", vm, p.port, first.device, again.device)
			}
			used[first.device]++
		}
		if len(used) != 2 {
			r.t.Errorf("32 flows from %s used %v, want both uplinks", vm, used)
		}
		for _, in := range []wire{up0, up1} {
			r.expect(packet{in: in, src: client.like(vm), dst: vm}, outcome{counter: "inbound", out: "br-ex"})
		}
	}
}

func TestECMP(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.useECMP()
	r.node.Sysctl("net.ipv4.conf.all.rp_filter", "1")
	r.start(Options{}).expectSpread()

	// All fragments of a datagram must take one path, so the kernel gets them all.
	// It may reassemble them, as where the OVS module turns connection tracking on.
	payload, before := []byte("fragment"), r.count("fragment")
	for i, fragment := range []uint16{moreFragments, 2} {
		p := packet{in: brEx, src: knownVM.v4, dst: client.v4, fragment: fragment, port: 77 + uint16(i), payload: payload}
		r.ports[brEx.name].Send(p.frame())
	}
	var devices []string
	r.Until("both fragments arrive", func() bool {
		for _, a := range r.drain() {
			for range bytes.Count(a.frame, payload) {
				devices = append(devices, a.device)
			}
		}
		return len(devices) >= 2
	})
	if passed := r.count("fragment") - before; devices[0] != devices[1] || passed != 2 {
		t.Errorf("the fragments left by %v, and %d went to the kernel", devices, passed)
	}

	// By default the kernel hashes no ports, but IPv6's flow label.
	r.node.Sysctl("net.ipv4.fib_multipath_hash_policy", "0")
	r.node.Sysctl("net.ipv6.fib_multipath_hash_policy", "0")
	for vm, want := range map[netip.Addr]int{knownVM.v4: 1, knownVM.v6: 2} {
		used := map[string]int{}
		for n := range uint16(32) {
			p := packet{in: brEx, src: vm, dst: client.like(vm), port: 5000 + n, label: 1 + uint32(n)}
			used[r.expect(p, outcome{counter: "outbound", out: "up*"}).device]++
		}
		if len(used) != want {
			t.Errorf("under hash policy 0, 32 flows from %s used %v, want %d uplinks", vm, used, want)
		}
	}
}

func TestUnnumberedNexthopGroups(t *testing.T) {
	t.Parallel()
	for _, compat := range []string{"1", "0"} {
		t.Run("nexthop_compat_mode="+compat, func(t *testing.T) {
			r := newRig(t)
			r.useECMP()
			r.node.Sysctl("net.ipv4.nexthop_compat_mode", compat)
			r.node.Sysctl("net.ipv4.conf.all.rp_filter", "1")
			r.ip(r.node, `
				route del default
				route del ::/0
				nexthop add id 1 via fe80::1 dev up0
				nexthop add id 2 via fe80::1 dev up1
				nexthop add id 3 group 1/2
				route add 0.0.0.0/0 nhid 3
				route add ::/0 nhid 3`)
			r.start(Options{}).expectSpread()

			r.ip(r.node, "nexthop replace id 3 group 1")
			r.expect(packet{in: up1, src: client.v4, dst: knownVM.v4}, outcome{})
			r.expectFast()
		})
	}
}

func TestUplinksFollowRoutes(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(Options{})
	r.expectFast()
	r.waitFilters("br-ex", "br-two", "up0")

	r.ip(r.node, "route replace default via 203.0.113.5\nroute replace default via 2001:db8:f1::1")
	r.waitFilters("br-ex", "br-two", "up1")
	r.expectBoth(knownVM, client, packet{in: brEx}, outcome{counter: "outbound", out: "up1"})
	r.expectBoth(client, knownVM, packet{in: up1}, outcome{counter: "inbound", out: "br-ex"})
}

func TestNamedUplinks(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(Options{Uplinks: []state.Device{"up1", "br-two", "later"}})
	r.waitFilters("br-ex", "br-two", "up1")
	r.expectBoth(knownVM, client, packet{in: brEx}, outcome{counter: "not_uplink", out: "up0"})
	r.expectBoth(client, knownVM, packet{in: up1}, outcome{counter: "inbound", out: "br-ex"})
	for _, h := range r.fast.Status().Hooks {
		if refused := h.Role == state.RoleUplink && h.Device != "up1"; h.Attached == refused || (h.Reason != "") != refused {
			t.Errorf("status has the hook %+v", h)
		}
	}
	r.connect(newWire("later", 5))
	r.waitFilters("br-ex", "br-two", "later", "up1")
}

// transfer sends a megabyte over TCP from one host to the other.
func (r *rig) transfer(from *lab.Host, src netip.Addr, to *lab.Host, dst netip.Addr) {
	r.t.Helper()
	var listener net.Listener
	var conn net.Conn
	var err error
	to.Do(func() { listener, err = net.Listen("tcp", netip.AddrPortFrom(dst, 0).String()) })
	if err != nil {
		r.t.Fatal(err)
	}
	defer listener.Close()
	deadline := time.Now().Add(lab.Scale(10 * time.Second))
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: src.AsSlice()}, Deadline: deadline}
	from.Do(func() { conn, err = dialer.Dial("tcp", listener.Addr().String()) })
	if err != nil {
		r.t.Fatal(err)
	}
	data := bytes.Repeat([]byte("0123456789abcde"), 70_000)
	written := make(chan error, 1)
	go func() {
		_, err := conn.Write(data)
		written <- errors.Join(err, conn.Close())
	}()
	accepted, err := listener.Accept()
	if err != nil {
		r.t.Fatal(err)
	}
	defer accepted.Close()
	if err := accepted.SetDeadline(deadline); err != nil {
		r.t.Fatal(err)
	}
	if got, err := io.ReadAll(accepted); err != nil || !bytes.Equal(got, data) || <-written != nil {
		r.t.Fatalf("%s to %s: %d of %d bytes arrived: %v", src, dst, len(got), len(data), err)
	}
}

func (r *rig) transferBothWays() {
	r.t.Helper()
	for _, vm := range knownVM.both() {
		r.transfer(r.vms, vm, r.leaf, client.like(vm))
		r.transfer(r.leaf, client.like(vm), r.vms, vm)
	}
}

func TestGSO(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(Options{})
	r.expectFast()
	before, packets := r.node.Forwarded(), r.count("outbound")+r.count("inbound")
	r.transferBothWays()
	if after := r.node.Forwarded(); after != before {
		t.Errorf("the kernel's forwarded packets went from %v to %v: %v", before, after, r.fast.Status().Passed)
	}
	if n := r.count("outbound") + r.count("inbound") - packets; n > 4*1_000_000/1500 {
		t.Errorf("four megabytes took %d packets, so they were not GSO packets", n)
	}

	for _, vm := range knownVM.both() {
		passed := r.count("other_gso")
		r.leaf.Do(func() {
			conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(vm, 9)))
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			raw, _ := conn.SyscallConn()
			_ = raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_SEGMENT, 1000) })
			if _, werr := conn.Write(make([]byte, 5000)); err != nil || werr != nil {
				t.Fatal(err, werr)
			}
		})
		r.Until("UDP segments go to the kernel", func() bool { return r.count("other_gso") > passed })
	}
}

// Segments that fit the first link and not the second must draw the kernel's
// error, or the sender never learns the path's MTU and the transfer hangs.
func TestGSOOverMTU(t *testing.T) {
	t.Parallel()
	for _, narrow := range []string{"up0", "br-ex"} {
		t.Run(narrow, func(t *testing.T) {
			r := newRig(t)
			r.ip(r.node, "link set %s mtu 1400", narrow)
			r.start(Options{}).expectFast()
			for _, vm := range knownVM.both() {
				passed := r.count("too_big")
				sender, src, receiver, dst := r.vms, vm, r.leaf, client.like(vm)
				if narrow == "br-ex" {
					sender, src, receiver, dst = receiver, dst, sender, src
				}
				r.transfer(sender, src, receiver, dst)
				if route := sender.Run("ip", "route", "get", dst.String(), "from", src.String()); r.count("too_big") == passed ||
					!bytes.Contains([]byte(route), []byte("mtu 1400")) {
					t.Errorf("the sender has %q, after %d packets were too big", route, r.count("too_big")-passed)
				}
			}
		})
	}
}

func TestGuestVLANNetwork(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.addVLAN()
	r.node.Sysctl("net.ipv4.conf.all.rp_filter", "1")
	r.start(Options{})
	tagged := packet{in: brEx, vlan: 100}
	r.expectBoth(taggedVM, client, tagged, outcome{counter: "outbound", out: "up0"})
	r.expectBoth(client, taggedVM, packet{in: up0}, outcome{counter: "inbound", out: "br-ex", vlan: 100})
	r.expectBoth(taggedVM, knownVM, tagged, outcome{counter: "local", out: "br-ex"})
	r.expectBoth(knownVM, taggedVM, packet{in: brEx}, outcome{counter: "local", out: "br-ex", vlan: 100})
	r.expectBoth(taggedVM, client, packet{in: brEx, vlan: 101}, outcome{counter: "not_exposed"})
	r.expectBoth(taggedVM, client, packet{in: brEx, vlan: 100, ttl: 1, dstMAC: state.MAC{2, 9}},
		outcome{counter: "ttl_expired", out: "br-ex", vlan: 100, icmp: timeExceeded})

	// The VLAN device's own ingress comes after the bridge's.
	r.node.Sh("tc qdisc add dev br-ex.100 clsact; tc filter add dev br-ex.100 ingress prio 5 %s", dropAll)
	r.waitDown("priority 5 on br-ex.100")
	r.expectBoth(taggedVM, client, tagged, outcome{counter: "standing_down"})
	r.node.Run("tc", "qdisc", "del", "dev", "br-ex.100", "clsact")
	r.expectBoth(taggedVM, client, tagged, outcome{counter: "outbound", out: "up0"})
}

func TestGuestVLANAndBondUplinks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const stack = `
		link add up0.7 link up0 up type vlan id 7
		link set up1 down
		addr flush dev up1
		link add bond0 address %[1]s type bond mode active-backup
		link set up1 master bond0
		link set bond0 up
		addr add 203.0.113.%[2]d/30 dev up0.7
		addr add 2001:db8:f7::%[2]d/64 dev up0.7
		addr add 203.0.113.%[3]d/30 dev bond0
		addr add 2001:db8:f1::%[3]d/64 dev bond0`
	r.ip(r.node, stack, up1.nodeMAC, 10, 6)
	r.ip(r.leaf, stack, up1.peer, 9, 5)
	r.ports[up1.name] = openPort(r.leaf, up1.name)
	r.start(Options{})

	for _, uplink := range []struct {
		name string
		in   wire
		vlan uint16
		via  pair
	}{
		{"up0.7", up0, 7, addrs("203.0.113.9", "2001:db8:f7::9")},
		{"bond0", up1, 0, addrs("203.0.113.5", "2001:db8:f1::5")},
	} {
		r.ip(r.node, "route replace default via %s\nroute replace default via %s", uplink.via.v4, uplink.via.v6)
		r.waitFilters(uplink.name, "br-ex", "br-two")
		r.expectBoth(knownVM, client, packet{in: brEx}, outcome{counter: "outbound", out: uplink.in.name, vlan: uplink.vlan})
		r.expectBoth(client, knownVM, packet{in: uplink.in, vlan: uplink.vlan}, outcome{counter: "inbound", out: "br-ex"})
	}
}

// The VRF brings a policy rule, and FRR leaks its addresses into the main table.
func TestGuestVRFLeaks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.node.Sysctl("net.ipv4.conf.all.rp_filter", "1")
	r.start(Options{})
	gone := addrs("192.0.2.99", "2001:db8:1::99")
	batch := "link add bgp-vrf up type vrf table 99\nlink add bgp-nic master bgp-vrf up type dummy\n"
	for _, addr := range append(knownVM.both(), gone.both()...) {
		batch += fmt.Sprintf("addr add %s dev bgp-nic\nroute add %[1]s dev bgp-vrf proto bgp metric 20\n", addr)
	}
	r.ip(r.node, "%sroute add 198.18.9.0/24 via 192.0.2.98 dev bgp-nic onlink", batch)
	r.expectBoth(knownVM, gone, packet{in: brEx}, outcome{counter: "no_neighbour"})
	r.expect(packet{in: up0, src: gone.v4, dst: knownVM.v4}, outcome{counter: "rp_filter"})
	r.expectFast()
	r.waitFilters("br-ex", "br-two", "up0")
}
