//go:build lab

package fastpath

import (
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
	loader "ovn-bgp-agent/loader/fastpath"
	"ovn-bgp-agent/test/lab"
)

// dropAll is a filter for tc(8) that needs no module of actions: it steals each
// packet for the loopback device, where its MAC is foreign.
const dropAll = "protocol all u32 match u32 0 0 action mirred egress redirect dev lo"

// filters lists each device once for every filter of ours that it has.
func (r *rig) filters() (devices []string) {
	r.node.Do(func() {
		links, err := netlink.LinkList()
		if err != nil {
			r.t.Fatal(err)
		}
		for _, link := range links {
			filters, _ := netlink.FilterList(link, netlink.HANDLE_MIN_INGRESS)
			for _, f := range filters {
				if bpf, ok := f.(*netlink.BpfFilter); ok && bpf.Name == "ovn-bgp-agent" {
					devices = append(devices, link.Attrs().Name)
				}
			}
		}
	})
	slices.Sort(devices)
	return devices
}

func (r *rig) waitFilters(devices ...string) {
	r.t.Helper()
	slices.Sort(devices)
	r.Eventually(fmt.Sprint("our filters are on ", devices), func() error {
		if got := r.filters(); !slices.Equal(got, devices) {
			return fmt.Errorf("they are on %v", got)
		}
		return nil
	})
}

func TestRestartReplacesInPlace(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(Options{Uplinks: []state.Device{"up0", "up1"}})
	r.expectFast()
	before := r.node.Forwarded()
	r.withoutLoss(func() {
		for range 3 {
			r.stopGuard()
			if err := r.fast.Close(); err != nil {
				t.Fatal(err)
			}
			r.load(Options{}, mapCapacity)
			r.guard()
			r.expectCounted("", "")
			if n := r.count("inbound"); n != 0 {
				t.Errorf("the new programs forwarded %d packets before their maps were filled", n)
			}
			r.sync()
			r.waitFilters("br-ex", "br-two", "up0")
			r.expectFast()
		}
	})
	if after := r.node.Forwarded(); after != before {
		t.Errorf("the kernel's forwarded packets went from %v to %v", before, after)
	}
}

func TestLease(t *testing.T) {
	t.Parallel()
	lease := lab.Scale(200 * time.Millisecond)
	r := newRig(t).start(Options{Lease: lease})
	r.withoutLoss(func() {
		for start := time.Now(); time.Since(start) < 2*lease; {
			r.expectFast()
		}
		r.stopGuard()
		r.expectCounted("lease_expired", "lease_expired")
		r.Until("the status tells", func() bool { return r.fast.Status().Reason == reasonLeaseExpired })

		// A pass cannot vouch for the host.
		r.want.Entries = r.want.Entries[:len(r.want.Entries)-1]
		r.sync()
		r.expectCounted("lease_expired", "lease_expired")
		r.guard()
		r.expectFast()
	})
}

func TestTakeOverNeedsNoPass(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(Options{})
	r.expectFast()
	r.withoutLoss(func() {
		old := r.fast
		r.stopGuard()
		r.load(Options{}, mapCapacity)
		r.node.Do(func() {
			err := r.fast.TakeOver(old)
			if err != nil {
				t.Fatal(err)
			}
		})
		r.guard()
		r.expectFast() // The counters are those of the new programs.
	})
}

func TestWaitingSuccessorDetachesItsPredecessor(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(Options{})
	r.expectFast()
	r.withoutLoss(func() {
		r.stopGuard()
		r.nft("table inet t { chain c { type filter hook forward priority 0; udp sport 1234 drop; }; }")
		forbidden := packet{in: up0, port: 1234}
		r.expectBoth(client, knownVM, forbidden, outcome{counter: "inbound", out: "br-ex"})

		r.load(Options{Lease: lab.Scale(200 * time.Millisecond)}, mapCapacity)
		r.guard()
		r.node.Do(func() { r.fast.DetachPredecessor(t.Context()) })
		r.expectBoth(client, knownVM, forbidden, outcome{})

		r.nft("flush ruleset")
		r.sync()
		r.expectFast()
		// Its own filters are not a predecessor's.
		r.node.Do(func() { r.fast.DetachPredecessor(t.Context()) })
		r.expectFast()
	})
}

