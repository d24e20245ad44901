package admission

import (
	"iter"
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// rank decides between networks that overlap. It says how sure it is that the operator
// has chosen a network's addresses, since provider_vlans may also cover those of projects.
type rank int

const (
	rankRouted rank = iota
	rankVLAN
	rankExternalVLAN
	// Neutron gives a project no flat network.
	rankFlat
	rankAllowed
)

func rankOf(s intent.ProviderSubnet, rules config.Admission) rank {
	switch {
	case slices.Contains(rules.Allow.Networks, string(s.Network)):
		return rankAllowed
	case s.Flat:
		return rankFlat
	case s.External:
		return rankExternalVLAN
	}
	return rankVLAN
}

// providerIndex finds the provider subnets that overlap a prefix.
type providerIndex struct {
	// subnets is sorted, and lengths has each of their lengths once.
	subnets []intent.ProviderSubnet
	lengths []int
	ranks   map[intent.NeutronNetwork]rank
	// byNetwork has the same subnets, once for each segment.
	byNetwork map[intent.NeutronNetwork][]intent.ProviderSubnet
}

// indexProviders leaves out a subnet that is too short to be real. It would keep all
// other projects from being exposed.
func indexProviders(subnets []intent.ProviderSubnet, rules config.Admission) providerIndex {
	x := providerIndex{ranks: map[intent.NeutronNetwork]rank{}, byNetwork: map[intent.NeutronNetwork][]intent.ProviderSubnet{}}
	x.subnets = keep(subnets, func(s *intent.ProviderSubnet) bool {
		x.ranks[s.Network] = rankOf(*s, rules)
		if !slices.Contains(x.lengths, s.Prefix.Bits()) {
			x.lengths = append(x.lengths, s.Prefix.Bits())
		}
		return s.Prefix.Bits() >= shortest(s.Prefix)
	})
	for _, s := range x.subnets {
		x.byNetwork[s.Network] = append(x.byNetwork[s.Network], s)
	}
	return x
}

func (x providerIndex) prefixesOf(network intent.NeutronNetwork) (prefixes []netip.Prefix) {
	for _, s := range x.byNetwork[network] {
		prefixes = append(prefixes, s.Prefix)
	}
	return slices.Compact(prefixes)
}

// ofAnother returns a subnet that overlaps a prefix, and is not in a network.
func (x providerIndex) ofAnother(network intent.NeutronNetwork, p netip.Prefix) (intent.ProviderSubnet, bool) {
	for s := range x.overlapping(p) {
		if s.Network != network {
			return s, true
		}
	}
	return intent.ProviderSubnet{}, false
}

func (x providerIndex) overlapping(p netip.Prefix) iter.Seq[intent.ProviderSubnet] {
	from := func(p netip.Prefix) []intent.ProviderSubnet {
		i, _ := slices.BinarySearchFunc(x.subnets, p, func(s intent.ProviderSubnet, p netip.Prefix) int { return s.Prefix.Compare(p) })
		return x.subnets[i:]
	}
	return func(yield func(intent.ProviderSubnet) bool) {
		for _, s := range from(p) {
			if !p.Contains(s.Prefix.Addr()) {
				break
			} else if !yield(s) {
				return
			}
		}
		for _, bits := range x.lengths {
			if bits >= p.Bits() {
				continue
			}
			around := netip.PrefixFrom(p.Addr(), bits).Masked()
			for _, s := range from(around) {
				if s.Prefix != around {
					break
				} else if !yield(s) {
					return
				}
			}
		}
	}
}
