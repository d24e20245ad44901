package state

import "net/netip"

// Query asks the dataplane for the facts about the host that a wiring needs to make a State.
type Query struct {
	// Bridges are the provider bridges that need a routing table.
	Bridges []Device `json:"bridges,omitempty"`
	// Devices are further devices to describe.
	Devices []Device `json:"devices,omitempty"`
	// ReservedTable is a routing table that no bridge may be given.
	ReservedTable Table `json:"reserved,omitzero"`
	// BGPNIC is the device that bgp_nic names. Its addresses are there only to be announced, so
	// they do not count as the host's own.
	BGPNIC Device `json:"announcer,omitzero"`
	// Peers asks for the addresses of FRR's BGP neighbours.
	Peers bool `json:"peers,omitzero"`
	// Inherited asks for what an earlier agent has left on the host.
	Inherited bool `json:"inherited,omitzero"`
	// SwitchChanged says that the bridges or ports of Open vSwitch have changed since the
	// last Query. The dataplane does not watch the switch's database itself.
	SwitchChanged bool `json:"switch_changed,omitzero"`
	// Controllers lists the instances of ovn-controller that the mode relies on, as the switch's database
	// describes them. The dataplane checks from then on that they run.
	Controllers []Controller `json:"controllers,omitempty"`
}

// Controller is an instance of ovn-controller.
type Controller struct {
	// Bridge is its integration bridge.
	Bridge Device `json:"bridge"`
	// HasRun is set if that bridge has the mark that ovn-controller leaves when it starts.
	HasRun bool `json:"has_run,omitzero"`
}

// Observed answers a Query.
type Observed struct {
	// Devices describes each bridge and device of the Query that exists.
	Devices map[Device]ObservedDevice `json:"devices"`
	// Tables has each bridge's routing table: the one that it uses already, or else a free one. A
	// bridge is missing if no number is free.
	Tables map[Device]Table `json:"tables"`
	// Drained is set while the node is marked as out of service.
	Drained bool `json:"drained,omitzero"`
	// LearnedDrift grows whenever the learned routes in the kernel may have changed by other means than
	// WriteLearned. It also grows from one root helper to the next.
	LearnedDrift int64 `json:"learned_drift,omitzero"`
	// Routers has, for each device with an unnumbered BGP peer, the link-local address from which the
	// last router advertisement came.
	Routers map[Device]netip.Addr `json:"routers,omitempty"`
	// Underlay shares its slices with later answers, so it must not be modified.
	Underlay  Underlay  `json:"underlay,omitzero"`
	Inherited Inherited `json:"inherited,omitzero"`
}

// ObservedDevice describes an existing device.
type ObservedDevice struct {
	Kind LinkKind `json:"kind"`
	MAC  MAC      `json:"mac,omitzero"`
	// SharesTable is set for a provider bridge whose routing table holds a route of someone else's.
	SharesTable bool `json:"shares_table,omitzero"`
	// Addresses are the device's first addresses, in the kernel's order. The IPv6 link-local address
	// that the kernel makes is left out.
	Addresses []netip.Prefix `json:"addresses,omitempty"`
	// Table is set for a VRF.
	Table Table `json:"table,omitzero"`
	// NoIPv6 is set when the kernel refuses IPv6 on the device.
	NoIPv6 bool `json:"no_ipv6,omitzero"`
}

// Inherited describes the wiring that an earlier agent has left on the host.
type Inherited struct {
	// Routed lists the prefixes that have a route to a provider network.
	Routed []VPNPrefix `json:"steered,omitempty"`
	// Announced lists the prefixes that have an address or a route for FRR to announce.
	Announced []VPNPrefix `json:"announced,omitempty"`
	// Segments are the provider networks that are wired, sorted by the names of their devices.
	Segments []Segment `json:"segments,omitempty"`
}

// Segment is a flat or a VLAN network on a provider bridge.
type Segment struct {
	Bridge Device `json:"bridge"`
	VLAN   VLAN   `json:"vlan,omitzero"`
	QinQ   bool   `json:"qinq,omitzero"`
	// InUse is set if any address is routed to the network.
	InUse bool `json:"in_use,omitzero"`
}