func TestOtherFilters(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.node.Sh(`tc qdisc add dev up0 clsact
		tc filter add dev up0 ingress prio 9 protocol ip u32 match ip sport 1234 0xffff action mirred egress redirect dev lo
		tc qdisc add dev br-ex ingress`)
	theirs := r.node.Run("tc", "filter", "show", "dev", "up0", "ingress", "prio", "9")
	r.start(Options{}).expectFast()
	r.expect(packet{in: up0, src: client.v4, dst: knownVM.v4, port: 1234}, outcome{})

	// One without a priority is put before ours.
	r.node.Sh("tc filter add dev br-two ingress %s", dropAll)
	r.expectBoth(otherVM, client, packet{in: brTwo}, outcome{})
	if blockers := r.blockers(); blockers != nil {
		t.Errorf("earlier filters are blockers: %q", blockers)
	}

	r.node.Sh("tc filter add dev up0 ingress prio 65500 %s", dropAll)
	r.waitDown("priority 65500 on up0")
	r.expectBoth(client, knownVM, packet{in: up0}, outcome{counter: "standing_down"})
	r.node.Sh("tc filter del dev up0 ingress prio 65500")
	r.expectFast()

	r.withoutLoss(func() {
		r.node.Sh("tc filter del dev up0 ingress prio %d", loader.Priority)
		r.expectFast()
	})
	r.node.Sh("tc qdisc del dev br-ex ingress")
	r.expectFast()

	r.stopGuard()
	r.node.Sh("tc filter add dev up1 ingress prio %d handle 0xb69 bpf bytecode '1,6 0 0 0'", loader.Priority)
	r.start(Options{Uplinks: []state.Device{"up0", "up1"}})
	r.waitDown("priority 65000 on up1")
	r.stopGuard()
	r.node.Do(func() {
		if _, err := Detach(); err != nil {
			t.Fatal(err)
		}
	})
	r.waitFilters()
	if left := r.node.Run("tc", "filter", "show", "dev", "up0", "ingress", "prio", "9"); left != theirs {
		t.Errorf("the operator's filter went from\n%s\nto\n%s", theirs, left)
	}
	if left := r.node.Run("tc", "filter", "show", "dev", "up1", "ingress"); !strings.Contains(left, "bytecode") {
		t.Errorf("the filter with our priority and handle is now %q", left)
	}
}

// An operator's tcx program runs before any filter, so what it drops stays dropped.
func TestTCXProgramRunsFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(Options{})
	const actShot = 2
	drop, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SchedCLS, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, actShot), asm.Return()}})
	if err != nil {
		t.Fatal(err)
	}
	defer drop.Close()
	r.expectFast()
	var theirs link.Link
	r.node.Do(func() {
		var dev netlink.Link
		if dev, err = netlink.LinkByName(brTwo.name); err == nil {
			theirs, err = link.AttachTCX(link.TCXOptions{Interface: dev.Attrs().Index, Program: drop, Attach: ebpf.AttachTCXIngress})
		}
	})
	if !errors.Is(err, ebpf.ErrNotSupported) { // Linux has had tcx since 6.6.
		if err != nil {
			t.Fatal(err)
		}
		r.expectBoth(otherVM, client, packet{in: brTwo}, outcome{})
		r.expectFast()
		theirs.Close()
	}
	r.expectBoth(otherVM, client, packet{in: brTwo}, outcome{counter: "outbound", out: "up0"})
}

func TestBridgeComesBack(t *testing.T) {
	t.Parallel()
	var changes atomic.Int32
	r := newRig(t).start(Options{Changed: func() { changes.Add(1) }})
	r.ip(r.node, "link del br-two")
	r.Until("the status names the bridge", func() bool { return strings.Contains(r.fast.Status().Reason, "br-two") })
	r.expectFast()

	// No Sync follows: what is wanted has not changed.
	r.connect(brTwo)
	for _, vm := range otherVM.both() {
		r.ip(r.node, "route add %s dev br-two table 20\nneigh add %[1]s lladdr %s dev br-two", vm, brTwo.peer)
	}
	r.expectBoth(otherVM, client, packet{in: brTwo}, outcome{counter: "outbound", out: "up0"})
	r.expectBoth(client, otherVM, packet{in: up0}, outcome{counter: "inbound", out: "br-two"})
	if n := changes.Load(); n < 3 {
		t.Errorf("Changed was called %d times, want for the start, the loss and the return", n)
	}

	fresh := state.MAC{2, 8, 8, 8, 8, 8}
	setMAC(t, r.node, "br-two", fresh)
	r.Until("frames come from the new MAC", func() bool {
		a := r.expect(packet{in: up0, src: client.v4, dst: otherVM.v4}, outcome{counter: "inbound", out: "br-two"})
		return state.MAC(a.frame[6:]) == fresh
	})
}

