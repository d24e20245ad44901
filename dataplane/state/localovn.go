package state

import "net/netip"

// Physnet is the name of a physical network, as in ovn-bridge-mappings.
type Physnet string

// LocalOVN is what the Northbound database of the node-local OVN should hold.
// The zero value is nothing.
type LocalOVN struct {
	Chassis string
	// Inner is the local network that shares its bridge with the cloud.
	Inner    Physnet
	Pools    []netip.Prefix
	Uplinks  []RouterUplink
	Bindings []MACBinding
}

// RouterUplink is a port of the node-local router on an outer bridge. It shares
// its MAC and its address with the host.
type RouterUplink struct {
	Network Physnet
	MAC     MAC
	Address netip.Prefix
	// Peers are the next hops in the subnet of Address.
	Peers []netip.Addr
}

// MACBinding tells the node-local router the MAC of an exposed address.
type MACBinding struct {
	IP  netip.Addr
	MAC MAC
}
