package admit

import (
	"iter"
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/internal/intent"
)

// rank says how sure it is that the operator has chosen a network's addresses. OVN's
// rows do not tell a project's private VLAN network from one of the operator's.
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
	highest rank
}

// indexProviders leaves out a subnet that is too short to be real. It would keep all
// other projects from being exposed.
func indexProviders(subnets []intent.ProviderSubnet, rules config.Admission) providerIndex {
	x := providerIndex{ranks: make(map[intent.NeutronNetwork]rank, len(subnets))}
	x.subnets = keep(subnets, func(s *intent.ProviderSubnet) bool {
		r := rankOf(*s, rules)
		x.ranks[s.Network], x.highest = r, max(x.highest, r)
		if !slices.Contains(x.lengths, s.Prefix.Bits()) {
			x.lengths = append(x.lengths, s.Prefix.Bits())
		}
		return s.Prefix.Bits() >= shortest(s.Prefix)
	})
	return x
}

// above returns a subnet that overlaps a prefix, in another network of a higher rank.
func (x providerIndex) above(r rank, network intent.NeutronNetwork, p netip.Prefix) (intent.ProviderSubnet, bool) {
	for s := range x.overlapping(p) {
		if s.Network != network && x.ranks[s.Network] > r {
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
