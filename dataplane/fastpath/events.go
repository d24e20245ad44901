package fastpath

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/fastpath/host"
	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file interprets rtnetlink events. Most only mark a part of the snapshot as stale. But
// the rules and routes of exposed addresses, and the routes of the fabric, come by the
// thousand. Those are applied to the snapshot one by one, so that they cause no dump.

const (
	// maxEventDelay is longer than an event waits in a queue before it gets here.
	maxEventDelay = time.Second
	// maxRouteEvents is how many events of the main and local tables are applied between two
	// refreshes. Each costs a search of the table, so for a longer burst a dump is cheaper.
	maxRouteEvents = 64
)

// noteRoutingEvent returns the parts that an rtnetlink event makes stale.
func (f *FastPath) noteRoutingEvent(event nlsock.Message) part {
	switch event.Type {
	case unix.RTM_NEWRULE, unix.RTM_DELRULE:
		return f.noteRule(event)
	case unix.RTM_NEWROUTE, unix.RTM_DELROUTE:
		return f.noteRoute(event)
	case unix.RTM_NEWNEXTHOP, unix.RTM_DELNEXTHOP, nlsock.ManyLearnedRoutes:
		return partMainTable
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		if f.linkMatters(host.ParseLink(event.Data)) {
			// When a device goes down, the kernel deletes its IPv4 routes without an event.
			return partLinks | partLocalTable | partMainTable | partBridgeTables
		}
	case unix.RTM_NEWNETCONF:
		ifindex := nlsock.ParseNetconf(event.Data).Ifindex
		_, inPlan := f.plan.devices[ifindex]
		if inPlan || ifindex <= nlsock.AllDevices {
			return partLinks | partSysctls
		}
	case unix.RTM_NEWTFILTER, unix.RTM_DELTFILTER, unix.RTM_NEWQDISC, unix.RTM_DELQDISC, unix.RTM_DELCHAIN:
		if f.usesDevice(nlsock.Ifindex(event.Data)) {
			return partFilters
		}
	}
	return noParts
}

// usesDevice reports whether the programs know a device, or are to be attached to it.
func (f *FastPath) usesDevice(ifindex int) bool {
	_, inPlan := f.plan.devices[ifindex]
	_, hooked := f.attached[ifindex]
	return inPlan || hooked
}

// linkMatters tells the fast path's devices from the many of VMs and containers. Another device can
// come to matter only by getting a route, and that route has an event of its own.
func (f *FastPath) linkMatters(link host.Link) bool {
	_, parentIsHooked := f.attached[link.Parent]
	hasHookName := slices.ContainsFunc(f.plan.hooks, func(h hook) bool { return h.Device == link.Name })
	return f.usesDevice(link.Index) || parentIsHooked || hasHookName
}

func (f *FastPath) noteRule(event nlsock.Message) part {
	rule, ok := host.ParseRule(event.Data)
	if !ok {
		return noParts
	}
	isForOnePrefix := hasAgentShape(rule) && !rule.SkipsDefault && f.isBridgeTable(rule.Table)
	if !isForOnePrefix || f.snapshot.rules == nil {
		return partRules
	}

	if event.Type == unix.RTM_NEWRULE {
		f.snapshot.rules[rule] = struct{}{}
		return partBulkPlan
	}
	delete(f.snapshot.rules, rule)
	// The kernel continues a dump of rules by position, and does not flag it as interrupted.
	// So if this deletion happened during the last dump, that dump may have missed another rule.
	if time.Since(f.snapshot.rulesReadAt) < maxEventDelay {
		return partBulkRules | partBulkPlan
	}
	return partBulkPlan
}

func (f *FastPath) noteRoute(event nlsock.Message) part {
	route, ok := nlsock.ParseRoute(event.Data)
	if !ok {
		return noParts
	}
	// Every tap brings link-local and multicast IPv6 routes.
	if route.To.Addr().Is6() && neverForwarded(route.To) {
		return noParts
	}

	deleted := event.Type == unix.RTM_DELROUTE
	switch {
	case route.Table == unix.RT_TABLE_LOCAL:
		return f.noteLocalRoute(route, deleted)
	case route.Table == unix.RT_TABLE_MAIN:
		return f.noteMainRoute(route, deleted)
	case !f.isBridgeTable(route.Table):
		return noParts
	case event.Flags&unix.NLM_F_REPLACE != 0:
		return partBridgeTables // The event does not say which route was replaced.
	}
	return f.noteBridgeRoute(route, deleted)
}

func (f *FastPath) noteLocalRoute(route nlsock.Route, deleted bool) part {
	stale := partLocalTable
	applied := f.applyRoute(&f.snapshot.localTable, route, deleted)
	if applied {
		stale = partPlan
	}
	if deleted {
		// Routes that had the address as their source have gone too, without an event.
		stale |= partMainTable
	}
	return stale
}

func (f *FastPath) noteMainRoute(route nlsock.Route, deleted bool) part {
	// A gateway on a device that is no uplink yet may make it one. The snapshot may not have
	// that device, so the table is dumped, and the links with it.
	for _, hop := range route.Hops {
		if hop.HasGateway() && !f.plan.devices[hop.Device].Uplink {
			return partMainTable
		}
	}
	if f.snapshot.mainTableThinned {
		return f.noteRouteOfThinnedTable(route)
	}
	applied := f.applyRoute(&f.snapshot.mainTable, route, deleted)
	if !applied {
		return partMainTable
	}
	if f.plan.isUnaffectedBy(route, f.snapshot.mainTable) {
		return noParts
	}
	f.snapshot.mainTableVersion++
	return partBulkPlan
}

// noteRouteOfThinnedTable passes over a learned route that a dump would leave out. Any other route may
// give meaning to those that were left out.
func (f *FastPath) noteRouteOfThinnedTable(route nlsock.Route) part {
	f.routeEvents++
	if f.routeEvents > maxRouteEvents || !isOrdinaryLearned(route) {
		return partMainTable
	}
	table := f.snapshot.mainTable
	isKept := slices.ContainsFunc(table, func(other nlsock.Route) bool { return other.To == route.To })
	if isKept || !f.plan.isUnaffectedBy(route, table) {
		return partMainTable
	}
	return noParts
}

func (f *FastPath) noteBridgeRoute(route nlsock.Route, deleted bool) part {
	if !isPlain(route) || f.snapshot.bridgeRoutes == nil {
		return partBridgeTables
	}
	if deleted {
		delete(f.snapshot.bridgeRoutes, newBridgeRoute(route))
	} else {
		f.snapshot.bridgeRoutes[newBridgeRoute(route)] = struct{}{}
	}
	return partBulkPlan
}

// applyRoute adds the only route to a prefix to a table of the snapshot, or removes the first.
// It returns false, and changes nothing, if the table must be dumped instead. Only a dump
// shows the order in which the kernel tries several routes to one prefix.
func (f *FastPath) applyRoute(table *[]nlsock.Route, route nlsock.Route, deleted bool) bool {
	f.routeEvents++
	if f.routeEvents > maxRouteEvents || route.Unresolved() {
		return false
	}
	first := slices.IndexFunc(*table, func(other nlsock.Route) bool { return other.To == route.To })
	switch {
	case !deleted && first < 0:
		*table = append(*table, route)
	case deleted && first >= 0 && route.Equal((*table)[first]):
		*table = slices.Delete(*table, first, first+1)
	default:
		return false
	}
	return true
}

func (f *FastPath) isBridgeTable(table state.Table) bool {
	return slices.ContainsFunc(f.want.Bridges, func(b state.FastBridge) bool { return b.Table == table })
}
