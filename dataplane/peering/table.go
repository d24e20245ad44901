package peering

import (
	"maps"
	"net/netip"
	"slices"
	"sync"

	"ovn-bgp-agent/dataplane/state"
)

// table is a copy of those routes of the kernel's main table that matter to learned routes, and of the
// state of the devices.
type table struct {
	devices map[state.Device]device
	// names has the name of each device by its index.
	names map[int]state.Device
	// mu guards the field ours against the watcher's goroutine, which only reads it.
	mu sync.Mutex
	// ours has the learned routes, each with its hops sorted.
	ours map[netip.Prefix]installed
	// taken has the prefixes to which someone else has a route with the metric of learned routes. The
	// kernel would take a learned route for the same route as that one.
	taken map[netip.Prefix]bool
	// connected lists the networks that are on a link. A gateway must be in one of them.
	connected []network
}

// installed is a learned route as the kernel has it. Its source may be unset.
type installed struct {
	hops   []state.Hop
	source netip.Addr
}

func (r installed) equal(o installed) bool {
	return r.source == o.source && slices.Equal(r.hops, o.hops)
}

type device struct {
	index int
	// carrier is set while the link has a carrier.
	carrier bool
}

// network is a prefix that is on the link of a device.
type network struct {
	prefix netip.Prefix
	device state.Device
}

// learned returns the learned routes, sorted by prefix.
func (t *table) learned() []state.LearnedRoute {
	var routes []state.LearnedRoute
	for _, to := range slices.SortedFunc(maps.Keys(t.ours), netip.Prefix.Compare) {
		routes = append(routes, state.LearnedRoute{To: to, Hops: t.ours[to].hops})
	}
	return routes
}
