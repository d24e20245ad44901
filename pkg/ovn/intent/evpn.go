package intent

import (
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
)

// VPN is the EVPN in which an address or a subnet is exposed. Each VPN has an address space of its own. The zero
// value means no EVPN.
type VPN struct {
	VNI state.VNI
	// AS is the autonomous system of the VNI's BGP instance. It is zero if the configuration decides that.
	AS uint32
}

// Targets holds the route distinguisher and the route targets of a VNI. The slices are sorted.
type Targets struct {
	RD             state.RouteTarget
	Import, Export []state.RouteTarget
}

// EVPN describes a provider network that belongs to one VNI as a whole.
type EVPN struct {
	VNI state.VNI
	// Targets is the same for all networks of a VNI.
	Targets Targets
	// UUID is the UUID of the localnet port, after which the network's devices are named.
	UUID string
	// MTU is zero if the network does not give one.
	MTU int
	// Subnets holds the subnets on which some port uses DHCP.
	Subnets []DHCPSubnet
}

// DHCPSubnet holds the DHCP options of a subnet. In an EVPN the host is the subnet's router, and has to match what
// the VMs are told.
type DHCPSubnet struct {
	Prefix netip.Prefix
	// Router is the address that the VMs use as their gateway. It is unset if the subnet names none.
	Router netip.Addr
	// DNS and Stateless are set only for IPv6, and go into the router advertisements.
	DNS       []netip.Addr
	Stateless bool
}
