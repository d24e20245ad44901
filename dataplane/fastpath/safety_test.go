//go:build lab

package fastpath

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

// The node answers for its own addresses, here with "port unreachable".
func TestHostAddressesComeFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.node.Sysctl("net.ipv4.icmp_ratemask", "0")
	r.node.Sysctl("net.ipv6.icmp.ratelimit", "0")
	r.start(Options{})
	answers := func(own pair) {
		t.Helper()
		r.expectBoth(client, own, packet{in: up0}, outcome{counter: "host_address", out: "up0", icmp: unreachable})
		r.expectBoth(otherVM, own, packet{in: brTwo}, outcome{counter: "host_address", out: "br-two", icmp: unreachable})
	}
	answers(nodeOwn)
	r.expect(packet{in: up0, src: nodeOwn.v4, dst: knownVM.v4}, outcome{counter: "local_source"})
	r.expect(packet{in: brEx, src: nodeOwn.v4, dst: client.v4}, outcome{counter: "local_source"})

	r.ip(r.node, "addr add %s dev lo\naddr add %s dev lo", tenantVM.v4, tenantVM.v6)
	answers(tenantVM)
	r.ip(r.node, "addr del %s/32 dev lo\naddr del %s/128 dev lo", tenantVM.v4, tenantVM.v6)
	r.expectBoth(client, tenantVM, packet{in: up0}, outcome{counter: "inbound", out: "br-ex"})

	// A local prefix wins even over a longer one that is exposed.
	r.ip(r.node, "route add local 192.0.2.0/24 dev lo\nroute add local 2001:db8:1::/64 dev lo")
	answers(knownVM)
}

func TestForeignRule(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(Options{})
	r.ip(r.node, `
		route add default via 203.0.113.5 table 1490
		route add default via 2001:db8:f1::1 table 1490
		rule add iif lo lookup 1490 priority 50 to 198.18.200.0/24
		rule add lookup 1490 priority 40000`)
	if blockers := r.blockers(); blockers != nil {
		t.Errorf("rules that no forwarded packet meets are blockers: %q", blockers)
	}
	r.expectFast()
	r.withoutLoss(func() {
		for _, vm := range knownVM.both() {
			family := map[bool]string{true: "-6"}[vm.Is6()]
			p := packet{in: brEx, src: vm, dst: client.like(vm)}
			for _, selector := range []string{"from " + vm.String(), "ipproto udp dport 9 to " + p.dst.String(), "to " + p.dst.String()} {
				r.ip(r.node, "%s rule add %s lookup 1490 priority 32000", family, selector)
				r.waitDown("table 1490")
				r.expect(p, outcome{counter: "standing_down", out: "up1"})
				r.ip(r.node, "%s rule del %s lookup 1490 priority 32000", family, selector)
				r.expect(p, outcome{counter: "outbound", out: "up0"})
			}
		}
	})

	r.ip(r.node, "rule del priority 32766")
	r.waitDown("IPv4 policy rule for the main table")
	r.expect(packet{in: brEx, src: knownVM.v4, dst: client.v4}, outcome{counter: "standing_down", out: "up1"})
}

// stockFirewall has the shape of an EDPM compute node's.
const stockFirewall = `
table inet filter {
	counter seen {}
	set admins { type ipv4_addr; elements = { 198.18.0.1 } }
	chain INPUT { type filter hook input priority 0; policy drop; jump HOST; }
	chain HOST { ct state established,related accept; meta l4proto { icmp, ipv6-icmp } accept; limit rate 1/minute log; }
	chain FORWARD { type filter hook forward priority 0; policy accept; counter name seen; jump PASS; }
	chain PASS { ip saddr @admins tcp dport 1-1023 counter accept; iifname "x" return; }
	chain OUTPUT { type filter hook output priority 0; policy accept; tcp dport 25 reject; }
	chain UNUSED { drop; }
}
table inet raw {
	chain PREROUTING { type filter hook prerouting priority raw; udp dport 6081 counter notrack; }
}
table inet nat {
	chain POSTROUTING { type nat hook postrouting priority srcnat; }
}
table inet asleep {
	flags dormant
	chain FORWARD { type filter hook forward priority 0; policy drop; }
}
table netdev elsewhere {
	chain in { type filter hook ingress device lo priority 0; udp dport 7 drop; }
}`

