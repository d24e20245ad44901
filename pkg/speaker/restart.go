package speaker

import (
	"errors"
	"time"

	"ovn-bgp-agent/pkg/speaker/bgp"
)

// This file decides how long a peer's routes outlast the connection that has brought them. That is the
// graceful restart of RFC 4724. The routes are stale meanwhile, and are used like any others.

const (
	// stalePathTime is how long a peer that is back from a restart may take to send its end-of-RIB
	// marker. It is FRR's default.
	stalePathTime = 6 * time.Minute
	// initialUpdateTime is how long a peer without graceful restart is given to send all its routes,
	// since it need not send that marker.
	initialUpdateTime = 5 * time.Second
)

// restartState says which end of a session has restarted.
type restartState struct {
	// peerAway is set from the start of what may be a restart of the peer, until the peer is back.
	peerAway bool
	// fromPeerRestart has the families whose stale routes were left by a restart of the peer. Stale routes
	// of other families were left by this speaker, when it restarted or interrupted the session.
	fromPeerRestart bgp.PerFamily[bool]
	// ownOver is set once the session has been established since this speaker last restarted.
	ownOver bool
}

// keepOrDropRoutes is called when the established connection has ended.
func (sess *session) keepOrDropRoutes(conn *connection, cause error, now time.Time) {
	_, notified := errors.AsType[*bgp.Notification](cause)
	switch {
	case errors.Is(cause, bgp.Collision):
		// Neither end has restarted or failed, and the next connection follows at once.
		sess.ribIn.markStale(now, conn.connector.settings.ownStaleTime())
	case notified:
		sess.ribIn.markStale(now, noStaleTime)
	default:
		sess.peerRestarts(conn.Peer.RestartTime, now)
	}
}

// peerRestarts keeps the peer's routes for its restart time. A family without such a time loses them.
func (sess *session) peerRestarts(restartTime bgp.PerFamily[time.Duration], now time.Time) {
	for _, family := range bgp.Families {
		// What is still stale from the peer's last restart does not survive another (RFC 4724, section 4.2).
		if *sess.restart.fromPeerRestart.Of(family) {
			sess.ribIn.dropStale(family)
		}
		*sess.ribIn.staleDeadline.Of(family) = time.Time{}
		*sess.restart.fromPeerRestart.Of(family) = true
	}
	sess.ribIn.markStale(now, restartTime)
	sess.restart.peerAway = true
}

// reviewStaleRoutes is called when a connection has been established. It drops the stale routes that
// the peer cannot forward for, and sets the time for which the others wait for its end-of-RIB marker.
func (sess *session) reviewStaleRoutes(peer bgp.Peer, now time.Time) {
	for _, family := range bgp.Families {
		if !sess.ribIn.awaitsEndOfRIB(family) {
			continue
		}
		deadline := sess.ribIn.staleDeadline.Of(family)
		switch {
		case !*peer.Accepts.Of(family):
			sess.ribIn.dropStale(family)
		case sess.restart.peerAway && !*peer.ForwardingKept.Of(family):
			sess.ribIn.dropStale(family)
		case sess.restart.peerAway:
			*deadline = now.Add(stalePathTime)
		case !peer.GracefulRestart && deadline.Sub(now) > initialUpdateTime:
			*deadline = now.Add(initialUpdateTime)
		}
	}
	sess.restart.peerAway = false
	sess.restart.ownOver = true
}

// interrupt is called when this speaker ends a session's connection as its own restart would.
func (sess *session) interrupt(staleTime bgp.PerFamily[time.Duration], now time.Time) {
	if sess.established() != nil {
		sess.ribIn.markStale(now, staleTime)
		sess.restart = restartState{}
	}
	sess.conn = nil
	sess.challenger = nil
}

// isRestarting returns the Restart State bit for a session's next OPEN message. With that bit, the peer
// does not wait for our end-of-RIB marker before it sends its routes. The bit stays set until the first
// Announce, because the agent may need those routes to get that far.
func (s *Embedded) isRestarting(sess *session) bool {
	return !sess.restart.ownOver || s.exposed == nil
}
