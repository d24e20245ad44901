// Package intent describes what a chassis should make reachable.
//
// A driver derives an Intent from an OVN database. Admission then removes what the node must not serve, and a
// wiring turns the rest into objects on the host. This package holds only the values that pass between them, so
// that drivers and wirings need not know each other.
package intent

import (
	"errors"
	"fmt"
	"net/netip"
)

// A driver returns one of these errors instead of an Intent that would wrongly withdraw prefixes.
var (
	// ErrNotLoaded says that the driver has not received its rows yet.
	ErrNotLoaded = errors.New("the database has not been read yet")
	// ErrAwaitingRows says that the driver has requested more rows, and is waiting for the server's answer.
	// It wraps ErrNotLoaded.
	ErrAwaitingRows = fmt.Errorf("%w for all that this chassis needs", ErrNotLoaded)
	// ErrEmpty says that the database is empty, which more likely means a lost database than an empty cloud.
	ErrEmpty = errors.New("the database holds no switch or datapath")
)

// Intent is what one chassis should make reachable. The order of every slice depends only on the content of the
// database, so equal databases give equal values.
type Intent struct {
	// Networks holds every provider network on a mapped physical network, whether or not this chassis has
	// an address on it.
	Networks []Network
	// PrivateNetworks holds the other VLAN networks on those physical networks. They are not the operator's,
	// and count as tenant networks.
	PrivateNetworks []Network
	// RateLimits holds the limits of this chassis's ports. A port has one for each provider network that it
	// sends to, directly or through a floating IP.
	RateLimits []RateLimit
	// Addresses holds each IP once in each VPN, however many rows ask for it.
	Addresses []Address
	// Subnets holds the tenant subnets, each prefix once in each VPN.
	Subnets []Subnet
	// Duplicates holds what is missing from Addresses and Subnets because another network has the same prefix.
	Duplicates Duplicates
	// ProviderSubnets holds the provider subnets of the whole cloud, for admission to check overlaps against.
	// It may be empty if no prefix of this chassis could overlap one.
	ProviderSubnets []ProviderSubnet
	// Routers has an entry for each gateway that is active on this chassis, whether or not it is exposed.
	Routers []Router
	// WantedFlows holds the sorted names of the routers whose logical flows the Northbound driver needs in
	// Chassis.RouterFlows, because they have several gateways.
	WantedFlows []string
	// Unmapped holds the ports of this chassis that are cut off because ovn-bridge-mappings lacks their
	// physical network.
	Unmapped []UnmappedPort
	// UnknownChassis is set if a Southbound driver finds no Chassis row with the name of this chassis.
	UnknownChassis bool
	// Faults holds the rows that concern this chassis and could not be used.
	Faults []Fault
}

// Duplicates holds the addresses and subnets that have lost to the same prefix on another network, in order of
// precedence. If admission refuses the winner, the first of these takes its place.
type Duplicates struct {
	Addresses []Address
	Subnets   []Subnet
}

// Router is a router with a gateway that is active on this chassis.
type Router struct {
	Neutron Resource
	// GatewayPort is the name of the gateway's Logical_Router_Port.
	GatewayPort string
	// Pinned is set if options:chassis ties the router to this chassis, so that it cannot fail over.
	Pinned bool
}

// UnmappedPort is a VM's port, a router's gateway or a distributed floating IP that is bound to this chassis,
// on a provider network of which the chassis maps no segment.
type UnmappedPort struct {
	// Name is the name of the port's row. For a floating IP, that is the port which it leads to.
	Name string
	// FloatingIP is set only for a floating IP.
	FloatingIP netip.Addr
	// Physnet is the physical network of the network's first segment.
	Physnet Physnet
}

// Origin names the database row behind a decision, and gives the reason for the decision.
type Origin struct {
	Table string
	// Row is the row's name or, if it has none, its UUID.
	Row string
	// Why is the reason, worded for the operator.
	Why string
	// Neutron is the resource that the row stands for.
	Neutron Resource
	// Project is the owner of that resource, or empty if no row names one.
	Project Project
}

// Fault is a row that cannot be used. The Why of its Origin names the value at fault.
type Fault struct {
	Origin Origin
}
