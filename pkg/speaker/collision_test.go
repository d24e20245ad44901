package speaker

import (
	"net/netip"
	"testing"
	"time"

	"ovn-bgp-agent/pkg/speaker/bgp"
)

func TestOneOfTwoConnectionsStays(t *testing.T) {
	low, high := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	for name, tt := range map[string]struct {
		own, peer                             netip.Addr
		firstDialled, established, secondWins bool
	}{
		"ours is higher and came first": {own: high, peer: low, firstDialled: true},
		"ours is higher and came last":  {own: high, peer: low, secondWins: true},
		"theirs is higher and first":    {own: low, peer: high},
		"theirs is higher and last":     {own: low, peer: high, firstDialled: true, secondWins: true},
		"the first is established":      {own: high, peer: low, established: true},
	} {
		var c session
		var ended *connection
		l := new(connector)
		connect := func(dialled bool) *connection {
			conn := newConnection(l, &bgp.Conn{Local: bgp.Local{RouterID: tt.own}, Peer: bgp.Peer{RouterID: tt.peer}}, dialled)
			conn.end = func(error) { ended = conn }
			c.addConnection(conn)
			return conn
		}
		stays := connect(tt.firstDialled)
		if tt.established {
			stays.establishedAt = time.Now()
		}
		goes := connect(!tt.firstDialled)
		if tt.secondWins {
			stays, goes = goes, stays
		}
		if c.conn != stays || ended != goes || stays.pending.keepalive != tt.established {
			t.Errorf("%s: the wrong connection stays", name)
		}
	}
}