func TestStockFirewallStaysFast(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.node.Sysctl("net.ipv4.conf.all.rp_filter", "1")
	r.nft(stockFirewall)
	for _, command := range []string{"iptables-nft", "iptables-legacy", "ip6tables-legacy"} {
		r.node.WriteFile("/run/rules", `*filter
:PASS -
-A INPUT -p tcp -j DROP
-A FORWARD -p udp
-A FORWARD -j PASS
-A PASS -p tcp --dport 22 -j ACCEPT
-A PASS -j RETURN
COMMIT
*raw
-A PREROUTING -p udp --dport 6081 -j CT --notrack
COMMIT
`)
		r.node.Run(command+"-restore", "/run/rules")
	}
	r.start(Options{})
	if status := r.fast.Status(); !status.Active {
		t.Fatalf("blockers: %q", status.Blockers)
	}
	r.expectFast()
}

func TestNftables(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(Options{})
	for _, c := range []struct{ named, family, chain string }{
		{"drop policy of chain c", "inet", "type filter hook forward priority 0; policy drop;"},
		{"(drop) of chain deep", "inet", "type filter hook prerouting priority 0; jump deep;"},
		{"(vmap)", "inet", "type filter hook postrouting priority 0; udp dport vmap { 9 : drop };"},
		{"table netdev t", "netdev", "type filter hook ingress device br-ex priority 0; goto deep;"},
		{"table inet t", "inet", "type filter hook ingress device br-ex priority 0; udp dport 9 drop;"},
	} {
		r.nft(fmt.Sprintf("table %s t {\nchain deep { udp dport 9 drop; }\nchain c { %s }\n}", c.family, c.chain))
		r.waitDown(c.named)
		r.expectBoth(knownVM, client, packet{in: brEx}, outcome{counter: "standing_down"})
		r.nft("flush ruleset")
		r.expectFast()
	}

	r.nft("table ip t { chain c { type filter hook forward priority 0; ip dscp set 8; }; }")
	r.waitDown("payload set")
	if a := r.expect(packet{in: up0, src: client.v4, dst: knownVM.v4}, outcome{out: "br-ex"}); a.ip()[1] != 8<<2 {
		t.Errorf("the TOS is %#x, so the rule did not act", a.ip()[1])
	}
}

// Both directions of a translated flow must meet connection tracking.
func TestNAT(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(Options{})
	r.expectFast()
	r.withoutLoss(func() {
		r.nft("table ip t { chain c { type nat hook postrouting priority srcnat; ip saddr 192.0.2.11 snat to 192.0.2.10; }; }")
		r.waitDown("(nat)")
	})
	out := r.expect(packet{in: brEx, src: askedVM.v4, dst: client.v4, port: 9}, outcome{counter: "standing_down", out: "up0"})
	back := r.expect(packet{in: up0, src: client.v4, dst: knownVM.v4, port: 9}, outcome{counter: "standing_down", out: "br-ex"})
	if !bytes.Equal(out.ip()[12:16], knownVM.v4.AsSlice()) || !bytes.Equal(back.ip()[16:20], askedVM.v4.AsSlice()) {
		t.Errorf("the packet left from %v and the reply went to %v", out.ip()[12:16], back.ip()[16:20])
	}

	if blockers := r.blockers(); len(blockers) != 1 || !strings.Contains(blockers[0], "fastpath_bypass_firewall") {
		t.Errorf("Blockers = %q, want one with its remedy", blockers)
	}
	r.stopGuard()
	r.start(Options{BypassFirewall: true}).expectFast()
}

