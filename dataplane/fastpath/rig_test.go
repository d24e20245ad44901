//go:build lab

package fastpath

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// pair is one thing's address in each family.
type pair struct{ v4, v6 netip.Addr }

func addrs(v4, v6 string) pair { return pair{netip.MustParseAddr(v4), netip.MustParseAddr(v6)} }

func (p pair) both() []netip.Addr { return []netip.Addr{p.v4, p.v6} }

// like returns the address of the same family as another.
func (p pair) like(other netip.Addr) netip.Addr {
	if other.Is4() {
		return p.v4
	}
	return p.v6
}

var (
	client   = addrs("198.18.0.9", "2001:db8:c::9")     // Behind the leaf.
	nodeOwn  = addrs("198.19.0.200", "2001:db8:7::200") // On the node, inside the tenant subnet.
	knownVM  = addrs("192.0.2.10", "2001:db8:1::10")    // On br-ex, with a permanent neighbour.
	askedVM  = addrs("192.0.2.11", "2001:db8:1::11")    // On br-ex, resolved by the kernel.
	gateway  = addrs("192.0.2.12", "2001:db8:1::12")    // On br-ex, in front of the tenant subnet.
	tenantVM = addrs("198.19.0.5", "2001:db8:7::5")
	otherVM  = addrs("198.51.100.10", "2001:db8:2::10") // On br-two.
	taggedVM = addrs("192.0.2.130", "2001:db8:3::10")   // On VLAN 100 of br-ex, in the guest.
	leaf0    = addrs("203.0.113.1", "2001:db8:f0::1")
	leaf1    = addrs("203.0.113.5", "2001:db8:f1::1")

	tenantSubnets = []netip.Prefix{netip.MustParsePrefix("198.19.0.0/24"), netip.MustParsePrefix("2001:db8:7::/64")}
)

// A wire is a veth pair from a device of the node to the same name on a peer.
// The peers of the bridges stand for OVS and all behind it.
type wire struct {
	name          string
	nodeMAC, peer state.MAC
}

func newWire(name string, n byte) wire {
	return wire{name, state.MAC{2, 0, 0, 0, n, 1}, state.MAC{2, 0, 0, 0, n, 2}}
}

var up0, up1, brEx, brTwo = newWire("up0", 1), newWire("up1", 2), newWire("br-ex", 3), newWire("br-two", 4)

// rig is a node with two uplinks and two bridges, and the classic path programmed.
type rig struct {
	*lab.Lab
	t               *testing.T
	node, leaf, vms *lab.Host
	want            state.FastPath
	ports           map[string]*port
	fast            *FastPath
	stopGuard       func()
	sink            net.PacketConn // The VMs' end of every datagram.
	serial          uint32
}

