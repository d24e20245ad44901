package speaker

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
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
	on := func(addr string, flags uint8) nlsock.Address {
		return nlsock.Address{Prefix: state.HostPrefix(netip.MustParseAddr(addr)), Flags: flags}
	}
	dualStack := []nlsock.Address{
		on("192.0.2.9", 0), on("192.0.2.8", 0), on("fe80::1", 0), on("2001:db8::9", 0), on("2001:db8::8", 0),
		on("2001:db8::1", unix.IFA_F_TEMPORARY), on("2001:db8::2", unix.IFA_F_DADFAILED),
	}
	beside := map[string][]nlsock.Address{
		"192.0.2.9": dualStack, "2001:db8::9": dualStack, "198.51.100.2": {on("198.51.100.2", 0), on("fe80::2", 0)},
	}
	for source, want := range map[string]string{
		"192.0.2.9":    "192.0.2.9 2001:db8::8",
		"2001:db8::9":  "192.0.2.8 2001:db8::9",
		"198.51.100.2": "198.51.100.2 invalid IP",
		"203.0.113.1":  "203.0.113.1 invalid IP",
	} {
		self := withOtherFamily(netip.MustParseAddr(source), beside[source])
		if got := self.V4.String() + " " + self.V6.String(); got != want {
			t.Errorf("from %s: %s, want %s", source, got, want)
		}
	}
}

func TestLocationsOfAPeerOnALink(t *testing.T) {
	discovered := netip.MustParseAddr("fe80::1")
	for _, tt := range []struct {
		own        string
		discovered netip.Addr
		want       string
	}{
		{"fe80::2/64", discovered, "fe80::2>fe80::1 "},
		{"fe80::2/64 192.0.2.2/24", netip.Addr{}, ""},
		{"fe80::2/64 192.0.2.2/30", discovered, "192.0.2.2>192.0.2.1 fe80::2>fe80::1 "},
		{"192.0.2.5/30", discovered, "192.0.2.5>192.0.2.6 "},
		{"192.0.2.6/31", netip.Addr{}, "192.0.2.6>192.0.2.7 "},
		{"192.0.2.7/31", netip.Addr{}, "192.0.2.7>192.0.2.6 "},
		{"192.0.2.7/24", discovered, "up0 has no IPv6 link-local address"},
	} {
		var own []nlsock.Address
		for text := range strings.FieldsSeq(tt.own) {
			own = append(own, nlsock.Address{Prefix: netip.MustParsePrefix(text)})
		}
		locations, err := locateOnLink(config.Peer{Interface: "up0"}, tt.discovered, own)
		got := ""
		for _, at := range locations {
			got += fmt.Sprintf("%s>%s ", at.local, at.remote.Addr())
		}
		if err != nil {
			got = err.Error()
		}
		if got != tt.want {
			t.Errorf("with %s: %q, want %q", tt.own, got, tt.want)
		}
	}
}

func TestOwnAddressesAndSources(t *testing.T) {
	s := &Embedded{opts: Options{HostDevices: []state.Device{"lo", "dummy0"}}}
	for _, text := range []string{"lo 127.0.0.1/8", "dummy0 192.0.2.1/24", "eth0 192.0.2.3/30", "lo 192.0.2.9/32", "lo ::1/128", "dummy0 2001:db8::1/64"} {
		device, prefix, _ := strings.Cut(text, " ")
		s.addresses = append(s.addresses, state.Address{Device: state.Device(device), Prefix: netip.MustParsePrefix(prefix)})
	}
	s.updateHostRoutes()
	got := fmt.Sprint(slices.SortedFunc(maps.Keys(s.hostRoutes), netip.Prefix.Compare), s.routeSources(), s.derivedRouterID)
	if want := "[192.0.2.1/32 192.0.2.9/32 2001:db8::1/128] [192.0.2.9 2001:db8::1] 192.0.2.9"; got != want {
		t.Errorf("prefixes, sources and router ID: %s, want %s", got, want)
	}
	s.opts.RouteSource = config.RouteSource{Given: true, Addresses: []netip.Addr{netip.MustParseAddr("2001:db8::99"), netip.MustParseAddr("192.0.2.3")}}
	if got := fmt.Sprint(s.routeSources()); got != "[192.0.2.3]" {
		t.Errorf("of two given sources, one of which the host lacks: %s", got)
	}
}
