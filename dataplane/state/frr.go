package state

import "net/netip"

// FRR is what the agent needs in FRR's running configuration. The zero value leaves FRR alone, except
// that the lines of former VNIs are removed if Claims.EVPN is set.
type FRR struct {
	// AS is the AS number that FRR's default BGP instance must have. Zero accepts any.
	AS uint32 `json:"as"`
	// RouterID is unset when the router ID of FRR's default instance should be used.
	RouterID netip.Addr     `json:"router_id,omitzero"`
	Leak     Leak           `json:"leak,omitzero"`
	VNIs     []L3VNI        `json:"vnis,omitempty"`
	Adverts  []RouterAdvert `json:"adverts,omitempty"`
	// Classes lists the sets of BGP attributes that announcements use or soon may. Each gets an entry in
	// the agent's route map, which recognises the routes of a class by their kernel metric.
	Classes []Class `json:"classes,omitempty"`
	// NeedsAttributes attaches the route map even to a "redistribute" line that is running without
	// one, although FRR then reads all of those routes anew. If it is unset, such a line is left
	// alone, and only passes on the metric of a class, as a high MED.
	NeedsAttributes bool `json:"needs_attributes,omitzero"`
	// GracefulShutdown turns on BGP graceful shutdown (RFC 8326), which gives all routes of Leak and
	// of the VNIs a low preference.
	GracefulShutdown bool `json:"lowered,omitzero"`
}

// Leak imports the routes of a VRF into FRR's default BGP instance, from which the peers get them.
type Leak struct {
	VRF Device `json:"vrf"`
	// RedistributeConnected redistributes the VRF's addresses.
	RedistributeConnected bool `json:"connected,omitzero"`
	// RedistributeKernel redistributes the routes in the VRF's table.
	RedistributeKernel bool `json:"kernel,omitzero"`
}

// L3VNI has FRR announce the addresses and routes in a VNI's VRF as EVPN type-5 routes.
type L3VNI struct {
	VNI VNI    `json:"vni"`
	AS  uint32 `json:"as"`
	// RedistributeKernel redistributes the VRF's routes as well as its addresses.
	RedistributeKernel bool `json:"kernel,omitzero"`
	// RD is the route distinguisher, and Import and Export are the route targets. FRR derives those
	// that are unset.
	RD     RouteTarget   `json:"rd,omitzero"`
	Import []RouteTarget `json:"import,omitempty"`
	Export []RouteTarget `json:"export,omitempty"`
}

// RouterAdvert has FRR send IPv6 router advertisements on a device. If there are no prefixes, FRR
// sends no advertisements.
type RouterAdvert struct {
	Device   Device         `json:"device"`
	Prefixes []OnLinkPrefix `json:"prefixes,omitempty"`
	DNS      []netip.Addr   `json:"dns,omitempty"`
}

// OnLinkPrefix is an IPv6 subnet in a router advertisement.
type OnLinkPrefix struct {
	Prefix netip.Prefix `json:"prefix"`
	// Stateless is set when hosts form their own addresses, and ask DHCPv6 only
	// for other settings.
	Stateless bool `json:"stateless,omitzero"`
}

// FRRStatus is what the last check of FRR found.
type FRRStatus struct {
	// Checked is unset until FRR has been asked about the present settings and prefixes.
	Checked bool `json:"checked"`
	// Error says why FRR does not hold the wanted configuration, or why that cannot be told.
	Error string    `json:"error,omitempty"`
	Peers []FRRPeer `json:"peers,omitempty"`
	// Stages says how far each announcement has come, for those that FRR was asked about. A new
	// one that is still on its way to a peer has no stage.
	Stages map[VPNPrefix]FRRStage `json:"advertised,omitempty"`
	// Writes counts the checks that had to change FRR's configuration.
	Writes uint64 `json:"writes"`
}

// FRRPeer is a BGP neighbour of FRR's default instance.
type FRRPeer struct {
	Name  string `json:"name"`
	State string `json:"state"`
	// Sent counts the agent's announcements that the peer was sent.
	Sent int `json:"sent"`
}

// FRRStage says how far an announcement has come on its way through FRR.
type FRRStage string

// The stages of an announcement in FRR.
const (
	// VNIDown means that the prefix's VNI is not up in bgpd.
	VNIDown FRRStage = "vni-down"
	// NotInRIB means that bgpd does not have the prefix.
	NotInRIB FRRStage = "not-in-rib"
	// NoPeer means that bgpd has the prefix, but no established session.
	NoPeer FRRStage = "no-peer"
	// Filtered means that sessions are established, but no peer was sent the prefix.
	Filtered FRRStage = "filtered"
	// Sent means that at least one peer was sent the prefix, or an aggregate around it.
	Sent FRRStage = "sent"
)
