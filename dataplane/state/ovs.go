package state

import (
	"fmt"
	"net/netip"
)

// OFPort is an OpenFlow port number.
type OFPort uint16

// FlowKind is the job of a flow. It decides the cookie, the priority, and which
// fields of the Flow count besides Bridge, Family and InPort.
type FlowKind uint8

// The kinds of flow.
const (
	// FlowToHost matches the frames that leave OVN through a patch port. It rewrites their destination
	// MAC to SetDst, so that the host routes them.
	FlowToHost FlowKind = iota
	// FlowToVRF matches the frames that a router, SrcMAC, sends from the tenant subnet Prefix. It
	// rewrites their destination MAC to SetDst, honours StripVLAN, and sends them to Output.
	FlowToVRF
	// FlowToRouter is like FlowToHost, but hands the frames to the router of the node-local OVN.
	FlowToRouter
	// FlowPool matches the packets for Prefix that an uplink receives. It rewrites their destination
	// MAC to SetDst, and sends them to Output.
	FlowPool
	// FlowBFD sends the BFD packets that come from Prefix to Output.
	FlowBFD
	// FlowARP copies ARP replies to Output.
	FlowARP
)

// Flow is an OpenFlow flow in the first table of a bridge.
type Flow struct {
	Bridge Device   `json:"bridge"`
	Kind   FlowKind `json:"kind,omitzero"`
	Family Family   `json:"family"`
	InPort OFPort   `json:"in_port"`
	SrcMAC MAC      `json:"src_mac,omitzero"`
	// Prefix has no host bits.
	Prefix    netip.Prefix `json:"prefix,omitzero"`
	SetDst    MAC          `json:"set_dst,omitzero"`
	StripVLAN bool         `json:"strip_vlan,omitzero"`
	Output    OFPort       `json:"output,omitzero"`
}

func (f Flow) String() string {
	what := fmt.Sprintf("%s in_port=%d to %s", f.Family, f.InPort, f.SetDst)
	switch f.Kind {
	case FlowToVRF:
		what = fmt.Sprintf("from %s via %s in_port=%d to port %d", f.Prefix, f.SrcMAC, f.InPort, f.Output)
	case FlowPool:
		what = fmt.Sprintf("for %s in_port=%d to port %d", f.Prefix, f.InPort, f.Output)
	case FlowBFD:
		what = fmt.Sprintf("bfd from %s in_port=%d to port %d", f.Prefix, f.InPort, f.Output)
	case FlowARP:
		what = fmt.Sprintf("arp in_port=%d to port %d", f.InPort, f.Output)
	}
	return fmt.Sprintf("flow %s on %s", what, f.Bridge)
}

// OVS is what the agent needs of Open vSwitch besides flows.
type OVS struct {
	// CreateBridges lists the bridges to make if they are missing. They are never removed.
	CreateBridges []Device `json:"create,omitempty"`
	// Ports lists the ports that the agent adds to bridges.
	Ports []Port `json:"ports,omitempty"`
	// StaticMACs lists the static entries of the bridges' forwarding databases.
	StaticMACs []StaticMAC `json:"pins,omitempty"`
}

// Port is a port of an OVS bridge.
type Port struct {
	Bridge Device `json:"bridge"`
	Name   Device `json:"name"`
	// Tag, if set, makes the port an access port of that VLAN.
	Tag VLAN `json:"tag,omitzero"`
	// Internal has OVS create the port's device, which happens before any Link is written. Any other
	// port is added after the Links, since one of them is its device.
	Internal bool `json:"internal,omitzero"`
	// MTU is the mtu_request of an internal port. OVS sets the MTU of such a device itself.
	MTU int `json:"mtu,omitzero"`
}

func (p Port) String() string { return fmt.Sprintf("port %s on %s", p.Name, p.Bridge) }

// StaticMAC is a static entry in a bridge's forwarding database. It keeps a MAC on the bridge's own
// port, wherever else the bridge sees that MAC.
type StaticMAC struct {
	Bridge Device `json:"bridge"`
	MAC    MAC    `json:"mac"`
}

func (m StaticMAC) String() string { return fmt.Sprintf("static MAC %s on %s", m.MAC, m.Bridge) }
