package state

import "net/netip"

// AnnounceMethod says how a prefix is handed to the BGP speaker. FRR redistributes what the kernel has, so
// for FRR the dataplane adds an address or a route to the kernel.
type AnnounceMethod string

// The ways to announce a prefix.
const (
	// ByAddress adds the prefix as an address, which FRR redistributes as a connected route.
	ByAddress AnnounceMethod = "address"
	// ByRoute adds a route to the prefix, which FRR redistributes as a kernel route.
	ByRoute AnnounceMethod = "route"
	// BySpeaker writes nothing. The caller announces the prefix with the embedded speaker.
	BySpeaker AnnounceMethod = "speaker"
)

// Announcement is a prefix to announce over BGP as soon as its Path is wired.
type Announcement struct {
	Prefix netip.Prefix `json:"prefix"`
	// NextHop is unset when traffic should come to this host.
	NextHop netip.Addr     `json:"next_hop,omitzero"`
	By      AnnounceMethod `json:"by"`
	// Device and Table say where to add the address or the route that FRR announces.
	Device Device `json:"device,omitzero"`
	Table  Table  `json:"table,omitzero"`
	// VNI is set if the prefix is announced in an EVPN.
	VNI  VNI  `json:"vni,omitzero"`
	Path Path `json:"path,omitzero"`
	// Class selects the route's communities and preferences. It is zero with ByAddress, because FRR
	// tells a class by the metric of a route.
	Class ClassID `json:"class,omitzero"`
}

// VPNPrefix returns the prefix with its VNI. Together they identify the announcement.
func (a Announcement) VPNPrefix() VPNPrefix { return VPNPrefix{VNI: a.VNI, Prefix: a.Prefix} }

// Address returns the address that FRR announces if the method is ByAddress.
func (a Announcement) Address() Address { return Address{Device: a.Device, Prefix: a.Prefix} }

// Route returns the route that FRR announces if the method is ByRoute.
func (a Announcement) Route() Route {
	return Route{Table: a.Table, To: a.Prefix, Via: a.NextHop, Device: a.Device, Class: a.Class}
}

// Path names the wiring over which traffic reaches an announced prefix. If a part of that wiring
// cannot be written, the announcement is held back.
type Path struct {
	// Bridge is the provider bridge, which must have its flows.
	Bridge Device `json:"bridge,omitzero"`
	// Route is the route to the prefix. It must exist, as must its device, the rule that leads to its
	// table, and the neighbour entry of its next hop.
	Route Route `json:"route,omitzero"`
}
