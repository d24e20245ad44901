package state

import (
	"net/netip"
	"slices"
)

// Responder answers the ARP requests and neighbour solicitations that OVN sends to one bridge, so that
// VMs and routers can resolve their gateway, and their neighbours on other nodes. It is a set of
// OpenFlow tables, so it needs neither a route on the host nor a running agent.
//
// It has no list of addresses. It answers for any, and lets the answer of a real owner prevail.
type Responder struct {
	Bridge Device `json:"bridge"`
	// PatchPorts are the ports by which the frames of the Networks come from OVN.
	PatchPorts []OFPort           `json:"patch_ports,omitempty"`
	Networks   []ResponderNetwork `json:"networks,omitempty"`
	// NICs are the operator's trunk ports, behind which an address may have a real owner.
	NICs []OFPort `json:"nics,omitempty"`
	// ProxyPort is set if a proxy behind that port answers ARP too, and does so even for duplicate address
	// detection. The responder drops those answers.
	ProxyPort OFPort `json:"proxy_port,omitzero"`
}

// Equal reports whether two responders are the same, with their lists in the same order.
func (r Responder) Equal(o Responder) bool {
	samePorts := slices.Equal(r.PatchPorts, o.PatchPorts) && slices.Equal(r.NICs, o.NICs) && r.ProxyPort == o.ProxyPort
	return r.Bridge == o.Bridge && samePorts && slices.Equal(r.Networks, o.Networks)
}

// ResponderNetwork is a provider network on which a Responder answers.
type ResponderNetwork struct {
	VLAN VLAN `json:"vlan,omitzero"`
	// PatchPort is zero while it is not known which of the patch ports is this network's.
	PatchPort OFPort `json:"patch_port,omitzero"`
	// MAC is the answer.
	MAC MAC `json:"mac"`
	// NoIPv6 leaves neighbour solicitations unanswered.
	NoIPv6 bool `json:"no_ipv6,omitzero"`
}

// ResponderAddress is the sender of the ARP requests with which a Responder looks for the real owner of
// an address. No device has this address, and ARPAndNDPAddresses does not return it.
var ResponderAddress = netip.MustParseAddr("169.254.255.254")
