// Package state holds the plain values that cross the dataplane's boundary:
// what the host should look like, what was observed of it, and how a pass went.
// All of them are serialisable, and none carries free text into the host.
package state

import "net/netip"

// State is everything that the agent wants on this host. Each slice is a set.
type State struct {
	// Partial is set while the databases have not been read. What is missing
	// is then added, but nothing is withdrawn or removed.
	Partial bool `json:"partial,omitzero"`
	// Drained is set while the node is out of service. Announcements are then
	// withdrawn even while Partial is set.
	Drained bool   `json:"drained,omitzero"`
	Claims  Claims `json:"claims"`
	// Protected is for a partial State. Whatever of the agent's covers one of these
	// addresses is removed all the same, since it may be what keeps the databases away.
	Protected []netip.Addr `json:"protected,omitempty"`

	Bridges       []Bridge       `json:"bridges,omitempty"`
	Links         []Link         `json:"links,omitempty"`
	Sysctls       []Sysctl       `json:"sysctls,omitempty"`
	Addresses     []Address      `json:"addresses,omitempty"`
	Routes        []Route        `json:"routes,omitempty"`
	Neighbours    []Neighbour    `json:"neighbours,omitempty"`
	Rules         []Rule         `json:"rules,omitempty"`
	Proxies       []Proxy        `json:"proxies,omitempty"`
	Flows         []Flow         `json:"flows,omitempty"`
	Barrier       Barrier        `json:"barrier,omitzero"`
	OVS           OVS            `json:"ovs,omitzero"`
	Announcements []Announcement `json:"announcements,omitempty"`
	FastPath      FastPath       `json:"fast_path,omitzero"`
	FRR           FRR            `json:"frr,omitzero"`
	// FlowCache runs the flow cache, and sets the conntrack sysctls that it needs.
	FlowCache bool `json:"flow_cache,omitzero"`
	// VRFFilter keeps packets from the VNIs out of the host. The filter is made from
	// Links and Addresses, and from what the kernel has in the VNIs' VRFs.
	VRFFilter bool `json:"vrf_filter,omitzero"`
	// Moved holds the addresses whose MAC has just changed. What the kernel has
	// learned of each is replaced, and goes on ageing.
	Moved []Neighbour `json:"moved,omitempty"`
	// LocalOVN needs no privilege. The caller of Apply writes it.
	LocalOVN LocalOVN `json:"-"`
	// RouterUnconfirmed is set if the caller could not write LocalOVN. The router most
	// likely still has its rows, so announcements are kept, but no new one is made.
	RouterUnconfirmed bool `json:"router_unconfirmed,omitzero"`
}

// Claims says where objects of the agent's shapes are the agent's to remove.
type Claims struct {
	// Underlay claims the wiring of every provider bridge, mapped or not.
	Underlay bool `json:"underlay,omitzero"`
	// OVS claims the agent's flows, ports and static MACs on every OVS bridge.
	OVS bool `json:"ovs,omitzero"`
	// EVPN claims the devices of every VNI that an agent has wired, with their
	// routes and their lines in FRR. KeepVRFs exempts the VRFs and those lines.
	EVPN     bool `json:"evpn,omitzero"`
	KeepVRFs bool `json:"keep_vrfs,omitzero"`
	// Announcer is bgp_nic, and Table the table of its VRF. Plain routes
	// through it are claimed.
	Announcer Device `json:"announcer,omitzero"`
	Table     Table  `json:"table,omitzero"`
	// HostAddresses claims every /32 and /128 on the Announcer.
	HostAddresses bool `json:"host_addresses,omitzero"`
	// WholeTable claims every route in Table but the kernel's and BGP's.
	WholeTable bool `json:"whole_table,omitzero"`
}

// Bridge is a provider bridge. OVS creates it; the agent brings it up.
type Bridge struct {
	Name Device `json:"name"`
	// Table is its routing table, which rt_tables names after it.
	Table Table `json:"table,omitzero"`
}

// Carrier says how an announcement reaches the BGP speaker.
type Carrier string

// The carriers.
const (
	// ByAddress is an address that FRR redistributes as connected.
	ByAddress Carrier = "address"
	// ByRoute is a route that FRR redistributes from the kernel.
	ByRoute Carrier = "route"
	// BySpeaker leaves the announcing to the caller's own speaker.
	BySpeaker Carrier = "speaker"
)

// Announcement is a prefix to advertise once its Path is wired.
type Announcement struct {
	Prefix netip.Prefix `json:"prefix"`
	// NextHop is unset when traffic should come to this host.
	NextHop netip.Addr `json:"next_hop,omitzero"`
	By      Carrier    `json:"by"`
	// Device and Table place the address or the route that carries it.
	Device Device `json:"device,omitzero"`
	Table  Table  `json:"table,omitzero"`
	// VNI is set when it is announced in an EVPN.
	VNI  VNI  `json:"vni,omitzero"`
	Path Path `json:"path,omitzero"`
	// Class is unset for one that is made ByAddress.
	Class ClassID `json:"class,omitzero"`
}

// VPNPrefix returns what tells the announcement from all others.
func (a Announcement) VPNPrefix() VPNPrefix { return VPNPrefix{VNI: a.VNI, Prefix: a.Prefix} }

// Address returns the address that carries an announcement made ByAddress.
func (a Announcement) Address() Address { return Address{Device: a.Device, Prefix: a.Prefix} }

// Route returns the route that carries an announcement made ByRoute.
func (a Announcement) Route() Route {
	return Route{Table: a.Table, To: a.Prefix, Via: a.NextHop, Device: a.Device, Class: a.Class}
}

// Path names the wiring that traffic to an announced prefix depends on.
type Path struct {
	// Bridge must have its flows.
	Bridge Device `json:"bridge,omitzero"`
	// Route must exist, with its device, its rule and its neighbour.
	Route Route `json:"route,omitzero"`
}

// FRR is what the agent needs in FRR's running configuration. The zero value
// leaves FRR alone, but for what Claims.EVPN removes.
type FRR struct {
	// AS is that of the default instance. It is zero if any will do.
	AS uint32 `json:"as"`
	// RouterID is unset when that of FRR's default instance should be used.
	RouterID netip.Addr     `json:"router_id,omitzero"`
	Leak     Leak           `json:"leak,omitzero"`
	VNIs     []L3VNI        `json:"vnis,omitempty"`
	Adverts  []RouterAdvert `json:"adverts,omitempty"`
	// Classes has those that announcements use, or soon may.
	Classes []Class `json:"classes,omitempty"`
	// NeedsAttributes has the route map put even on a redistribution that runs without
	// one, although FRR then reads its routes anew. Otherwise such a redistribution only
	// passes on the metric of a class, as a high MED.
	NeedsAttributes bool `json:"needs_attributes,omitzero"`
	// Lowered gives all routes of the leak and of the VNIs a low preference (RFC 8326).
	Lowered bool `json:"lowered,omitzero"`
}

// Leak imports what a VRF holds into the default BGP instance.
type Leak struct {
	VRF       Device `json:"vrf"`
	Connected bool   `json:"connected,omitzero"`
	Kernel    bool   `json:"kernel,omitzero"`
}
