package speaker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"ovn-bgp-agent/pkg/speaker/bgp"
	"ovn-bgp-agent/pkg/task"
)

// This file chooses between two connections with the same peer. There are two when both ends dial at the
// same time (RFC 4271, section 6.8), or when the peer has restarted unnoticed (RFC 4724, section 4.2).
//
// The choice should be made before our first KEEPALIVE, which establishes a connection at the peer. Once
// it has done so, the peer takes a Cease for a failure, and a further connection for another restart of
// this speaker. Either way it drops the routes that it has kept for us.

// errPeerRestarted ends a connection without a NOTIFICATION, in favour of a newer one from the peer.
var errPeerRestarted = errors.New("the peer has restarted, and has opened a new connection")

// compete makes a connection that of the session, or ends it. It returns when the connection has ended,
// or may send its first KEEPALIVE. It runs without the speaker's lock.
func (c *connection) compete(ctx context.Context) {
	sess := c.connector.session

	// If another connection has sent its KEEPALIVE, the peer's answer shows which one the peer keeps.
	c.connector.waitBriefly(ctx, func() bool { return !sess.awaitsKeepalive() })
	c.connector.withLock(func() {
		c.connector.opening--
		sess.addConnection(c)
	})

	c.connector.waitBriefly(ctx, func() bool { return !sess.isOpening() })
	c.connector.withLock(func() { c.confirmed = true })
}

// waitBriefly returns when done reports true, when ctx ends, or after longer than a sound peer needs to
// answer. It calls done under the speaker's lock. It polls, because collisions are rare and short.
func (c *connector) waitBriefly(ctx context.Context, done func() bool) {
	const (
		limit = time.Second
		pause = 5 * time.Millisecond
	)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for !c.holds(done) {
		if !task.Sleep(ctx, pause) {
			return
		}
	}
}

// awaitsKeepalive reports whether only the peer's KEEPALIVE is missing to establish the session.
func (sess *session) awaitsKeepalive() bool {
	return sess.conn != nil && sess.conn.confirmed && sess.established() == nil
}

// isOpening reports whether a connection is on its way that has not yet been given to addConnection.
func (sess *session) isOpening() bool {
	return slices.ContainsFunc(sess.connectors, func(c *connector) bool { return c.opening > 0 })
}

// addConnection makes a new connection that of the session. If the session has one already, one of the
// two is ended, now or when the peer's KEEPALIVE arrives.
func (sess *session) addConnection(next *connection) {
	for _, c := range sess.connectors {
		c.abortDial()
	}

	existing := sess.conn
	switch {
	case existing == nil:
		sess.conn = next
	case sess.established() != nil && mayFollowRestart(next, existing):
		if sess.challenger != nil {
			sess.challenger.end(bgp.Collision)
		}
		sess.challenger = next
	case sess.established() != nil:
		// The peer may have restarted all the same. Its kernel then answers a KEEPALIVE with a reset, which
		// frees the session for the peer's next attempt.
		existing.wakeProbe.Send()
		next.end(bgp.Collision)
	case winsCollision(next, existing):
		existing.end(bgp.Collision)
		sess.conn = next
	default:
		next.end(bgp.Collision)
	}
}

// mayFollowRestart reports whether next may come from a peer that has restarted gracefully since the
// other connection was established.
func mayFollowRestart(next, established *connection) bool {
	return established.Peer.GracefulRestart && !next.outgoing && next.startedAt.After(established.establishedAt)
}

// winsCollision reports whether next replaces a connection that is not yet established.
func winsCollision(next, existing *connection) bool {
	switch {
	case next.connector != existing.connector:
		return false
	case next.outgoing == existing.outgoing:
		return true // An end that dials again has given up its earlier connection.
	}
	// The connection stays that the higher router ID has dialled, or else the higher AS (RFC 6286).
	order := cmp.Or(next.Local.RouterID.Compare(next.Peer.RouterID), cmp.Compare(next.Local.AS, next.Peer.AS))
	return next.outgoing == (order > 0)
}

// acceptChallenger is called when the peer has sent its KEEPALIVE on the challenger. So the peer no longer
// has the earlier connection.
func (sess *session) acceptChallenger() {
	if old := sess.conn; old != nil {
		old.end(errPeerRestarted)
		sess.connectionEnded(old, errPeerRestarted)
	}
	sess.conn = sess.challenger
	sess.challenger = nil
}
