package flowcache

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/fastpath/host"
)

// ipsecObstacles says why IPsec keeps routed flows, or tunnels, from being cached. A cached packet would skip the
// policy, and leave in cleartext.
type ipsecObstacles struct {
	forward, tunnel string
}

// judgeIPsec takes the host's own addresses, sorted.
func judgeIPsec(policies []host.Policy, addresses []netip.Addr) (found ipsecObstacles) {
	// A default policy has no prefixes, and covers all addresses.
	coversHost := func(prefix netip.Prefix) bool {
		at, _ := slices.BinarySearchFunc(addresses, prefix.Addr(), netip.Addr.Compare)
		return !prefix.IsValid() || (at < len(addresses) && prefix.Contains(addresses[at]))
	}
	// No routed packet is from or to the host itself. So the policies of OVN's tunnels leave those alone.
	isHost := func(prefix netip.Prefix) bool { return prefix.IsSingleIP() && coversHost(prefix) }

	for _, policy := range policies {
		if found.forward == "" && policy.MeetsForwarding() && !isHost(policy.From) && !isHost(policy.To) {
			found.forward = policy.String() + " can act on forwarded packets"
		}
		coversSent := policy.Direction == "out" && coversHost(policy.From)
		coversReceived := policy.Direction == "in" && coversHost(policy.To)
		if found.tunnel == "" && policy.CoversUDP(genevePort) && (coversSent || coversReceived) {
			found.tunnel = policy.String() + " can act on Geneve packets"
		}
	}
	return found
}
