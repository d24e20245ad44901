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
	// paths are the addresses that the node must reach, or be reached at.
	paths []path
	// links are its own addresses, with their subnets.
	links []state.Address
	// Announced holds what the node announces already. It matters only to the limits.
	Announced map[state.VPNPrefix]bool
}

type path struct {
	// what names a member, as in "the node's gateway".
	what   string
	sorted []netip.Addr
}

// Remotes are the addresses that the node's daemons connect to. Each list is sorted.
type Remotes struct{ Peers, Databases, NameServers, Tunnels []netip.Addr }

// NewNode leaves out the next hops that lie on a provider bridge, other than those of a
// default route. Such a hop is mostly a router of the cloud, or a VM.
func NewNode(u state.Underlay, mappings []intent.Mapping, remotes Remotes) Node {
	var own, gateways []netip.Addr
	for _, a := range u.Addresses {
		own = append(own, a.Prefix.Addr())
	}
	for _, g := range u.Gateways {
		if g.Default || !slices.ContainsFunc(mappings, func(m intent.Mapping) bool { return isOn(g.Device, m.Bridge) }) {
			gateways = append(gateways, g.IP)
		}
	}
	return Node{links: u.Addresses, paths: []path{
		{"the node's own address", own},
		{"the node's BGP peer", u.Peers},
		{"the node's BGP peer", remotes.Peers},
		{"the node's gateway", gateways},
		{"the database server", remotes.Databases},
		{"the name server", remotes.NameServers},
		{"the tunnel endpoint", remotes.Tunnels},
	}}
}

// isOn reports whether a device is a bridge, or one of its VLAN devices.
func isOn(device, bridge state.Device) bool {
	return device == bridge || strings.HasPrefix(string(device), fmt.Sprintf("%.10s.", bridge))
}

// Protected lists the addresses that no prefix may cover.
func (n Node) Protected() (all []netip.Addr) {
	for _, p := range n.paths {
		all = append(all, p.sorted...)
	}
	return all
}

// covered returns a member that lies in a prefix, if there is one.
func (p path) covered(prefix netip.Prefix) (netip.Addr, bool) {
	i, _ := slices.BinarySearchFunc(p.sorted, prefix.Addr(), netip.Addr.Compare)
	if i < len(p.sorted) && prefix.Contains(p.sorted[i]) {
		return p.sorted[i], true
	}
	return netip.Addr{}, false
}
