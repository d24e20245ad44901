package bgp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
)

var local = Local{AS: 64999, RouterID: netip.MustParseAddr("192.0.2.9"), HoldTime: 90 * time.Second, RestartTime: time.Minute}

// tape is a connection that reads what it has been written.
type tape struct {
	net.Conn
	bytes.Buffer
}

func (t *tape) Read(p []byte) (int, error)    { return t.Buffer.Read(p) }
func (t *tape) Write(p []byte) (int, error)   { return t.Buffer.Write(p) }
func (*tape) SetReadDeadline(time.Time) error { return nil }

func onTape(l Local, p Peer) *Conn {
	t := new(tape)
	return &Conn{Local: l, Peer: p, conn: t, reader: bufio.NewReader(t)}
}

func TestNegotiate(t *testing.T) {
	open := func(as uint32, change func(*Local)) *wire.BGPOpen {
		peer := Local{AS: as, RouterID: netip.MustParseAddr("192.0.2.1"), HoldTime: 9 * time.Second, RestartTime: 7 * time.Second}
		if change != nil {
			change(&peer)
		}
		return peer.openMessage().Body.(*wire.BGPOpen)
	}
	for name, tt := range map[string]struct {
		expected uint32
		open     *wire.BGPOpen
		want     string
	}{
		"as expected":         {65000, open(65000, nil), "65000 9s {true true} {7s 7s}"},
		"external, and large": {0, open(4200000000, nil), "4200000000 9s {true true} {7s 7s}"},
		"no graceful restart": {0, open(1, func(l *Local) { l.RestartTime = 0 }), "1 9s {true true} {0s 0s}"},
		"no capabilities":     {0, wire.NewBGPOpenMessage(1, 0, "192.0.2.1", nil).Body.(*wire.BGPOpen), "1 0s {true false} {0s 0s}"},
		"another AS":          {65000, open(65001, nil), "expected 65000, received 65001"},
		"not external":        {0, open(64999, nil), "expected an external AS, received 64999"},
		"our own ID":          {64999, open(64999, func(l *Local) { l.RouterID = local.RouterID }), "bad BGP identifier"},
		"too short a hold":    {0, open(1, func(l *Local) { l.HoldTime = 2 * time.Second }), "hold time"},
	} {
		l := local
		l.PeerAS = tt.expected
		p, err := l.negotiate(tt.open)
		got := fmt.Sprint(p.AS, p.HoldTime, p.Accepts, p.RestartTime)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, tt.want) {
			t.Errorf("%s: %s, want %s", name, got, tt.want)
		}
	}
}

func TestReceive(t *testing.T) {
	type attributes = []wire.PathAttributeInterface
	origin, via := wire.NewPathAttributeOrigin(0), wire.NewPathAttributeNextHop("192.0.2.1")
	through := func(as ...uint32) wire.PathAttributeInterface {
		return wire.NewPathAttributeAsPath([]wire.AsPathParamInterface{wire.NewAs4PathParam(wire.BGP_ASPATH_ATTR_TYPE_SEQ, as)})
	}
	leaving := wire.NewPathAttributeCommunities([]uint32{uint32(config.GracefulShutdown)})
	const external, internal, withdrawn = 1, 64999, "withdrawn"
	for name, tt := range map[string]struct {
		attributes attributes
		from       uint32
		want       string
	}{
		"plain":               {attributes{origin, via, through(1, 2)}, external, "192.0.2.1 100 2"},
		"internal preference": {attributes{origin, via, through(1), wire.NewPathAttributeLocalPref(7)}, internal, "192.0.2.1 7 1"},
		"external preference": {attributes{origin, via, through(1), wire.NewPathAttributeLocalPref(7)}, external, "192.0.2.1 100 1"},
		"graceful shutdown":   {attributes{origin, via, through(1), leaving, wire.NewPathAttributeLocalPref(7)}, internal, "192.0.2.1 0 1"},
		"our own AS":          {attributes{origin, via, through(1, 64999)}, external, withdrawn},
		"reflected back":      {attributes{origin, via, through(1), wire.NewPathAttributeOriginatorId("192.0.2.9")}, internal, withdrawn},
		"no next hop":         {attributes{origin, through(1)}, external, withdrawn},
		"a bad origin":        {attributes{wire.NewPathAttributeOrigin(9), via, through(1)}, external, withdrawn},
		"an unknown duty": {
			attributes{origin, via, through(1), wire.NewPathAttributeUnknown(wire.BGP_ATTR_FLAG_TRANSITIVE, 200, nil)},
			external, "sent notification: unrecognized well-known attribute",
		},
	} {
		c := onTape(local, Peer{AS: tt.from})
		if err := c.send(wire.NewBGPUpdateMessage(nil, tt.attributes, []*wire.IPAddrPrefix{wire.NewIPAddrPrefix(0, "0.0.0.0")})); err != nil {
			t.Fatal(err)
		}
		message, err := c.Receive()
		got := fmt.Sprint(err)
		if len(message.Routes) == 1 && message.Routes[0].Prefix == state.IPv4.Default() {
			got = fmt.Sprint(message.Routes[0].NextHop, message.Routes[0].LocalPref, message.Routes[0].ASPathLength)
		} else if slices.Equal(message.Withdrawn, []netip.Prefix{state.IPv4.Default()}) {
			got = withdrawn
		}
		if !strings.HasPrefix(got, tt.want) {
			t.Errorf("%s: %q, want %q", name, got, tt.want)
		}
	}
}

