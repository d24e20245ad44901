package peering

import (
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/fastpath/host"
	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file reads the learned routes from the kernel's main table.

// follower is told of the device of each hop of the learned routes, and of the source address beside it.
type follower func(ifindex int, source netip.Addr)

func readTable(follow follower) (state.LearnedTable, error) {
	return nlsock.Consistent("the main table and its devices", func() (state.LearnedTable, error) {
		links, err := host.Links()
		if err != nil {
			return state.LearnedTable{}, err
		}
		r := &tableReader{links: links, follow: follow, groups: map[string]int{}}
		err = nlsock.EachRoute(unix.RT_TABLE_MAIN, r.add)
		r.finishPrefix()
		return r.table, err
	})
}

// tableReader sorts the routes of a dump into groups that differ only in their prefix.
type tableReader struct {
	table  state.LearnedTable
	links  map[int]host.Link
	follow follower
	// pending is the last learned route. The kernel may list further hops to its prefix as routes of their own.
	pending nlsock.Route
	// groups has the index in table.Routes for each set of hops and source. previous is the last route
	// that was put in a group, and previousGroup is that group.
	groups        map[string]int
	previous      nlsock.Route
	previousGroup int
}

func (r *tableReader) add(route nlsock.Route) {
	switch {
	case route.Metric != state.LearnedMetric:
	case route.Protocol != state.LearnedProtocol:
		r.table.Taken.Append(route.To)
	case route.To == r.pending.To:
		r.pending.Hops = append(r.pending.Hops, route.Hops...)
	default:
		r.finishPrefix()
		r.pending = route
	}
}

// finishPrefix puts the pending route in its group.
func (r *tableReader) finishPrefix() {
	route := r.pending
	if !route.To.IsValid() {
		return
	}
	isAsPrevious := route.Source == r.previous.Source && slices.Equal(route.Hops, r.previous.Hops)
	if !isAsPrevious || !r.previous.To.IsValid() {
		r.previous = route
		r.previousGroup = r.groupOf(route)
	}
	r.table.Routes[r.previousGroup].To.Append(route.To)
}

func (r *tableReader) groupOf(route nlsock.Route) int {
	key := fmt.Sprint(route.Source, route.Hops)
	if index, known := r.groups[key]; known {
		return index
	}

	group := state.LearnedRoutes{Source: route.Source}
	for _, hop := range route.Hops {
		named := state.Hop{Gateway: hop.Gateway, Device: r.links[hop.Device].Name}
		group.Hops = append(group.Hops, named)
		if hop.Dead {
			dead := state.RefusedHop{Hop: named, Family: state.FamilyOf(route.To.Addr()), Cause: "it is marked as dead"}
			r.table.Dead = append(r.table.Dead, dead)
		}
		r.follow(hop.Device, route.Source)
	}
	slices.SortFunc(group.Hops, state.Hop.Compare)
	r.groups[key] = len(r.table.Routes)
	r.table.Routes = append(r.table.Routes, group)
	return r.groups[key]
}
