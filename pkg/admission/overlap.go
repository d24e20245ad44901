package admission

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file decides between networks whose subnets overlap.

// rank says how sure it is that the operator, and not a tenant, has chosen a network's
// addresses. Of two networks that overlap, the higher rank wins. Being in provider_vlans is
// no proof, since that option may also cover the VLANs that Neutron gives to projects.
type rank int

const (
	// rankTenant is a network behind a router.
	rankTenant rank = iota
	// rankVLAN is a VLAN network on which no router has its gateway.
	rankVLAN
	// rankExternalVLAN is a VLAN network on which a router has its gateway.
	rankExternalVLAN
	// rankFlat is a flat network. Neutron gives a project none of those.
	rankFlat
	// rankAllowed is a network that the operator has named in allow_networks.
	rankAllowed
)

// providerRank returns the rank of the provider network that a subnet belongs to.
func providerRank(subnet intent.ProviderSubnet, rules config.Admission) rank {
	switch {
	case slices.Contains(rules.Allow.Networks, string(subnet.Network)):
		return rankAllowed
	case subnet.Flat:
		return rankFlat
	case subnet.External:
		return rankExternalVLAN
	}
	return rankVLAN
}

// rankOf returns the rank of the network that a candidate belongs to.
func (ad *admitter) rankOf(c *candidate) rank {
	if c.behindRouter {
		return rankTenant
	}
	if r, known := ad.providers.ranks[c.network]; known {
		return r
	}
	// No subnet of the network is known, so the rank comes from its mapping on this node.
	return providerRank(intent.ProviderSubnet{Network: c.network, Flat: c.provider.VLAN == 0}, ad.rules)
}

// cloudNetwork is a provider network of the cloud, whether or not it is mapped on this node.
type cloudNetwork struct {
	// segment is one of the network's subnets, on the first segment that the lists allow. It
	// gives the network's ID, VNI, physical network and VLAN.
	segment intent.ProviderSubnet
	subnets []netip.Prefix
}

// resolveOverlaps gives each range of addresses to one provider network. A network that loses
// any subnet is not served at all, since the node would route its VMs' packets to the VMs of
// the winner.
func (ad *admitter) resolveOverlaps() {
	ad.overlapLosers = map[intent.NeutronNetwork]refusal{}
	for _, network := range ad.networksByRank() {
		id := network.segment.Network
		vni := network.segment.VNI

		lost := ad.checkServedOverlap(vni, network.subnets)
		if lost.applies() {
			ad.overlapLosers[id] = lost
			continue
		}
		for _, subnet := range network.subnets {
			ad.servedSubnets.add(intent.ProviderSubnet{Prefix: subnet, Network: id, VNI: vni})
		}
	}
}

// checkServedOverlap refuses a network if any of its subnets overlaps a subnet that is served
// already. The refusal names the last such subnet.
func (ad *admitter) checkServedOverlap(vni state.VNI, subnets []netip.Prefix) refusal {
	const detail = "the network's subnet %s overlaps %s of the provider network %s, which is served instead"
	for _, subnet := range slices.Backward(subnets) {
		winner, taken := ad.servedSubnets.overlapping(vni, subnet)
		if taken {
			return refusal{intent.ProviderOverlap, fmt.Sprintf(detail, subnet, winner.Prefix, winner.Network)}
		}
	}
	return refusal{}
}

