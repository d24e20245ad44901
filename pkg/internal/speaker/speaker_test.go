package speaker

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/pkg/config"
)

func testPeer(name, address string, as uint32) config.Peer {
	return config.Peer{Name: name, Address: netip.AddrPortFrom(netip.MustParseAddr(address), 179), RemoteAS: as, HoldTime: 90 * time.Second}
}

func TestBadOptions(t *testing.T) {
	v4, v6 := testPeer("a", "192.0.2.1", 1), testPeer("b", "2001:db8::1", 1)
	for want, opts := range map[string]Options{
		"needs an AS number":  {Peers: []config.Peer{v4}},
		"needs a router ID":   {AS: 1, Peers: []config.Peer{v6}},
		"not an IPv4 address": {AS: 1, RouterID: netip.IPv6Loopback()},
		"restart time":        {AS: 1, Peers: []config.Peer{v4}, RestartTime: 2 * time.Hour},
		"port of its own":     {AS: 1, Peers: []config.Peer{v4, v4}},
	} {
		if _, err := New(opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("New(%+v) = %v, want %q", opts, err, want)
		}
	}
}

func TestClosed(t *testing.T) {
	opts := Options{AS: 1, Peers: []config.Peer{testPeer("a", "192.0.2.1", 1)}}
	s, err := New(opts)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(s.Close(), s.Close()); err != nil {
		t.Error(err)
	}
	if a, r := s.Announce(t.Context(), nil), s.Reconfigure(opts); !errors.Is(a, ErrClosed) || !errors.Is(r, ErrClosed) {
		t.Errorf("after Close: Announce = %v, Reconfigure = %v", a, r)
	}
}

func TestNextHopOfTheOtherFamily(t *testing.T) {
	on := func(link int, addr string, flags int) netlink.Addr {
		return netlink.Addr{LinkIndex: link, Flags: flags, IPNet: netipx.AddrIPNet(netip.MustParseAddr(addr))}
	}
	host := []netlink.Addr{
		on(2, "192.0.2.9", 0), on(2, "192.0.2.8", 0), on(2, "fe80::1", 0), on(2, "2001:db8::9", 0), on(2, "2001:db8::8", 0),
		on(2, "2001:db8::1", unix.IFA_F_TEMPORARY), on(2, "2001:db8::2", unix.IFA_F_DADFAILED),
		on(3, "198.51.100.2", 0), on(3, "fe80::2", 0),
	}
	for source, want := range map[string]string{
		"192.0.2.9":    "192.0.2.9 2001:db8::8",
		"2001:db8::9":  "192.0.2.8 2001:db8::9",
		"198.51.100.2": "198.51.100.2 invalid IP",
		"203.0.113.1":  "203.0.113.1 invalid IP",
	} {
		self := withSibling(netip.MustParseAddr(source), host)
		if got := self.v4.String() + " " + self.v6.String(); got != want {
			t.Errorf("from %s: %s, want %s", source, got, want)
		}
	}
}
