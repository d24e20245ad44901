//go:build lab

package fastpath

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

const actUnspec, actRedirect = 1<<32 - 1, 7

// trial is one run of a program by BPF_PROG_TEST_RUN.
type trial struct {
	packet
	damage  func(frame []byte) []byte
	gsoSize uint32
	// tag is in the packet's metadata, where the kernel puts it before tc runs.
	tag int32
}

// attachedTo returns the program on a device, and the context of a packet
// that came in by it. The calling thread must be on the node.
func attachedTo(t testing.TB, name string) (program *ebpf.Program, context []byte) {
	link, err := netlink.LinkByName(name)
	if err != nil {
		t.Fatal(err)
	}
	filters, err := netlink.FilterList(link, netlink.HANDLE_MIN_INGRESS)
	if err != nil || len(filters) != 1 {
		t.Fatalf("%s has the filters %v: %v", name, filters, err)
	}
	if program, err = ebpf.NewProgramFromID(ebpf.ProgramID(filters[0].(*netlink.BpfFilter).Id)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { program.Close() })
	const ifindexAt, size = 40, 180 // In struct __sk_buff, up to gso_size.
	context = make([]byte, size)
	binary.NativeEndian.PutUint32(context[ifindexAt:], uint32(link.Attrs().Index))
	return program, context
}