func TestIptables(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(Options{})
	for _, c := range []struct {
		vm                 netip.Addr
		named, apply, undo string
	}{
		{knownVM.v4, "DROP policy of chain FORWARD in iptables-legacy", "iptables-legacy -P FORWARD DROP", "iptables-legacy -P FORWARD ACCEPT"},
		{
			knownVM.v6, "(DROP) of chain PREROUTING in ip6tables-legacy table raw",
			"ip6tables-legacy -t raw -N deep; ip6tables-legacy -t raw -A deep -p udp -j DROP; ip6tables-legacy -t raw -A PREROUTING -j deep",
			"ip6tables-legacy -t raw -F deep",
		},
		{knownVM.v4, "nftables table ip filter", "iptables-nft -A FORWARD -p udp -j DROP", "iptables-nft -F"},
	} {
		p := packet{in: brEx, src: c.vm, dst: client.like(c.vm)}
		r.node.Sh("%s", c.apply)
		r.waitDown(c.named)
		r.expect(p, outcome{counter: "standing_down"})
		r.node.Sh("%s", c.undo)
		r.expect(p, outcome{counter: "outbound", out: "up0"})
	}
}

func TestIPsec(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(Options{})
	r.ip(r.node, "xfrm policy add src 203.0.113.2 dst 198.18.7.7 proto udp dport 6081 dir out tmpl proto esp mode transport")
	if blockers := r.blockers(); blockers != nil {
		t.Errorf("a policy for the host's own tunnels is a blocker: %q", blockers)
	}
	p := packet{in: brEx, src: knownVM.v4, dst: client.v4}
	for _, c := range []struct{ named, apply, undo string }{
		{"from 192.0.2.0/24 to 0.0.0.0/0 (dir fwd)", "add src 192.0.2.0/24 dir fwd action block", "flush"},
		{"(dir out)", "add dst 198.18.0.0/24 dir out tmpl src 203.0.113.2 dst 203.0.113.1 proto esp mode tunnel", "flush"},
		{"default IPsec policy (dir fwd)", "setdefault fwd block", "setdefault fwd accept"},
	} {
		r.ip(r.node, "xfrm policy %s", c.apply)
		r.waitDown(c.named)
		r.expect(p, outcome{counter: "standing_down"})
		r.ip(r.node, "xfrm policy %s", c.undo)
		r.expect(p, outcome{counter: "outbound", out: "up0"})
	}
}

func TestRPFilter(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.ip(r.node, "route add 198.18.1.0/24 via 203.0.113.5\nroute add blackhole 198.18.2.0/24")
	r.start(Options{})
	from := func(in wire, src string) packet {
		return packet{in: in, src: netip.MustParseAddr(src), dst: knownVM.v4}
	}
	taken, refused := outcome{counter: "inbound", out: "br-ex"}, outcome{counter: "rp_filter"}
	r.expect(from(up0, "198.18.1.1"), taken)
	r.expect(from(up0, "198.18.2.1"), taken)

	r.node.Sysctl("net.ipv4.conf.up0.rp_filter", "1")
	r.expect(from(up0, "198.18.1.1"), refused)
	r.expect(from(up0, "198.18.0.9"), taken)
	r.expect(from(up1, "198.18.0.9"), taken)
	r.expect(from(up0, "198.51.100.10"), outcome{counter: "local_source"})

	r.node.Sysctl("net.ipv4.conf.all.rp_filter", "2")
	r.expect(from(up0, "198.18.1.1"), taken)
	r.expect(from(up0, "198.18.2.1"), refused)

	r.node.Sysctl("net.ipv4.conf.all.rp_filter", "1")
	r.expect(from(up1, "198.18.0.9"), refused)
	r.expect(from(up1, "198.18.1.1"), taken)
	// The route goes with the link, and no event tells of it.
	r.ip(r.node, "link set up1 down")
	r.expect(from(up0, "198.18.1.1"), taken)
}

