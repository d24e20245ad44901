package state

import "net/netip"

// Deprecated: RouteTag is the earlier name of RouteTarget.
type RouteTag = RouteTarget

// Deprecated: ParseRouteTag is the earlier name of ParseRouteTarget.
func ParseRouteTag(s string) (RouteTarget, error) { return ParseRouteTarget(s) }

// Deprecated: Switch is the earlier name of SysctlName.
type Switch = SysctlName

// Deprecated: Pin is the earlier name of StaticMAC.
type Pin = StaticMAC

// Fabric is what Dataplane.Fabric takes.
//
// Deprecated: Use Peering.
type Fabric Peering

// Deprecated: HelperRange4 and HelperRange6 are the earlier names of ARPRange and NDPRange.
var HelperRange4, HelperRange6 = ARPRange, NDPRange

// Deprecated: HelperAddresses is the earlier name of ARPAndNDPAddresses.
func HelperAddresses(position int, vlan VLAN) (v4, v6 netip.Addr) {
	return ARPAndNDPAddresses(position, vlan)
}

// FabricResult is what Dataplane.Fabric returns.
//
// Deprecated: Observed and Result tell the same of State.Peering.
type FabricResult struct {
	// Found answers a partial Peering with the learned routes in the kernel.
	Found []LearnedRoute `json:"found,omitempty"`
	// Routers has the link-local address last heard on each unnumbered device.
	Routers map[Device]netip.Addr `json:"routers,omitempty"`
	Changes []Change              `json:"changes,omitempty"`
	Faults  []Fault               `json:"faults,omitempty"`
}
