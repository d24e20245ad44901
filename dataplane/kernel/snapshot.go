package kernel

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// alias marks the devices that the agent created.
const alias = "ovn-bgp-agent"

type set[T comparable] map[T]bool

func setOf[T comparable](items []T) set[T] {
	s := make(set[T], len(items))
	for _, item := range items {
		s[item] = true
	}
	return s
}

// snapshot is the part of the kernel's state that the agent may care about,
// ours or not. It leaves out the main and local tables, link-local IPv6
// addresses and dynamic neighbours.
type snapshot struct {
	links     map[state.Device]link
	names     map[int]state.Device
	sysctls   set[state.Sysctl]
	addresses inventory[state.Address, struct{}]
	routes    inventory[routeKey, route]
	// neighbours holds the permanent entries.
	neighbours inventory[neighbourKey, state.MAC]
	proxies    set[state.Proxy]
	// rules counts the rules of the agent's shape; the kernel allows twins.
	rules inventory[state.Rule, int]
	// foreignRules holds the destination and table of every other rule.
	foreignRules set[state.Rule]
	// shadowed holds the rules that cannot be deleted by value, because the
	// kernel would pick an earlier, foreign rule with more selectors.
	shadowed set[state.Rule]
	tables   tableNames
	// suppressing holds the bridge ports that are as state.Link.Suppress asks.
	suppressing set[state.Device]
	// firstAddresses holds some addresses of each device, in the kernel's order,
	// as of the last read.
	firstAddresses map[state.Device][]netip.Prefix
	// gateways and directRoutes are all that is kept of the main and local tables.
	gateways     set[state.Gateway]
	directRoutes set[directRoute]
	// underlays holds the results of underlay.
	underlays map[state.Device]state.Underlay
}

func newSnapshot() *snapshot {
	return &snapshot{
		links:        map[state.Device]link{},
		names:        map[int]state.Device{},
		sysctls:      set[state.Sysctl]{},
		proxies:      set[state.Proxy]{},
		foreignRules: set[state.Rule]{},
		shadowed:     set[state.Rule]{},

		suppressing:    set[state.Device]{},
		firstAddresses: map[state.Device][]netip.Prefix{},
		gateways:       set[state.Gateway]{},
		directRoutes:   set[directRoute]{},
		underlays:      map[state.Device]state.Underlay{},
	}
}

type link struct {
	state.Link
	index int
	up    bool
	mac   state.MAC
	// marked and overlay tell which alias it has.
	marked, overlay bool
	noIPv6          bool
}

// routeKey is what the kernel tells two routes apart by.
type routeKey struct {
	table  state.Table
	to     netip.Prefix
	metric int
}

// ipv6Metric is what the kernel gives an IPv6 route that names no metric.
const ipv6Metric = 1024

func keyOf(r state.Route) routeKey {
	key := routeKey{table: r.Table, to: r.To}
	switch {
	case r.Unreachable:
		key.metric = unreachableMetric
	case r.Class != 0:
		key.metric = r.Class.Metric()
	case r.To.Addr().Is6():
		key.metric = ipv6Metric
	}
	return key
}

type route struct {
	state.Route
	metric   int
	protocol int
	kind     int
	// plain is set when state.Route describes the route in full.
	plain bool
}

func plainRoute(r state.Route) route {
	if r.Unreachable {
		return route{Route: r, metric: unreachableMetric, protocol: unreachableProtocol, kind: unix.RTN_UNREACHABLE}
	}
	return route{Route: r, metric: keyOf(r).metric, protocol: unix.RTPROT_BOOT, kind: unix.RTN_UNICAST, plain: true}
}

func (r route) key() routeKey { return routeKey{r.Table, r.To, r.metric} }

type neighbourKey struct {
	device state.Device
	ip     netip.Addr
}

// dynamicNeighbour is an entry that the kernel verifies when it next uses it.
type dynamicNeighbour struct{ state.Neighbour }

func (n dynamicNeighbour) String() string { return "dynamic " + n.Neighbour.String() }