// tagging puts a tag in the metadata, which a test run cannot, and goes on to a program.
func tagging(t *testing.T, tag int32, program *ebpf.Program) *ebpf.Program {
	next, err := ebpf.NewMap(&ebpf.MapSpec{
		Type: ebpf.ProgramArray, KeySize: 4, ValueSize: 4, MaxEntries: 1,
		Contents: []ebpf.MapKV{{Key: uint32(0), Value: program}},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { next.Close() })
	first, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SchedCLS, Instructions: asm.Instructions{
		asm.Mov.Reg(asm.R6, asm.R1),
		asm.Mov.Imm(asm.R2, int32(binary.NativeEndian.Uint16([]byte{0x81, 0}))), asm.Mov.Imm(asm.R3, tag), asm.FnSkbVlanPush.Call(),
		asm.Mov.Reg(asm.R1, asm.R6), asm.LoadMapPtr(asm.R2, next.FD()), asm.Mov.Imm(asm.R3, 0), asm.FnTailCall.Call(),
		asm.Mov.Imm(asm.R0, 0), asm.Return(),
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { first.Close() })
	return first
}

// expectVerdict checks that a trial raises a counter, and that a packet which
// is left to the kernel is left as it was.
func (r *rig) expectVerdict(counter string, tr trial) {
	r.t.Helper()
	frame := tr.frame()
	if tr.damage != nil {
		frame = tr.damage(frame)
	}
	// Too many for the host's own chatter to be mistaken for them.
	const runs = 50
	_, forwarded := r.fast.Status().Forwarded[counter]
	before := r.count(counter)
	r.node.Do(func() {
		program, context := attachedTo(r.t, tr.in.name)
		binary.NativeEndian.PutUint32(context[len(context)-4:], tr.gsoSize)
		if tr.tag != 0 {
			program = tagging(r.t, tr.tag, program)
		}
		for range runs {
			run := ebpf.RunOptions{Data: frame, DataOut: make([]byte, len(frame)+512), Context: context}
			action, err := program.Run(&run)
			if err != nil || forwarded && action != actRedirect || !forwarded && (action != actUnspec || !bytes.Equal(run.DataOut, frame)) {
				r.t.Errorf("%s: action %d, error %v, and the frame\n%x became\n%x", counter, int32(action), err, frame, run.DataOut)
				return
			}
		}
	})
	if status := r.fast.Status(); r.count(counter) < before+runs {
		r.t.Errorf("%s to %s by %s is not counted as %s: %v %v", tr.src, tr.dst, tr.in.name, counter, status.Forwarded, status.Passed)
	}
}

// setIP overwrites a byte of the IP header, and mends IPv4's checksum.
func setIP(offset int, value byte) func([]byte) []byte {
	return func(frame []byte) []byte {
		is4 := be.Uint16(frame[12:]) == unix.ETH_P_IP
		frame[ethSize+offset] = value
		if is4 {
			mendChecksum(frame[ethSize:])
		}
		return frame
	}
}

func mendChecksum(ip []byte) {
	be.PutUint16(ip[10:], 0)
	be.PutUint16(ip[10:], sum16(ip[:min(max(20, 4*int(ip[0]&0xf)), len(ip))]))
}

func TestEveryVerdict(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	contested, stray := addrs("198.19.0.77", "2001:db8:7::77"), addrs("192.0.2.66", "2001:db8:1::66")
	unrouted, silent := addrs("198.18.2.1", "2001:db8:b::1"), addrs("198.18.3.1", "2001:db8:f0::99")
	r.expose(entry(contested.v4, brTwo, brTwo.peer), entry(contested.v6, brTwo, brTwo.peer))
	r.ip(r.node, `
		rule add to 192.0.2.66 lookup 10 priority 32000
		-6 rule add to 2001:db8:1::66 lookup 10 priority 32000
		route add unreachable 198.18.2.0/24
		route add unreachable 2001:db8:b::/64
		route add 198.18.3.0/24 dev up0
		link set br-two mtu 1400`)
	r.node.Sysctl("net.ipv4.conf.all.rp_filter", "1")
	r.start(Options{}).expectFast()
	r.node.WaitPing(leaf1.both()...)
	r.stopGuard() // From here on the test writes to the maps.

	tried := map[string]bool{"no_memory": true, "maps_changed": true} // These take a changed program; see package loader.
	check := func(counter string, in wire, src, dst pair, tr trial) {
		t.Helper()
		tried[counter], tr.in = true, in
		for _, tr.src = range src.both() {
			if tr.dst = dst.like(tr.src); tr.src.IsValid() && tr.dst.IsValid() {
				r.expectVerdict(counter, tr)
			}
		}
	}
	only4, only6 := func(p pair) pair { return pair{v4: p.v4} }, func(p pair) pair { return pair{v6: p.v6} }
	bothWays := func(counter string, vm pair, tr trial) {
		t.Helper()
		check(counter, brEx, vm, client, tr)
		check(counter, up0, client, vm, tr)
	}

	check("outbound", brEx, knownVM, client, trial{})
	check("outbound", brEx, knownVM, client, trial{packet: packet{protocol: unix.IPPROTO_TCP, size: 3000}, gsoSize: 1400})
	check("inbound", up0, client, knownVM, trial{})
	check("local", brEx, knownVM, otherVM, trial{})

	bothWays("not_ip", knownVM, trial{damage: func(f []byte) []byte { be.PutUint16(f[12:], unix.ETH_P_ARP); return f }})
	bothWays("not_exposed", silent, trial{})
	check("not_exposed", brEx, knownVM, client, trial{tag: 7})
	check("not_exposed", brEx, otherVM, client, trial{})
	check("tagged", up0, client, knownVM, trial{tag: 7})
	check("host_address", up0, client, nodeOwn, trial{})
	check("host_address", brEx, knownVM, nodeOwn, trial{})
	check("local_source", up0, nodeOwn, knownVM, trial{})
	check("local_source", brEx, nodeOwn, client, trial{})
	check("foreign_mac", up0, client, knownVM, trial{packet: packet{dstMAC: state.MAC{2, 9}}})
	check("foreign_mac", brTwo, otherVM, client, trial{packet: packet{dstMAC: state.MAC{2, 9}}})

	bothWays("bad_header", knownVM, trial{damage: setIP(0, 0x55)})
	bothWays("bad_header", only4(knownVM), trial{damage: setIP(0, 0x44)})
	bothWays("bad_length", knownVM, trial{damage: func(f []byte) []byte { return f[:len(f)-1] }})
	bothWays("bad_length", knownVM, trial{damage: func(f []byte) []byte { return append(f, make([]byte, 30)...) }})
	bothWays("bad_length", only4(knownVM), trial{damage: setIP(3, 19)})
	bothWays("bad_checksum", only4(knownVM), trial{damage: func(f []byte) []byte { f[ethSize+10]++; return f }})
	bothWays("ip_options", only4(knownVM), trial{packet: packet{options: []byte{1, 1, 1, 0}}})
	for _, extension := range []uint8{unix.IPPROTO_HOPOPTS, unix.IPPROTO_ROUTING, unix.IPPROTO_DSTOPTS} {
		bothWays("extension_header", only6(knownVM), trial{packet: packet{options: make([]byte, 8), extension: extension}})
	}
	bothWays("fragment", only4(knownVM), trial{packet: packet{fragment: moreFragments}})
	bothWays("fragment", only4(knownVM), trial{packet: packet{fragment: 1}})
	bothWays("fragment", only6(knownVM), trial{packet: packet{options: make([]byte, 8), extension: unix.IPPROTO_FRAGMENT}})
	bothWays("ttl_expired", knownVM, trial{packet: packet{ttl: 1}})
	bothWays("neighbour_discovery", only6(knownVM), trial{packet: packet{protocol: unix.IPPROTO_ICMPV6, port: 135 << 8}})
	bothWays("other_gso", knownVM, trial{packet: packet{size: 3000}, gsoSize: 1000})
	bothWays("too_big", knownVM, trial{packet: packet{size: 1501}})
	bothWays("too_big", knownVM, trial{packet: packet{protocol: unix.IPPROTO_TCP, size: 3000}, gsoSize: 1461})
	check("too_big", brEx, knownVM, otherVM, trial{packet: packet{size: 1401}})
	bothWays("multicast", knownVM, trial{packet: packet{dstMAC: state.MAC{1, 0, 0x5e, 0, 0, 1}}})
	for counter, odd := range map[string][]pair{
		"multicast":  {addrs("233.252.0.1", "ff0e::db8:0:1"), {v4: netip.MustParseAddr("255.255.255.255")}},
		"link_local": {addrs("169.254.7.7", "fe80::7")},
		"martian":    {addrs("127.0.0.2", "::2"), addrs("0.0.0.0", "::"), addrs("0.1.2.3", "::ffff:192.0.2.1")},
	} {
		for _, addr := range odd {
			check(counter, brEx, knownVM, addr, trial{})
			check(counter, up0, addr, knownVM, trial{})
		}
	}

	check("rp_filter", up0, only4(leaf1), knownVM, trial{})
	check("overlap", up0, client, contested, trial{})
	check("overlap", brEx, knownVM, contested, trial{})
	check("unmanaged", up0, client, stray, trial{})
	check("unmanaged", brEx, knownVM, stray, trial{})
	check("same_device", brEx, askedVM, knownVM, trial{})
	check("no_route", brEx, knownVM, unrouted, trial{})
	check("no_neighbour", brEx, knownVM, silent, trial{})
	check("no_neighbour", up0, client, askedVM, trial{})
	check("not_uplink", brEx, knownVM, leaf1, trial{})

	programs, devices := r.fast.programs, r.fast.plan.devices
	for ifindex, device := range devices {
		device.Forwards4, device.Forwards6 = false, false
		devices[ifindex] = device
	}
	for _, step := range []struct {
		counter string
		write   func() error
	}{
		{"forwarding_off", func() error { return programs.SetDevices(devices) }},
		{"unknown_device", func() error { return programs.SetDevices(nil) }},
		{"lease_expired", func() error { return programs.Renew(0) }},
		{"standing_down", programs.StandDown},
	} {
		if err := step.write(); err != nil {
			t.Fatal(err)
		}
		bothWays(step.counter, knownVM, trial{})
	}

	for counter := range r.fast.Status().Passed {
		if !tried[counter] {
			t.Errorf("no trial leads to %s", counter)
		}
	}
}
