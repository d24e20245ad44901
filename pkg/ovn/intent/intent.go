// Package intent describes what a chassis should make reachable. Drivers derive
// an Intent from a database, and wirings turn it into objects on the host;
// neither knows the other.
package intent

import (
	"errors"
	"fmt"
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
)

// A driver returns one of these instead of an Intent that would wrongly
// withdraw everything.
var (
	ErrNotLoaded = errors.New("the database has not been read yet")
	// ErrWidening is an ErrNotLoaded that ends with the server's next replies.
	ErrWidening = fmt.Errorf("%w for all that this chassis needs", ErrNotLoaded)
	ErrEmpty    = errors.New("the database holds no switch or datapath")
)

// Physnet is the name of a physical network, as in ovn-bridge-mappings.
type Physnet = state.Physnet

// Mapping is one entry of ovn-bridge-mappings.
type Mapping struct {
	Physnet Physnet
	Bridge  state.Device
	// Position counts from 1 and includes the entries that were skipped.
	Position int
}

// Chassis is the identity of this node in OVN.
type Chassis struct {
	ID       string // external_ids:system-id
	Hostname string
	Mappings []Mapping
	// Bound is what the Southbound database has bound here. It is nil if that is not
	// known, and only the Northbound driver reads it.
	Bound *Bindings
}

// Bindings holds the ports of one chassis, sorted by name.
type Bindings struct{ Ports []Binding }

// Binding is a port that a chassis has claimed.
type Binding struct {
	Port string
	Up   bool
	// VirtualParent is the port that has a virtual port's address.
	VirtualParent string
	// Move is incoming for a port whose main chassis is still another.
	Move Move
}

// Move is a chassis's part in the live migration of a VM. While a port has two
// chassis, OVN delivers to it from both.
type Move uint8

// The parts, in their order at each end.
const (
	Staying Move = iota
	// Leaving is the source while the VM still runs there, and Left once it has resumed
	// at the destination.
	Leaving
	Left
	// Arriving is the destination before the VM has resumed there, and Arrived after.
	Arriving
	Arrived
	// Claiming is the destination once Neutron asks for it alone, until it has made the
	// port its own.
	Claiming
)

// Incoming reports whether this is the destination.
func (m Move) Incoming() bool { return m >= Arriving }

// Router is one whose gateway is active on this chassis.
type Router struct {
	Neutron Resource
	// Row is the name of its gateway port.
	Row string
	// Pinned is set if it has no other chassis to go to.
	Pinned bool
}

// TenantExposure says which tenant addresses may be exposed.
type TenantExposure uint8

// The levels of tenant exposure.
const (
	TenantsNone TenantExposure = iota
	TenantsGUA
	TenantsAll
)

// Policy is the part of the configuration that decides what is exposed.
type Policy struct {
	Tenants TenantExposure
	// AdvertiseSubnets announces tenant prefixes instead of tenant hosts.
	AdvertiseSubnets bool
	RequireNoSNAT    bool
	AddressScopes    []string
	// Operator tells the provider networks from the VLAN networks of projects.
	Operator OperatorNetworks
}

// Intent is what one chassis should make reachable. Every slice is sorted, so
// equal databases give equal values.
type Intent struct {
	// Networks holds every provider network of a mapped physical network,
	// whether or not this chassis uses it.
	Networks []Network
	// PrivateNetworks holds the other VLAN networks there. They count as tenant networks.
	PrivateNetworks []Network
	// RateLimits holds those of this chassis's ports, for each provider network that they
	// send to: their own, and those of their floating IPs.
	RateLimits []RateLimit
	// Addresses holds each IP once in each VPN, however many rows ask for it.
	Addresses []Address
	// Subnets holds each prefix once in each VPN.
	Subnets []Subnet
	// Rivals have lost to an address or a subnet of another network. One takes the
	// winner's place if that is refused.
	Rivals Rivals
	// ProviderSubnets are those of the whole cloud. They are left out if no prefix of
	// this chassis can lose to one.
	ProviderSubnets []ProviderSubnet
	// Routers holds those that are hosted here, exposed or not, once for each gateway.
	Routers []Router
	// Faults are the rows that concern this chassis and could not be used.
	Faults []Fault
}

// Rivals holds further claims to addresses and subnets, the strongest first.
type Rivals struct {
	Addresses []Address
	Subnets   []Subnet
}

// ProviderSubnet is a subnet of a provider network, whether or not that is mapped here.
type ProviderSubnet struct {
	Prefix  netip.Prefix
	Network NeutronNetwork
	// Physnet and VLAN are those of one of the network's segments.
	Physnet Physnet
	VLAN    state.VLAN
	// VNI is set if the network is in an EVPN as a whole.
	VNI state.VNI
	// Flat is set if the network has no VLAN tag, and External if a router has its
	// gateway on it.
	Flat, External bool
}

