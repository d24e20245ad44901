package speaker

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// This file handles the learned routes that the previous process has left in the kernel. They are the
// stale routes of a graceful restart, except that the kernel does not say which peer each came from.

// inherit puts the routes of the previous process to use.
func (s *Embedded) inherit(routes []state.LearnedRoute) {
	s.inherited = map[netip.Prefix][]state.Hop{}
	for _, r := range routes {
		s.inherited[r.To] = slices.Clone(r.Hops)
		s.dirty = append(s.dirty, r.To)
	}
}

// expireInherited drops an inherited hop once every peer that it may have come from has sent its
// end-of-RIB marker, or has run out of time.
func (s *Embedded) expireInherited() {
	for prefix, hops := range s.inherited {
		awaited := func(sess *session) bool { return sess.ribIn.awaitsEndOfRIB(prefix.Addr()) }
		kept := slices.DeleteFunc(hops, func(hop state.Hop) bool {
			return !slices.ContainsFunc(s.possibleSources(hop), awaited)
		})
		if len(kept) < len(hops) {
			s.inherited[prefix] = kept
			s.dirty = append(s.dirty, prefix)
		}
		if len(kept) == 0 {
			delete(s.inherited, prefix)
		}
	}
	if len(s.inherited) == 0 {
		s.inherited = nil // An emptied map is as slow to iterate as a full one.
	}
}

// possibleSources returns the sessions from which a hop in the kernel may have come. That is the peer
// at the hop's gateway, or else the peers on the hop's device, or else all peers. A multihop peer is
// always included, since its next hop may resolve to any hop.
func (s *Embedded) possibleSources(hop state.Hop) []*session {
	isOnDevice := func(at location) bool { return at.device == hop.Device }
	isAtGateway := func(at location) bool { return isOnDevice(at) && at.remote.Addr() == hop.Gateway }
	isMultihop := func(at location) bool { return !at.onLink }

	var atGateway, onDevice, multihop []*session
	for _, sess := range s.sessions {
		switch {
		case slices.ContainsFunc(sess.locations, isAtGateway):
			atGateway = append(atGateway, sess)
		case sess.peer.Interface == hop.Device || slices.ContainsFunc(sess.locations, isOnDevice):
			onDevice = append(onDevice, sess)
		case slices.ContainsFunc(sess.locations, isMultihop):
			multihop = append(multihop, sess)
		}
	}

	switch {
	case atGateway != nil:
		return append(atGateway, multihop...)
	case onDevice != nil:
		return append(onDevice, multihop...)
	}
	return s.sessions
}
