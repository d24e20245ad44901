package speaker

import (
	"net/netip"
	"testing"
	"time"

	"ovn-bgp-agent/pkg/speaker/bgp"
)

func TestRFC4271Section6_8OneOfTwoConnectionsStays(t *testing.T) {
	type end struct {
		id byte
		as uint32
	}
	low, high := end{1, 65001}, end{2, 65000}
	for name, tt := range map[string]struct {
		own, peer                   end
		firstDialled, secondDialled bool
		established, secondWins     bool
	}{
		"ours is higher and came first":  {own: high, peer: low, firstDialled: true},
		"ours is higher and came last":   {own: high, peer: low, secondDialled: true, secondWins: true},
		"theirs is higher and first":     {own: low, peer: high, secondDialled: true},
		"theirs is higher and last":      {own: low, peer: high, firstDialled: true, secondWins: true},
		"equal IDs and our AS is higher": {own: end{1, 2}, peer: end{1, 1}, secondDialled: true, secondWins: true},
		"equal IDs and our AS is lower":  {own: end{1, 1}, peer: end{1, 2}, secondDialled: true},
		"the peer dials again":           {own: high, peer: low, secondWins: true},
		"the first is established":       {own: high, peer: low, secondDialled: true, established: true},
	} {
		var sess session
		var ended *connection
		c := new(connector)
		connect := func(dialled bool) *connection {
			conn := newConnection(c, &bgp.Conn{
				Local: bgp.Local{RouterID: netip.AddrFrom4([4]byte{192, 0, 2, tt.own.id}), AS: tt.own.as},
				Peer:  bgp.Peer{RouterID: netip.AddrFrom4([4]byte{192, 0, 2, tt.peer.id}), AS: tt.peer.as},
			}, dialled, time.Now())
			conn.end = func(error) { ended = conn }
			sess.addConnection(conn)
			return conn
		}
		stays := connect(tt.firstDialled)
		if tt.established {
			stays.establishedAt = time.Now()
		}
		goes := connect(tt.secondDialled)
		if tt.secondWins {
			stays, goes = goes, stays
		}
		if sess.conn != stays || ended != goes || (len(stays.wakeProbe) > 0) != tt.established {
			t.Errorf("%s: the wrong connection stays", name)
		}
	}
}
