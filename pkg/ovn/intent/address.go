package intent

import (
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
)

// Kind says what an exposed address or subnet belongs to.
type Kind string

// The kinds of address and subnet.
const (
	KindPort           Kind = "port"         // A VM or a subport on a provider network.
	KindVirtualPort    Kind = "virtual-port" // A virtual port on a provider network.
	KindFloatingIP     Kind = "floating-ip"
	KindGateway        Kind = "gateway"
	KindLoadBalancer   Kind = "load-balancer"
	KindPortForwarding Kind = "port-forwarding"
	KindTenantPort     Kind = "tenant-port" // Any port in an exposed tenant subnet.
	KindTenantSubnet   Kind = "tenant-subnet"
)

// Address is one IP address to expose.
type Address struct {
	IP   netip.Addr
	Kind Kind
	// Network is the provider network through which the host reaches the address.
	Network NetworkID
	VPN     VPN
	// TenantSubnet is set for a tenant address, and is the prefix in Intent.Subnets that contains it. The subnet's
	// route already leads there, so the address only has to be announced. It is unset for an address on
	// the provider network.
	TenantSubnet netip.Prefix
	// MAC asks for a permanent neighbour entry. It is unset if the kernel should resolve the address itself.
	MAC state.MAC
	// Responder is the MAC that is expected to answer for the address, where that is known and can change:
	// the MAC of a router, of a floating IP, or of a virtual port's master. It asks for no permanent entry.
	Responder state.MAC
	// Proxies holds the IPv6 addresses for which the host must answer neighbour solicitations on the provider
	// network, because the port uses them as its gateway.
	Proxies []netip.Addr
	// Unannounced is set for a gateway that is wired only as the next hop of its router's subnets.
	Unannounced bool
	// Centralised is set for a floating IP that follows its router's gateway, and not its port.
	Centralised bool
	// Move is this chassis's part in a live migration of the address's port. A floating IP is never Left or
	// Arrived, because OVN translates it only on the port's main chassis.
	Move Move
	// MayFlap is set towards the end of a migration, when OVN is about to show the port as down or unbound
	// for a moment. The address should not be withdrawn at once if it then disappears from the Intent.
	MayFlap bool
	// Neutron is the network of a tenant address. It is empty for any other address, which is in Network.
	Neutron NeutronNetwork
	Origin  Origin
}

// IsBackup reports whether the other chassis of a live migration is the better path to the address at present.
func (a *Address) IsBackup() bool {
	// OVN translates a floating IP at the source until the destination has become the main chassis.
	translatedAtSource := a.Move == Claiming && a.Kind == KindFloatingIP
	return a.Move == Left || a.Move == Arriving || translatedAtSource
}

// VPNPrefix returns the address as a host prefix with its VNI, which identifies it within an Intent.
func (a *Address) VPNPrefix() state.VPNPrefix {
	return state.VPNPrefix{VNI: a.VPN.VNI, Prefix: state.HostPrefix(a.IP)}
}

// Subnet is a tenant subnet, which is reached through its router's gateway.
type Subnet struct {
	// Prefix has no host bits.
	Prefix netip.Prefix
	// Gateway is the next hop: the router's address of the same family on the provider network, with the
	// prefix length of the provider subnet.
	Gateway netip.Prefix
	// Network is the gateway's provider network. It is empty in the stretched L2 driver, whose traffic does not
	// pass through this chassis.
	Network NetworkID
	VPN     VPN
	// Alternatives holds the router's other gateways of the same family and VPN. Admission switches to one of
	// them if it refuses Network.
	Alternatives []NextHop
	// Announce asks for the prefix itself to be announced. Otherwise it is only routed.
	Announce bool
	// Neutron is the tenant network that the subnet belongs to.
	Neutron NeutronNetwork
	Origin  Origin
}

// NextHop is a gateway through which a Subnet can be reached. Its fields mean the same as in Subnet.
type NextHop struct {
	Gateway netip.Prefix
	Network NetworkID
}

// RateLimit is the QoS limit of a port on one provider network, which the agent has to enforce.
//
// If a QoS policy has a minimum rate, Neutron leaves its limit to a queue on a NIC of the provider bridge.
// Routed traffic passes no such NIC.
type RateLimit struct {
	// Port is the name of the port's row.
	Port    string
	Network NetworkID
	// MACs and IPs hold the source addresses that the port's packets have on that network.
	MACs []state.MAC
	IPs  []netip.Addr
	Rates
}

// Rates applies to the traffic that a port sends. Each value is zero if it is not set.
type Rates struct {
	// Max and Min are in bits per second, and Burst in bits.
	Max, Min, Burst uint64
}
