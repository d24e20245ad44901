package speaker

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

// path is one peer's way to a prefix.
type path struct {
	hop        state.Hop
	preference uint32
	length     int
}

// compare puts the better path first. Origin and MED do not count: routers
// differ in those that they give a default route, which would undo ECMP.
func (p path) compare(q path) int {
	return cmp.Or(cmp.Compare(q.preference, p.preference), cmp.Compare(p.length, q.length))
}

// learned holds the routes of one peer.
type learned struct {
	// fresh is from the present session, and stale from earlier ones.
	fresh, stale map[netip.Prefix]path
	// awaited is how long to wait for the end-of-RIB, or zero.
	awaited perFamily[time.Time]
}

func (l *learned) all() map[netip.Prefix]path {
	if len(l.stale) == 0 {
		return l.fresh
	}
	paths := maps.Clone(l.stale)
	maps.Copy(paths, l.fresh)
	return paths
}

// interrupt keeps each family's routes for a time, or drops them if that is
// zero. A session that keeps failing does not prolong the wait.
func (l *learned) interrupt(now time.Time, keep perFamily[time.Duration]) {
	l.stale, l.fresh = l.all(), nil
	for _, family := range eachFamily {
		if d, until := *keep.of(family), l.awaited.of(family); d == 0 {
			l.complete(family)
		} else if until.IsZero() {
			*until = now.Add(d)
		}
	}
}

// complete ends the wait for a family.
func (l *learned) complete(family netip.Addr) {
	*l.awaited.of(family) = time.Time{}
	maps.DeleteFunc(l.stale, func(to netip.Prefix, _ path) bool { return to.Addr().Is4() == family.Is4() })
}

func (l *learned) expire(now time.Time) {
	for _, family := range eachFamily {
		if now.After(*l.awaited.of(family)) {
			l.complete(family)
		}
	}
}

// Ask implements Speaker. It asks once for the routes that the last run has left.
func (s *Embedded) Ask(q *state.Query) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q.Learned = !s.observed
}

// Need implements Speaker. It also learns where the unnumbered peers are.
func (s *Embedded) Need(seen state.Observed) (need state.Peering) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.observed {
		s.observed, s.inherited = true, seen.Learned
	}
	for _, c := range s.sessions {
		if c.peer.Interface != "" {
			need.Unnumbered = append(need.Unnumbered, c.peer.Interface)
		}
		heard := seen.Routers[c.peer.Interface]
		if heard.IsValid() && heard != c.found && !c.peer.Address.IsValid() && !c.seen.established {
			s.warnOf(c.end())
			c.found = heard
			s.wake.Send()
		}
	}
	s.publish()
	need.Routes = s.chosen
	return need
}

// choose works out the routes to install, and reports whether they are new.
func (s *Embedded) choose() bool {
	best := map[netip.Prefix][]path{}
	for _, c := range s.sessions {
		for to, p := range c.learned.all() {
			switch rivals := best[to]; {
			case len(rivals) == 0 || p.compare(rivals[0]) < 0:
				best[to] = []path{p}
			case p.compare(rivals[0]) == 0:
				best[to] = append(rivals, p)
			}
		}
	}
	hops := map[netip.Prefix][]state.Hop{}
	for to, paths := range best {
		for _, p := range paths {
			hops[to] = append(hops[to], p.hop)
		}
	}
	// The kernel has no record of how good these were, only that they were the best.
	s.disinherit()
	for _, r := range s.inherited {
		hops[r.To] = append(hops[r.To], r.Hops...)
	}

	before := s.chosen
	s.chosen = nil
	for _, to := range slices.SortedFunc(maps.Keys(hops), netip.Prefix.Compare) {
		slices.SortFunc(hops[to], state.Hop.Compare)
		s.chosen = append(s.chosen, state.LearnedRoute{To: to, Hops: slices.Compact(hops[to])})
	}
	return !slices.EqualFunc(before, s.chosen, state.LearnedRoute.Equal)
}

// disinherit drops the last run's hops whose peers are no longer awaited.
func (s *Embedded) disinherit() {
	if s.want == nil {
		return
	}
	var kept []state.LearnedRoute
	for _, r := range s.inherited {
		awaited := func(c *session) bool { return !c.learned.awaited.of(r.To.Addr()).IsZero() }
		r.Hops = slices.DeleteFunc(slices.Clone(r.Hops), func(hop state.Hop) bool {
			return !slices.ContainsFunc(s.likelySources(hop), awaited)
		})
		if len(r.Hops) > 0 {
			kept = append(kept, r)
		}
	}
	s.inherited = kept
}

// likelySources returns the peers from which a hop in the kernel may have come:
// the one at its gateway, or else those on its device, or else all.
func (s *Embedded) likelySources(hop state.Hop) []*session {
	var atGateway, onDevice []*session
	for _, c := range s.sessions {
		if cmp.Or(c.peer.Interface, c.device) != hop.Device {
			continue
		}
		if onDevice = append(onDevice, c); c.address().Addr() == hop.Gateway {
			atGateway = append(atGateway, c)
		}
	}
	switch {
	case atGateway != nil:
		return atGateway
	case onDevice != nil:
		return onDevice
	}
	return s.sessions
}
