package speaker

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/speaker/bgp"
)

func TestPathOf(t *testing.T) {
	addr := netip.MustParseAddr
	near := func(to string) location {
		return location{endpoints: endpoints{remote: netip.AddrPortFrom(addr(to), 179), device: "eth0", onLink: true}, ownAddresses: bgp.PerFamily[netip.Addr]{V4: addr("192.0.2.2")}}
	}
	v4, v6 := state.IPv4.Default(), state.IPv6.Default()
	numbered, onLink, inVRF := config.Peer{}, config.Peer{Interface: "eth0"}, config.Peer{VRF: "fabric"}
	for name, tt := range map[string]struct {
		route bgp.Route
		peer  config.Peer
		at    location
		want  string
	}{
		"plain":                  {bgp.Route{Prefix: v4, NextHop: addr("192.0.2.7")}, numbered, near("192.0.2.1"), "192.0.2.7"},
		"in a VRF":               {bgp.Route{Prefix: v4, NextHop: addr("192.0.2.7")}, inVRF, near("192.0.2.1"), "192.0.2.7 dev eth0"},
		"link-local":             {bgp.Route{Prefix: v6, NextHop: addr("fe80::1")}, numbered, near("192.0.2.1"), "fe80::1 dev eth0"},
		"unnumbered":             {bgp.Route{Prefix: v4, NextHop: addr("::")}, onLink, near("fe80::7"), "fe80::7 dev eth0"},
		"IPv4 on a link's /30":   {bgp.Route{Prefix: v4, NextHop: addr("fe80::1")}, onLink, near("192.0.2.1"), "192.0.2.1 dev eth0"},
		"IPv6 on a link's /30":   {bgp.Route{Prefix: v6, NextHop: addr("2001:db8::1"), LinkLocal: addr("fe80::1")}, onLink, near("192.0.2.1"), "fe80::1 dev eth0"},
		"only link-local on one": {bgp.Route{Prefix: v6, NextHop: addr("fe80::1")}, onLink, near("192.0.2.1"), "fe80::1 dev eth0"},
		"through this host":      {bgp.Route{Prefix: v4, NextHop: addr("192.0.2.2")}, numbered, near("192.0.2.1"), ""},
		"no next hop":            {bgp.Route{Prefix: v4}, numbered, near("192.0.2.1"), ""},
	} {
		got := ""
		if p, usable := pathOf(tt.route, tt.peer, tt.at); usable {
			got = p.hop.String()
		}
		if got != tt.want {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}

// replace takes in all that the present session offers.
func (l *adjRIBIn) replace(paths map[netip.Prefix]path) {
	for to := range l.current {
		l.withdraw(to)
	}
	for to, p := range paths {
		l.add(to, p)
	}
}

func TestRecursiveNextHopFollowsTheConnectedPeers(t *testing.T) {
	all, far, gateway := state.IPv4.Default(), netip.MustParsePrefix("203.0.113.0/24"), netip.MustParseAddr("198.51.100.1")
	leaf := func(n byte) path { return path{hop: state.Hop{Gateway: netip.AddrFrom4([4]byte{192, 0, 2, n})}} }
	a, b, distant := &session{}, &session{}, &session{recursive: map[netip.Addr]*recursiveNextHop{gateway: {}}}
	s := &Embedded{sessions: []*session{a, b, distant}}
	expect := func(when, want string) {
		t.Helper()
		if s.updateBestRoutes(); fmt.Sprint(s.best) != want {
			t.Errorf("%s: %v, want %s", when, s.best, want)
		}
	}
	best := path{hop: state.Hop{Gateway: gateway}, localPref: 200}
	distant.ribIn.replace(map[netip.Prefix]path{all: best, far: best})
	expect("with no route to the next hop", "[]")
	a.ribIn.add(all, leaf(1))
	b.ribIn.add(all, leaf(2))
	expect("with two leaves", "[{0.0.0.0/0 [192.0.2.1 192.0.2.2]} {203.0.113.0/24 [192.0.2.1 192.0.2.2]}]")
	a.ribIn.withdraw(all)
	expect("with one", "[{0.0.0.0/0 [192.0.2.2]} {203.0.113.0/24 [192.0.2.2]}]")
	a.ribIn.add(state.HostPrefix(gateway), leaf(1))
	expect("with a longer prefix", "[{0.0.0.0/0 [192.0.2.1]} {198.51.100.1/32 [192.0.2.1]} {203.0.113.0/24 [192.0.2.1]}]")
	a.ribIn.replace(nil)
	distant.recursive[gateway].static = []state.Hop{leaf(3).hop}
	expect("with a static route", "[{0.0.0.0/0 [192.0.2.3]} {203.0.113.0/24 [192.0.2.3]}]")
}

func TestChoiceAcrossRestarts(t *testing.T) {
	to, now := state.IPv4.Default(), time.Now()
	minute := bgp.PerFamily[time.Duration]{V4: time.Minute, V6: time.Minute}
	hop := func(n byte) state.Hop {
		return state.Hop{Gateway: netip.AddrFrom4([4]byte{192, 0, 2, n}), Device: "eth0"}
	}
	peer := func(n byte) *session {
		c := &session{locations: []location{{endpoints: endpoints{remote: netip.AddrPortFrom(hop(n).Gateway, 179), device: "eth0", onLink: true}}}}
		c.ribIn.markStale(now, minute)
		return c
	}
	a, b := peer(1), peer(2)
	s := &Embedded{sessions: []*session{a, b}, exposed: routeSet{}}
	s.inherit([]state.LearnedRoute{{To: to, Hops: []state.Hop{hop(1), hop(2), hop(3)}}})
	expect := func(when string, want ...byte) {
		t.Helper()
		s.updateBestRoutes()
		var got []byte
		for _, r := range s.best {
			for _, h := range r.Hops {
				got = append(got, h.Gateway.As4()[3])
			}
		}
		if string(got) != string(want) {
			t.Errorf("%s: hops %v, want %v", when, got, want)
		}
	}
	offer := func(c *session, p path) { c.ribIn.replace(map[netip.Prefix]path{to: p}) }

	expect("at the start", 1, 2, 3)
	a.ribIn.dropStale(netip.IPv6Unspecified())
	expect("after the other family's end-of-RIB", 1, 2, 3)
	a.ribIn.dropStale(to.Addr())
	expect("after the first peer's end-of-RIB", 2, 3)
	b.ribIn.expireStale(now.Add(2 * time.Minute))
	expect("after the wait for the second")

	offer(a, path{hop(1), 100, 1})
	offer(b, path{hop(2), 100, 1})
	expect("with equal paths", 1, 2)
	offer(a, path{hop(1), 100, 2})
	expect("with a longer path", 2)
	offer(a, path{hop(1), 200, 2})
	expect("with a preferred path", 1)

	a.ribIn.markStale(now, minute)
	a.ribIn.markStale(now.Add(time.Minute), minute)
	a.ribIn.expireStale(now.Add(time.Minute))
	expect("while the peer restarts", 1)
	a.ribIn.expireStale(now.Add(time.Minute + time.Second))
	expect("after its restart time", 2)
	b.ribIn.markStale(now, bgp.PerFamily[time.Duration]{})
	expect("after a notification")
}

// Whatever the peers have sent, and in whatever steps, the choice is the one that
// a speaker makes which hears it all at once. Lists handed out stay as they were.
func TestChoiceFollowsUpdates(t *testing.T) {
	random, now := rand.New(rand.NewPCG(1, 2)), time.Now()
	s := &Embedded{sessions: []*session{{}, {}, {}}, exposed: routeSet{}}
	for step := range 3000 {
		peer := random.IntN(len(s.sessions))
		var prefixes []netip.Prefix
		paths := map[netip.Prefix]path{}
		for range random.IntN(6) {
			addr := [...]netip.Addr{netip.MustParseAddr("10.0.0.0"), netip.MustParseAddr("fd00::")}[random.IntN(2)]
			prefixes = append(prefixes, netip.PrefixFrom(addr, 8+random.IntN(6)))
			if random.IntN(3) > 0 {
				paths[prefixes[len(prefixes)-1]] = path{hop: state.Hop{Gateway: netip.AddrFrom4([4]byte{192, 0, 2, byte(peer)})}, asPathLength: random.IntN(2)}
			}
		}
		switch l := &s.sessions[peer].ribIn; random.IntN(12) {
		case 0:
			l.replace(paths)
		case 1:
			l.markStale(now, bgp.PerFamily[time.Duration]{V4: time.Minute, V6: time.Duration(random.IntN(2)) * time.Minute})
		case 2:
			l.dropStale(bgp.Families[random.IntN(2)])
		default:
			for _, to := range prefixes {
				if p, offered := paths[to]; offered {
					l.add(to, p)
				} else {
					l.withdraw(to)
				}
			}
		}
		handed, before := s.best, slices.Clone(s.best)
		rerouted := s.updateBestRoutes()

		atOnce := &Embedded{}
		for _, c := range s.sessions {
			twin := &session{}
			twin.ribIn.replace(c.ribIn.all())
			atOnce.sessions = append(atOnce.sessions, twin)
		}
		atOnce.updateBestRoutes()
		same := func(a, b []state.LearnedRoute) bool { return slices.EqualFunc(a, b, state.LearnedRoute.Equal) }
		if !same(s.best, atOnce.best) || rerouted == same(before, s.best) || !same(handed, before) {
			t.Fatalf("step %d: from %v to %v (rerouted: %v), want %v", step, before, s.best, rerouted, atOnce.best)
		}
	}
}
