package admission

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file applies the operator's lists: the options allow_* and deny_*.

// checkLists applies all the lists to a prefix. A deny list beats an allow list.
func (ad *admitter) checkLists(c *candidate) refusal {
	return cmp.Or(ad.checkDenyLists(c), ad.checkAllowLists(c))
}

// checkDenyLists refuses a prefix that matches any deny list.
func (ad *admitter) checkDenyLists(c *candidate) refusal {
	deny := &ad.rules.Deny
	for _, entry := range deny.Prefixes {
		// An entry with "+" also refuses a larger subnet that contains the entry's range,
		// because the route to that subnet would take the range's traffic.
		overlapsRange := entry.OrLonger && entry.Prefix.Overlaps(c.Prefix)
		if entry.Prefix == c.Prefix || overlapsRange {
			return refusal{intent.Denied, "deny_prefixes has " + entry.String()}
		}
	}

	switch {
	case slices.Contains(deny.Networks, string(c.network)):
		return refusal{intent.Denied, fmt.Sprint("deny_networks has its network ", c.network)}
	case len(deny.Projects) > 0 && slices.Contains(deny.Projects, c.origin.Project.Canonical()):
		return refusal{intent.Denied, fmt.Sprint("deny_projects has its project ", c.origin.Project)}
	case slices.Contains(deny.Physnets, c.provider.Physnet):
		return refusal{intent.Denied, fmt.Sprint("deny_physnets has its physical network ", c.provider.Physnet)}
	}
	return refusal{}
}

// checkAllowLists refuses a prefix unless it matches each allow list that is not empty.
func (ad *admitter) checkAllowLists(c *candidate) refusal {
	allowed := ad.rules.Allow.Prefixes
	matches := func(entry config.PrefixRange) bool { return entry.Contains(c.Prefix) }
	if len(allowed) > 0 && !slices.ContainsFunc(allowed, matches) {
		return refusal{intent.NotAllowed, "no entry of allow_prefixes matches it"}
	}
	return cmp.Or(ad.checkAllowedNetwork(c), ad.checkAllowedProject(c))
}

// checkAllowedNetwork applies allow_networks and allow_physnets.
func (ad *admitter) checkAllowedNetwork(c *candidate) refusal {
	allow := &ad.rules.Allow
	switch {
	case excludes(allow.Networks, string(c.network)):
		return refusal{intent.NotAllowed, fmt.Sprint("allow_networks lacks its network ", c.network)}
	case excludes(allow.Physnets, c.provider.Physnet):
		return refusal{intent.NotAllowed, fmt.Sprint("allow_physnets lacks its physical network ", c.provider.Physnet)}
	}
	return refusal{}
}

// checkAllowedProject applies allow_projects. A prefix whose rows name no project does not
// match that list.
func (ad *admitter) checkAllowedProject(c *candidate) refusal {
	allowed := ad.rules.Allow.Projects
	if len(allowed) == 0 || slices.Contains(allowed, c.origin.Project.Canonical()) {
		return refusal{}
	}
	project := cmp.Or(c.origin.Project, "(no row names one)")
	return refusal{intent.NotAllowed, fmt.Sprint("allow_projects lacks its project ", project)}
}

// excludes reports whether an allow list leaves an item out. An empty list allows everything.
func excludes[T comparable](allowList []T, item T) bool {
	return len(allowList) > 0 && !slices.Contains(allowList, item)
}

// checkNetworkLists applies the lists to a provider network as a whole, given those of its
// subnets that are known. The lists of projects play no part in this.
func (ad *admitter) checkNetworkLists(network *intent.Network, subnets []netip.Prefix) refusal {
	c := &candidate{network: network.Neutron, provider: network, origin: &intent.Origin{}}
	return cmp.Or(ad.checkDenyLists(c), ad.checkAllowedNetwork(c), ad.checkAnySubnetListed(subnets))
}

// checkAnySubnetListed refuses a network if allow_prefixes and deny_prefixes rule out all of
// its subnets. A network whose subnets are unknown passes.
func (ad *admitter) checkAnySubnetListed(subnets []netip.Prefix) refusal {
	allow := ad.rules.Allow.Prefixes
	deny := ad.rules.Deny.Prefixes

	var last refusal
	for _, subnet := range subnets {
		coversSubnet := func(entry config.PrefixRange) bool { return entry.OrLonger && entry.Contains(subnet) }
		overlapsSubnet := func(entry config.PrefixRange) bool { return entry.Prefix.Overlaps(subnet) }
		switch {
		case slices.ContainsFunc(deny, coversSubnet):
			last = refusal{intent.Denied, "deny_prefixes leaves none of its subnets"}
		case len(allow) > 0 && !slices.ContainsFunc(allow, overlapsSubnet):
			last = refusal{intent.NotAllowed, "allow_prefixes leaves none of its subnets"}
		default:
			return refusal{}
		}
	}
	return last
}
