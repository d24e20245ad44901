package admission

import (
	"cmp"
	"fmt"
	"slices"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file holds the operator's lists.

// denial lets an entry with "+" also refuse a subnet around its range, whose route
// would take that range's traffic.
func (j *judge) denial(c *claim) verdict {
	deny := &j.rules.Deny
	for _, entry := range deny.Prefixes {
		if entry.Prefix == c.Prefix || entry.OrLonger && entry.Prefix.Overlaps(c.Prefix) {
			return verdict{intent.Denied, "deny_prefixes has " + entry.String()}
		}
	}
	switch {
	case slices.Contains(deny.Networks, string(c.network)):
		return verdict{intent.Denied, fmt.Sprint("deny_networks has its network ", c.network)}
	case len(deny.Projects) > 0 && slices.Contains(deny.Projects, c.origin.Project.Canonical()):
		return verdict{intent.Denied, fmt.Sprint("deny_projects has its project ", c.origin.Project)}
	case slices.Contains(deny.Physnets, c.way.Physnet):
		return verdict{intent.Denied, fmt.Sprint("deny_physnets has its physical network ", c.way.Physnet)}
	}
	return verdict{}
}

func (j *judge) allowance(c *claim) verdict {
	allow := &j.rules.Allow
	if len(allow.Prefixes) > 0 && !slices.ContainsFunc(allow.Prefixes, func(r config.PrefixRange) bool { return r.Contains(c.Prefix) }) {
		return verdict{intent.NotAllowed, "no entry of allow_prefixes matches it"}
	}
	return cmp.Or(j.allowedNetwork(c), j.allowedProject(c))
}

func (j *judge) allowedNetwork(c *claim) verdict {
	allow := &j.rules.Allow
	switch {
	case lacks(allow.Networks, string(c.network)):
		return verdict{intent.NotAllowed, fmt.Sprint("allow_networks lacks its network ", c.network)}
	case lacks(allow.Physnets, c.way.Physnet):
		return verdict{intent.NotAllowed, fmt.Sprint("allow_physnets lacks its physical network ", c.way.Physnet)}
	}
	return verdict{}
}

func (j *judge) allowedProject(c *claim) verdict {
	if allowed := j.rules.Allow.Projects; len(allowed) > 0 && !slices.Contains(allowed, c.origin.Project.Canonical()) {
		return verdict{intent.NotAllowed, fmt.Sprint("allow_projects lacks its project ", cmp.Or(c.origin.Project, "(no row names one)"))}
	}
	return verdict{}
}

// lacks is false for an empty list, which adds no restriction.
func lacks[T comparable](list []T, item T) bool { return len(list) > 0 && !slices.Contains(list, item) }
