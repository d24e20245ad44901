package state

import "net/netip"

// Underlay is what the host's own traffic depends on. Each slice is sorted.
type Underlay struct {
	// Addresses are the host's own, outside any VRF, with the lengths of their subnets.
	Addresses []Address `json:"addresses,omitempty"`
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

// Inherited holds the prefixes that an earlier agent has left on the host.
type Inherited struct {
	// Steered have a route to a provider network, and Announced are given to FRR.
	Steered   []VPNPrefix `json:"steered,omitempty"`
	Announced []VPNPrefix `json:"announced,omitempty"`
}