func newRig(t *testing.T) *rig {
	l := lab.New(t)
	r := &rig{Lab: l, t: t, node: l.Host("node"), leaf: l.Host("leaf"), vms: l.Host("vms"), ports: map[string]*port{}}
	r.node.EnableForwarding()
	for _, h := range []*lab.Host{r.node, r.leaf, r.vms} {
		h.Sysctl("net.ipv4.conf.all.rp_filter", "0")
		h.Sysctl("net.ipv4.conf.default.rp_filter", "0")
	}
	for _, w := range []wire{up0, up1, brEx, brTwo} {
		r.connect(w)
	}
	r.ip(r.leaf, `
		addr add 203.0.113.1/30 dev up0
		addr add 203.0.113.5/30 dev up1
		addr add 2001:db8:f0::1/64 dev up0
		addr add 2001:db8:f1::1/64 dev up1
		addr add fe80::1/64 dev up0
		addr add fe80::1/64 dev up1
		addr add 198.18.0.9/32 dev lo
		addr add 2001:db8:c::9/128 dev lo
		route add default via 203.0.113.2
		route add default via 2001:db8:f0::2`)
	var peers strings.Builder
	for dev, all := range map[string][]pair{"br-ex": {knownVM, askedVM, gateway, tenantVM}, "br-two": {otherVM}} {
		for _, p := range all {
			fmt.Fprintf(&peers, "addr add %s dev %s\naddr add %s dev %[2]s\n", p.v4, dev, p.v6)
		}
	}
	r.ip(r.vms, `%s
		route add default via 169.254.1.1 dev br-ex onlink
		route add default via fe80::1 dev br-ex`, &peers)
	r.ip(r.node, `
		addr add 203.0.113.2/30 dev up0
		addr add 203.0.113.6/30 dev up1
		addr add 2001:db8:f0::2/64 dev up0
		addr add 2001:db8:f1::2/64 dev up1
		addr add 198.19.0.200/32 dev lo
		addr add 2001:db8:7::200/128 dev lo
		addr add 169.254.1.1/32 dev br-ex
		addr add 169.254.2.2/32 dev br-two
		addr add fe80::1/64 dev br-ex
		route add default via 203.0.113.1
		route add default via 2001:db8:f0::1
		route add default dev br-ex table 10
		route add ::/0 dev br-ex table 10
		route add default dev br-two table 20
		route add ::/0 dev br-two table 20`)

	// Otherwise the peers would answer with errors, which also cross the node.
	r.sink = listenUDP(t, r.vms)
	listenUDP(t, r.leaf)

	r.want = state.FastPath{Bridges: []state.FastBridge{
		{Name: "br-ex", Table: 10, OnlyPatchPorts: true}, {Name: "br-two", Table: 20},
	}}
	var entries []state.FastEntry
	for i, subnet := range tenantSubnets {
		entries = append(entries,
			entry(knownVM.both()[i], brEx, brEx.peer), entry(askedVM.both()[i], brEx, state.MAC{}),
			entry(gateway.both()[i], brEx, brEx.peer), entry(otherVM.both()[i], brTwo, brTwo.peer),
			state.FastEntry{Prefix: subnet, Bridge: "br-ex", Device: "br-ex", Via: gateway.both()[i], MAC: brEx.peer})
	}
	r.expose(entries...)
	return r
}

func (r *rig) connect(w wire) {
	peer := r.leaf
	if strings.HasPrefix(w.name, "br-") {
		peer = r.vms
	}
	lab.Link(r.node, w.name, peer, w.name)
	setMAC(r.t, r.node, w.name, w.nodeMAC)
	setMAC(r.t, peer, w.name, w.peer)
	r.ports[w.name] = openPort(peer, w.name)
}

func entry(addr netip.Addr, w wire, mac state.MAC) state.FastEntry {
	name := state.Device(w.name)
	return state.FastEntry{Prefix: netip.PrefixFrom(addr, addr.BitLen()), Bridge: name, Device: name, MAC: mac}
}

// ip runs lines of ip(8) in one process, or one for each family if there are
// rules, which cannot tell theirs.
func (r *rig) ip(h *lab.Host, format string, args ...any) {
	r.t.Helper()
	var plain, rules6 strings.Builder
	for line := range strings.Lines(fmt.Sprintf(format, args...) + "\n") {
		if rest, ok := strings.CutPrefix(strings.TrimSpace(line), "-6 "); ok {
			rules6.WriteString(rest + "\n")
		} else {
			plain.WriteString(line)
		}
	}
	for family, lines := range map[string]string{"": plain.String(), "-6": rules6.String()} {
		if strings.TrimSpace(lines) != "" {
			h.WriteFile("/run/batch", lines)
			h.Run(strings.Fields("ip " + family + " -batch /run/batch")...)
		}
	}
}

// expose programs the classic path for entries, and adds them to what is wanted.
func (r *rig) expose(entries ...state.FastEntry) {
	r.t.Helper()
	var batch strings.Builder
	for _, e := range entries {
		table := map[state.Device]int{"br-ex": 10, "br-two": 20}[e.Bridge]
		family, via := "", ""
		if e.Prefix.Addr().Is6() {
			family = "-6"
		}
		if e.Via.IsValid() {
			via = "via " + e.Via.String() + " onlink"
		} else if !e.MAC.IsZero() {
			fmt.Fprintf(&batch, "neigh replace %s lladdr %s dev %s nud permanent\n", e.Prefix.Addr(), e.MAC, e.Device)
		}
		fmt.Fprintf(&batch, "%s rule add to %s lookup %d priority 32000\n", family, e.Prefix, table)
		fmt.Fprintf(&batch, "route replace %s dev %s %s table %d\n", e.Prefix, e.Device, via, table)
	}
	r.ip(r.node, "%s", &batch)
	r.want.Entries = append(r.want.Entries, entries...)
}

