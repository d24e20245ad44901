package fastpath

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/fastpath/host"
	loader "ovn-bgp-agent/loader/fastpath"
)

// planRoutes mirrors the main table as far as rp_filter and route MTUs need it.
// With neither in use, nothing is left.
func (p *planner) planRoutes() {
	checksSource := p.checksSource()
	routes := map[netip.Prefix]loader.Route{}
	for _, route := range p.host.main {
		// FRR may leak a route for each exposed address. The targets answer for those.
		if _, shadowed := p.targets[route.To]; shadowed || neverForwarded(route.To) || allDead(route.Hops) {
			continue
		}
		value, outranked := routes[route.To]
		routes[route.To] = p.withRoute(value, route, checksSource && !outranked)
	}
	p.routes = withoutRedundant(routes)
}

func (p *plan) checksSource() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(p.devices)), func(d loader.Device) bool { return d.StrictRP || d.LooseRP })
}

// withRoute adds a route to the value of its prefix. Of several routes the first
// decides about sources, and a selective one leaves that to the kernel.
func (p *plan) withRoute(value loader.Route, route host.Route, decides bool) loader.Route {
	if route.MTU != 0 {
		value.MTU = min(cmp.Or(value.MTU, route.MTU), route.MTU)
	}
	if decides && route.To.Addr().Is4() && !route.Selective && route.Type == unix.RTN_UNICAST {
		value.Unicast = true
		for _, hop := range route.Hops {
			value.Uplinks |= p.devices[hop.Device].UplinkBit
		}
	}
	return value
}

// holdsWithOrWithout reports whether a route of the main table is redundant, as
// most of a fabric's are: its coming or going leaves the plan as it is.
func (p *plan) holdsWithOrWithout(route host.Route, main []host.Route) bool {
	if _, planned := p.routes[route.To]; planned || route.Type != unix.RTN_UNICAST {
		return false
	}
	var inherited loader.Route
	for bits, found := route.To.Bits()-1, false; bits >= 0 && !found; bits-- {
		inherited, found = p.routes[netip.PrefixFrom(route.To.Addr(), bits).Masked()]
	}
	// A device is an uplink by its gateways.
	aloneOnItsDevice := func(hop host.Hop) bool {
		return hop.Gateway && !slices.ContainsFunc(main, func(other host.Route) bool {
			return other.To != route.To && slices.ContainsFunc(other.Hops, func(h host.Hop) bool { return h.Gateway && h.Device == hop.Device })
		})
	}
	return p.withRoute(loader.Route{}, route, p.checksSource()) == inherited && !slices.ContainsFunc(route.Hops, aloneOnItsDevice) &&
		!hasRival(main, route)
}

func hasRival(routes []host.Route, route host.Route) bool {
	for i := range routes {
		if routes[i].To == route.To && !deepEqual(routes[i], route) {
			return true
		}
	}
	return false
}

func allDead(hops []host.Hop) bool {
	return len(hops) > 0 && !slices.ContainsFunc(hops, func(h host.Hop) bool { return !h.Dead })
}

// withoutRedundant removes each prefix whose value a longest-prefix match would
// find without it. A fabric's many routes over the same uplinks become a few.
func withoutRedundant(routes map[netip.Prefix]loader.Route) map[netip.Prefix]loader.Route {
	kept := map[netip.Prefix]loader.Route{}
	var around []netip.Prefix
	for _, prefix := range slices.SortedFunc(maps.Keys(routes), netip.Prefix.Compare) {
		for len(around) > 0 && !around[len(around)-1].Contains(prefix.Addr()) {
			around = around[:len(around)-1]
		}
		var inherited loader.Route
		if len(around) > 0 {
			inherited = kept[around[len(around)-1]]
		}
		if routes[prefix] != inherited {
			kept[prefix] = routes[prefix]
			around = append(around, prefix)
		}
	}
	return kept
}
