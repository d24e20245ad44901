package speaker

import (
	"net/netip"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

// This file handles the learned routes that the previous process has left in the kernel. They are the
// stale routes of a graceful restart, except that the kernel does not say which peer each came from.

// inheritance has the learned routes of the previous process, while any of their hops is kept.
type inheritance struct {
	routes prefixMap[kernelRoute]
	// kept has the hops that have not expired, each with whether it is usable.
	kept map[familyHop]bool
}

// inheritanceOf returns the inheritance of a table. routes has the same routes as the table.
func inheritanceOf(table state.LearnedTable, routes prefixMap[kernelRoute]) inheritance {
	in := inheritance{routes: routes.clone(), kept: map[familyHop]bool{}}
	for _, group := range table.Routes {
		families := map[state.Family]bool{}
		for to := range group.To.All {
			families[familyOf(to)] = true
		}
		for family := range families {
			for _, hop := range group.Hops {
				in.kept[familyHop{Hop: hop, family: family}] = false
			}
		}
	}
	return in
}

// appendHops adds to a list the usable hops of the inherited route to a prefix.
func (in *inheritance) appendHops(hops []state.Hop, prefix netip.Prefix) []state.Hop {
	route, _ := in.routes.get(prefix)
	for hop := range route.hops {
		if in.kept[familyHop{Hop: hop, family: familyOf(prefix)}] {
			hops = append(hops, hop)
		}
	}
	return hops
}

// reviewInherited drops an inherited hop once every peer that it may have come from has sent its
// end-of-RIB marker, or has run out of time. It notes which of the others are usable.
func (s *Embedded) reviewInherited() {
	for hop, wasUsable := range s.inherited.kept {
		awaited := func(sess *session) bool { return sess.ribIn.awaitsEndOfRIB(hop.family.Default().Addr()) }
		keep := slices.ContainsFunc(s.possibleSources(hop.Hop), awaited)
		usable := keep && s.canUseInherited(hop)
		if usable != wasUsable {
			s.dirty.everything = true
		}
		if keep {
			s.inherited.kept[hop] = usable
		} else {
			delete(s.inherited.kept, hop)
		}
	}
	if len(s.inherited.kept) == 0 {
		s.inherited = inheritance{}
	}
}

// expireInherited drops all inherited hops when their time is up. A peer that keeps restarting before its
// end-of-RIB marker would otherwise keep them for ever.
func (s *Embedded) expireInherited(now time.Time) {
	if len(s.inherited.kept) > 0 && now.After(s.inheritDeadline) {
		s.inherited = inheritance{}
		s.dirty.everything = true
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
