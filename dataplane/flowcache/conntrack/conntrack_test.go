//go:build lab

package conntrack

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/loader/flowcache"
	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// node is a host with the kernel's real conntrack.
type node struct {
	*lab.Host
	t     *testing.T
	table *Table
}

func newNode(t *testing.T, l *lab.Lab) *node {
	n := &node{Host: l.Host("node"), t: t}
	// This loads the modules, where they are modules.
	n.Run("conntrack", "-L")
	n.Do(func() {
		var err error
		n.table, err = Open()
		n.must(err)
	})
	t.Cleanup(n.table.Close)
	return n
}

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

// facts are what the kernel tells of an entry.
type facts struct {
	exists  bool
	state   uint8
	flags   [2]uint8
	timeout time.Duration
}

func (n *node) readAll() map[Key]facts {
	n.t.Helper()
	all := map[Key]facts{}
	n.Do(func() {
		n.must(nlsock.Dump(unix.NETLINK_NETFILTER, messageGet, appendHeader(nil, unix.AF_UNSPEC), func(data nlsock.Bytes) {
			e, attrs := parseEntry(data), data.From(nl.SizeofNfgenmsg)
			tcp := attrs.Attr(nl.CTA_PROTOINFO).Attr(nl.CTA_PROTOINFO_TCP)
			all[e.Key] = facts{
				exists:  true,
				state:   e.tcpState,
				timeout: time.Duration(attrs.Attr(nl.CTA_TIMEOUT).BigUint32()) * time.Second,
				flags: [2]uint8{
					tcp.Attr(nl.CTA_PROTOINFO_TCP_FLAGS_ORIGINAL).Uint8At(0),
					tcp.Attr(nl.CTA_PROTOINFO_TCP_FLAGS_REPLY).Uint8At(0),
				},
			}
		}))
	})
	return all
}

func (n *node) read(key Key) facts { return n.readAll()[key] }

// expect compares an entry with what it should be. Its timeout may have run for a while.
func (n *node) expect(what string, key Key, want facts) {
	n.t.Helper()
	got := n.read(key)
	if got.timeout <= want.timeout && got.timeout > want.timeout-time.Minute {
		got.timeout = want.timeout
	}
	if got != want {
		n.t.Errorf("%s: the entry %v is %+v, want %+v", what, key, got, want)
	}
}

// flagWindowScale is a flag that no correction may touch.
const flagWindowScale = 0x01

// strict is an open TCP connection with unacknowledged data.
var strict = facts{exists: true, state: nl.TCP_CONNTRACK_ESTABLISHED, timeout: time.Hour}.
	with(flagWindowScale | flagUnacknowledged | flagMaxAck)

func (f facts) with(flags uint8) facts {
	f.flags = [2]uint8{flags, flags}
	return f
}

// add makes entries that have the facts.
func (n *node) add(f facts, keys ...Key) {
	n.t.Helper()
	build := func(i int, data []byte) nlsock.Message {
		key := keys[i]
		data = appendTuple(appendKey(data, key), nl.CTA_TUPLE_REPLY, key.Protocol, key.Dst, key.Src)
		tcp := nlsock.AppendAttr(nil, nl.CTA_PROTOINFO_TCP_STATE, []byte{f.state})
		tcp = nlsock.AppendAttr(tcp, nl.CTA_PROTOINFO_TCP_FLAGS_ORIGINAL, []byte{f.flags[0], 0xff})
		tcp = nlsock.AppendAttr(tcp, nl.CTA_PROTOINFO_TCP_FLAGS_REPLY, []byte{f.flags[1], 0xff})
		data = nlsock.AppendAttr(data, nl.CTA_PROTOINFO, nlsock.AppendAttr(nil, nl.CTA_PROTOINFO_TCP, tcp))
		return nlsock.Message{Type: messageNew, Flags: unix.NLM_F_CREATE, Data: appendTimeout(data, f.timeout)}
	}
	n.must(n.table.sender.Send(len(keys), build, func(_ int, err error) { n.must(err) }))
}

var families = map[string][2]netip.Addr{
	"IPv4": {netip.MustParseAddr("198.18.1.2"), netip.MustParseAddr("198.18.2.2")},
	"IPv6": {netip.MustParseAddr("2001:db8:1::2"), netip.MustParseAddr("2001:db8:2::2")},
}

func tcpKey(addrs [2]netip.Addr, zone, port uint16) Key {
	return Key{zone, unix.IPPROTO_TCP, netip.AddrPortFrom(addrs[0], port), netip.AddrPortFrom(addrs[1], 80)}
}

func correctionOf(key Key, c flowcache.Correction) flowcache.Correction {
	c.Zone, c.Protocol, c.Src, c.Dst = key.Zone, key.Protocol, key.Src, key.Dst
	return c
}

