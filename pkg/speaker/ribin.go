package speaker

import (
	"cmp"
	"net/netip"
	"time"
	"unique"

	"ovn-bgp-agent/pkg/speaker/bgp"
)

// This file holds the routes that a peer has announced, its Adj-RIB-In (RFC 4271). bestroutes.go
// chooses among those of all peers.

// path is one peer's route to a prefix, with the attributes that decide between peers.
type path struct {
	nextHop      nextHop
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

// pathTable has a path for each of some prefixes. Equal paths are stored once.
type pathTable struct {
	paths prefixMap[unique.Handle[path]]
	// users counts the paths with each next hop.
	users map[nextHop]int
}

// add stores a path to a prefix that has none.
func (t *pathTable) add(prefix netip.Prefix, p unique.Handle[path]) {
	t.paths.set(prefix, p)
	hop := p.Value().nextHop
	setEntry(&t.users, hop, t.users[hop]+1)
}

func (t *pathTable) remove(prefix netip.Prefix) (found bool) {
	p, found := t.paths.get(prefix)
	if !found {
		return false
	}
	t.paths.delete(prefix)
	hop := p.Value().nextHop
	t.users[hop]--
	if t.users[hop] == 0 {
		deleteEntry(&t.users, hop)
	}
	return true
}

// adjRIBIn holds the routes that one peer has announced, and that have passed the import filter. A prefix
// has either a current path or a stale one.
type adjRIBIn struct {
	// current has the paths that came over the present connection.
	current bgp.PerFamily[pathTable]
	// stale has the paths from earlier connections, which are kept during a restart (RFC 4724).
	stale bgp.PerFamily[pathTable]
	// staleDeadline is when the stale paths are dropped, if the peer's end-of-RIB marker has not come by
	// then. It is zero while no marker is awaited.
	staleDeadline bgp.PerFamily[time.Time]
	// dirty has the prefixes whose paths have changed since the next hops were last resolved.
	dirty dirtySet
}

// noStaleTime has markStale drop the routes of both families at once.
var noStaleTime bgp.PerFamily[time.Duration]

func (r *adjRIBIn) tables() [4]*pathTable {
	return [...]*pathTable{&r.current.V4, &r.current.V6, &r.stale.V4, &r.stale.V6}
}

// pathTo returns the path to a prefix, whether it is current or stale.
func (r *adjRIBIn) pathTo(prefix netip.Prefix) (path, bool) {
	p, found := r.current.Of(prefix.Addr()).paths.get(prefix)
	if !found {
		p, found = r.stale.Of(prefix.Addr()).paths.get(prefix)
	}
	if !found {
		return path{}, false
	}
	return p.Value(), true
}

// count returns the number of prefixes that have a path, whether current or stale.
func (r *adjRIBIn) count() int {
	return r.current.V4.paths.len() + r.current.V6.paths.len() + r.stale.V4.paths.len() + r.stale.V6.paths.len()
}

// uses reports whether any path has a next hop.
func (r *adjRIBIn) uses(hop nextHop) bool {
	for _, table := range r.tables() {
		if table.users[hop] > 0 {
			return true
		}
	}
	return false
}

// nextHops yields the next hops that are in use. One may come twice.
func (r *adjRIBIn) nextHops(yield func(nextHop) bool) {
	for _, table := range r.tables() {
		for hop := range table.users {
			if !yield(hop) {
				return
			}
		}
	}
}

// add stores a path that has come over the present connection.
func (r *adjRIBIn) add(prefix netip.Prefix, p path) {
	r.remove(prefix)
	r.current.Of(prefix.Addr()).add(prefix, unique.Make(p))
	r.dirty.add(prefix)
}

// withdraw removes the path to a prefix, whether it is current or stale.
func (r *adjRIBIn) withdraw(prefix netip.Prefix) {
	if r.remove(prefix) {
		r.dirty.add(prefix)
	}
}

func (r *adjRIBIn) remove(prefix netip.Prefix) (found bool) {
	return r.current.Of(prefix.Addr()).remove(prefix) || r.stale.Of(prefix.Addr()).remove(prefix)
}

// filter removes the current and stale paths to the prefixes that keep rejects.
func (r *adjRIBIn) filter(keep func(netip.Prefix) bool) {
	for _, table := range r.tables() {
		for prefix := range table.paths.prefixes {
			if !keep(prefix) {
				r.withdraw(prefix)
			}
		}
	}
}

// markStale is called when a connection has ended. It keeps the paths of each family for that family's
// stale time, or drops them if the time is zero. A deadline that is already set stays, so that a session
// which keeps failing cannot keep its stale paths for ever.
func (r *adjRIBIn) markStale(now time.Time, staleTime bgp.PerFamily[time.Duration]) {
	for _, family := range bgp.Families {
		r.makePathsStale(family)
		keepFor := *staleTime.Of(family)
		if keepFor == 0 {
			r.dropStale(family)
		} else if !r.awaitsEndOfRIB(family) {
			*r.staleDeadline.Of(family) = now.Add(keepFor)
		}
	}
}

// makePathsStale copies the smaller of a family's two tables into the larger. Usually one is empty.
func (r *adjRIBIn) makePathsStale(family netip.Addr) {
	current := r.current.Of(family)
	stale := r.stale.Of(family)
	if current.paths.len() > stale.paths.len() {
		*current, *stale = *stale, *current
	}
	for prefix, p := range current.paths.all {
		stale.add(prefix, p)
	}
	*current = pathTable{}
}

func (r *adjRIBIn) awaitsEndOfRIB(family netip.Addr) bool {
	return !r.staleDeadline.Of(family).IsZero()
}

// dropStale drops the stale paths of a family, and ends the wait for its end-of-RIB marker.
func (r *adjRIBIn) dropStale(family netip.Addr) {
	*r.staleDeadline.Of(family) = time.Time{}
	stale := r.stale.Of(family)
	r.dirty.addAll(stale.paths.prefixes)
	*stale = pathTable{}
}

// expireStale drops the stale paths of each family whose deadline has passed.
func (r *adjRIBIn) expireStale(now time.Time) {
	for _, family := range bgp.Families {
		if now.After(*r.staleDeadline.Of(family)) {
			r.dropStale(family)
		}
	}
}
