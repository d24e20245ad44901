package reconcile

import (
	"net/netip"
	"reflect"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/barrier"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/wiring"
)

// The standard UDP ports of OVN's tunnels. The local switch may name others.
const (
	genevePort = 6081
	vxlanPort  = 4789
)

// barrierCache holds the last result of barrier.Decide, with its input. That result grows with
// the number of chassis in the cloud and seldom changes, so it is not computed in every pass.
type barrierCache struct {
	node   barrier.Node
	ranges *barrier.Ranges
}

// fill completes the barrier of a State. The wiring has listed the gates, by which frames
// come from OVN, and fill adds the prefixes and the tunnel ports that are closed to VMs.
func (c *barrierCache) fill(
	wired *wiring.Wired, cfg config.Config, view databases.View, in intent.Intent, observed state.Observed,
) {
	want := &wired.State
	if len(want.Barrier.Gates) == 0 {
		return
	}

	node := barrier.Node{
		Underlay:        observed.Underlay,
		Peers:           configuredPeers(cfg),
		Databases:       view.Servers.Databases,
		Tunnels:         view.Local.Tunnels,
		Networks:        in.Networks,
		ProviderSubnets: in.ProviderSubnets,
		Access:          cfg.VMAccess,
	}
	if c.ranges == nil || !reflect.DeepEqual(node, c.node) {
		c.node = node
		c.ranges = barrier.Decide(node)
	}

	// What the host routes back into OVN stays open, so that VMs can reach each other.
	routed := routedToOVN(want)
	if !view.Loaded {
		routed = guessProviderSubnets(node, observed.Inherited)
	}
	c.ranges.Fill(&want.Barrier, routed)
	wired.BarrierRules = c.ranges.Rules

	ports := append([]uint16{genevePort, vxlanPort, cfg.EVPN.Port}, view.Local.TunnelPorts...)
	slices.Sort(ports)
	want.Barrier.TunnelPorts = slices.Compact(ports)
}

// routedToOVN returns the prefixes that a State routes to a provider network, whether
// through the kernel or through the node-local OVN.
func routedToOVN(want *state.State) []netip.Prefix {
	routed := make([]netip.Prefix, 0, len(want.FastPath.Entries)+len(want.LocalOVN.Bindings))
	for i := range want.FastPath.Entries {
		routed = append(routed, want.FastPath.Entries[i].Prefix)
	}
	for _, binding := range want.LocalOVN.Bindings {
		routed = append(routed, state.HostPrefix(binding.IP))
	}
	return routed
}

// guessProviderSubnets takes the place of routedToOVN until OVN's database has been read.
// It looks at the subnets that the barrier would close, and returns those in which an earlier
// agent has routed an address. Such a subnet may belong to a provider network, so it is left
// as that agent had it.
func guessProviderSubnets(node barrier.Node, inherited state.Inherited) []netip.Prefix {
	candidates := slices.Clone(node.Access.Deny)
	for _, connected := range slices.Concat(node.Underlay.Addresses, node.Underlay.ConnectedRoutes) {
		candidates = append(candidates, connected.Prefix.Masked())
	}
	routedEarlier := slices.Concat(inherited.Routed, inherited.Announced)

	var subnets []netip.Prefix
	for _, subnet := range candidates {
		overlaps := func(p state.VPNPrefix) bool { return p.VNI == 0 && subnet.Overlaps(p.Prefix) }
		if slices.ContainsFunc(routedEarlier, overlaps) {
			subnets = append(subnets, subnet)
		}
	}
	return subnets
}
