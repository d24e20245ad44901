package state

import "net/netip"

// Underlay is what the host's own traffic depends on. Each slice is sorted.
type Underlay struct {
	// Addresses are the host's own, outside any VRF, with the lengths of their subnets.
	Addresses []Address `json:"addresses,omitempty"`
	// InVRFs are its addresses in the operator's VRFs.
	InVRFs []Address `json:"in_vrfs,omitempty"`
	// ConnectedRoutes are the subnets that the kernel or a router advertisement has put on
	// a link. LocalRoutes are the ranges that the host takes without having an address there.
	ConnectedRoutes []Address `json:"connected_routes,omitempty"`
	LocalRoutes     []Address `json:"local_routes,omitempty"`
	// Gateways are the next hops of the main table.
	Gateways []Gateway `json:"gateways,omitempty"`
	// Peers are the neighbours of FRR's default instance.
	Peers []netip.Addr `json:"peers,omitempty"`
}

// Gateway is a next hop that is not link-local.
type Gateway struct {
	IP     netip.Addr `json:"ip"`
	Device Device     `json:"device,omitzero"`
	// Default is set for the next hop of a default route.
	Default bool `json:"default,omitzero"`
}

// Inherited holds what an earlier agent has left on the host.
type Inherited struct {
	// Steered have a route to a provider network, and Announced are given to FRR.
	Steered   []VPNPrefix `json:"steered,omitempty"`
	Announced []VPNPrefix `json:"announced,omitempty"`
	// Segments are the provider networks that the host routes, in order.
	Segments []Segment `json:"segments,omitempty"`
}

// Segment is a flat or a VLAN network on a provider bridge.
type Segment struct {
	Bridge Device `json:"bridge"`
	VLAN   VLAN   `json:"vlan,omitzero"`
	QinQ   bool   `json:"qinq,omitzero"`
	// InUse is set if an address is routed to it.
	InUse bool `json:"in_use,omitzero"`
}
