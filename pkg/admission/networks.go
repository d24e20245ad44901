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

// This file decides which provider networks the node serves. The others get no wiring.

// listed judges a provider network by the operator's lists. Its subnets are those
// that are known.
func (j *judge) listed(n *intent.Network, subnets []netip.Prefix) verdict {
	c := &claim{network: n.Neutron, way: n, origin: &intent.Origin{}}
	return cmp.Or(j.denial(c), j.allowedNetwork(c), j.listedSubnets(subnets))
}

// listedSubnets refuses a network if the lists of prefixes leave it no address.
func (j *judge) listedSubnets(subnets []netip.Prefix) (v verdict) {
	allow, deny := j.rules.Allow.Prefixes, j.rules.Deny.Prefixes
	for _, subnet := range subnets {
		covers := func(r config.PrefixRange) bool { return r.OrLonger && r.Contains(subnet) }
		touches := func(r config.PrefixRange) bool { return r.Prefix.Overlaps(subnet) }
		switch {
		case slices.ContainsFunc(deny, covers):
			v = verdict{intent.Denied, "deny_prefixes leaves none of its subnets"}
		case len(allow) > 0 && !slices.ContainsFunc(allow, touches):
			v = verdict{intent.NotAllowed, "allow_prefixes leaves none of its subnets"}
		default:
			return verdict{}
		}
	}
	return v
}

// contestant is a provider network of the cloud.
type contestant struct {
	// first is one of its subnets, on the first of its segments that the lists pass.
	first   intent.ProviderSubnet
	subnets []netip.Prefix
}

// contestants lists the networks that pass the lists, the strongest first. The order
// rests only on what is the same on every node.
func (j *judge) contestants() []contestant {
	var all []contestant
	for network, subnets := range j.providers.byNetwork {
		var passing []intent.ProviderSubnet
		prefixes := j.providers.prefixesOf(network)
		for _, s := range subnets {
			if j.listed(&intent.Network{Neutron: network, Physnet: s.Physnet}, prefixes).reason == "" {
				passing = append(passing, s)
			}
		}
		if len(passing) > 0 {
			all = append(all, contestant{first: slices.MinFunc(passing, compareSegments), subnets: prefixes})
		}
	}
	slices.SortFunc(all, func(a, b contestant) int {
		return cmp.Or(cmp.Compare(j.providers.ranks[b.first.Network], j.providers.ranks[a.first.Network]), compareSegments(a.first, b.first))
	})
	return all
}

func compareSegments(a, b intent.ProviderSubnet) int {
	return cmp.Or(cmp.Compare(a.Physnet, b.Physnet), cmp.Compare(a.VLAN, b.VLAN), cmp.Compare(a.Network, b.Network))
}

// settleOverlaps gives each range of addresses to one network. One that loses a
// subnet is not served at all, since the node would route its VMs to the winner's.
func (j *judge) settleOverlaps() {
	j.outranked = map[intent.NeutronNetwork]verdict{}
	for _, c := range j.contestants() {
		for _, subnet := range c.subnets {
			if winner, taken := j.served.overlapping(c.first.VNI, subnet); taken {
				j.outranked[c.first.Network] = verdict{intent.ProviderOverlap, fmt.Sprintf(
					"the network's subnet %s overlaps %s of the provider network %s, which is served instead", subnet, winner.Prefix, winner.Network)}
			}
		}
		if j.outranked[c.first.Network].reason == "" {
			for _, subnet := range c.subnets {
				j.served.add(intent.ProviderSubnet{Prefix: subnet, Network: c.first.Network, VNI: c.first.VNI})
			}
		}
	}
}

// servedSubnets is sorted by VNI and prefix. Within a VNI, no two overlap.
type servedSubnets []intent.ProviderSubnet

func (served servedSubnets) search(vni state.VNI, p netip.Prefix) (int, bool) {
	return slices.BinarySearchFunc(served, p, func(s intent.ProviderSubnet, p netip.Prefix) int {
		if s.VNI == vni && overlap(s.Prefix, p) {
			return 0
		}
		return cmp.Or(cmp.Compare(s.VNI, vni), s.Prefix.Compare(p))
	})
}

func (served servedSubnets) overlapping(vni state.VNI, p netip.Prefix) (intent.ProviderSubnet, bool) {
	i, found := served.search(vni, p)
	if !found {
		return intent.ProviderSubnet{}, false
	}
	return served[i], true
}

func (served *servedSubnets) add(s intent.ProviderSubnet) {
	if i, found := served.search(s.VNI, s.Prefix); !found {
		*served = slices.Insert(*served, i, s)
	}
}

// judgeNetworks notes why each mapped network would not be served.
func (j *judge) judgeNetworks(networks []intent.Network) {
	j.settleOverlaps()
	j.unserved = map[intent.NetworkID]verdict{}
	for i := range networks {
		n := &networks[i]
		subnets := slices.Concat(j.providers.prefixesOf(n.Neutron), n.Subnets)
		if v := cmp.Or(j.listed(n, subnets), j.outranked[n.Neutron]); v.reason != "" {
			j.unserved[n.ID] = v
		}
	}
}

// reroute gives a subnet whose gateway is on an unserved network another gateway of its
// router, if one is on a served network. The addresses in the subnet follow.
func (j *judge) reroute(in *intent.Intent) {
	if len(j.unserved) == 0 {
		return
	}
	type route struct {
		subnet  netip.Prefix
		network intent.NeutronNetwork
		through intent.NetworkID
	}
	moved := map[route]intent.NetworkID{}
	isServed := func(w intent.Way) bool { return j.unserved[w.Network].reason == "" }
	for _, subnets := range []*[]intent.Subnet{&in.Subnets, &in.Rivals.Subnets} {
		*subnets = slices.Clone(*subnets)
		for i := range *subnets {
			s := &(*subnets)[i]
			other := slices.IndexFunc(s.Alternatives, isServed)
			if other >= 0 && !isServed(intent.Way{Network: s.Network}) {
				way := s.Alternatives[other]
				moved[route{s.Prefix, s.Neutron, s.Network}] = way.Network
				s.Gateway, s.Network = way.Gateway, way.Network
			}
		}
	}
	if len(moved) == 0 {
		return
	}
	for _, addresses := range []*[]intent.Address{&in.Addresses, &in.Rivals.Addresses} {
		*addresses = slices.Clone(*addresses)
		for i := range *addresses {
			a := &(*addresses)[i]
			a.Network = cmp.Or(moved[route{a.Behind, a.Neutron, a.Network}], a.Network)
		}
	}
}

// dropUnserved takes the networks that are not served out of an Intent. One stays if
// something on it has been admitted, such as the gateway of an allowed subnet.
func (j *judge) dropUnserved(in *intent.Intent) (dropped []intent.Unserved) {
	if len(j.unserved) == 0 {
		return nil
	}
	for i := range in.Addresses {
		delete(j.unserved, in.Addresses[i].Network)
	}
	in.Networks = keep(in.Networks, func(n *intent.Network) bool {
		v, unserved := j.unserved[n.ID]
		if unserved {
			dropped = append(dropped, intent.Unserved{Network: *n, Reason: v.reason, Detail: v.detail})
		}
		return !unserved
	})
	return dropped
}
