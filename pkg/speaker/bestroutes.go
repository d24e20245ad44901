package speaker

import (
	"iter"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// This file is BGP's decision process: it chooses, among the usable paths of all peers, the hops of the route
// to a prefix. The choice is not stored. install.go asks for it, for the prefixes that are dirty.

// maxDirty is the most prefixes that a dirtySet lists.
const maxDirty = 4096

// dirtySet has prefixes whose route must be chosen anew. Its size is bounded, however many routes change.
type dirtySet struct {
	// listed may have a prefix more than once.
	listed []netip.Prefix
	// everything is set if there are more than are listed, so that every prefix must be looked at.
	everything bool
}

func (d *dirtySet) isEmpty() bool { return len(d.listed) == 0 && !d.everything }

func (d *dirtySet) add(prefix netip.Prefix) {
	if len(d.listed) < maxDirty {
		d.listed = append(d.listed, prefix)
	} else {
		d.everything = true
	}
}

func (d *dirtySet) addAll(prefixes iter.Seq[netip.Prefix]) {
	for prefix := range prefixes {
		d.add(prefix)
		if d.everything {
			return
		}
	}
}

// takeFrom adds the prefixes of another set, and empties that set.
func (d *dirtySet) takeFrom(other *dirtySet) {
	d.addAll(slices.Values(other.listed))
	d.everything = d.everything || other.everything
	*other = dirtySet{}
}

// markAllDirty has the route chosen anew for each prefix to which a session has a path, or has just had one.
func (s *Embedded) markAllDirty(sess *session) {
	s.nextHopsStale = true // The session's routes may have led to next hops of others.
	s.dirty.takeFrom(&sess.ribIn.dirty)
	for _, table := range sess.ribIn.tables() {
		s.dirty.addAll(table.paths.prefixes)
	}
}

// hopsTo returns the sorted hops that the route to a prefix is to have. It reuses the memory of buffer.
func (s *Embedded) hopsTo(prefix netip.Prefix, buffer []state.Hop) []state.Hop {
	// Inherited hops always stay in. The kernel has no record of their attributes, but they were the
	// best that the previous process had.
	hops := s.inherited.appendHops(bestHops(s.sessions, prefix, buffer), prefix)
	slices.SortFunc(hops, state.Hop.Compare)
	return slices.Compact(hops)
}

// bestHops returns the hops of the best usable path to a prefix, and of all that are as good (ECMP). It
// reuses the memory of buffer.
func bestHops(sessions []*session, prefix netip.Prefix, buffer []state.Hop) []state.Hop {
	var best path
	hops := buffer[:0]
	for _, sess := range sessions {
		p, found := sess.ribIn.pathTo(prefix)
		if !found {
			continue
		}
		pathHops := sess.nextHops.resolved[p.nextHop].hops
		if len(pathHops) == 0 {
			continue // The path's next hop cannot be used.
		}

		order := p.compare(best)
		if len(hops) == 0 || order < 0 {
			best = p
			hops = append(hops[:0], pathHops...)
		} else if order == 0 {
			hops = append(hops, pathHops...)
		}
	}
	return hops
}

func familyOf(prefix netip.Prefix) state.Family { return state.FamilyOf(prefix.Addr()) }

// covering yields the prefixes that contain an address, the longest first.
func covering(addr netip.Addr) iter.Seq[netip.Prefix] {
	return func(yield func(netip.Prefix) bool) {
		for bits := addr.BitLen(); bits >= 0; bits-- {
			if !yield(netip.PrefixFrom(addr, bits).Masked()) {
				return
			}
		}
	}
}