func TestCorrectChangesOnlyWhatItIsAskedTo(t *testing.T) {
	n := newNode(t, lab.New(t))
	longer, closed := strict, strict
	longer.timeout = 5 * time.Hour
	closed.state, closed.timeout = nl.TCP_CONNTRACK_CLOSE, 2*time.Minute
	tests := []struct {
		correction flowcache.Correction
		want       facts
	}{
		{flowcache.Correction{}, strict},
		{flowcache.Correction{Timeout: 5 * time.Hour}, longer},
		{flowcache.Correction{Loosen: true}, strict.with(strict.flags[0] | flagLiberal)},
		{flowcache.Correction{ClearUnacknowledged: true}, strict.with(flagWindowScale | flagMaxAck)},
		{flowcache.Correction{ClearMaxAck: true}, strict.with(flagWindowScale | flagUnacknowledged)},
		{flowcache.Correction{Close: true, Timeout: 2 * time.Minute}, closed},
	}
	for family, addrs := range families {
		for _, zone := range []uint16{0, 0x1234} {
			for i, test := range tests {
				key := tcpKey(addrs, zone, uint16(1000+i))
				inAnotherZone := tcpKey(addrs, zone+1, uint16(1000+i))
				n.add(strict, key, inAnotherZone)
				n.must(n.table.Correct([]flowcache.Correction{correctionOf(key, test.correction)}))
				n.expect(fmt.Sprintf("%s, %+v", family, test.correction), key, test.want)
				n.expect("another zone", inAnotherZone, strict)
			}
		}

		udp := tcpKey(addrs, 7, 53)
		udp.Protocol = unix.IPPROTO_UDP
		n.add(strict, udp)
		n.must(n.table.Correct([]flowcache.Correction{correctionOf(udp, flowcache.Correction{Timeout: 3 * time.Minute})}))
		n.expect("UDP", udp, facts{exists: true, timeout: 3 * time.Minute})
	}
}

func TestCorrectGoesOnPastEntriesThatAreGoneOrRefused(t *testing.T) {
	n := newNode(t, lab.New(t))
	loosen := flowcache.Correction{Loosen: true, Timeout: 5 * time.Hour}
	loosened := strict.with(strict.flags[0] | flagLiberal)

	// Whole batches of the corrections are for entries that do not exist.
	const count, every = 1000, 199
	var corrections []flowcache.Correction
	for port := range uint16(count) {
		key := tcpKey(families["IPv4"], 0, port)
		if port%every == 0 {
			n.add(strict, key)
		}
		corrections = append(corrections, correctionOf(key, loosen))
	}
	const confirmed, fixedTimeout = 1 << 3, 1 << 10
	status := binary.BigEndian.AppendUint32(nil, confirmed|fixedTimeout)
	fix := nlsock.AppendAttr(appendKey(nil, keyOf(&corrections[every])), nl.CTA_STATUS, status)
	n.Do(func() { n.must(nlsock.Do(unix.NETLINK_NETFILTER, nlsock.Message{Type: messageNew, Data: fix})) })
	n.must(n.table.Correct(corrections))

	for port := range uint16(count) {
		var want facts
		if port%every == 0 {
			want = loosened
			if port != every {
				want.timeout = loosen.Timeout
			}
		}
		if port%every <= 1 {
			n.expect("after a long batch", keyOf(&corrections[port]), want)
		}
	}
	if got := n.Run("conntrack", "-C"); got != "6" {
		t.Errorf("conntrack has %s entries, want the 6 that it had", got)
	}

	good, mixed := tcpKey(families["IPv6"], 0, 1), tcpKey([2]netip.Addr{families["IPv4"][0], families["IPv6"][1]}, 0, 1)
	n.add(strict, good)
	loosen.Timeout = 0
	if err := n.table.Correct([]flowcache.Correction{correctionOf(mixed, loosen), correctionOf(good, loosen)}); err == nil {
		t.Error("a correction with addresses of two families gave no error")
	}
	n.expect("after a refusal", good, loosened)
}

func TestCorrectAllocatesNothingForAnEntry(t *testing.T) {
	n := newNode(t, lab.New(t))
	var keys []Key
	var corrections []flowcache.Correction
	for port := range uint16(640) {
		keys = append(keys, tcpKey(families["IPv6"], 9, port))
		corrections = append(corrections, correctionOf(keys[port], flowcache.Correction{Loosen: true, Timeout: time.Hour}))
	}
	n.add(strict, keys...)
	if got := testing.AllocsPerRun(3, func() { n.must(n.table.Correct(corrections)) }); got > float64(len(keys)/4) {
		t.Errorf("%v allocations for %d corrections, want only a few for each system call", got, len(keys))
	}
}

func TestReadTimeouts(t *testing.T) {
	n := newNode(t, lab.New(t))
	names := []string{
		"tcp_timeout_established", "tcp_timeout_unacknowledged", "tcp_timeout_fin_wait", "tcp_timeout_close_wait",
		"tcp_timeout_last_ack", "tcp_timeout_time_wait", "tcp_timeout_close", "udp_timeout", "udp_timeout_stream",
	}
	for i, name := range names {
		n.Sysctl("net.netfilter.nf_conntrack_"+name, fmt.Sprint(i+1))
	}
	const s = time.Second
	want := flowcache.Timeouts{
		TCPEstablished: 1 * s, TCPUnacknowledged: 2 * s, TCPFinWait: 3 * s, TCPCloseWait: 4 * s,
		TCPLastAck: 5 * s, TCPTimeWait: 6 * s, TCPClose: 7 * s, UDP: 8 * s, UDPStream: 9 * s,
	}
	n.Do(func() {
		if got, err := ReadTimeouts(); err != nil || got != want {
			t.Errorf("got %+v with the error %v, want %+v", got, err, want)
		}
	})
}
