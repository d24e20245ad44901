package speaker

import (
	"maps"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// This file is BGP's decision process: it chooses, among the paths of all peers, the routes that go
// into the kernel. Only the prefixes whose paths have changed are looked at.

// updateBestRoutes brings s.best up to date, and reports whether any route has changed.
func (s *Embedded) updateBestRoutes() (changed bool) {
	s.expireInherited()
	s.resolveRecursiveNextHops()
	dirty := s.takeDirty()
	if len(dirty) == 0 {
		return false
	}

	// The two sorted lists are merged into a new one, since earlier States still refer to s.best.
	rest := s.best
	best := make([]state.LearnedRoute, 0, len(s.best)+len(dirty))
	for _, prefix := range dirty {
		i, found := slices.BinarySearchFunc(rest, prefix, compareToPrefix)
		best = append(best, rest[:i]...)
		rest = rest[i:]

		var oldHops []state.Hop
		if found {
			oldHops = rest[0].Hops
			rest = rest[1:]
		}
		hops := s.hopsTo(prefix)
		if len(hops) > 0 {
			best = append(best, state.LearnedRoute{To: prefix, Hops: hops})
		}
		changed = changed || !slices.Equal(oldHops, hops)
	}
	if changed {
		s.best = append(best, rest...)
	}
	return changed
}

func compareToPrefix(r state.LearnedRoute, prefix netip.Prefix) int { return r.To.Compare(prefix) }

// takeDirty empties the lists of dirty prefixes, and returns the prefixes sorted, each once.
func (s *Embedded) takeDirty() []netip.Prefix {
	dirty := s.dirty
	s.dirty = nil
	for _, sess := range s.sessions {
		dirty = append(dirty, sess.ribIn.dirty...)
		sess.ribIn.dirty = nil
	}
	slices.SortFunc(dirty, netip.Prefix.Compare)
	return slices.Compact(dirty)
}

// markAllDirty has the route chosen anew for each prefix to which a session has a path.
func (s *Embedded) markAllDirty(sess *session) {
	s.dirty = slices.AppendSeq(s.dirty, maps.Keys(sess.ribIn.all()))
}

// hopsTo returns the sorted hops that the route to a prefix is to have.
func (s *Embedded) hopsTo(prefix netip.Prefix) []state.Hop {
	// Inherited hops always stay in. The kernel has no record of their attributes, but they were the
	// best that the previous process had.
	hops := append(bestHops(s.sessions, prefix), s.inherited[prefix]...)
	slices.SortFunc(hops, state.Hop.Compare)
	return slices.Compact(hops)
}

// bestHops returns the hops of the best path to a prefix, and of all paths that are as good (ECMP).
func bestHops(sessions []*session, prefix netip.Prefix) []state.Hop {
	var best path
	var hops []state.Hop
	for _, sess := range sessions {
		p, found := sess.ribIn.pathTo(prefix)
		if !found {
			continue
		}
		pathHops := sess.hopsOf(p)
		if len(pathHops) == 0 {
			continue // The path's next hop cannot be reached.
		}

		order := p.compare(best)
		if len(hops) == 0 || order < 0 {
			best = p
			hops = slices.Clone(pathHops)
		} else if order == 0 {
			hops = append(hops, pathHops...)
		}
	}
	return hops
}
