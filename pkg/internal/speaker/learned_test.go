package speaker

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/osrg/gobgp/v3/pkg/packet/bgp"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
)

func TestReadPath(t *testing.T) {
	local := identity{as: 64999, routerID: netip.MustParseAddr("192.0.2.9")}
	at := place{self: ownAddresses{v4: local.routerID}, device: "eth0", direct: true}
	via := bgp.NewPathAttributeNextHop("192.0.2.1")
	through := func(as ...uint32) bgp.PathAttributeInterface {
		return bgp.NewPathAttributeAsPath([]bgp.AsPathParamInterface{bgp.NewAs4PathParam(bgp.BGP_ASPATH_ATTR_TYPE_SEQ, as)})
	}
	reach := func(hop string) bgp.PathAttributeInterface { return bgp.NewPathAttributeMpReachNLRI(hop, nil) }
	external, internal, unnumbered := testPeer("", "192.0.2.1", 1), testPeer("", "192.0.2.1", local.as), testPeer("", "fe80::7", 1)
	unnumbered.Interface = "eth0"
	leaving := bgp.NewPathAttributeCommunities([]uint32{uint32(config.GracefulShutdown)})
	type attrs = []bgp.PathAttributeInterface
	for name, tt := range map[string]struct {
		attrs attrs
		peer  config.Peer
		want  string
	}{
		"plain":               {attrs{via, through(1, 2)}, external, "192.0.2.1 100 2"},
		"internal preference": {attrs{via, bgp.NewPathAttributeLocalPref(7)}, internal, "192.0.2.1 7 0"},
		"external preference": {attrs{via, bgp.NewPathAttributeLocalPref(7)}, external, "192.0.2.1 100 0"},
		"graceful shutdown":   {attrs{via, leaving, bgp.NewPathAttributeLocalPref(7)}, internal, "192.0.2.1 0 0"},
		"link-local":          {attrs{reach("fe80::1")}, external, "fe80::1 dev eth0 100 0"},
		"unnumbered":          {attrs{reach("::")}, unnumbered, "fe80::7 dev eth0 100 0"},
		"our own AS":          {attrs{via, through(1, 64999)}, external, ""},
		"reflected back":      {attrs{via, bgp.NewPathAttributeOriginatorId("192.0.2.9")}, internal, ""},
		"through this host":   {attrs{bgp.NewPathAttributeNextHop("192.0.2.9")}, external, ""},
		"no next hop":         {attrs{through(1)}, external, ""},
	} {
		got := ""
		if p, usable := readPath(tt.attrs, local, tt.peer, at); usable {
			got = fmt.Sprint(p.hop, p.preference, p.length)
		}
		if got != tt.want {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}

func TestChoiceAcrossRestarts(t *testing.T) {
	to, now := state.IPv4.Default(), time.Now()
	minute := perFamily[time.Duration]{time.Minute, time.Minute}
	hop := func(n byte) state.Hop {
		return state.Hop{Gateway: netip.AddrFrom4([4]byte{192, 0, 2, n}), Device: "eth0"}
	}
	peer := func(n byte) *session {
		c := &session{peer: testPeer("", hop(n).Gateway.String(), 1), place: place{device: "eth0"}}
		c.learned.interrupt(now, minute)
		return c
	}
	a, b := peer(1), peer(2)
	s := &Embedded{sessions: []*session{a, b}, want: routes{}}
	s.inherit([]state.LearnedRoute{{To: to, Hops: []state.Hop{hop(1), hop(2), hop(3)}}})
	expect := func(when string, want ...byte) {
		t.Helper()
		s.choose()
		var got []byte
		for _, r := range s.chosen {
			for _, h := range r.Hops {
				got = append(got, h.Gateway.As4()[3])
			}
		}
		if string(got) != string(want) {
			t.Errorf("%s: hops %v, want %v", when, got, want)
		}
	}
	offer := func(c *session, p path) { c.learned.replace(map[netip.Prefix]path{to: p}) }

	expect("at the start", 1, 2, 3)
	a.learned.complete(netip.IPv6Unspecified())
	expect("after the other family's end-of-RIB", 1, 2, 3)
	a.learned.complete(to.Addr())
	expect("after the first peer's end-of-RIB", 2, 3)
	b.learned.expire(now.Add(2 * time.Minute))
	expect("after the wait for the second")

	offer(a, path{hop(1), 100, 1})
	offer(b, path{hop(2), 100, 1})
	expect("with equal paths", 1, 2)
	offer(a, path{hop(1), 100, 2})
	expect("with a longer path", 2)
	offer(a, path{hop(1), 200, 2})
	expect("with a preferred path", 1)

	a.learned.interrupt(now, minute)
	a.learned.interrupt(now.Add(time.Minute), minute)
	a.learned.expire(now.Add(time.Minute))
	expect("while the peer restarts", 1)
	a.learned.expire(now.Add(time.Minute + time.Second))
	expect("after its restart time", 2)
	b.learned.interrupt(now, perFamily[time.Duration]{})
	expect("after a notification")
}

// Whatever the peers have sent, and in whatever steps, the choice is the one that
// a speaker makes which hears it all at once. Lists handed out stay as they were.
func TestChoiceFollowsUpdates(t *testing.T) {
	random, now := rand.New(rand.NewPCG(1, 2)), time.Now()
	s := &Embedded{sessions: []*session{{}, {}, {}}, want: routes{}}
	for step := range 3000 {
		peer := random.IntN(len(s.sessions))
		var prefixes []netip.Prefix
		paths := map[netip.Prefix]path{}
		for range random.IntN(6) {
			addr := [...]netip.Addr{netip.MustParseAddr("10.0.0.0"), netip.MustParseAddr("fd00::")}[random.IntN(2)]
			prefixes = append(prefixes, netip.PrefixFrom(addr, 8+random.IntN(6)))
			if random.IntN(3) > 0 {
				paths[prefixes[len(prefixes)-1]] = path{hop: state.Hop{Gateway: netip.AddrFrom4([4]byte{192, 0, 2, byte(peer)})}, length: random.IntN(2)}
			}
		}
		switch l := &s.sessions[peer].learned; random.IntN(12) {
		case 0:
			l.replace(paths)
		case 1:
			l.interrupt(now, perFamily[time.Duration]{time.Minute, time.Duration(random.IntN(2)) * time.Minute})
		case 2:
			l.complete(eachFamily[random.IntN(2)])
		default:
			for _, to := range prefixes {
				p, offered := paths[to]
				l.update(to, p, offered)
			}
		}
		handed, before := s.chosen, slices.Clone(s.chosen)
		rerouted := s.choose()

		atOnce := &Embedded{}
		for _, c := range s.sessions {
			twin := &session{}
			twin.learned.replace(c.learned.all())
			atOnce.sessions = append(atOnce.sessions, twin)
		}
		atOnce.choose()
		same := func(a, b []state.LearnedRoute) bool { return slices.EqualFunc(a, b, state.LearnedRoute.Equal) }
		if !same(s.chosen, atOnce.chosen) || rerouted == same(before, s.chosen) || !same(handed, before) {
			t.Fatalf("step %d: from %v to %v (rerouted: %v), want %v", step, before, s.chosen, rerouted, atOnce.chosen)
		}
	}
}
