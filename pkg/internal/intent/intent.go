// Package intent describes what a chassis should make reachable. Drivers derive
// an Intent from a database, and wirings turn it into objects on the host;
// neither knows the other.
package intent

import (
	"errors"
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
)

// A driver returns one of these instead of an Intent that would wrongly
// withdraw everything.
var (
	ErrNotLoaded = errors.New("the database has not been read yet")
	ErrEmpty     = errors.New("the database holds no switch or datapath")
)

// Physnet is the name of a physical network, as in ovn-bridge-mappings.
type Physnet string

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
}

// Intent is what one chassis should make reachable. Every slice is sorted, so
// equal databases give equal values.
type Intent struct {
	// Networks holds every provider network of a mapped physical network,
	// whether or not this chassis uses it.
	Networks []Network
	// Addresses holds each IP once in each VPN, however many rows ask for it.
	Addresses []Address
	// Subnets holds each prefix once in each VPN.
	Subnets []Subnet
	// Faults are the rows that concern this chassis and could not be used.
	Faults []Fault
}

// NetworkID names a provider network by its localnet port.
type NetworkID string

// Network is a provider network that is mapped to a bridge here.
type Network struct {
	ID     NetworkID
	Bridge state.Device
	VLAN   state.VLAN
	// EVPN is set when all that is on the network is exposed in one VPN.
	EVPN   *EVPN
	Origin Origin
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
	// MAC pins the neighbour entry. It is unset when the kernel should resolve it.
	MAC state.MAC
	// GatewayMAC is that of the router which answers for a load balancer or a
	// port forwarding on the provider network. Only the Northbound driver sets it.
	GatewayMAC state.MAC
	// Proxies are the IPv6 addresses for which the host answers neighbour
	// solicitations on the provider network.
	Proxies []netip.Addr
	Origin  Origin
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
	// Announce asks for the prefix itself to be advertised.
	Announce bool
	Origin   Origin
}

// Origin is the row that something came from, and why.
type Origin struct {
	Table string
	// Row is the row's name or, if it has none, its UUID.
	Row string
	Why string
}

// Fault is a row that cannot be used; its Origin names the value at fault.
type Fault struct {
	Origin Origin
}
