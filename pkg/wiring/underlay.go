package wiring

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// Underlay is the wiring of exposing_method underlay, in which the kernel routes between the
// provider bridges and the host's uplinks. Each bridge has a routing table, to which ip rules
// send the exposed destinations. Packets that leave OVN follow the main table.
type Underlay struct {
	Announcer
	// Scope says whether there is an ip rule for each exposed prefix, or for each bridge.
	Scope state.RuleScope
	// AdvertiseSubnets has FRR redistribute routes as well as addresses, which it needs to announce
	// tenant subnets.
	AdvertiseSubnets bool
}

// Query implements Wiring.
func (u Underlay) Query(_ intent.Intent, local vswitch.Snapshot) state.Query {
	query := u.query()
	bridges := seenSet[state.Device]{}
	for _, mapping := range local.Chassis.Mappings {
		bridges.appendOnce(&query.Bridges, mapping.Bridge)
	}
	return query
}

// Wire implements Wiring.
func (u Underlay) Wire(in intent.Intent, local vswitch.Snapshot, observed state.Observed) *Wired {
	w := &Wired{Exposed: make([]Exposed, 0, len(in.Addresses))}
	w.State.Claims = state.Claims{Underlay: true, HostAddresses: true}
	preallocate(&w.State, in, u.Scope)

	u.wireVRF(w, observed, state.Leak{RedistributeConnected: true, RedistributeKernel: u.AdvertiseSubnets})
	networks := u.wireBridges(w, in.Networks, local, observed)
	w.addRateLimits(in)

	routes := underlayRoutes{
		Wired:       w,
		networks:    networks,
		subnetPaths: make(map[netip.Prefix]prefixPath, len(in.Subnets)),
		gatewayMACs: make(map[netip.Addr]state.MAC, len(in.Subnets)),
		shadowed:    map[netip.Addr]bool{},
		proxies:     seenSet[state.Proxy]{},
	}
	routes.wirePrefixes(in)

	u.announceAddresses(&routes, in.Addresses)
	u.announceSubnets(&routes, in.Subnets)
	return w
}

// announceAddresses announces each address, or holds it back if its path is not ready.
func (u Underlay) announceAddresses(routes *underlayRoutes, addresses []intent.Address) {
	for i := range addresses {
		address := &addresses[i]
		path := routes.pathToAddress(address)
		exposed := Exposed{
			Prefix: state.HostPrefix(address.IP),
			Kind:   address.Kind,
			Origin: &address.Origin,
			Device: path.Route.Device,
			Held:   path.held,
		}
		if address.Kind == intent.KindFloatingIP {
			exposed.Responder = address.Responder
		}
		u.announce(routes.Wired, exposed, state.Announcement{By: state.ByAddress, Path: path.Path})
	}
}

// announceSubnets does the same for the tenant subnets that are to be announced as a whole.
func (u Underlay) announceSubnets(routes *underlayRoutes, subnets []intent.Subnet) {
	for i := range subnets {
		subnet := &subnets[i]
		if !subnet.Announce || routes.isShadowed(subnet.Prefix) {
			continue
		}
		path := routes.subnetPaths[subnet.Prefix]
		exposed := Exposed{
			Prefix: subnet.Prefix,
			Kind:   intent.KindTenantSubnet,
			Origin: &subnet.Origin,
			Device: path.Route.Device,
			Held:   path.held,
		}
		// The route that FRR announces has no next hop. Traffic never follows that route, and the
		// kernel would refuse an IPv6 next hop that is also an address of the dummy device.
		u.announce(routes.Wired, exposed, state.Announcement{By: state.ByRoute, Path: path.Path})
	}
}

// preallocate makes room in a State for an Intent's objects. Growing the slices step by step
// would cause most of the garbage of a pass.
func preallocate(want *state.State, in intent.Intent, scope state.RuleScope) {
	// An address behind a router uses the route of its subnet. Any other prefix has its own.
	routes := len(in.Subnets)
	for i := range in.Addresses {
		if !in.Addresses[i].TenantSubnet.IsValid() {
			routes++
		}
	}
	if routes == 0 {
		return
	}

	const bridgeRoutes = 8 // Room for the default routes in the bridges' tables.
	want.Routes = slices.Grow(want.Routes, routes+bridgeRoutes)
	if scope == state.ScopeAddress {
		want.Rules = slices.Grow(want.Rules, routes)
	}
	want.Neighbours = slices.Grow(want.Neighbours, routes)
	want.FastPath.Entries = slices.Grow(want.FastPath.Entries, routes)
	want.Announcements = slices.Grow(want.Announcements, len(in.Addresses)+len(in.Subnets))
}
