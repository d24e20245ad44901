package speaker

import (
	"cmp"
	"slices"
	"time"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/speaker/bgp"
)

// This file applies a reloaded configuration to the sessions. It goes by what the settings come to, and not
// by how they are written.

// Reconfigure applies new options, except Log and Changed. A session whose settings come to the same goes
// on undisturbed. A peer that is no longer configured is told to drop our routes. After an error,
// nothing has changed.
func (s *Embedded) Reconfigure(opts Options) error {
	if err := opts.check(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return ErrClosed
	}

	oldLocal := s.localSettings()
	oldSessions := s.sessions
	s.opts = opts
	s.updateHostRoutes()
	localChanged := s.localSettings() != oldLocal

	s.sessions = make([]*session, len(opts.Peers))
	if opts.AS == oldLocal.as {
		s.keepSessions(oldSessions, func(sess *session, peer config.Peer) bool { return sameAddress(sess.peer, peer) })
		s.keepSessions(oldSessions, s.isSameNeighbour)
	}
	for i, peer := range opts.Peers {
		if s.sessions[i] == nil {
			s.sessions[i] = &session{peer: peer}
		} else {
			s.reconfigureSession(s.sessions[i], peer, localChanged)
		}
	}

	for _, old := range oldSessions {
		if !slices.Contains(s.sessions, old) {
			s.removeSession(old)
		}
	}
	if s.started {
		s.locatePeers()
	}
	s.publish()
	return nil
}

// keepSessions gives each configured peer that has no session yet one of the old ones that matches it.
func (s *Embedded) keepSessions(old []*session, matches func(*session, config.Peer) bool) {
	for i, peer := range s.opts.Peers {
		for _, sess := range old {
			bothFree := s.sessions[i] == nil && !slices.Contains(s.sessions, sess)
			if bothFree && sess.isWithAS(peer.RemoteAS, s.opts.AS) && matches(sess, peer) {
				s.sessions[i] = sess
			}
		}
	}
}

// isWithAS reports whether a session's peer may be in remoteAS, in which zero stands for any AS but ownAS.
func (sess *session) isWithAS(remoteAS, ownAS uint32) bool {
	known := sess.peer.RemoteAS
	if sess.conn != nil {
		known = sess.conn.Peer.AS
	}
	if known == 0 || remoteAS == 0 {
		return known != ownAS && remoteAS != ownAS
	}
	return known == remoteAS
}

// isSameNeighbour reports whether the settings name a session's peer in other words, such as by its
// address in place of its link.
func (s *Embedded) isSameNeighbour(sess *session, peer config.Peer) bool {
	if peer.Interface != "" && peer.Interface == sess.peer.Interface && !peer.Address.IsValid() {
		return true
	}
	locations, _ := s.host.locate(peer, sess.discovered, nil) // A peer that cannot be located matches nothing.
	return slices.ContainsFunc(locations, func(a location) bool {
		return slices.ContainsFunc(sess.locations, func(b location) bool {
			return a.remote.Addr() == b.remote.Addr() && a.linkIndex == b.linkIndex && a.vrfIndex == b.vrfIndex
		})
	})
}

func (s *Embedded) reconfigureSession(sess *session, peer config.Peer, localChanged bool) {
	old := sess.peer
	keepsAddresses := s.keepsAddresses(sess, peer)
	needsNewConnection := sess.reconfigure(peer) || !sameConnection(old, peer, s.opts.AS)
	switch {
	case !keepsAddresses:
		// For the peer, the next connection is another session. Nothing would refresh what it kept of this one.
		s.endConnections(sess, bgp.Deconfigured)
	case needsNewConnection || localChanged:
		s.suspend(sess)
	case old.RemoteAS != peer.RemoteAS:
		sess.tryAtOnce() // The old number may be why the session is down.
	}
	if sess.conn == nil && !sameEnds(old, peer) {
		sess.locations = nil // They must not outlast a failure to locate the peer anew.
	}
}

func sameEnds(a, b config.Peer) bool { return sameAddress(a, b) && a.LocalAddress == b.LocalAddress }

// keepsAddresses reports whether new settings would have the session's connection between the same two
// addresses.
func (s *Embedded) keepsAddresses(sess *session, peer config.Peer) bool {
	c := sess.connectorInUse()
	if c == nil || sameEnds(sess.peer, peer) {
		return true
	}
	if peer.LocalAddress.IsValid() {
		return peer.LocalAddress == c.local && peer.Address.Addr() == c.remote.Addr()
	}

	inUse := c
	if sess.peer.LocalAddress.IsValid() {
		inUse = nil // The choice is the kernel's again.
	}
	locations, err := s.host.locate(peer, c.remote.Addr(), inUse)
	return err != nil || slices.ContainsFunc(locations, func(at location) bool {
		return at.local == c.local && at.remote.Addr() == c.remote.Addr()
	})
}

// sameConnection compares the settings of a peer that cannot change without a new connection.
func sameConnection(a, b config.Peer, ownAS uint32) bool {
	keepalive := func(p config.Peer) time.Duration { return cmp.Or(p.KeepaliveTime, p.HoldTime/3) }
	return a.Interface == b.Interface &&
		a.Address.Port() == b.Address.Port() &&
		socketOptions(a, ownAS) == socketOptions(b, ownAS) &&
		a.Passive == b.Passive &&
		a.HoldTime == b.HoldTime &&
		keepalive(a) == keepalive(b) &&
		a.BFD == b.BFD
}

// sameImports reports whether two import filters have the same entries, in any order.
func sameImports(a, b []config.PrefixRange) bool {
	includes := func(all, some []config.PrefixRange) bool {
		return !slices.ContainsFunc(some, func(r config.PrefixRange) bool { return !slices.Contains(all, r) })
	}
	return includes(a, b) && includes(b, a)
}

// removeSession tells a peer to drop our routes, and drops the routes of that peer.
func (s *Embedded) removeSession(removed *session) {
	s.stopAllConnectors(removed, bgp.Deconfigured)
	s.markAllDirty(removed)
}