func TestLookupReadsTheMaps(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(Options{})
	for i, subnet := range tenantSubnets {
		pinned, asked, own := knownVM.both()[i], askedVM.both()[i], nodeOwn.both()[i]
		for addr, want := range map[netip.Addr]*state.FastMatch{
			pinned:             {FastEntry: entry(pinned, brEx, brEx.peer)},
			asked:              {FastEntry: entry(asked, brEx, state.MAC{})},
			tenantVM.both()[i]: {FastEntry: state.FastEntry{Prefix: subnet, Bridge: "br-ex", Device: "br-ex", MAC: brEx.peer}},
			own:                {FastEntry: state.FastEntry{Prefix: state.HostPrefix(own)}, PassReason: "host_address"},
			client.both()[i]:   nil,
		} {
			if got, err := r.fast.Lookup(addr); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("Lookup(%s) = %+v, %v, want %+v", addr, got, err, want)
			}
		}
	}
}

func TestFullMaps(t *testing.T) {
	t.Parallel()
	const capacity = 32
	r := newRig(t)
	r.node.Sysctl("net.ipv4.conf.all.rp_filter", "1")
	r.startWith(Options{}, capacity).expectFast()
	fitting := len(r.want.Entries)
	r.withoutLoss(func() {
		for i := range byte(capacity) {
			r.want.Entries = append(r.want.Entries, entry(netip.AddrFrom4([4]byte{198, 19, 9, i}), brEx, brEx.peer))
		}
		r.sync()
		r.waitDown("address map is full")
		r.expectCounted("not_exposed", "not_exposed")
		r.want.Entries = r.want.Entries[:fitting]
		r.sync()
		r.expectFast()

		var batch strings.Builder
		for i := range capacity {
			fmt.Fprintf(&batch, "route add 198.19.%d.0/24 via 203.0.113.5\n", 100+i)
		}
		r.ip(r.node, "%s", &batch)
		r.waitDown("route map is full")
		r.expectCounted("standing_down", "standing_down")
		r.node.Sysctl("net.ipv4.conf.all.rp_filter", "0")
		r.expectFast()
	})
}

// While the guard is held up, a burst overruns its queue, and the event that
// matters is among those lost.
func TestEventOverrun(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(Options{})
	r.expectFast()
	r.Until("the guard has read the host", func() bool {
		r.fast.mu.Lock()
		defer r.fast.mu.Unlock()
		return r.fast.guarded && r.fast.stale == 0
	})
	before := nlsock.Overruns()
	overrun := func() bool { return nlsock.Overruns() > before }
	func() {
		r.fast.mu.Lock()
		defer r.fast.mu.Unlock()
		burst := strings.Repeat("link set lo mtu 9000\nlink set lo mtu 9001\n", 500)
		for try := 0; !overrun(); try++ {
			if try == 100 {
				t.Fatal("the queue does not overrun")
			}
			r.ip(r.node, "%s", burst)
		}
		r.ip(r.node, "rule add fwmark 1 lookup 1490")
	}()
	r.waitDown("table 1490")
	r.ip(r.node, "rule del fwmark 1 lookup 1490")
	r.expectFast()
}

// In a pass the classic objects come before their entries, and go after them.
func TestBurstOfAddresses(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(Options{})
	var entries []state.FastEntry
	for addr := netip.MustParseAddr("198.19.64.0"); len(entries) < 500; addr = addr.Next() {
		entries = append(entries, entry(addr, brTwo, brTwo.peer))
	}
	last := packet{in: brEx, src: knownVM.v4, dst: entries[len(entries)-1].Prefix.Addr()}
	r.withoutLoss(func() {
		r.expose(entries...)
		r.expect(last, outcome{counter: "unmanaged", out: "br-two"})
		r.sync()
		r.expect(last, outcome{counter: "local", out: "br-two"})

		r.want.Entries = r.want.Entries[:len(r.want.Entries)-1]
		r.sync()
		r.expect(last, outcome{counter: "unmanaged", out: "br-two"})
		r.ip(r.node, "rule del to %s\nroute del %[1]s table 20", last.dst)
		r.expect(last, outcome{counter: "outbound", out: "up0"})
	})
	if n := r.count("standing_down"); n != 0 {
		t.Errorf("%d packets found the fast path standing down", n)
	}
}
