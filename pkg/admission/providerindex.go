package admission

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// providerIndex holds the subnets of the cloud's provider networks, to be looked up by network
// or by overlap. A subnet appears once for each segment of its network.
type providerIndex struct {
	// subnets is sorted by prefix.
	subnets []intent.ProviderSubnet
	// lengths holds each prefix length of the subnets once.
	lengths   []int
	ranks     map[intent.NeutronNetwork]rank
	byNetwork map[intent.NeutronNetwork][]intent.ProviderSubnet
}

// indexProviders indexes subnets, which must be sorted by prefix. It leaves out a subnet that
// is too large to be real, such as 0.0.0.0/0, which would overlap every other project's
// prefixes and keep them from being exposed.
func indexProviders(subnets []intent.ProviderSubnet, rules config.Admission) providerIndex {
	index := providerIndex{
		ranks:     map[intent.NeutronNetwork]rank{},
		byNetwork: map[intent.NeutronNetwork][]intent.ProviderSubnet{},
	}
	for i := range subnets {
		subnet := &subnets[i]
		index.ranks[subnet.Network] = providerRank(*subnet, rules)
		if !slices.Contains(index.lengths, subnet.Prefix.Bits()) {
			index.lengths = append(index.lengths, subnet.Prefix.Bits())
		}
	}

	index.subnets = filter(subnets, func(subnet *intent.ProviderSubnet) bool {
		return subnet.Prefix.Bits() >= minPrefixLength(subnet.Prefix)
	})
	for _, subnet := range index.subnets {
		index.byNetwork[subnet.Network] = append(index.byNetwork[subnet.Network], subnet)
	}
	return index
}

// prefixesOf returns the prefixes of a network's subnets, each once.
func (index *providerIndex) prefixesOf(network intent.NeutronNetwork) []netip.Prefix {
	var prefixes []netip.Prefix
	for _, subnet := range index.byNetwork[network] {
		prefixes = append(prefixes, subnet.Prefix)
	}
	return slices.Compact(prefixes)
}

// overlappingOther returns a subnet that overlaps a prefix and belongs to a network other than
// own, if there is one.
func (index *providerIndex) overlappingOther(
	own intent.NeutronNetwork, prefix netip.Prefix,
) (intent.ProviderSubnet, bool) {
	// The subnets within the prefix are next to each other in the sorted list.
	for _, subnet := range index.from(prefix) {
		if !prefix.Contains(subnet.Prefix.Addr()) {
			break
		}
		if subnet.Network != own {
			return subnet, true
		}
	}

	// For each shorter length, only one prefix can contain this one.
	for _, length := range index.lengths {
		if length >= prefix.Bits() {
			continue
		}
		enclosing := netip.PrefixFrom(prefix.Addr(), length).Masked()
		for _, subnet := range index.from(enclosing) {
			if subnet.Prefix != enclosing {
				break
			}
			if subnet.Network != own {
				return subnet, true
			}
		}
	}
	return intent.ProviderSubnet{}, false
}

// from returns the subnets that do not sort before a prefix.
func (index *providerIndex) from(prefix netip.Prefix) []intent.ProviderSubnet {
	compare := func(subnet intent.ProviderSubnet, prefix netip.Prefix) int { return subnet.Prefix.Compare(prefix) }
	i, _ := slices.BinarySearchFunc(index.subnets, prefix, compare)
	return index.subnets[i:]
}
