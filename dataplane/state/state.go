// Package state holds the plain values that cross the dataplane's boundary: what the host should look
// like (State), what was found on it (Observed), and how a pass went (Result).
//
// All of them can be sent as JSON, because the dataplane may run in the root helper. For the same
// reason none of them takes free text to the host: a string is a device name or a constant.
package state

import "net/netip"

// State is everything that the agent wants on this host. A wiring makes a new State in each pass, and
// the dataplane writes the difference between it and the host. No slice has duplicates.
type State struct {
	// Partial is set while the databases have not been read, so that the State may lack much of what
	// belongs on the host. Missing objects are then added, but nothing is withdrawn or removed. The
	// two exceptions follow.
	Partial bool `json:"partial,omitzero"`
	// Drained is set while the node is out of service. Announcements are then withdrawn even if the
	// State is partial.
	Drained bool `json:"drained,omitzero"`
	// ProtectedAddresses lists the addresses that the node must be able to reach, such as those of the
	// databases. It counts only in a partial State. An object of the agent's that covers one of them
	// is removed all the same, because it may be the reason why the databases cannot be read.
	ProtectedAddresses []netip.Addr `json:"protected,omitempty"`

	// Claims says which of the objects that are not listed below must be removed.
	Claims Claims `json:"claims"`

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
	Responders    []Responder    `json:"responders,omitempty"`
	OVS           OVS            `json:"ovs,omitzero"`
	Announcements []Announcement `json:"announcements,omitempty"`
	FastPath      FastPath       `json:"fast_path,omitzero"`
	FRR           FRR            `json:"frr,omitzero"`

	// FlowCache says whether the flow cache is to run.
	FlowCache FlowCacheWant `json:"flow_cache,omitzero"`
	// TunnelPeers lists some remote ends of OVN's tunnels. The routes to them tell the flow cache which devices
	// carry the tunnels.
	TunnelPeers []netip.Addr `json:"tunnel_peers,omitempty"`
	// VRFFilter keeps packets from the VNIs out of the host. The filter is made from
	// Links and Addresses, and from what the kernel has in the VNIs' VRFs.
	VRFFilter bool `json:"vrf_filter,omitzero"`
	// MovedNeighbours lists the addresses whose MAC has just changed. The kernel's dynamic neighbour entry for
	// each is given the new MAC, and stays a dynamic entry that ages as usual.
	MovedNeighbours []Neighbour `json:"moved,omitempty"`
	// LocalOVN holds the rows of the node-local OVN. Writing them needs no privilege, so the dataplane
	// leaves that to its caller.
	LocalOVN LocalOVN `json:"-"`
	// RouterUnconfirmed is set if the caller could not write LocalOVN. The node-local router most
	// likely still has its rows, so announcements are kept, but no new one is made.
	RouterUnconfirmed bool `json:"router_unconfirmed,omitzero"`
}

// Claims says where the dataplane may remove what a State does not list. Most kernel objects cannot be
// marked as the agent's. So within these places, an object that has the exact shape of the agent's own
// counts as the agent's.
type Claims struct {
	// Underlay claims the addresses, routes, rules, neighbours and VLAN devices that the agent puts on
	// provider bridges. That includes the bridges that are no longer in ovn-bridge-mappings.
	Underlay bool `json:"underlay,omitzero"`
	// OVS claims the agent's flows, ports and static MACs on every OVS bridge.
	OVS bool `json:"ovs,omitzero"`
	// EVPN claims the devices of every VNI that an agent has wired, with their routes and their lines
	// in FRR's configuration.
	EVPN bool `json:"evpn,omitzero"`
	// KeepVRFs exempts the VRF devices and the lines in FRR from the claim of EVPN.
	KeepVRFs bool `json:"keep_vrfs,omitzero"`
	// BGPNIC is the device that bgp_nic names. The routes through it that look like the agent's
	// are claimed.
	BGPNIC Device `json:"announcer,omitzero"`
	// Table is the routing table of the VRF to which bgp_nic belongs.
	Table Table `json:"table,omitzero"`
	// HostAddresses claims every /32 and /128 address on bgp_nic.
	HostAddresses bool `json:"host_addresses,omitzero"`
	// WholeTable claims every route in the table of that VRF, except the kernel's and BGP's.
	WholeTable bool `json:"whole_table,omitzero"`
}

// Bridge is a provider bridge. Open vSwitch creates its device, and the agent brings it up.
type Bridge struct {
	Name Device `json:"name"`
	// Table is the bridge's routing table. A line of rt_tables gives the table the bridge's name.
	Table Table `json:"table,omitzero"`
}
