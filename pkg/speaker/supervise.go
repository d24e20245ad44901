package speaker

import (
	"context"
	"slices"
	"time"

	"ovn-bgp-agent/pkg/task"
)

// This file starts and stops the connectors. A location (locate.go) is one address at which a peer may
// be, and a connector (connector.go) dials that address and accepts connections from it.

// firstAnnounceTimeout is how long after the start the sessions wait for the first Announce.
//
// They wait because no end-of-RIB marker can be sent before that Announce, and a peer drops the stale
// routes that it has kept for us if a session ends again before the marker. They must not wait for ever,
// because the agent may need the peers' routes to reach OVN.
const firstAnnounceTimeout = 3 * time.Second

// relocateInterval is the longest time between two calls of locatePeers. Events of the kernel bring it
// about at once (hostwatch.go). The interval is for the few changes that have none, such as of a sysctl.
const relocateInterval = 5 * time.Second

// supervise is the speaker's own goroutine. It keeps a connector for each location of each peer, expires
// stale routes, and publishes what has changed. It takes the lock itself.
func (s *Embedded) supervise(ctx context.Context) {
	var stopWatching func()
	var nextRound <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-nextRound:
		}
		s.mu.Lock()
		started := s.started
		if started {
			now := time.Now()
			s.superviseOnce(now)
			nextRound = time.After(time.Until(s.nextDeadline(now)))
		}
		s.mu.Unlock()

		if started && stopWatching == nil {
			stopWatching = task.Start(func(ctx context.Context) { s.host.run(ctx, s.wake.Send) })
			defer stopWatching()
		}
	}
}

func (s *Embedded) superviseOnce(now time.Time) {
	connectionChanged := func(sess *session) bool { return sess.link.locatedFor != sess.connectorInUse() }
	changed := s.host.hasChanged() || slices.ContainsFunc(s.sessions, connectionChanged)
	if changed || now.Sub(s.lastLocated) >= relocateInterval {
		s.lastLocated = now
		s.locatePeers()
	}
	mayConnect := s.exposed != nil || now.After(s.connectDeadline)
	for _, sess := range s.sessions {
		sess.dropReplacedPeer()
		if mayConnect {
			s.syncConnectors(sess)
		}
		if sess.locateErr != nil {
			sess.holdDialling(now)
		} else if sess.established() != nil {
			sess.link.disrupted = false
		}
		sess.ribIn.expireStale(now)
	}
	s.expireInherited(now)
	s.publish()
}

// nextDeadline is when supervise must run again if nothing wakes it. now is when its last round began.
func (s *Embedded) nextDeadline(now time.Time) time.Time {
	deadlines := []time.Time{s.connectDeadline, s.inheritDeadline}
	for _, sess := range s.sessions {
		deadlines = append(deadlines, sess.ribIn.staleDeadline.V4, sess.ribIn.staleDeadline.V6)
	}
	next := s.lastLocated.Add(relocateInterval)
	for _, deadline := range deadlines {
		if !deadline.Before(now) && deadline.Before(next) {
			next = deadline
		}
	}
	return next
}

// locateSoon has supervise call locatePeers without waiting for an event.
func (s *Embedded) locateSoon() {
	s.lastLocated = time.Time{}
	s.wake.Send()
}

// locatePeers reads from the kernel how each peer is reached. A peer that is out of reach keeps its last
// locations, for as long as their device exists.
func (s *Embedded) locatePeers() {
	failed := s.host.beginRound()
	defer s.host.endRound()
	for _, sess := range s.sessions {
		sess.vrfShadowsExposed = s.vrfShadowsExposed(sess.peer)
		s.locatePeer(sess, failed)
	}
}

// syncConnectors gives a session one connector for each of its locations. A connector whose location is
// gone is stopped, unless it has the session's connection.
func (s *Embedded) syncConnectors(sess *session) {
	isObsolete := func(c *connector) bool {
		at, _ := sess.findLocation(c.endpoints)
		return c != sess.connectorInUse() && at.endpoints != c.endpoints
	}
	if slices.ContainsFunc(sess.connectors, isObsolete) {
		sess.closeSevered()
		s.stopConnectors(sess, errSuspended, isObsolete)
	}

	settings := s.localSettings()
	if !settings.routerID.IsValid() {
		return
	}
	for _, at := range sess.locations {
		running := slices.ContainsFunc(sess.connectors, func(c *connector) bool { return c.remote == at.remote })
		if !running {
			sess.connectors = append(sess.connectors, s.startConnector(sess, at.endpoints, settings))
		}
	}
}

// stopConnectors stops the chosen connectors of a session, and does not wait for them to end. Their
// connections end with cause.
func (s *Embedded) stopConnectors(sess *session, cause error, chosen func(*connector) bool) {
	sess.connectors = slices.DeleteFunc(sess.connectors, func(c *connector) bool {
		if !chosen(c) {
			return false
		}
		c.stopped = true
		c.stop(cause)
		s.stopping = append(s.stopping, c.done)
		return true
	})
}

func (s *Embedded) stopAllConnectors(sess *session, cause error) {
	s.stopConnectors(sess, cause, func(*connector) bool { return true })
}

// suspend ends a session's connection as a graceful restart would, so that each end keeps the other's
// routes. Unless the speaker is closed, supervise then starts new connectors.
func (s *Embedded) suspend(sess *session) { s.endConnections(sess, errSuspended) }

// endConnections stops a session's connectors with a cause, and keeps the peer's routes as stale.
func (s *Embedded) endConnections(sess *session, cause error) {
	sess.closeSevered()
	sess.interrupt(s.localSettings().ownStaleTime(), time.Now())
	s.stopAllConnectors(sess, cause)
}

// stillStopping returns the done channels of the stopped connectors that have not ended yet.
func (s *Embedded) stillStopping() []chan struct{} {
	s.stopping = slices.DeleteFunc(s.stopping, isClosed)
	return slices.Clone(s.stopping)
}

func isClosed(done chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
