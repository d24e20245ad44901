package localovn

import (
	"cmp"
	"net/netip"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

const statusUp = "up"

// Session is the state of the router's BFD session with a peer.
type Session struct {
	Peer netip.Addr
	// Status is the column BFD.status, or "unknown" while that has no value.
	Status string
}

// Up reports whether the router sends traffic to the peer.
func (s Session) Up() bool { return s.Status == statusUp }

// sessionColumns returns the key of the BFD session between an uplink and one of its peers.
func sessionColumns(uplink state.RouterUplink, peer netip.Addr) columns {
	return columns{"logical_port": routerPortName(uplink.Network), "dst_ip": peer.String()}
}

// statusOf returns what ovn-northd has reported of a BFD session.
func (s *snapshot) statusOf(session *wantedRow) string {
	row := s.find(session, nil)
	status := strings.Join(atoms(row["status"]), "") // The column has one value or none.
	return cmp.Or(status, "unknown")
}

func (s *snapshot) sessionsOf(want state.LocalOVN) []Session {
	var sessions []Session
	for _, uplink := range want.Uplinks {
		for _, peer := range uplink.Peers {
			row := &wantedRow{table: bfdSessions, columns: sessionColumns(uplink, peer)}
			sessions = append(sessions, Session{Peer: peer, Status: s.statusOf(row)})
		}
	}
	return sessions
}