// networksByRank lists the cloud's provider networks that the lists allow, the highest rank
// first. The order depends on nothing that is particular to this node, so all nodes choose
// the same winner.
func (ad *admitter) networksByRank() []cloudNetwork {
	var networks []cloudNetwork
	for id, subnets := range ad.providers.byNetwork {
		prefixes := ad.providers.prefixesOf(id)

		var allowed []intent.ProviderSubnet
		for _, subnet := range subnets {
			segment := intent.Network{Neutron: id, Physnet: subnet.Physnet}
			if !ad.checkNetworkLists(&segment, prefixes).applies() {
				allowed = append(allowed, subnet)
			}
		}
		if len(allowed) > 0 {
			first := slices.MinFunc(allowed, compareSegments)
			networks = append(networks, cloudNetwork{segment: first, subnets: prefixes})
		}
	}

	ranks := ad.providers.ranks
	slices.SortFunc(networks, func(a, b cloudNetwork) int {
		higherRankFirst := cmp.Compare(ranks[b.segment.Network], ranks[a.segment.Network])
		return cmp.Or(higherRankFirst, compareSegments(a.segment, b.segment))
	})
	return networks
}

func compareSegments(a, b intent.ProviderSubnet) int {
	return cmp.Or(
		cmp.Compare(a.Physnet, b.Physnet),
		cmp.Compare(a.VLAN, b.VLAN),
		cmp.Compare(a.Network, b.Network),
	)
}

// checkProviderOverlap refuses a prefix that would take traffic from the provider subnet of
// another network. The operator can admit it by naming exactly that prefix in allow_prefixes.
func (ad *admitter) checkProviderOverlap(c *candidate) refusal {
	if len(ad.providers.subnets) == 0 || ad.allowsExactly(c.Prefix) {
		return refusal{}
	}

	if c.behindRouter {
		if c.VNI != 0 {
			return refusal{} // The subnet has a VRF of its own.
		}
		other, overlaps := ad.providers.overlappingOther(c.network, c.Prefix)
		if overlaps {
			return overlapsProviderSubnet(other)
		}
		return refusal{}
	}

	if lost := ad.overlapLosers[c.network]; lost.applies() {
		return lost
	}
	// The address's own subnet may be unknown, in which case resolveOverlaps did not see it.
	other, overlaps := ad.servedSubnets.overlapping(c.VNI, c.Prefix)
	if overlaps && other.Network != c.network && ad.providers.ranks[other.Network] >= ad.rankOf(c) {
		return overlapsProviderSubnet(other)
	}
	return refusal{}
}

func overlapsProviderSubnet(subnet intent.ProviderSubnet) refusal {
	detail := fmt.Sprintf("it overlaps %s, a subnet of the provider network %s", subnet.Prefix, subnet.Network)
	return refusal{intent.ProviderOverlap, detail}
}

// disjointSubnets is sorted by VNI and prefix. Within a VNI, no two of its subnets overlap.
type disjointSubnets []intent.ProviderSubnet

// search returns the index of a subnet that overlaps a prefix, or else the index at which the
// prefix would be inserted.
func (subnets disjointSubnets) search(vni state.VNI, prefix netip.Prefix) (index int, found bool) {
	return slices.BinarySearchFunc(subnets, prefix, func(subnet intent.ProviderSubnet, prefix netip.Prefix) int {
		if subnet.VNI == vni && maskedOverlap(subnet.Prefix, prefix) {
			return 0
		}
		return cmp.Or(cmp.Compare(subnet.VNI, vni), subnet.Prefix.Compare(prefix))
	})
}

// overlapping returns a subnet that overlaps a prefix, if there is one.
func (subnets disjointSubnets) overlapping(vni state.VNI, prefix netip.Prefix) (intent.ProviderSubnet, bool) {
	i, found := subnets.search(vni, prefix)
	if !found {
		return intent.ProviderSubnet{}, false
	}
	return subnets[i], true
}

// add inserts a subnet, unless it overlaps one that is there.
func (subnets *disjointSubnets) add(subnet intent.ProviderSubnet) {
	i, found := subnets.search(subnet.VNI, subnet.Prefix)
	if !found {
		*subnets = slices.Insert(*subnets, i, subnet)
	}
}

// maskedOverlap is a faster Prefix.Overlaps for two prefixes that have no host bits.
func maskedOverlap(a, b netip.Prefix) bool {
	if a.Bits() > b.Bits() {
		return b.Contains(a.Addr())
	}
	return a.Contains(b.Addr())
}
