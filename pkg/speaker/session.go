package speaker

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/speaker/bfd"
	"ovn-bgp-agent/pkg/speaker/bgp"
)

// This file handles the events of one peer. A session has a connector (connector.go) for each address
// at which the peer may be. A connector makes connections (connection.go), and the session keeps one of
// them.

// session is the state of one configured peer, which lasts across connections. The lock of Embedded
// guards it.
type session struct {
	peer config.Peer
	// discovered is the address from which an unnumbered peer has sent a router advertisement.
	discovered netip.Addr
	// locations has one entry for each address at which the peer may be.
	locations []location
	// locateErr says why the locations could not be refreshed.
	locateErr error
	// vrfShadowsExposed is set if a route in the peer's VRF takes the packets for the exposed addresses.
	vrfShadowsExposed bool

	connectors []*connector
	// conn is the connection that is in the state Established or OpenConfirm, or nil.
	conn *connection
	// peerRestarting is set if the last connection ended in what may be a graceful restart of the peer.
	peerRestarting bool

	ribIn adjRIBIn
	// recursive has the next hops of a multihop peer's routes.
	recursive map[netip.Addr]*recursiveNextHop
	// logged is the status that logChange last saw.
	logged PeerStatus
}

// established returns the session's connection if it is established, and otherwise nil.
func (sess *session) established() *connection {
	if sess.conn == nil || sess.conn.establishedAt.IsZero() {
		return nil
	}
	return sess.conn
}

// addConnection makes a new connection that of the session. If the session has one already, one of
// the two is ended (RFC 4271, section 6.8).
func (sess *session) addConnection(next *connection) {
	existing := sess.conn
	switch {
	case existing == nil:
		sess.conn = next
	case sess.established() != nil:
		// The peer may have restarted unnoticed. Its kernel then answers a KEEPALIVE with a reset, which
		// frees the session for the peer's next attempt.
		existing.pending.keepalive = true
		existing.wakeSender.Send()
		next.end(bgp.Collision)
	case winsCollision(next, existing):
		existing.end(bgp.Collision)
		sess.conn = next
	default:
		next.end(bgp.Collision)
	}
}

// winsCollision reports whether next replaces a connection that is not yet established. If both ends
// have dialled between the same addresses, the connection stays that the higher router ID has dialled.
// Otherwise the existing one stays.
func winsCollision(next, existing *connection) bool {
	bothDialled := next.connector == existing.connector && next.outgoing != existing.outgoing
	ownIDIsHigher := next.Peer.RouterID.Less(next.Local.RouterID)
	return bothDialled && next.outgoing == ownIDIsHigher
}

// connectionEstablished is called when a connection has reached the state Established.
func (sess *session) connectionEstablished(conn *connection) {
	if sess.conn != conn {
		return
	}
	conn.establishedAt = time.Now()
	conn.wakeSender.Send()
	for _, c := range sess.connectors {
		c.connErr = nil
	}
	// No end-of-RIB marker will come for a family that the session does not carry.
	for _, family := range bgp.Families {
		if !*conn.Peer.Accepts.Of(family) {
			sess.ribIn.dropStale(family)
		}
	}
}

// connectionEnded is called when a connection has ended. If the peer may be restarting gracefully, its
// routes are kept as stale. A NOTIFICATION rules that out, unless it only resolved a collision.
func (sess *session) connectionEnded(conn *connection, cause error) {
	if sess.conn != conn {
		return
	}
	if sess.established() != nil {
		staleTime := conn.Peer.RestartTime
		_, notified := errors.AsType[*bgp.Notification](cause)
		if notified && !errors.Is(cause, bgp.Collision) {
			staleTime = noStaleTime
		}
		sess.ribIn.markStale(time.Now(), staleTime)
		sess.peerRestarting = staleTime != noStaleTime
	}
	sess.conn = nil
	conn.connector.connErr = withoutLocalPort(cause)
}

// bfdChanged records the BFD state of a connector, and drops the peer's routes if the path has failed.
func (sess *session) bfdChanged(c *connector, event bfd.Event) {
	c.bfdState = event.State
	if !event.Failed {
		return
	}
	conn := sess.established()
	switch {
	case conn != nil && conn.connector == c:
		conn.end(bgp.BFDDown)
		sess.connectionEnded(conn, bgp.BFDDown)
	case conn == nil && event.ControlPlaneIndependent:
		// While the peer restarts, a failure of BFD proves a failure of the path only if the peer's BFD does
		// not stop with its control plane (RFC 5882, section 4.3.2).
		sess.ribIn.markStale(time.Now(), noStaleTime)
	}
}

// handleMessage acts on a message that has arrived on a connection.
func (sess *session) handleMessage(conn *connection, message bgp.Message) {
	if sess.conn != conn {
		return
	}
	sess.importUpdate(conn, message)
	if message.EndOfRIB.IsValid() {
		sess.ribIn.dropStale(message.EndOfRIB)
	}
	if message.Refresh.IsValid() {
		*conn.pending.resend.Of(message.Refresh) = true
		conn.wakeSender.Send()
	}
}

// communities returns the communities that every route to this peer gets.
func (sess *session) communities() state.Attributes {
	communities := config.RouteCommunities{
		Communities:      sess.peer.Communities,
		LargeCommunities: sess.peer.LargeCommunities,
	}
	return communities.Attributes()
}

// reconfigure replaces the peer's settings, and reports whether they need a new connection.
func (sess *session) reconfigure(peer config.Peer) (needsNewConnection bool) {
	old := sess.peer
	sess.peer = peer
	needsNewConnection = !sameConnection(old, peer)
	if slices.Equal(old.Import, peer.Import) {
		return needsNewConnection
	}

	// Routes that the old import filter rejected were not stored, so the peer has to send its routes
	// again. Without route refresh, it does that only on a new connection.
	sess.ribIn.filter(sess.imports)
	conn := sess.established()
	if conn == nil {
		return needsNewConnection
	}
	conn.pending.requestRefresh = true
	return needsNewConnection || !conn.Peer.RouteRefresh
}

// expireStale drops the stale routes whose time is up.
func (sess *session) expireStale(now time.Time) {
	// A peer without graceful restart need not send an end-of-RIB marker. It is taken to have sent all
	// its routes after this time.
	const initialUpdateTime = 5 * time.Second
	conn := sess.established()
	if conn != nil && !conn.Peer.GracefulRestart && now.Sub(conn.establishedAt) > initialUpdateTime {
		for _, family := range bgp.Families {
			sess.ribIn.dropStale(family)
		}
	}
	sess.ribIn.expireStale(now)
}