func TestForwardingSysctls(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(Options{})
	r.expectFast()
	off := outcome{counter: "forwarding_off"}
	r.node.Sysctl("net.ipv4.conf.up0.forwarding", "0")
	r.expect(packet{in: up0, src: client.v4, dst: knownVM.v4}, off)
	r.expect(packet{in: brEx, src: knownVM.v4, dst: client.v4}, outcome{counter: "outbound", out: "up0"})

	r.node.Sysctl("net.ipv4.conf.all.forwarding", "0")
	r.node.Sysctl("net.ipv6.conf.all.forwarding", "0")
	// For IPv6, a device's own setting does not override "all".
	r.node.Sysctl("net.ipv6.conf.br-ex.forwarding", "1")
	r.expectBoth(knownVM, client, packet{in: brEx}, off)
	r.expectBoth(client, knownVM, packet{in: up0}, off)
	r.node.EnableForwarding()
	r.expectFast()
}

// Only fast-path traffic uses the neighbours here, so it must drive the probes.
func TestSilentMACChange(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, family := range []string{"ipv4", "ipv6"} {
		for _, dev := range []string{"up0", "br-ex"} {
			for name, value := range map[string]string{"base_reachable_time_ms": "100", "delay_first_probe_time": "0", "retrans_time_ms": "50"} {
				r.node.Sysctl(fmt.Sprintf("net.%s.neigh.%s.%s", family, dev, name), value)
			}
		}
	}
	r.start(Options{})
	moved := state.MAC{2, 7, 7, 7, 7, 7}
	for _, c := range []struct {
		src, dst pair
		in, out  wire
		peer     *lab.Host
		counter  string
	}{{knownVM, client, brEx, up0, r.leaf, "outbound"}, {client, askedVM, up0, brEx, r.vms, "inbound"}} {
		want := outcome{counter: c.counter, out: c.out.name}
		r.expectBoth(c.src, c.dst, packet{in: c.in}, want)
		setMAC(t, c.peer, c.out.name, moved)
		for _, src := range c.src.both() {
			r.Until("packets go to the new MAC", func() bool {
				return state.MAC(r.expect(packet{in: c.in, src: src, dst: c.dst.like(src)}, want).frame) == moved
			})
		}
	}

	// A neighbour that never answers draws the kernel's error.
	absent := addrs("192.0.2.77", "2001:db8:1::77")
	r.expose(entry(absent.v4, brEx, state.MAC{}), entry(absent.v6, brEx, state.MAC{}))
	r.sync()
	for _, addr := range absent.both() {
		p, want := packet{in: up0, src: client.like(addr), dst: addr}, outcome{out: "up0", icmp: unreachable}
		mark := r.mark(&p)
		r.Until("the sender hears that "+addr.String()+" is unreachable", func() bool {
			r.ports[up0.name].Send(p.frame())
			return slices.ContainsFunc(r.drain(), func(a arrival) bool { return want.matches(a) && bytes.Contains(a.frame, mark) })
		})
	}
}

func TestOnlyKnownDevices(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// A route through a provider bridge does not make it an uplink.
	r.ip(r.node, `
		route add 198.18.5.0/24 via 198.51.100.10 dev br-two onlink
		route add 2001:db8:5::/64 via 2001:db8:2::10 dev br-two onlink`)
	r.start(Options{})
	behind := addrs("198.18.5.1", "2001:db8:5::1")
	r.expectBoth(knownVM, behind, packet{in: brEx}, outcome{counter: "not_uplink", out: "br-two"})
	r.expectBoth(otherVM, behind, packet{in: brTwo}, outcome{counter: "same_device", out: "br-two"})
	r.expectBoth(askedVM, knownVM, packet{in: brEx}, outcome{counter: "same_device", out: "br-ex"})
}

