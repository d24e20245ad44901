package state

import (
	"net/netip"
	"slices"
)

// LocalPort is the OpenFlow number of a bridge's own device.
const LocalPort OFPort = 0xfffe

// Barrier keeps the packets that come from OVN away from the node's infrastructure. It is a set of
// OpenFlow tables on each bridge that has a Gate. So a packet meets it before the kernel, the fast
// path or the flow cache can forward the packet.
//
// A packet to a closed address passes only as the reply in a connection that this address has opened.
// The lists of prefixes do not overlap.
type Barrier struct {
	Gates     []Gate     `json:"gates,omitempty"`
	Entrances []Entrance `json:"entrances,omitempty"`
	// Closed is the infrastructure. A VM can neither reach these addresses, nor use them as its
	// source.
	Closed []netip.Prefix `json:"closed,omitempty"`
	// Denied is closed in the same way, and in every VNI too.
	Denied []netip.Prefix `json:"denied,omitempty"`
	// Opened is the infrastructure that a VM may reach, apart from its tunnel ports.
	Opened []netip.Prefix `json:"opened,omitempty"`
	// OnLink has the link-local, multicast and broadcast ranges, in which only the node itself would
	// answer. They are closed to all but neighbour discovery and DHCP.
	OnLink []netip.Prefix `json:"on_link,omitempty"`
	// TunnelPorts are the UDP ports of tunnels. A VM that reached one could inject frames into any
	// network.
	TunnelPorts []uint16    `json:"tunnel_ports,omitempty"`
	Limits      []RateLimit `json:"limits,omitempty"`
}

// Gate selects the frames on a bridge that come from OVN, and sends them through the Barrier.
type Gate struct {
	Bridge Device `json:"bridge"`
	// InPort is the port by which the frames come. Zero selects every port that is not an Entrance.
	InPort OFPort `json:"in_port,omitzero"`
	VLAN   VLAN   `json:"vlan,omitzero"`
	// SrcMAC, DstMAC and Source narrow the selection if they are set.
	SrcMAC MAC          `json:"src_mac,omitzero"`
	DstMAC MAC          `json:"dst_mac,omitzero"`
	Source netip.Prefix `json:"source,omitzero"`
	// InVNI is set if the frames go to a VRF, where the host's addresses mean nothing.
	InVNI bool `json:"in_vni,omitzero"`
}

// Entrance is a port by which frames come in on their way to OVN. The Barrier tracks the connections
// that closed addresses open through it, so that the replies can pass.
type Entrance struct {
	Bridge Device `json:"bridge"`
	Port   OFPort `json:"port"`
	InVNI  bool   `json:"in_vni,omitzero"`
}

// RateLimit polices what one logical port sends through the gates of a bridge.
type RateLimit struct {
	Bridge Device `json:"bridge"`
	VLAN   VLAN   `json:"vlan,omitzero"`
	// The limit applies to a frame that has one of these MACs or IPs as its source.
	MACs []MAC        `json:"macs,omitempty"`
	IPs  []netip.Addr `json:"ips,omitempty"`
	// Rate is in kilobits per second, and Burst in kilobits.
	Rate  uint32 `json:"rate"`
	Burst uint32 `json:"burst"`
}

// Equal reports whether two limits are the same, with their addresses in the same order.
func (l RateLimit) Equal(o RateLimit) bool {
	sameNetwork := l.Bridge == o.Bridge && l.VLAN == o.VLAN
	sameSources := slices.Equal(l.MACs, o.MACs) && slices.Equal(l.IPs, o.IPs)
	return sameNetwork && sameSources && l.Rate == o.Rate && l.Burst == o.Burst
}

// DropReason says why a packet was kept from the infrastructure. It labels a metric.
type DropReason string

// The reasons.
const (
	DroppedClosed     DropReason = "closed_destination"
	DroppedForged     DropReason = "closed_source"
	DroppedTunnelPort DropReason = "tunnel_port"
	DroppedOnLink     DropReason = "link_local"
	// DroppedFromVNI is counted by the VRF filter.
	DroppedFromVNI DropReason = "vni_to_host"
)

// Drops counts packets by reason.
type Drops map[DropReason]uint64
