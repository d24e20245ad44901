package fastpath

import (
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file reads the main table for the snapshot. The embedded speaker can put a million routes there, which
// share a few uplinks. Those that cannot change the plan are left out.

// mainTableReading is the result of one dump of the main table.
type mainTableReading struct {
	routes []nlsock.Route
	// thinned is set if learned routes were left out.
	thinned bool
	err     error
}

// readMainTable reads the routes that a plan needs. That is more of them if an uplink has rp_filter on.
func readMainTable(checksSource bool) mainTableReading {
	var t thinner
	err := nlsock.EachRoute(unix.RT_TABLE_MAIN, t.add)
	if err != nil {
		return mainTableReading{err: fmt.Errorf("list the routes of the main table: %w", err)}
	}
	t.finishPrefix()
	if err := nlsock.ResolveHops(t.kept); err != nil {
		return mainTableReading{err: err}
	}
	return t.result(checksSource)
}

// thinner takes the routes of a dump, and holds the learned ones in little memory.
type thinner struct {
	// kept has the routes that are not learned, and those that share their prefix with another.
	kept   []nlsock.Route
	groups []learnedGroup
	// pending has the routes to the latest prefix.
	pending []nlsock.Route
}

// learnedGroup has learned routes over the same devices, which look alike to the plan.
type learnedGroup struct {
	// widest is the one with the shortest prefix. It is always kept, as it makes its devices uplinks.
	widest   nlsock.Route
	prefixes state.PrefixList
	size     int
}

// isOrdinary reports whether all that a route tells the plan is its devices.
func isOrdinary(route nlsock.Route) bool {
	isOdd := func(hop nlsock.Hop) bool { return hop.Dead || !hop.HasGateway() }
	hasGateways := len(route.Hops) > 0 && !slices.ContainsFunc(route.Hops, isOdd)
	return hasGateways && route.Type == unix.RTN_UNICAST && route.MTU == 0 && !route.Selective
}

func isOrdinaryLearned(route nlsock.Route) bool {
	return route.Protocol == state.LearnedProtocol && isOrdinary(route)
}

func sameDevices(a, b nlsock.Route) bool {
	return slices.EqualFunc(a.Hops, b.Hops, func(x, y nlsock.Hop) bool { return x.Device == y.Device })
}

func (t *thinner) add(route nlsock.Route) {
	if len(t.pending) > 0 && t.pending[0].To != route.To {
		t.finishPrefix()
	}
	t.pending = append(t.pending, route)
}

func (t *thinner) finishPrefix() {
	routes := t.pending
	t.pending = t.pending[:0]
	if len(routes) != 1 || !isOrdinaryLearned(routes[0]) {
		t.kept = append(t.kept, routes...)
		return
	}

	route := routes[0]
	i := t.groupOf(route)
	if i < 0 {
		i = len(t.groups)
		t.groups = append(t.groups, learnedGroup{widest: route})
	}
	group := &t.groups[i]
	if route.To.Bits() < group.widest.To.Bits() {
		group.widest = route
	}
	group.prefixes.Append(route.To)
	group.size++
}

// groupOf returns the index of the group whose routes look like a route, or -1.
func (t *thinner) groupOf(route nlsock.Route) int {
	for i := range t.groups {
		if isOrdinary(route) && sameDevices(t.groups[i].widest, route) {
			return i
		}
	}
	return -1
}

func (t *thinner) result(checksSource bool) mainTableReading {
	routes := t.kept
	total := len(routes)
	for _, group := range t.groups {
		routes = append(routes, group.widest)
		total += group.size
	}
	if checksSource || anyHasMTU(t.kept) {
		routes = t.appendDistinct(routes)
	}
	return mainTableReading{routes: routes, thinned: len(routes) < total}
}

// appendDistinct adds the learned routes for which a longest-prefix match would otherwise find other devices.
// Each gets the hops of its group's widest route.
func (t *thinner) appendDistinct(routes []nlsock.Route) []nlsock.Route {
	// An entry's group is -1 if its prefix has a route that looks like no learned one.
	type entry struct {
		prefix netip.Prefix
		group  int32
		isKept bool
	}
	var entries []entry
	for _, route := range t.kept {
		group := int32(t.groupOf(route)) //nolint:gosec // There are few groups.
		if last := len(entries) - 1; last < 0 || entries[last].prefix != route.To {
			entries = append(entries, entry{prefix: route.To, group: group, isKept: true})
		} else if route.MTU != 0 {
			entries[last].group = -1 // Of the later routes to a prefix, only the MTU counts.
		}
	}
	for i, group := range t.groups {
		entries = slices.Grow(entries, group.size)
		for prefix := range group.prefixes.All {
			entries = append(entries, entry{prefix: prefix, group: int32(i), isKept: prefix == group.widest.To})
		}
	}

	// In sorted order, the prefixes that cover the current one form a stack, with the longest on top.
	slices.SortFunc(entries, func(a, b entry) int { return a.prefix.Compare(b.prefix) })
	var covering []entry
	for _, e := range entries {
		for len(covering) > 0 && !covering[len(covering)-1].prefix.Contains(e.prefix.Addr()) {
			covering = covering[:len(covering)-1]
		}
		if !e.isKept && (len(covering) == 0 || covering[len(covering)-1].group != e.group) {
			route := t.groups[e.group].widest
			route.To = e.prefix
			routes = append(routes, route)
		}
		covering = append(covering, e)
	}
	return routes
}
