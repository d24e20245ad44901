package fastpath

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	loader "ovn-bgp-agent/loader/fastpath"
)

// This file plans the maps of routes. The programs ask the kernel for a packet's next hop, so these
// maps hold only what that look-up does not tell: a route's MTU, and the uplinks on which rp_filter
// accepts a source. The targets (targets.go) are left out.

// routeInputs is all that a plan's routes depend on, apart from its devices.
type routeInputs struct {
	mainTableVersion uint64
	// amongTargets holds the prefixes of the main table that are targets too. FRR may leak a
	// route for each exposed address, and the programs find those among the targets.
	amongTargets map[netip.Prefix]bool
}

// planRoutes copies from the main table what the programs need for rp_filter and for the
// MTUs of routes. On a host that uses neither, the plan has no routes.
func (p *planner) planRoutes(previous *plan) {
	checksSource := p.checksSource()
	if !checksSource && !anyHasMTU(p.host.mainTable) {
		return
	}

	p.routesFrom = routeInputs{mainTableVersion: p.host.mainTableVersion, amongTargets: map[netip.Prefix]bool{}}
	for i := range p.host.mainTable {
		to := p.host.mainTable[i].To
		if _, isTarget := p.targets[to]; isTarget {
			p.routesFrom.amongTargets[to] = true
		}
	}
	// Sorting a large table takes tens of milliseconds, which a new port must not wait for.
	if p.hasSameRouteInputs(previous) {
		p.routes = previous.routes
		return
	}

	routes := map[netip.Prefix]loader.Route{}
	for _, route := range p.host.mainTable {
		if p.routesFrom.amongTargets[route.To] || neverForwarded(route.To) || allDead(route.Hops) {
			continue
		}
		// Of several routes to a prefix, the kernel checks a source against the first.
		value, hasEarlierRoute := routes[route.To]
		routes[route.To] = p.withRoute(value, route, checksSource && !hasEarlierRoute)
	}
	p.routes = withoutRedundant(routes)
}

// hasSameRouteInputs reports whether another plan's routes are also right for this one.
func (p *plan) hasSameRouteInputs(other *plan) bool {
	return other.routes != nil &&
		p.routesFrom.mainTableVersion == other.routesFrom.mainTableVersion &&
		maps.Equal(p.routesFrom.amongTargets, other.routesFrom.amongTargets) &&
		maps.Equal(p.devices, other.devices)
}

// checksSource reports whether any uplink has rp_filter on.
func (p *plan) checksSource() bool {
	for _, device := range p.devices {
		if device.StrictRP || device.LooseRP {
			return true
		}
	}
	return false
}

func anyHasMTU(routes []nlsock.Route) bool {
	for i := range routes {
		if routes[i].MTU != 0 {
			return true
		}
	}
	return false
}

func allDead(hops []nlsock.Hop) bool {
	isAlive := func(hop nlsock.Hop) bool { return !hop.Dead }
	return len(hops) > 0 && !slices.ContainsFunc(hops, isAlive)
}

// withRoute merges a route into the map's value for its prefix. The value gets the least MTU
// of the prefix's routes, and the uplinks of the route that is used for rp_filter. If that
// route is selective, the value gets no uplinks, which leaves the check to the kernel.
func (p *plan) withRoute(value loader.Route, route nlsock.Route, usedForRPFilter bool) loader.Route {
	if route.MTU != 0 {
		value.MTU = min(cmp.Or(value.MTU, route.MTU), route.MTU)
	}
	isIPv4Unicast := route.To.Addr().Is4() && route.Type == unix.RTN_UNICAST
	if usedForRPFilter && isIPv4Unicast && !route.Selective {
		value.Unicast = true
		for _, hop := range route.Hops {
			value.Uplinks |= p.devices[hop.Device].UplinkBit
		}
	}
	return value
}

// withoutRedundant removes each prefix for which a longest-prefix match would find the same
// value in a shorter prefix. A fabric's many routes over the same uplinks become a few.
func withoutRedundant(routes map[netip.Prefix]loader.Route) map[netip.Prefix]loader.Route {
	kept := map[netip.Prefix]loader.Route{}
	// In sorted order a prefix comes just before those inside it. So the kept prefixes that
	// cover the current one form a stack, with the longest on top.
	var covering []netip.Prefix
	for _, prefix := range slices.SortedFunc(maps.Keys(routes), netip.Prefix.Compare) {
		for len(covering) > 0 && !covering[len(covering)-1].Contains(prefix.Addr()) {
			covering = covering[:len(covering)-1]
		}
		var inherited loader.Route
		if len(covering) > 0 {
			inherited = kept[covering[len(covering)-1]]
		}
		if routes[prefix] != inherited {
			kept[prefix] = routes[prefix]
			covering = append(covering, prefix)
		}
	}
	return kept
}

// isUnaffectedBy reports whether the plan is the same with and without a route of the main
// table. That is so for most routes of a fabric, whose coming and going then costs no new plan.
func (p *plan) isUnaffectedBy(route nlsock.Route, mainTable []nlsock.Route) bool {
	_, inPlan := p.routes[route.To]
	if inPlan || route.Type != unix.RTN_UNICAST {
		return false
	}
	value := p.withRoute(loader.Route{}, route, p.checksSource())
	if value != p.coveringValue(route.To) {
		return false
	}
	// A device is an uplink because it has a gateway, so its only such route matters.
	for _, hop := range route.Hops {
		if hop.HasGateway() && !hasGatewayForOtherPrefix(mainTable, hop.Device, route.To) {
			return false
		}
	}
	return !hasOtherRouteToSamePrefix(mainTable, route)
}

// coveringValue returns the value of the longest planned prefix that is shorter than
// a prefix and contains it.
func (p *plan) coveringValue(prefix netip.Prefix) loader.Route {
	for length := prefix.Bits() - 1; length >= 0; length-- {
		value, found := p.routes[shorten(prefix, length)]
		if found {
			return value
		}
	}
	return loader.Route{}
}

func hasGatewayForOtherPrefix(routes []nlsock.Route, device int, prefix netip.Prefix) bool {
	isGatewayOnDevice := func(hop nlsock.Hop) bool { return hop.HasGateway() && hop.Device == device }
	for i := range routes {
		if routes[i].To != prefix && slices.ContainsFunc(routes[i].Hops, isGatewayOnDevice) {
			return true
		}
	}
	return false
}

func hasOtherRouteToSamePrefix(routes []nlsock.Route, route nlsock.Route) bool {
	for i := range routes {
		if routes[i].To == route.To && !routes[i].Equal(route) {
			return true
		}
	}
	return false
}
