package speaker

import (
	"net/netip"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/speaker/bfd"
	"ovn-bgp-agent/pkg/speaker/bgp"
)

// This file handles the events of one peer. A session has a connector (connector.go) for each address
// at which the peer may be. A connector makes connections (connection.go), and the session keeps one of
// them (collision.go).

// session is the state of one configured peer, which lasts across connections. The lock of Embedded
// guards it.
type session struct {
	peer config.Peer
	// discovered is the address from which an unnumbered peer has sent a router advertisement.
	discovered netip.Addr
	// locations has one entry for each address at which the peer may be.
	locations []location
	// locateErr says why the peer is out of reach, and the locations may be out of date.
	locateErr error
	link      sessionLink
	// vrfShadowsExposed is set if a route in the peer's VRF takes the packets for the exposed addresses.
	vrfShadowsExposed bool

	connectors []*connector
	// conn is the connection that is in the state Established or OpenConfirm, or nil.
	conn *connection
	// challenger is a newer connection that replaces the established one if the peer confirms it, or nil.
	challenger *connection
	restart    restartState
	// longOpen is set if the peer's last OPEN message had the long form. Our next one then has it too.
	longOpen bool
	// refusal is the last notification that kept the session down, until the session is established again.
	refusal error
	// malformed counts the UPDATE messages whose routes were treated as withdrawn (RFC 7606).
	malformed uint64

	ribIn    adjRIBIn
	nextHops nextHopTable
	// overLimit is the connection on which routes were refused because the peer has too many, or nil.
	overLimit *connection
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

// connectionEstablished is called when a connection has reached the state Established.
func (sess *session) connectionEstablished(conn *connection) {
	if sess.challenger == conn {
		sess.acceptChallenger()
	}
	if sess.conn != conn {
		return
	}
	conn.establishedAt = time.Now()
	conn.wakeSender.Send()
	sess.refusal = nil
	for _, c := range sess.connectors {
		c.connErr = nil
		c.schedule.refused = false
	}
	sess.reviewStaleRoutes(conn.Peer, conn.establishedAt)
}

// connectionEnded is called when a connection has ended, whether or not it was that of the session.
func (sess *session) connectionEnded(conn *connection, cause error) {
	now := time.Now()
	if sess.challenger == conn {
		sess.challenger = nil
		if sess.conn == nil {
			sess.scheduleAfter(conn.connector, cause, now)
		}
	}
	if sess.conn != conn {
		return
	}

	if sess.established() != nil {
		sess.keepOrDropRoutes(conn, cause, now)
		if now.Sub(conn.establishedAt) >= stableTime {
			for _, c := range sess.connectors {
				c.schedule = dialSchedule{}
			}
		}
	}
	sess.conn = nil
	sess.scheduleAfter(conn.connector, cause, now)
}

// bfdChanged records the BFD state of a connector, and drops the peer's routes if the path has failed.
func (sess *session) bfdChanged(c *connector, event bfd.Event) {
	c.bfdState = event.State
	if event.State == bfd.Up && !c.schedule.refused {
		c.dialNow() // The path is back, and FRR has refused the session until now.
	}
	if !event.Failed {
		return
	}
	conn := sess.established()
	switch {
	case conn != nil && conn.connector == c && event.SaidByPeer && time.Since(conn.establishedAt) < bfdRenewalWindow:
		sess.awaitBFDRenewal(conn)
	case conn != nil && conn.connector == c:
		sess.endForBFD(conn)
	case conn == nil && event.ControlPlaneIndependent:
		// While the peer restarts, a failure of BFD proves a failure of the path only if the peer's BFD does
		// not stop with its control plane (RFC 5882, section 4.3.2).
		sess.ribIn.markStale(time.Now(), noStaleTime)
	}
}

// FRR may replace its BFD session just after BGP has come up. It then says Down once, and starts anew about a
// second later.
const (
	bfdRenewalWindow = time.Second
	bfdRenewalTime   = 3 * time.Second
)

// awaitBFDRenewal ends a connection unless its BFD session comes up again in time.
func (sess *session) awaitBFDRenewal(conn *connection) {
	c := conn.connector
	time.AfterFunc(bfdRenewalTime, func() {
		c.withLock(func() {
			if sess.conn == conn && c.bfdState != bfd.Up {
				sess.endForBFD(conn)
			}
		})
	})
}

func (sess *session) endForBFD(conn *connection) {
	conn.end(bgp.BFDDown)
	sess.connectionEnded(conn, bgp.BFDDown)
}

// handleMessage acts on a message that has arrived on a connection.
func (sess *session) handleMessage(conn *connection, message bgp.Message) {
	if sess.conn != conn {
		return
	}
	if message.Malformed != nil {
		sess.malformed++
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

// reconfigure replaces the peer's settings, and reports whether its import filter needs a new connection.
func (sess *session) reconfigure(peer config.Peer) (needsNewConnection bool) {
	old := sess.peer
	sess.peer = peer
	if sameImports(old.Import, peer.Import) {
		return false
	}

	// Routes that the old import filter rejected were not stored, so the peer has to send its routes
	// again. Without route refresh, it does that only on a new connection.
	sess.ribIn.filter(sess.imports)
	conn := sess.established()
	if conn == nil {
		return false
	}
	conn.pending.requestRefresh = true
	return !conn.Peer.RouteRefresh
}
