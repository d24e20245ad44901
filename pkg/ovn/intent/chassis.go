package intent

import (
	"time"

	"ovn-bgp-agent/dataplane/state"
)

// Chassis and Policy are the inputs from which, together with the database, a driver derives an Intent.

// Chassis is the identity of this node in OVN.
type Chassis struct {
	ID       string // external_ids:system-id
	Hostname string
	Mappings []Mapping
	// Bound holds the ports that the Southbound database has bound to this chassis, or nil if that is not
	// known. Only the Northbound driver reads it.
	Bound *Bindings
	// RouterFlows holds the logical flows of the routers in Intent.WantedFlows, as far as they have been read.
	// Only the Northbound driver reads it.
	RouterFlows map[RouterFlow]bool
}

// Physnet is the name of a physical network, as in ovn-bridge-mappings.
type Physnet = state.Physnet

// Mapping is one entry of ovn-bridge-mappings, which names the OVS bridge that leads to a physical network.
type Mapping struct {
	Physnet Physnet
	Bridge  state.Device
	// Position is the entry's place in the list. It counts from 1, and counts skipped entries too.
	Position int
}

// Bindings holds the ports that one chassis has claimed.
type Bindings struct {
	// Ports is sorted by name.
	Ports []Binding
	// LostAt is zero while the ports are current. Otherwise it is the last moment at which they were.
	LostAt time.Time
	// LongLost is set once the loss has lasted for longer than a reconnect takes. It is then worth asking the
	// Northbound database for the further rows that place ports without bindings.
	LongLost bool
}

// Binding is a Port_Binding that a chassis has claimed.
type Binding struct {
	// Port is the name in logical_port.
	Port string
	Up   bool
	// VirtualParent is set for a virtual port, and names the parent that has its address at present.
	VirtualParent string
	// Move is the chassis's part in a live migration of the port.
	Move Move
}

// Move says which end of a VM's live migration a chassis is, and how far the migration has come. During a
// migration the port has two chassis, and OVN delivers packets to the VM from both.
type Move uint8

// The source goes from Leaving to Left, and the destination from Arriving through Arrived to Claiming. Code
// relies on this order of the values.
const (
	// Staying means that the port is not migrating.
	Staying Move = iota
	// Leaving is the source, while the VM still runs there.
	Leaving
	// Left is the source, once the VM has resumed at the destination.
	Left
	// Arriving is the destination, before the VM has resumed there.
	Arriving
	// Arrived is the destination, once the VM has resumed there.
	Arrived
	// Claiming is the destination, from when Neutron requests it as the port's only chassis until it has become
	// the port's main chassis.
	Claiming
)

// Incoming reports whether the chassis is the destination of a migration.
func (m Move) Incoming() bool { return m >= Arriving }

// Policy is the part of the configuration that decides what a driver exposes.
type Policy struct {
	Tenants TenantExposure
	// AdvertiseSubnets announces whole tenant subnets instead of the single addresses in them.
	AdvertiseSubnets bool
	// RequireNoSNAT hides the tenant subnets to which their router applies SNAT.
	RequireNoSNAT bool
	// AddressScopes, if not empty, hides the tenant subnets that are in none of these scopes.
	AddressScopes []string
	// Operator tells the provider networks from the VLAN networks of projects.
	Operator OperatorNetworks
}

// TenantExposure says which tenant addresses may be exposed.
type TenantExposure uint8

// The levels of tenant exposure.
const (
	TenantsNone TenantExposure = iota
	TenantsGUA                 // Only global unicast IPv6 addresses.
	TenantsAll
)
