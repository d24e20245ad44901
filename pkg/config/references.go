package config

import (
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// This file lists the entries of the configuration that refer to something outside it: physical networks,
// and the IDs of OpenStack resources. Only the node or the cloud can tell whether such an entry matches
// anything, so package unmatched checks that.

// NamedPhysnet is a physical network that an option names.
type NamedPhysnet struct {
	Option  string
	Physnet state.Physnet
}

// NamedPhysnets lists the physical networks that the options name.
func (c Config) NamedPhysnets() []NamedPhysnet {
	var withVLANs []state.Physnet
	for _, vlans := range c.ProviderVLANs.Ranges {
		withVLANs = append(withVLANs, vlans.Physnet)
	}
	return slices.Concat(
		namedPhysnets("provider_vlans", withVLANs),
		namedPhysnets("allow_physnets", c.Admission.Allow.Physnets),
		namedPhysnets("deny_physnets", c.Admission.Deny.Physnets),
	)
}

func namedPhysnets(option string, physnets []state.Physnet) []NamedPhysnet {
	var named []NamedPhysnet
	for _, physnet := range physnets {
		named = append(named, NamedPhysnet{Option: option, Physnet: physnet})
	}
	return named
}

// ClosestSpelling returns the candidate that the operator most likely meant, if the physical network's name looks
// like a misspelling of one.
func (n NamedPhysnet) ClosestSpelling(candidates []string) (string, bool) {
	return closestSpelling(string(n.Physnet), candidates)
}

// IDKind is the type of resource that an ID stands for.
type IDKind string

// The kinds of ID that options hold.
const (
	IDNetwork IDKind = "network"
	IDProject IDKind = "project"
	IDScope   IDKind = "address scope"
)

// NamedID is an ID that an option names, in its canonical spelling.
type NamedID struct {
	Option string
	Kind   IDKind
	ID     string
}

// NamedIDs lists the IDs that the options name. Those of one option are sorted, and each appears once.
func (c Config) NamedIDs() []NamedID {
	var named []NamedID
	add := func(option string, kind IDKind, ids []string) {
		sorted := slices.Sorted(slices.Values(ids))
		for _, id := range slices.Compact(sorted) {
			named = append(named, NamedID{Option: option, Kind: kind, ID: id})
		}
	}

	add("address_scopes", IDScope, c.Tenants.AddressScopes)
	add("allow_networks", IDNetwork, c.Admission.Allow.Networks)
	add("deny_networks", IDNetwork, c.Admission.Deny.Networks)
	add("allow_projects", IDProject, c.Admission.Allow.Projects)
	add("deny_projects", IDProject, c.Admission.Deny.Projects)
	for _, rule := range c.BGP.Routes {
		add("["+routesPrefix+rule.Name+"] networks", IDNetwork, rule.Networks)
	}
	return named
}
