package bgp

import (
	"encoding/hex"
	"errors"
	"net/netip"
	"slices"
	"testing"

	"ovn-bgp-agent/dataplane/state"
)

func TestMessagesOnTheWire(t *testing.T) {
	const (
		incomplete = "40 01 01 02"
		ownPath    = "40 02 06 02 01 0000fde7"
	)
	ipv4 := []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")}
	ipv6 := []netip.Prefix{netip.MustParsePrefix("2001:db8::/32")}
	announcing := func(prefixes []netip.Prefix, nextHop string, a state.Attributes) func(*Conn) error {
		return func(c *Conn) error { return c.Announce(prefixes, netip.MustParseAddr(nextHop), a) }
	}
	var none state.Attributes
	all := state.Attributes{
		MED:              5,
		LocalPreference:  new(uint32(7)),
		Communities:      []uint32{0x00010002},
		LargeCommunities: [][3]uint32{{1, 2, 3}},
	}
	const (
		med         = "80 04 04 00000005"
		communities = "c0 08 04 00010002 c0 20 0c 00000001 00000002 00000003"
	)
	shortReach := func(family, nextHop, prefixes string) string {
		return "80 0e" + sized(1, family, sized(1, nextHop), "00", prefixes)
	}

	for name, tt := range map[string]struct {
		ownAS uint32
		peer  Peer
		send  func(*Conn) error
		want  string
	}{
		"RFC 4271 4.4: a KEEPALIVE": {local.AS, external, (*Conn).Keepalive, keepalive},
		"RFC 4271 5.1.2 and 5.1.5: eBGP has our AS and no LOCAL_PREF": {
			local.AS, external, announcing(ipv4, "192.0.2.1", all), announce(incomplete + ownPath + via + med + communities),
		},
		"RFC 4271 5.1.2 and 5.1.5: iBGP has an empty path and LOCAL_PREF": {
			local.AS, internal, announcing(ipv4, "192.0.2.1", all),
			announce(incomplete + "40 02 00" + via + med + localPref + communities),
		},
		"RFC 4760 3: iBGP has LOCAL_PREF by default": {
			local.AS, internal, announcing(ipv6, "2001:db8:1::1", none),
			updateOf(shortReach(ipv6Family, global, prefix6)+incomplete+"40 02 00 40 05 04 00000064", ""),
		},
		"RFC 7606 5.1: MP_REACH_NLRI comes first": {
			local.AS, external, announcing(ipv6, "2001:db8:1::1", none),
			updateOf(shortReach(ipv6Family, global, prefix6)+incomplete+ownPath, ""),
		},
		"RFC 2545 3: a link-local next hop is in the second place": {
			local.AS, external, announcing(ipv6, "fe80::1", none),
			updateOf(shortReach(ipv6Family, linkLocal+linkLocal, prefix6)+incomplete+ownPath, ""),
		},
		"RFC 8950 3: IPv4 via a global address": {
			local.AS, external, announcing(ipv4, "2001:db8:1::1", none),
			updateOf(shortReach(ipv4Family, global, prefix4)+incomplete+ownPath, ""),
		},
		"RFC 8950 3: IPv4 via a link-local address": {
			local.AS, external, announcing(ipv4, "fe80::1", none),
			updateOf(shortReach(ipv4Family, linkLocal+linkLocal, prefix4)+incomplete+ownPath, ""),
		},
		"RFC 6793 4.1: no AS4_PATH for a new speaker": {
			4200000000, external, announcing(ipv4, "192.0.2.1", none), announce(incomplete + pathOf("02 01 fa56ea00") + via),
		},
		"RFC 6793 4.2.2: no AS4_PATH for a small number": {
			local.AS, twoOctets, announcing(ipv4, "192.0.2.1", none), announce(incomplete + pathOf("02 01 fde7") + via),
		},
		"RFC 6793 4.2.2: AS_TRANS and AS4_PATH": {
			4200000000, twoOctets, announcing(ipv4, "192.0.2.1", none),
			announce(incomplete + pathOf("02 01 5ba0") + via + "c0 11 06 02 01 fa56ea00"),
		},
		"RFC 4271 4.3: a withdrawal": {
			local.AS, external, func(c *Conn) error { return c.Withdraw(ipv4) }, message(2, sized(2, prefix4), "0000"),
		},
		"RFC 4760 4: a withdrawal": {
			local.AS, external, func(c *Conn) error { return c.Withdraw(ipv6) }, updateOf(unreach(ipv6Family, prefix6), ""),
		},
		"RFC 4724 2: the ends of both families": {
			local.AS, external, func(c *Conn) error { return errors.Join(c.EndOfRIB(Families[0]), c.EndOfRIB(Families[1])) },
			updateOf("", "") + updateOf(unreach(ipv6Family, ""), ""),
		},
		"RFC 2918 3: a request": {
			local.AS, external, func(c *Conn) error { return c.RequestRefresh(Families[1]) }, message(5, "0002 00 01"),
		},
	} {
		conn := tapeOf()
		if err := tt.send(established(Local{AS: tt.ownAS}, tt.peer, conn)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if got := hex.EncodeToString(conn.out.Bytes()); got != tt.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, tt.want)
		}
	}
}

// A configuration allows up to 200 communities of each sort. With any number, no message is too long.
func TestRFC4271Section4_1LargeSetsAreSplit(t *testing.T) {
	for _, tt := range []struct{ first, hop string }{
		{"198.18.0.0", "192.0.2.7"},
		{"198.18.0.0", "fe80::7"},
		{"2001:db8::", "2001:db8:1::7"},
		{"2001:db8::", "fe80::7"},
	} {
		var prefixes []netip.Prefix
		for addr := netip.MustParseAddr(tt.first); len(prefixes) < 300; addr = addr.Next() {
			prefixes = append(prefixes, state.HostPrefix(addr))
		}
		hop := netip.MustParseAddr(tt.hop)

		var a state.Attributes
		for i := range uint32(200) {
			a.Communities = append(a.Communities, i)
			a.LargeCommunities = append(a.LargeCommunities, [3]uint32{1, 2, i})
			announced, withdrawn := roundTrip(t, prefixes, hop, a)
			if !slices.Equal(announced, prefixes) || !slices.Equal(withdrawn, prefixes) {
				t.Fatalf("%+v with %d communities: %d announced and %d withdrawn", tt, i+1, len(announced), len(withdrawn))
			}
		}
	}
}

// roundTrip announces and withdraws prefixes, and returns what a peer receives.
func roundTrip(t *testing.T, prefixes []netip.Prefix, hop netip.Addr, a state.Attributes) (announced, withdrawn []netip.Prefix) {
	t.Helper()
	conn := tapeOf()
	c := established(local, internal, conn)
	if err := errors.Join(c.Announce(prefixes, hop, a), c.Withdraw(prefixes)); err != nil {
		t.Fatal(err)
	}
	conn.in.Write(conn.out.Bytes())
	for range conn.sent() {
		m, err := c.Receive()
		if err != nil {
			t.Fatal(err)
		}
		withdrawn = append(withdrawn, m.Withdrawn...)
		for _, r := range m.Routes {
			if r.NextHop == hop {
				announced = append(announced, r.Prefix)
			}
		}
	}
	return announced, withdrawn
}
