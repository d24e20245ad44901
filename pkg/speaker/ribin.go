package speaker

import (
	"cmp"
	"maps"
	"net/netip"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/speaker/bgp"
)

// This file holds the routes that a peer has announced, its Adj-RIB-In (RFC 4271). bestroutes.go
// chooses among those of all peers.

// path is one peer's route to a prefix, with the attributes that decide between peers.
type path struct {
	hop          state.Hop
	localPref    uint32
	asPathLength int
}

// compare is negative if p is the better path: it has the higher local preference, or else the shorter
// AS path. Origin and MED do not count, because routers differ in the values that they give a default
// route, and that would prevent ECMP.
func (p path) compare(q path) int {
	return cmp.Or(
		cmp.Compare(q.localPref, p.localPref),
		cmp.Compare(p.asPathLength, q.asPathLength),
	)
}

// adjRIBIn holds the routes that one peer has announced, and that have passed the import filter.
type adjRIBIn struct {
	// current has the paths that came over the present connection.
	current map[netip.Prefix]path
	// stale has the paths from earlier connections, which are kept during a restart (RFC 4724).
	stale map[netip.Prefix]path
	// staleDeadline is when the stale paths are dropped, if the peer's end-of-RIB marker has not come by
	// then. It is zero while no marker is awaited.
	staleDeadline bgp.PerFamily[time.Time]
	// dirty lists the prefixes whose paths have changed since the best routes were last chosen.
	dirty []netip.Prefix
}

// noStaleTime has markStale drop the routes of both families at once.
var noStaleTime bgp.PerFamily[time.Duration]

// pathTo returns the current path to a prefix, or else the stale one.
func (r *adjRIBIn) pathTo(prefix netip.Prefix) (path, bool) {
	if p, ok := r.current[prefix]; ok {
		return p, true
	}
	p, ok := r.stale[prefix]
	return p, ok
}

// all returns the path to each prefix, as pathTo would. The caller must not modify the map.
func (r *adjRIBIn) all() map[netip.Prefix]path {
	if len(r.stale) == 0 {
		return r.current
	}
	paths := maps.Clone(r.stale)
	maps.Copy(paths, r.current)
	return paths
}

// count returns the number of prefixes that have a path, whether current or stale.
func (r *adjRIBIn) count() int { return len(r.current) + len(r.stale) }

// staleCount returns the number of prefixes whose path is stale.
func (r *adjRIBIn) staleCount() int { return len(r.stale) }

func (r *adjRIBIn) isEmpty() bool { return len(r.current) == 0 && len(r.stale) == 0 }

// add stores a path that has come over the present connection.
func (r *adjRIBIn) add(prefix netip.Prefix, p path) {
	if r.current == nil {
		r.current = map[netip.Prefix]path{}
	}
	r.current[prefix] = p
	delete(r.stale, prefix)
	r.dirty = append(r.dirty, prefix)
}

// withdraw removes the path to a prefix, whether it is current or stale.
func (r *adjRIBIn) withdraw(prefix netip.Prefix) {
	delete(r.current, prefix)
	delete(r.stale, prefix)
	r.dirty = append(r.dirty, prefix)
}

// filter removes the current and stale paths to the prefixes that keep rejects.
func (r *adjRIBIn) filter(keep func(netip.Prefix) bool) {
	for _, paths := range []map[netip.Prefix]path{r.current, r.stale} {
		for prefix := range paths {
			if !keep(prefix) {
				delete(paths, prefix)
				r.dirty = append(r.dirty, prefix)
			}
		}
	}
}

// markStale is called when a connection has ended. It keeps the paths of each family for that family's
// stale time, or drops them if the time is zero. A deadline that is already set stays, so that a session
// which keeps failing cannot keep its stale paths for ever.
func (r *adjRIBIn) markStale(now time.Time, staleTime bgp.PerFamily[time.Duration]) {
	r.stale = r.all()
	r.current = nil
	for _, family := range bgp.Families {
		keepFor := *staleTime.Of(family)
		if keepFor == 0 {
			r.dropStale(family)
		} else if !r.awaitsEndOfRIB(family) {
			*r.staleDeadline.Of(family) = now.Add(keepFor)
		}
	}
}

func (r *adjRIBIn) awaitsEndOfRIB(family netip.Addr) bool {
	return !r.staleDeadline.Of(family).IsZero()
}

// dropStale drops the stale paths of a family, and ends the wait for its end-of-RIB marker.
func (r *adjRIBIn) dropStale(family netip.Addr) {
	*r.staleDeadline.Of(family) = time.Time{}
	r.dropStalePaths(family)
}

// dropStalePaths drops the stale paths of a family. Its end-of-RIB marker is still awaited.
func (r *adjRIBIn) dropStalePaths(family netip.Addr) {
	for prefix := range r.stale {
		if prefix.Addr().Is4() == family.Is4() {
			delete(r.stale, prefix)
			r.dirty = append(r.dirty, prefix)
		}
	}
	if len(r.stale) == 0 {
		r.stale = nil // An emptied map is as slow to iterate as a full one.
	}
}

// expireStale drops the stale paths of each family whose deadline has passed.
func (r *adjRIBIn) expireStale(now time.Time) {
	for _, family := range bgp.Families {
		if now.After(*r.staleDeadline.Of(family)) {
			r.dropStale(family)
		}
	}
}
