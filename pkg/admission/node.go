package admission

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// Node is what admission knows of the host.
type Node struct {
	// protected holds the addresses that the node must reach, or be reached at.
	protected []addressGroup
	// addresses holds the node's own addresses, sorted, with their devices and subnets.
	addresses []state.Address
	// Announced holds the prefixes that the node announces already. Only the limits need it.
	Announced map[state.VPNPrefix]bool
}

// addressGroup holds the protected addresses that have one role.
type addressGroup struct {
	// role describes one of the addresses in a message, as in "the node's gateway".
	role   string
	sorted []netip.Addr
}

// Remotes are the addresses that the node's daemons connect to. Each list is sorted.
type Remotes struct {
	// Peers are the BGP peers in the agent's configuration.
	Peers       []netip.Addr
	Databases   []netip.Addr
	NameServers []netip.Addr
	// Tunnels are the tunnel endpoints of the other chassis.
	Tunnels []netip.Addr
}

// NewNode collects the addresses whose traffic no prefix may take: the node's own, its next
// hops, and those that it connects to.
func NewNode(underlay state.Underlay, mappings []intent.Mapping, remotes Remotes) Node {
	var own []netip.Addr
	for _, address := range underlay.Addresses {
		own = append(own, address.Prefix.Addr())
	}

	var nextHops []netip.Addr
	for _, gateway := range underlay.Gateways {
		// A next hop on a provider bridge is mostly a router of the cloud or a VM, whose
		// address has to be exposed. It is protected only if a default route uses it.
		if gateway.Default || !isProviderDevice(gateway.Device, mappings) {
			nextHops = append(nextHops, gateway.IP)
		}
	}

	return Node{
		addresses: underlay.Addresses,
		protected: []addressGroup{
			{"the node's own address", own},
			{"the node's BGP peer", underlay.Peers},
			{"the node's BGP peer", remotes.Peers},
			{"the node's gateway", nextHops},
			{"the database server", remotes.Databases},
			{"the name server", remotes.NameServers},
			{"the tunnel endpoint", remotes.Tunnels},
		},
	}
}

// isProviderDevice reports whether a device is a provider bridge or one of its VLAN devices.
// The name of a VLAN device is the first ten characters of the bridge's, a dot and the tag.
func isProviderDevice(device state.Device, mappings []intent.Mapping) bool {
	for _, mapping := range mappings {
		if device == mapping.Bridge {
			return true
		}
		vlanPrefix := fmt.Sprintf("%.10s.", mapping.Bridge)
		if strings.HasPrefix(string(device), vlanPrefix) {
			return true
		}
	}
	return false
}

// Protected lists the addresses that no prefix may cover.
func (n Node) Protected() []netip.Addr {
	var all []netip.Addr
	for _, group := range n.protected {
		all = append(all, group.sorted...)
	}
	return all
}

// firstIn returns the group's first address that lies in a prefix, if there is one.
func (g addressGroup) firstIn(prefix netip.Prefix) (netip.Addr, bool) {
	i, _ := slices.BinarySearchFunc(g.sorted, prefix.Addr(), netip.Addr.Compare)
	if i < len(g.sorted) && prefix.Contains(g.sorted[i]) {
		return g.sorted[i], true
	}
	return netip.Addr{}, false
}
