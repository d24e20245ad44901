package speaker

import (
	"io"
	"net/netip"
	"testing"
	"time"

	"ovn-bgp-agent/pkg/speaker/bgp"
)

func TestRFC4724Section4_2HowLongTheEndOfRIBIsAwaited(t *testing.T) {
	const ownTime, peerTime = time.Minute, 10 * time.Second
	both := bgp.PerFamily[bool]{V4: true, V6: true}
	plain := bgp.Peer{Accepts: both}
	helper := bgp.Peer{Accepts: both, GracefulRestart: true}
	graceful := helper
	graceful.ForwardingKept = both
	graceful.RestartTime = bgp.PerFamily[time.Duration]{V4: peerTime, V6: peerTime}

	// The times count from the end of the first connection. The second one follows after a second.
	for name, tt := range map[string]struct {
		first, second bgp.Peer
		cause         error
		away, back    time.Duration
	}{
		"a restart":                    {graceful, graceful, io.EOF, peerTime, time.Second + stalePathTime},
		"a restart that lost the FIB":  {graceful, helper, io.EOF, peerTime, 0},
		"a peer that only helps":       {helper, helper, io.EOF, 0, 0},
		"a notification":               {graceful, graceful, bgp.AdministrativeReset, 0, 0},
		"a collision":                  {helper, helper, bgp.Collision, ownTime, ownTime},
		"a collision, with no markers": {plain, plain, bgp.Collision, ownTime, time.Second + initialUpdateTime},
	} {
		var sess session
		start := time.Now()
		expect := func(when string, want time.Duration) {
			for _, family := range bgp.Families {
				var got time.Duration
				if sess.ribIn.awaitsEndOfRIB(family) {
					got = sess.ribIn.staleDeadline.Of(family).Sub(start)
				}
				if got != want {
					t.Errorf("%s: while the peer is %s, the routes of %s stay for %v, want %v", name, when, family, got, want)
				}
			}
		}
		conn := newConnection(&connector{settings: localSettings{restartTime: ownTime}}, &bgp.Conn{Peer: tt.first}, true, start)
		sess.keepOrDropRoutes(conn, tt.cause, start)
		expect("away", tt.away)
		sess.reviewStaleRoutes(tt.second, start.Add(time.Second))
		expect("back", tt.back)
	}
}

func TestOnlyWhatAStalledPeerHasTakenCountsAsSent(t *testing.T) {
	early, late := netip.MustParsePrefix("192.0.2.1/32"), netip.MustParsePrefix("192.0.2.2/32")
	taken := &exportSet{exposed: routeSet{early: {nextHop: netip.MustParseAddr("198.18.1.2")}}}
	sound := PeerStatus{Established: true, CarriesIPv4: true}
	stalled := sound
	stalled.stalledAt = taken

	for _, tt := range []struct {
		peers  []PeerStatus
		prefix netip.Prefix
		want   string
	}{
		{[]PeerStatus{stalled}, early, ""},
		{[]PeerStatus{stalled, {}}, late, "the BGP peer does not read what it is sent"},
		{[]PeerStatus{stalled, sound}, late, ""},
		{[]PeerStatus{sound}, netip.MustParsePrefix("2001:db8::1/128"), "no BGP session carries its family"},
		{[]PeerStatus{{Established: true, CarriesIPv4: true, outOfReach: true}}, early, "the BGP peer is out of reach"},
		{[]PeerStatus{{}}, early, "no BGP session is established"},
	} {
		if got := whyUnsent(tt.peers, tt.prefix); got != tt.want {
			t.Errorf("%s with %+v: %q, want %q", tt.prefix, tt.peers, got, tt.want)
		}
	}
}