func TestMTU(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.node.Sysctl("net.ipv4.icmp_ratemask", "0")
	r.start(Options{})
	limit := func(src, dst pair, in wire, out, counter string, mtu int) {
		t.Helper()
		r.expectBoth(src, dst, packet{in: in, size: mtu + 1, fragment: dontFragment}, outcome{counter: "too_big", out: in.name, icmp: tooBig})
		r.expectBoth(src, dst, packet{in: in, size: mtu, fragment: dontFragment}, outcome{counter: counter, out: out})
	}
	r.ip(r.node, "link set br-two mtu 1400")
	limit(client, otherVM, up0, "br-two", "inbound", 1400)
	r.expect(packet{in: up0, src: client.v4, dst: otherVM.v4, size: 1500}, outcome{counter: "too_big", out: "br-two"})

	// IPv6 has an MTU of its own, which changes without an event.
	r.node.Sysctl("net.ipv6.conf.br-two.mtu", "1300")
	r.expect(packet{in: up0, src: client.v6, dst: otherVM.v6, size: 1301}, outcome{counter: "too_big", out: "up0", icmp: tooBig})

	r.ip(r.node, "route add 198.18.0.0/24 via 203.0.113.1 mtu 1350\nroute add 2001:db8:c::/64 via 2001:db8:f0::1 mtu 1350")
	limit(knownVM, client, brEx, "up0", "outbound", 1350)
	r.expectBoth(knownVM, leaf0, packet{in: brEx, size: 1500}, outcome{counter: "outbound", out: "up0"})

	// An operator's mtu on a route in a bridge's table.
	r.ip(r.node, "route replace %s dev br-ex table 10 mtu 1290\nroute replace %s dev br-ex table 10 mtu 1290", knownVM.v4, knownVM.v6)
	r.expectBoth(client, knownVM, packet{in: up0, size: 1291, fragment: dontFragment}, outcome{counter: "unmanaged", out: "up0", icmp: tooBig})
}

