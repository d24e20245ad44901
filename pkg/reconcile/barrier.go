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

// The ports at which OVN's tunnels end, unless the local switch names others.
const genevePort, vxlanPort = 6081, 4789

// closer fills in the barrier. It keeps its last decision, which is as large as the cloud
// has chassis and seldom changes.
type closer struct {
	node   barrier.Node
	ranges *barrier.Ranges
}

func (c *closer) fill(wired *wiring.Wired, cfg config.Config, v databases.View, in intent.Intent, seen state.Observed) {
	want := &wired.State
	if len(want.Barrier.Gates) == 0 {
		return
	}
	node := barrier.Node{
		Underlay: seen.Underlay, Peers: configuredPeers(cfg), Databases: v.Servers.Databases, Tunnels: v.Local.Tunnels,
		Networks: in.Networks, ProviderSubnets: in.ProviderSubnets, Access: cfg.VMAccess,
	}
	routed := routedToOVN(want)
	if !v.Loaded {
		routed = guessProviderSubnets(node, seen.Inherited)
	}
	if c.ranges == nil || !reflect.DeepEqual(node, c.node) {
		c.node, c.ranges = node, barrier.Decide(node)
	}
	c.ranges.Fill(&want.Barrier, routed)
	wired.Closed = c.ranges.Rules

	ports := append([]uint16{genevePort, vxlanPort, cfg.EVPN.Port}, v.Local.TunnelPorts...)
	slices.Sort(ports)
	want.Barrier.TunnelPorts = slices.Compact(ports)
}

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

// guessProviderSubnets is for the time before the first view. A subnet that would be
// closed may be a provider network's if an earlier agent has routed an address of it, so
// it is left as that agent had it.
func guessProviderSubnets(node barrier.Node, inherited state.Inherited) (subnets []netip.Prefix) {
	candidates := slices.Clone(node.Access.Deny)
	for _, a := range slices.Concat(node.Underlay.Addresses, node.Underlay.ConnectedRoutes) {
		candidates = append(candidates, a.Prefix.Masked())
	}
	earlier := slices.Concat(inherited.Steered, inherited.Announced)
	for _, subnet := range candidates {
		if slices.ContainsFunc(earlier, func(p state.VPNPrefix) bool { return p.VNI == 0 && subnet.Overlaps(p.Prefix) }) {
			subnets = append(subnets, subnet)
		}
	}
	return subnets
}
