package kernel

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// A device's alias marks it as the agent's. Later versions rely on these values.
const (
	// agentAlias is on the devices outside EVPN that the agent has created.
	agentAlias = "ovn-bgp-agent"
	// evpnAlias is on the devices of VNIs, whether the agent has created or adopted them.
	evpnAlias = agentAlias + " evpn"
)

type set[T comparable] map[T]bool

func setOf[T comparable](items []T) set[T] {
	s := make(set[T], len(items))
	for _, item := range items {
		s[item] = true
	}
	return s
}

// snapshot is a copy of the kernel's objects that may matter to the agent, whether they are the
// agent's or not. It leaves out the routes of the main and local tables, most link-local IPv6
// addresses, and dynamic neighbour entries.
type snapshot struct {
	links map[state.Device]link
	// names has the name of each device by its index.
	names map[int]state.Device
	// suppressing has the Linux bridge ports that have "neigh_suppress on" and "learning off".
	suppressing set[state.Device]
	// sysctls has those that are on.
	sysctls set[state.Sysctl]
	// drained is set if the loopback device has the drain mark.
	drained bool

	addresses inventory[state.Address, struct{}]
	// firstAddresses has the first few addresses of each device, in the kernel's order. Unlike
	// addresses, it is not updated by the agent's own writes.
	firstAddresses map[state.Device][]netip.Prefix

	// hasLinkLocal has the devices with an IPv6 link-local address that has not failed duplicate
	// address detection. It is not updated by the agent's own writes either.
	hasLinkLocal set[state.Device]

	routes inventory[routeKey, route]
	tables tableNames
	// tableUses is not updated by the agent's own writes.
	tableUses map[state.Table]*tableUse
	// gateways and directRoutes are all that is kept of the main and local tables.
	gateways     set[state.Gateway]
	directRoutes set[directRoute]

	// neighbours has the permanent entries.
	neighbours inventory[neighbourKey, state.MAC]
	proxies    set[state.Proxy]

	// rules has the rules of the agent's shapes. It counts the copies of each, since the kernel
	// allows duplicates.
	rules inventory[state.Rule, int]
	// oldBridgeRules has the rules for whole bridges that an earlier release has written.
	oldBridgeRules set[state.Rule]
	// foreignRules has the destination and the table of every other rule.
	foreignRules set[state.Rule]
	// shadowed has the rules that cannot be deleted. The kernel deletes the first rule that matches a
	// request, and for these that would be an earlier, foreign rule with more selectors.
	shadowed set[state.Rule]

	// underlays caches the results of the method underlay, by its argument.
	underlays map[state.Device]state.Underlay
}

func newSnapshot() *snapshot {
	return &snapshot{
		links:          map[state.Device]link{},
		names:          map[int]state.Device{},
		suppressing:    set[state.Device]{},
		sysctls:        set[state.Sysctl]{},
		firstAddresses: map[state.Device][]netip.Prefix{},
		hasLinkLocal:   set[state.Device]{},
		gateways:       set[state.Gateway]{},
		directRoutes:   set[directRoute]{},
		proxies:        set[state.Proxy]{},
		tableUses:      map[state.Table]*tableUse{},
		oldBridgeRules: set[state.Rule]{},
		foreignRules:   set[state.Rule]{},
		shadowed:       set[state.Rule]{},
		underlays:      map[state.Device]state.Underlay{},
	}
}

// link is a device as the kernel has it.
type link struct {
	state.Link
	index int
	up    bool
	// mac is the device's MAC. That of the embedded Link stays unset.
	mac state.MAC

	hasAgentAlias bool
	hasEVPNAlias  bool
	// noIPv6 is set if IPv6 is disabled on the device. It is read only for the watched devices and
	// for VLAN devices.
	noIPv6 bool
}

// isEVPNDummy reports whether a device is the agent's dummy device of a VNI, whose addresses FRR announces.
func (l link) isEVPNDummy() bool {
	return l.hasEVPNAlias && l.Kind == state.KindDummy
}

