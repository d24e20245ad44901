package speaker

import (
	"net/netip"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

// Ask implements Speaker. It asks once for the routes that the last run has left.
func (s *Embedded) Ask(q *state.Query) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q.Learned = !s.observed
}

// Need implements Speaker. It also learns the host's addresses, and where the
// unnumbered peers are.
func (s *Embedded) Need(seen state.Observed) (need state.Peering) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.observed {
		s.observed, s.opening = true, time.Now().Add(headStart)
		s.inherit(seen.Learned)
		for _, c := range s.sessions {
			c.learned.interrupt(time.Now(), s.patience())
		}
		s.relocate()
	}
	if !slices.Equal(s.addresses, seen.Underlay.Addresses) {
		s.addresses = seen.Underlay.Addresses
		s.followAddresses()
	}
	for _, c := range s.sessions {
		if c.peer.Interface != "" {
			need.Unnumbered = append(need.Unnumbered, c.peer.Interface)
		}
		if heard := seen.Routers[c.peer.Interface]; heard.IsValid() && heard != c.found {
			c.found = heard
			s.relocate()
		}
	}
	s.publish()
	need.Routes, need.Sources = s.chosen, s.sources()
	return need
}

// choose works out anew the routes to the prefixes that have news, and reports
// whether any differs. Earlier States still hold the list, so it is copied.
func (s *Embedded) choose() (rerouted bool) {
	s.disinherit()
	s.resolve()
	open := s.undecided
	for _, c := range s.sessions {
		open, c.learned.changed = append(open, c.learned.changed...), nil
	}
	if s.undecided = nil; len(open) == 0 {
		return false
	}
	slices.SortFunc(open, netip.Prefix.Compare)
	open = slices.Compact(open)

	rest, chosen := s.chosen, make([]state.LearnedRoute, 0, len(s.chosen)+len(open))
	for _, to := range open {
		i, found := slices.BinarySearchFunc(rest, to, func(r state.LearnedRoute, to netip.Prefix) int { return r.To.Compare(to) })
		chosen, rest = append(chosen, rest[:i]...), rest[i:]
		var before []state.Hop
		if found {
			before, rest = rest[0].Hops, rest[1:]
		}
		// The kernel has no record of how good inherited hops were, only that they were the best.
		hops := sortedHops(append(bestHops(s.sessions, to), s.inherited[to]...))
		if len(hops) > 0 {
			chosen = append(chosen, state.LearnedRoute{To: to, Hops: hops})
		}
		rerouted = rerouted || !slices.Equal(before, hops)
	}
	if rerouted {
		s.chosen = append(chosen, rest...)
	}
	return rerouted
}

func bestHops(sessions []*session, to netip.Prefix) (hops []state.Hop) {
	var best path
	for _, c := range sessions {
		p, offered := c.learned.pathTo(to)
		switch via := c.hopsOf(p); {
		case !offered || len(via) == 0:
		case len(hops) == 0 || p.compare(best) < 0:
			best, hops = p, slices.Clone(via)
		case p.compare(best) == 0:
			hops = append(hops, via...)
		}
	}
	return hops
}

func sortedHops(hops []state.Hop) []state.Hop {
	slices.SortFunc(hops, state.Hop.Compare)
	return slices.Compact(hops)
}

func (s *Embedded) inherit(routes []state.LearnedRoute) {
	s.inherited = map[netip.Prefix][]state.Hop{}
	for _, r := range routes {
		s.inherited[r.To], s.undecided = slices.Clone(r.Hops), append(s.undecided, r.To)
	}
}

// disinherit drops the last run's hops whose peers are no longer awaited.
func (s *Embedded) disinherit() {
	for to, hops := range s.inherited {
		awaited := func(c *session) bool { return !c.learned.awaited.Of(to.Addr()).IsZero() }
		kept := slices.DeleteFunc(hops, func(hop state.Hop) bool { return !slices.ContainsFunc(s.likelySources(hop), awaited) })
		if len(kept) < len(hops) {
			s.inherited[to], s.undecided = kept, append(s.undecided, to)
		}
		if len(kept) == 0 {
			delete(s.inherited, to)
		}
	}
	if len(s.inherited) == 0 {
		s.inherited = nil
	}
}

// likelySources returns the peers from which a hop in the kernel may have come:
// the one at its gateway, or else those on its device, or else all. A peer that is
// not on a link of ours may be behind any hop.
func (s *Embedded) likelySources(hop state.Hop) []*session {
	var atGateway, onDevice, distant []*session
	for _, c := range s.sessions {
		switch has := func(is func(place) bool) bool { return slices.ContainsFunc(c.places, is) }; {
		case has(func(at place) bool { return at.device == hop.Device && at.to.Addr() == hop.Gateway }):
			atGateway = append(atGateway, c)
		case c.peer.Interface == hop.Device || has(func(at place) bool { return at.device == hop.Device }):
			onDevice = append(onDevice, c)
		case has(func(at place) bool { return !at.direct }):
			distant = append(distant, c)
		}
	}
	switch {
	case atGateway != nil:
		return append(atGateway, distant...)
	case onDevice != nil:
		return append(onDevice, distant...)
	}
	return s.sessions
}