// useECMP routes by both uplinks, and hashes the ports too.
func (r *rig) useECMP() {
	r.node.Sysctl("net.ipv4.fib_multipath_hash_policy", "1")
	r.node.Sysctl("net.ipv6.fib_multipath_hash_policy", "1")
	r.ip(r.node, `
		route replace default nexthop via 203.0.113.1 nexthop via 203.0.113.5
		route replace ::/0 nexthop via 2001:db8:f0::1 nexthop via 2001:db8:f1::1`)
}

// addVLAN exposes taggedVM. It needs the guest's kernel.
func (r *rig) addVLAN() {
	r.ip(r.node, `
		link add br-ex.100 link br-ex up type vlan id 100
		addr add 169.254.1.100/32 dev br-ex.100`)
	r.want.Bridges[0].VLANs = []state.FastVLAN{{Tag: 100, Device: "br-ex.100"}}
	for _, addr := range taggedVM.both() {
		e := entry(addr, brEx, brEx.peer)
		e.VLAN, e.Device = 100, "br-ex.100"
		r.expose(e)
	}
}

// start loads a fast path on the node, syncs it and runs its guard.
func (r *rig) start(opts Options) *rig { return r.startWith(opts, mapCapacity) }

func (r *rig) startWith(opts Options, capacity int) *rig {
	r.t.Helper()
	r.load(opts, capacity)
	r.sync()
	r.guard()
	return r
}

func (r *rig) load(opts Options, capacity int) {
	r.t.Helper()
	// No test should depend on how soon it restarts the guard.
	opts.Lease = cmp.Or(opts.Lease, time.Hour)
	r.node.Do(func() {
		fast, err := load(opts, capacity)
		if err != nil {
			r.t.Fatalf("Load: %v", err)
		}
		r.t.Cleanup(func() { fast.Close() })
		r.fast = fast
	})
}

func (r *rig) sync() {
	r.t.Helper()
	r.node.Do(func() {
		if err := r.fast.Sync(r.want); err != nil {
			r.t.Fatalf("Sync: %v", err)
		}
	})
}

func (r *rig) guard() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	fast := r.fast
	running.Go(func() { r.node.Do(func() { fast.Run(ctx) }) })
	r.stopGuard = func() { cancel(); running.Wait() }
	r.t.Cleanup(r.stopGuard)
}

func (r *rig) waitUp() {
	r.t.Helper()
	r.Eventually("the fast path is up", func() error {
		if status := r.fast.Status(); !status.Active {
			return fmt.Errorf("status says %q", status.Reason)
		}
		return nil
	})
}

// waitDown waits for a blocker that contains some text.
func (r *rig) waitDown(text string) {
	r.t.Helper()
	r.Eventually("the fast path stands down for "+text, func() error {
		if status := r.fast.Status(); status.Active || !strings.Contains(strings.Join(status.Blockers, "\n"), text) {
			return fmt.Errorf("status says %q, with blockers %q", status.Reason, status.Blockers)
		}
		return nil
	})
}

func (r *rig) blockers() (blockers []string) {
	r.t.Helper()
	r.node.Do(func() {
		var err error
		if blockers, err = Blockers(Options{}, r.want); err != nil {
			r.t.Fatalf("Blockers: %v", err)
		}
	})
	return blockers
}

// count reads a counter of either group.
func (r *rig) count(name string) uint64 {
	status := r.fast.Status()
	return status.Forwarded[name] + status.Passed[name]
}

func (r *rig) nft(rules string) {
	r.t.Helper()
	r.node.WriteFile("/run/rules.nft", rules+"\n")
	r.node.Run("nft", "-f", "/run/rules.nft")
}

func listenUDP(t *testing.T, h *lab.Host) (conn net.PacketConn) {
	h.Do(func() {
		var err error
		if conn, err = net.ListenPacket("udp", "[::]:9"); err != nil {
			t.Fatalf("listen on %s: %v", h.Name, err)
		}
		t.Cleanup(func() { conn.Close() })
	})
	return conn
}