// isInVRF reports whether a device is a VRF, or the slave of one.
func (s *snapshot) isInVRF(device state.Device) bool {
	l := s.links[device]
	return l.Kind == state.KindVRF || s.links[l.Master].Kind == state.KindVRF
}

// isInVNI reports whether a device belongs to a VNI. The Python agent's devices have no alias, and are
// recognised by the name of their VRF.
func (s *snapshot) isInVNI(device state.Device) bool {
	l := s.links[device]
	if l.hasEVPNAlias {
		return true
	}
	if l.Master == "" {
		return false
	}
	vni := state.VNI(s.links[l.Master].Table)
	return l.Master == vni.VRF()
}

// vniOf returns the VNI in whose VRF a device with the EVPN alias is. It returns zero for other devices.
func (s *snapshot) vniOf(device state.Device) state.VNI {
	l := s.links[device]
	if !l.hasEVPNAlias {
		return 0
	}
	return state.VNI(s.links[l.Master].Table)
}

// isARPOrNDPAddress reports whether p has the form of the addresses with which an agent makes a device
// answer ARP and NDP.
func isARPOrNDPAddress(p netip.Prefix) bool {
	inRange := state.ARPRange.Contains(p.Addr()) || state.NDPRange.Contains(p.Addr())
	return p == state.SpareLinkLocal || p.IsSingleIP() && inRange
}

func (s *snapshot) hasARPOrNDPAddress(device state.Device) bool {
	for a := range s.addresses.all() {
		if a.Device == device && isARPOrNDPAddress(a.Prefix) {
			return true
		}
	}
	return false
}

// route is a route as the kernel has it.
type route struct {
	state.Route
	metric int
	// protocol is an RTPROT_ constant, and kind an RTN_ constant.
	protocol int
	kind     int
	// plain is set for a unicast route that state.Route describes in full. So it has the protocol and
	// the metric that the agent would have given it, and no further options.
	plain bool
}

const (
	// defaultIPv6Metric is what the kernel gives an IPv6 route that is added without a metric.
	defaultIPv6Metric = 1024
	// unreachableMetric is the customary metric of a VRF's unreachable default route. FRR reads it as
	// the administrative distance 255.
	unreachableMetric = 4278198272
	// unreachableProtocol is a protocol whose routes zebra ignores. With any other, FRR would announce
	// the unreachable route as a default route, which would attract the VNI's traffic and drop it.
	unreachableProtocol = unix.RTPROT_REDIRECT
)

// asWritten returns a wanted route as the kernel has it once the agent has written it.
func asWritten(r state.Route) route {
	if r.Unreachable {
		return route{Route: r, metric: unreachableMetric, protocol: unreachableProtocol, kind: unix.RTN_UNREACHABLE}
	}
	return route{Route: r, metric: keyOf(r).metric, protocol: unix.RTPROT_BOOT, kind: unix.RTN_UNICAST, plain: true}
}

// hasRoute reports whether the kernel has a route exactly as the agent would write it.
func (s *snapshot) hasRoute(r state.Route) bool {
	return s.routes.get(keyOf(r)) == asWritten(r)
}

// routeKey has the attributes by which the kernel tells two routes apart.
type routeKey struct {
	table  state.Table
	to     netip.Prefix
	metric int
}

func (r route) key() routeKey { return routeKey{r.Table, r.To, r.metric} }

// keyOf returns the key that a wanted route has once it is written.
func keyOf(r state.Route) routeKey {
	key := routeKey{table: r.Table, to: r.To}
	switch {
	case r.Unreachable:
		key.metric = unreachableMetric
	case r.Class != 0:
		key.metric = r.Class.Metric()
	case r.To.Addr().Is6():
		key.metric = defaultIPv6Metric
	}
	return key
}

type neighbourKey struct {
	device state.Device
	ip     netip.Addr
}

// dynamicNeighbour is a neighbour entry that is written as "stale", and not as permanent. The kernel
// uses its MAC at once, verifies it, and lets the entry age like any that it has learned.
type dynamicNeighbour struct{ state.Neighbour }

func (n dynamicNeighbour) String() string { return "dynamic " + n.Neighbour.String() }
