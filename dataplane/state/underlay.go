package state

import "net/netip"

// Underlay describes the addresses and routes on which the host's own traffic depends, so that the
// agent can keep clear of them. Each slice is sorted.
type Underlay struct {
	// Addresses are the host's own, outside any VRF, with the lengths of their subnets.
	Addresses []Address `json:"addresses,omitempty"`
	// VRFAddresses are the host's addresses in the operator's VRFs.
	VRFAddresses []Address `json:"in_vrfs,omitempty"`
	// ConnectedRoutes are the subnets that the kernel or a router advertisement has put on a link.
	ConnectedRoutes []Address `json:"connected_routes,omitempty"`
	// LocalRoutes are the ranges that the host takes as its own without having an address in them.
	LocalRoutes []Address `json:"local_routes,omitempty"`
	// Gateways are the next hops of the main table.
	Gateways []Gateway `json:"gateways,omitempty"`
	// Peers are the BGP neighbours of FRR's default instance.
	Peers []netip.Addr `json:"peers,omitempty"`
}

// Gateway is a next hop of the main table that is not link-local.
type Gateway struct {
	IP     netip.Addr `json:"ip"`
	Device Device     `json:"device,omitzero"`
	// Default is set for the next hop of a default route.
	Default bool `json:"default,omitzero"`
}
