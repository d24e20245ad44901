package state

import "net/netip"

// Physnet is the name of a physical network, as in ovn-bridge-mappings.
type Physnet string

// LocalOVN is what the Northbound database of the node-local OVN should hold. That OVN runs a router
// between the cloud's provider bridge and the uplinks. The zero value asks for no rows.
type LocalOVN struct {
	Chassis string
	// Inner is the node-local OVN's network on the bridge that it shares with the cloud's OVN.
	Inner Physnet
	// Pools are the ranges of provider addresses that the router sends to the inner network.
	Pools    []netip.Prefix
	Uplinks  []RouterUplink
	Bindings []MACBinding
}

// RouterUplink is a port of the node-local router on a bridge that leads to the BGP peers. It has the
// same MAC and address as the host has on that bridge.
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
