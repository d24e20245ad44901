package intent

import (
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
)

// VPN is the EVPN in which something is exposed. Each has an address space of
// its own. The zero value stands for none.
type VPN struct {
	VNI state.VNI
	// AS is zero where the configuration decides it.
	AS uint32
}

// Targets say how a VNI's routes are tagged. The slices are sorted.
type Targets struct {
	RD             state.RouteTarget
	Import, Export []state.RouteTarget
}

// EVPN describes a provider network that belongs to a VNI as a whole.
type EVPN struct {
	VNI state.VNI
	// Targets are the same for all the networks of a VNI.
	Targets Targets
	// UUID is that of the localnet port.
	UUID string
	// MTU is zero if the network does not give one.
	MTU int
	// Subnets are those on which some port uses DHCP.
	Subnets []DHCPSubnet
}

// DHCPSubnet is what the ports of a subnet are told, or expect, of their router.
type DHCPSubnet struct {
	Prefix netip.Prefix
	// Router is unset if the subnet names none.
	Router netip.Addr
	// DNS and Stateless are for IPv6.
	DNS       []netip.Addr
	Stateless bool
}