// NetworkID names a provider network by its localnet port.
type NetworkID string

// Network is a provider network that is mapped to a bridge here.
type Network struct {
	ID      NetworkID
	Neutron NeutronNetwork
	Physnet Physnet
	Bridge  state.Device
	VLAN    state.VLAN
	// QinQ is set when the tag is an 802.1ad one.
	QinQ bool
	// EVPN is set when all that is on the network is exposed in one VPN.
	EVPN *EVPN
	// Subnets holds those in which a port or a gateway of this chassis has an address.
	Subnets []netip.Prefix
	Origin  Origin
}

// Kind says what an exposed address or subnet is to its owner.
type Kind string

// The kinds of exposed things.
const (
	KindPort           Kind = "port"
	KindVirtualPort    Kind = "virtual-port"
	KindFloatingIP     Kind = "floating-ip"
	KindGateway        Kind = "gateway"
	KindLoadBalancer   Kind = "load-balancer"
	KindPortForwarding Kind = "port-forwarding"
	KindTenantPort     Kind = "tenant-port"
	KindTenantSubnet   Kind = "tenant-subnet"
)

// Address is one IP to announce.
type Address struct {
	IP   netip.Addr
	Kind Kind
	// Network is the provider network through which the address is reached.
	Network NetworkID
	VPN     VPN
	// Behind is the member of Subnets that carries a tenant address, which is
	// then only announced. It is unset for an address on the provider network.
	Behind netip.Prefix
	// MAC makes the neighbour entry permanent. It is unset when the kernel should resolve it.
	MAC state.MAC
	// Responder is the MAC that answers for an address which has none of its own,
	// where that is known: a router's, a floating IP's, or that of a virtual port's
	// master.
	Responder state.MAC
	// Proxies are the IPv6 addresses for which the host answers neighbour
	// solicitations on the provider network.
	Proxies []netip.Addr
	// Unannounced is set for a gateway that is only the way to its router's subnets.
	Unannounced bool
	// Centralised is set for a floating IP that follows its router's gateway, not its port.
	Centralised bool
	// Move is that of its port. OVN translates a floating IP only on the main chassis, so
	// that is never Left or Arrived.
	Move Move
	// Unsteady is set towards the end of a migration, when OVN is about to show the port
	// as down, or as bound nowhere, for a moment.
	Unsteady bool
	// Neutron is set for a tenant address. Any other is in its provider network.
	Neutron NeutronNetwork
	Origin  Origin
}

// IsBackup reports that another chassis is the better way to the address at present.
func (a *Address) IsBackup() bool {
	return a.Move == Left || a.Move == Arriving || a.Move == Claiming && a.Kind == KindFloatingIP
}

// VPNPrefix returns what tells the address from all others.
func (a *Address) VPNPrefix() state.VPNPrefix {
	return state.VPNPrefix{VNI: a.VPN.VNI, Prefix: state.HostPrefix(a.IP)}
}

// Subnet is a tenant prefix behind a router's gateway.
type Subnet struct {
	// Prefix has no host bits.
	Prefix netip.Prefix
	// Gateway is the router's address on the provider network, of the same
	// family, with that network's length.
	Gateway netip.Prefix
	// Network is the gateway's provider network. It is empty for a stretched
	// L2 subnet, whose traffic does not pass through this chassis.
	Network NetworkID
	VPN     VPN
	// Alternatives holds the router's further gateways of that family and VPN, for
	// the case that Network is not served.
	Alternatives []Way
	// Announce asks for the prefix itself to be advertised.
	Announce bool
	Neutron  NeutronNetwork
	Origin   Origin
}

// Way is a router's gateway, with the meaning that the fields have in a Subnet.
type Way struct {
	Gateway netip.Prefix
	Network NetworkID
}

// RateLimit is the QoS policy of a port, where Neutron has left that to a NIC of the
// provider bridge. It does so when the policy has a minimum rate.
type RateLimit struct {
	// Port is the name of the port's row.
	Port    string
	Network NetworkID
	// MACs and IPs are those that the port sends from.
	MACs []state.MAC
	IPs  []netip.Addr
	Rates
}

// Rates are for what a port sends. Each is zero if it is not set.
type Rates struct {
	// Max and Min are in bits per second, and Burst in bits.
	Max, Min, Burst uint64
}

// Origin is the row that something came from, and why.
type Origin struct {
	Table string
	// Row is the row's name or, if it has none, its UUID.
	Row     string
	Why     string
	Neutron Resource
	// Project is empty if no row tells.
	Project Project
}

// Fault is a row that cannot be used; its Origin names the value at fault.
type Fault struct {
	Origin Origin
}
