package speaker

import (
	"cmp"
	"maps"
	"net/netip"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/speaker/bgp"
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
	awaited bgp.PerFamily[time.Time]
	// changed lists the prefixes whose paths are new to the choice of routes.
	changed []netip.Prefix
}

func (l *learned) pathTo(to netip.Prefix) (path, bool) {
	if p, ok := l.fresh[to]; ok {
		return p, true
	}
	p, ok := l.stale[to]
	return p, ok
}

// update takes in a path of the present session, or its withdrawal.
func (l *learned) update(to netip.Prefix, p path, offered bool) {
	if l.fresh == nil {
		l.fresh = map[netip.Prefix]path{}
	}
	if l.fresh[to], l.changed = p, append(l.changed, to); !offered {
		delete(l.fresh, to)
	}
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
func (l *learned) interrupt(now time.Time, keep bgp.PerFamily[time.Duration]) {
	l.stale, l.fresh = l.all(), nil
	for _, family := range bgp.Families {
		if d, until := *keep.Of(family), l.awaited.Of(family); d == 0 {
			l.complete(family)
		} else if until.IsZero() {
			*until = now.Add(d)
		}
	}
}

// complete ends the wait for a family.
func (l *learned) complete(family netip.Addr) {
	*l.awaited.Of(family) = time.Time{}
	for to := range l.stale {
		if to.Addr().Is4() == family.Is4() {
			delete(l.stale, to)
			l.changed = append(l.changed, to)
		}
	}
	if len(l.stale) == 0 {
		l.stale = nil // An emptied map is as slow to walk as a full one.
	}
}

func (l *learned) expire(now time.Time) {
	for _, family := range bgp.Families {
		if now.After(*l.awaited.Of(family)) {
			l.complete(family)
		}
	}
}