// A socket filter on the node's side of the wire tells the priority through the
// length that it lets the socket capture.
func TestPriorityFromTOS(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(Options{})
	const priorityAt, base = 32, 20
	teller, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SocketFilter, Instructions: asm.Instructions{
		asm.LoadMem(asm.R0, asm.R1, priorityAt, asm.Word), asm.Add.Imm(asm.R0, base), asm.Return(),
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer teller.Close()
	tap := openPort(r.node, "br-two")
	if unix.SetsockoptInt(tap.FD(), unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 0) != nil ||
		unix.SetsockoptInt(tap.FD(), unix.SOL_SOCKET, unix.SO_ATTACH_BPF, teller.FD()) != nil {
		t.Fatal("cannot set up the tap")
	}
	priorities := func(counter string) (all []int) {
		for tos := range uint8(16) {
			tap.drain()
			r.expect(packet{in: up0, src: client.v4, dst: otherVM.v4, tos: tos << 1}, outcome{counter: counter, out: "br-two"})
			sent := slices.DeleteFunc(tap.drain(), func(a arrival) bool { return !a.is4() })
			all = append(all, len(sent[len(sent)-1].frame)-base)
		}
		return all
	}
	fast := priorities("inbound")
	r.node.Sysctl("net.ipv4.ip_forward_update_priority", "0")
	r.Until("the priority is left alone", func() bool { return slices.Max(priorities("inbound")) == 0 })
	r.node.Sysctl("net.ipv4.ip_forward_update_priority", "1")
	r.ip(r.node, "rule add fwmark 1 lookup 1490")
	r.waitDown("1490")
	if classic := priorities("standing_down"); !slices.Equal(fast, classic) || slices.Max(classic) == 0 {
		t.Errorf("priorities by TOS are %v, and %v by the kernel", fast, classic)
	}
}

// A packet out of a VXLAN tunnel whose checksum was verified in software
// carries the sum of its bytes, as one from a real NIC does. If that sum missed
// the lowered hop limit, the VM would accept a checksum that is off by as much.
func TestChecksumComplete(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	tunnel := newWire("tunnel", 6)
	r.ip(r.node, `
		link add tunnel address %s up type vxlan id 1 dstport 9
		addr add 2001:db8:f6::2/64 dev tunnel
		route add 2001:db8:d::/64 via 2001:db8:f6::1`, tunnel.nodeMAC)
	r.start(Options{})
	const udpSumAt = ethSize + 40 + 6
	for _, offBy := range []int{-1, 1, 0} {
		inner := packet{in: tunnel, src: netip.MustParseAddr("2001:db8:d::1"), dst: knownVM.v6, payload: fmt.Append(nil, "off by ", offBy)}.frame()
		be.PutUint16(inner[udpSumAt:], uint16(int(be.Uint16(inner[udpSumAt:]))+offBy))
		vxlan := append([]byte{8, 0, 0, 0, 0, 0, 1, 0}, inner...)
		r.ports[up0.name].Send(packet{in: up0, src: leaf0.v4, dst: netip.MustParseAddr("203.0.113.2"), payload: vxlan}.frame())
	}
	if err := r.sink.SetDeadline(time.Now().Add(lab.Scale(5 * time.Second))); err != nil {
		t.Fatal(err)
	}
	buffer := make([]byte, 100)
	n, _, err := r.sink.ReadFrom(buffer)
	if got := string(buffer[:n]); err != nil || got != "off by 0" {
		t.Errorf("the VM first accepted %q, %v", got, err)
	}
	r.Until("all three were on the fast path", func() bool { return r.count("inbound") == 3 })
}

func TestOverlapAcrossBridges(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	inside := addrs("198.19.0.77", "2001:db8:7::77")
	r.expose(entry(inside.v4, brTwo, brTwo.peer), entry(inside.v6, brTwo, brTwo.peer))
	r.start(Options{})
	// The subnet's rule came first, so it wins over the longer prefix.
	r.expectBoth(client, inside, packet{in: up0}, outcome{counter: "overlap", out: "br-ex"})
	r.expectBoth(client, tenantVM, packet{in: up0}, outcome{counter: "inbound", out: "br-ex"})
}

func TestRuleScopes(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(Options{})
	foreignRoutes := "route %s 198.19.0.0/25 via 203.0.113.5 dev up1 table 10\nroute %[1]s 2001:db8:7::/120 via 2001:db8:f1::1 dev up1 table 10"
	var toAddress, toBridge string
	for _, family := range [][2]string{{"", "127.0.0.1"}, {"-6", "::1"}} {
		for _, bridge := range r.want.Bridges {
			toBridge += fmt.Sprintf("%s rule %%[1]s not to %s lookup %d suppress_prefixlength 0 priority 32000\n", family[0], family[1], bridge.Table)
		}
	}
	for _, e := range r.want.Entries {
		toAddress += fmt.Sprintf("%s rule %%[1]s to %s lookup %d priority 32000\n",
			map[bool]string{true: "-6"}[e.Prefix.Addr().Is6()], e.Prefix, map[state.Device]int{"br-ex": 10, "br-two": 20}[e.Bridge])
	}
	change := func(add, del string) {
		r.withoutLoss(func() {
			r.ip(r.node, add, "add")
			r.ip(r.node, del, "del")
			r.expectFast()
		})
	}
	change(toBridge, toAddress)
	if n := r.count("standing_down"); n != 0 {
		t.Errorf("%d packets found the fast path standing down", n)
	}
	r.ip(r.node, foreignRoutes, "add")
	r.waitDown("foreign route to 198.19.0.0/25 in table 10")
	r.expectBoth(client, tenantVM, packet{in: up0}, outcome{out: "up1"})
	r.expectCounted("standing_down", "standing_down")
	r.ip(r.node, foreignRoutes, "del")
	r.waitUp()
	r.ip(r.node, "route add unreachable default table 20 metric 5")
	r.waitDown("foreign route to 0.0.0.0/0 in table 20")
	r.ip(r.node, "route del unreachable default table 20 metric 5")
	r.waitUp()
	change(toAddress, toBridge)

	r.ip(r.node, foreignRoutes, "add")
	r.expectBoth(client, tenantVM, packet{in: up0}, outcome{counter: "unmanaged", out: "up1"})
	r.expectFast()
}