// The most communities that a configuration allows still leave room for prefixes.
func TestLargeSetsAreSplit(t *testing.T) {
	var a state.Attributes
	for i := range uint32(200) {
		a.Communities, a.LargeCommunities = append(a.Communities, i), append(a.LargeCommunities, [3]uint32{1, 2, i})
	}
	for _, tt := range []struct{ first, hop string }{{"198.18.0.0", "192.0.2.7"}, {"198.18.0.0", "fe80::7"}, {"2001:db8::", "2001:db8:1::7"}} {
		var prefixes, announced, withdrawn []netip.Prefix
		for addr := netip.MustParseAddr(tt.first); len(prefixes) < 2000; addr = addr.Next() {
			prefixes = append(prefixes, state.HostPrefix(addr))
		}
		c, hop := onTape(local, Peer{AS: local.AS}), netip.MustParseAddr(tt.hop)
		if err := errors.Join(c.Announce(prefixes, hop, a), c.Withdraw(prefixes), c.EndOfRIB(prefixes[0].Addr())); err != nil {
			t.Fatal(err)
		}
		var message Message
		for !message.EndOfRIB.IsValid() {
			var err error
			if message, err = c.Receive(); err != nil {
				t.Fatal(err)
			}
			withdrawn = append(withdrawn, message.Withdrawn...)
			for _, r := range message.Routes {
				if r.NextHop == hop {
					announced = append(announced, r.Prefix)
				}
			}
		}
		if !slices.Equal(announced, prefixes) || !slices.Equal(withdrawn, prefixes) || message.EndOfRIB.Is4() != prefixes[0].Addr().Is4() {
			t.Errorf("%+v: %d announced and %d withdrawn, then the end of %s", tt, len(announced), len(withdrawn), message.EndOfRIB)
		}
	}
}

func TestOwnASOnTheWire(t *testing.T) {
	large := local
	large.AS = 4200000000
	for want, c := range map[string]*Conn{
		"[{Origin: ?} {AsPath: } {LocalPref: 100}]": onTape(local, Peer{AS: local.AS}),
		"[{Origin: ?} {AsPath: 4200000000}]":        onTape(large, Peer{AS: 1, fourOctetAS: true}),
		"[{Origin: ?} {AsPath: 64999}]":             onTape(local, Peer{AS: 1}),
		"[{Origin: ?} {AsPath: 23456} 4200000000]":  onTape(large, Peer{AS: 1}),
	} {
		if got := fmt.Sprint(c.pathAttributes(state.Attributes{})); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// Whatever a peer sends ends at most its session.
func FuzzReceive(f *testing.F) {
	seed := onTape(local, Peer{AS: 1})
	_ = seed.Announce([]netip.Prefix{state.IPv6.Default()}, netip.MustParseAddr("fe80::1"), state.Attributes{Communities: []uint32{1}})
	f.Add(seed.conn.(*tape).Bytes()[wire.BGP_HEADER_LENGTH-1:])
	f.Add([]byte{wire.BGP_MSG_UPDATE, 0, 0, 0, 6, 0x80, 14, 3, 0, 2, 1}) // It ends before its next hop.
	f.Add([]byte{wire.BGP_MSG_NOTIFICATION, 6, 10})
	f.Fuzz(func(t *testing.T, body []byte) {
		c, length := onTape(local, Peer{AS: 1}), len(body)+wire.BGP_HEADER_LENGTH-1
		_, _ = c.conn.Write(slices.Concat(marker, []byte{byte(length >> 8), byte(length)}, body))
		message, err := c.Receive()
		if _, notified := errors.AsType[*Notification](err); err != nil && !notified && len(body) > 0 {
			t.Errorf("the session ends without a notification: %v", err)
		}
		for _, r := range message.Routes {
			if !r.Prefix.IsValid() || r.Prefix != r.Prefix.Masked() {
				t.Errorf("the prefix %v came through", r.Prefix)
			}
		}
	})
}
