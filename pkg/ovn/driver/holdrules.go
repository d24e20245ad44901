package driver

import (
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// This file says, for each list of an Intent, which missing rows hold back a change to an entry (hold.go).
// holdprefixes.go has the rules for the addresses and subnets.

// anyClause is the obstacle to a removal. Any row that is still missing could bring the entry back, as when a
// floating IP has moved to a new port.
func anyClause[V any](m *merger) func(*V) obstacle {
	return func(*V) obstacle { return obstacle{oldest: m.missing.oldest} }
}

// obstacleIf returns obstacleToAll if a condition holds.
func obstacleIf(condition bool) obstacle {
	if condition {
		return obstacleToAll
	}
	return noObstacle
}

// merge fills m.out. Each list comes after those that its entries refer to.
func (m *merger) merge() {
	m.mergeNetworks()
	m.mergeProviderSubnets()
	m.mergePrefixes()
	m.keepWhatHeldEntriesUse()
	m.mergeSubnetsInUse()
	m.mergeRateLimits()
	m.mergeReports()
}

// mergeNetworks merges the networks without their Subnets, which follow from the addresses.
func (m *merger) mergeNetworks() {
	networks := list[intent.NetworkID, intent.Network]{
		name:     "networks",
		keyOf:    func(n *intent.Network) intent.NetworkID { return n.ID },
		toSet:    func(_, _ *intent.Network) obstacle { return m.missing.ofNetworks() },
		toRemove: anyClause[intent.Network](m),
		compare:  compareNetworks,
	}
	m.out.Networks = networks.merge(m, withoutSubnets(m.last.Networks), withoutSubnets(m.draft.Networks))

	networks.name = "private networks"
	networks.toRemove = func(*intent.Network) obstacle { return m.missing.ofNetworks() }
	m.out.PrivateNetworks = networks.merge(m, m.last.PrivateNetworks, m.draft.PrivateNetworks)
}

func withoutSubnets(networks []intent.Network) []intent.Network {
	networks = slices.Clone(networks)
	for i := range networks {
		networks[i].Subnets = nil
	}
	return networks
}

// mergeProviderSubnets lets a provider subnet in as soon as it is known, and so before any prefix that it refuses.
func (m *merger) mergeProviderSubnets() {
	toSet := obstacleIf(m.missing.requires(providerSubnets))
	subnets := list[intent.ProviderSubnet, intent.ProviderSubnet]{
		name: "provider subnets",
		keyOf: func(s *intent.ProviderSubnet) intent.ProviderSubnet {
			return intent.ProviderSubnet{Prefix: s.Prefix, Network: s.Network, Physnet: s.Physnet, VLAN: s.VLAN}
		},
		toSet:    func(_, _ *intent.ProviderSubnet) obstacle { return toSet },
		toRemove: anyClause[intent.ProviderSubnet](m),
		compare:  compareProviderSubnets,
	}
	m.out.ProviderSubnets = subnets.merge(m, m.last.ProviderSubnets, m.draft.ProviderSubnets)
}

// duplicateKey identifies one of several claims to a prefix.
type duplicateKey struct {
	state.VPNPrefix
	network intent.NetworkID
	row     string
}

func subnetPrefix(s *intent.Subnet) state.VPNPrefix {
	return state.VPNPrefix{VNI: s.VPN.VNI, Prefix: s.Prefix}
}

// subnetOf returns the subnet that a tenant address lies in.
func subnetOf(a *intent.Address) state.VPNPrefix {
	return state.VPNPrefix{VNI: a.VPN.VNI, Prefix: a.TenantSubnet}
}

// mergePrefixes merges the subnets and the addresses, with their duplicates.
func (m *merger) mergePrefixes() {
	rules := m.newPrefixRules()

	subnets := list[state.VPNPrefix, intent.Subnet]{
		name:     "subnets",
		keyOf:    subnetPrefix,
		toSet:    rules.toSetSubnet,
		toRemove: rules.toRemoveSubnet,
		compare:  compareSubnets,
		onHold:   func(s *intent.Subnet) { rules.heldSubnets[subnetPrefix(s)] = true },
	}
	m.out.Subnets = subnets.merge(m, m.last.Subnets, m.draft.Subnets)

	duplicateSubnets := list[duplicateKey, intent.Subnet]{
		name:     "duplicate subnets",
		keyOf:    func(s *intent.Subnet) duplicateKey { return duplicateKey{subnetPrefix(s), s.Network, s.Origin.Row} },
		toSet:    subnets.toSet,
		toRemove: anyClause[intent.Subnet](m),
	}
	m.out.Duplicates.Subnets = duplicateSubnets.merge(m, m.last.Duplicates.Subnets, m.draft.Duplicates.Subnets)

	addresses := list[state.VPNPrefix, intent.Address]{
		name:     "addresses",
		keyOf:    (*intent.Address).VPNPrefix,
		toSet:    rules.toSetAddress,
		toRemove: rules.toRemoveAddress,
		compare:  compareAddresses,
		onHold:   func(a *intent.Address) { m.heldAddresses = append(m.heldAddresses, a) },
	}
	m.out.Addresses = addresses.merge(m, m.last.Addresses, m.draft.Addresses)

	duplicateAddresses := list[duplicateKey, intent.Address]{
		name:     "duplicate addresses",
		keyOf:    func(a *intent.Address) duplicateKey { return duplicateKey{a.VPNPrefix(), a.Network, a.Origin.Row} },
		toSet:    addresses.toSet,
		toRemove: anyClause[intent.Address](m),
	}
	m.out.Duplicates.Addresses = duplicateAddresses.merge(m, m.last.Duplicates.Addresses, m.draft.Duplicates.Addresses)
}

// findNetwork returns the network with an ID from a sorted list, or nil.
func findNetwork(networks []intent.Network, id intent.NetworkID) *intent.Network {
	i, found := slices.BinarySearchFunc(networks, intent.Network{ID: id}, compareNetworks)
	if !found {
		return nil
	}
	return &networks[i]
}

// keepWhatHeldEntriesUse takes the subnets and networks from the last Intent that held entries still refer to.
func (m *merger) keepWhatHeldEntriesUse() {
	for _, a := range m.heldAddresses {
		like := intent.Subnet{Prefix: a.TenantSubnet, VPN: a.VPN}
		m.out.Subnets = restore(m.out.Subnets, m.last.Subnets, like, compareSubnets)
		m.out.Networks = restore(m.out.Networks, m.last.Networks, intent.Network{ID: a.Network}, compareNetworks)
	}
	for i := range m.out.Subnets {
		like := intent.Network{ID: m.out.Subnets[i].Network}
		m.out.Networks = restore(m.out.Networks, m.last.Networks, like, compareNetworks)
	}
}

// restore inserts the entry of last that sorts like a given one, if merged has none. Both lists are sorted.
func restore[V any](merged, last []V, like V, compare func(a, b V) int) []V {
	position, present := slices.BinarySearchFunc(merged, like, compare)
	if present {
		return merged
	}
	if i, found := slices.BinarySearchFunc(last, like, compare); found {
		return slices.Insert(merged, position, last[i])
	}
	return merged
}

// mergeSubnetsInUse gives each network the subnets that it has in the draft. A subnet in which an address is
// held back is in use only if it was before, or if another address is in it.
func (m *merger) mergeSubnetsInUse() {
	held := map[intent.NetworkID][]netip.Addr{}
	for _, a := range m.heldAddresses {
		held[a.Network] = append(held[a.Network], a.IP)
	}

	for i := range m.out.Networks {
		network := &m.out.Networks[i]
		inLast := ovsdb.Value(findNetwork(m.last.Networks, network.ID)).Subnets
		inDraft := ovsdb.Value(findNetwork(m.draft.Networks, network.ID)).Subnets

		var subnets []netip.Prefix
		for _, subnet := range slices.Concat(inLast, inDraft) {
			inUse := slices.Contains(inDraft, subnet)
			if slices.ContainsFunc(held[network.ID], subnet.Contains) {
				inUse = slices.Contains(inLast, subnet) || m.hasAddressIn(network.ID, subnet)
			}
			if inUse {
				subnets = append(subnets, subnet)
			}
		}
		slices.SortFunc(subnets, netip.Prefix.Compare)
		network.Subnets = slices.Compact(subnets)
	}
}

func (m *merger) hasAddressIn(network intent.NetworkID, subnet netip.Prefix) bool {
	for i := range m.out.Addresses {
		if a := &m.out.Addresses[i]; a.Network == network && subnet.Contains(a.IP) {
			return true
		}
	}
	return false
}

// mergeRateLimits keeps a limit as it is while the change of one of its addresses is held back.
func (m *merger) mergeRateLimits() {
	held := map[netip.Addr]bool{}
	for _, a := range m.heldAddresses {
		held[a.IP] = true
	}
	isHeld := func(ip netip.Addr) bool { return held[ip] }

	limits := list[limitKey, intent.RateLimit]{
		name:  "rate limits",
		keyOf: func(l *intent.RateLimit) limitKey { return limitKey{l.Port, l.Network} },
		toSet: func(old, next *intent.RateLimit) obstacle {
			losesHeldIP := func(ip netip.Addr) bool { return held[ip] && !slices.Contains(next.IPs, ip) }
			networkIsHeld := findNetwork(m.out.Networks, next.Network) == nil
			return obstacleIf(networkIsHeld || old != nil && slices.ContainsFunc(old.IPs, losesHeldIP))
		},
		toRemove: func(old *intent.RateLimit) obstacle { return obstacleIf(slices.ContainsFunc(old.IPs, isHeld)) },
		compare:  func(a, b intent.RateLimit) int { return strings.Compare(a.Port, b.Port) },
	}
	m.out.RateLimits = limits.merge(m, m.last.RateLimits, m.draft.RateLimits)
}

// mergeReports keeps a row that is merely on its way from being reported as a fault.
func (m *merger) mergeReports() {
	faults := list[intent.Fault, intent.Fault]{
		name:     "faults",
		keyOf:    func(f *intent.Fault) intent.Fault { return *f },
		toSet:    func(_, _ *intent.Fault) obstacle { return obstacle{oldest: m.missing.oldestRequired} },
		toRemove: func(*intent.Fault) obstacle { return noObstacle },
	}
	m.out.Faults = faults.merge(m, m.last.Faults, m.draft.Faults)

	unmapped := list[intent.UnmappedPort, intent.UnmappedPort]{
		name:     "unmapped ports",
		keyOf:    func(p *intent.UnmappedPort) intent.UnmappedPort { return *p },
		toSet:    func(_, _ *intent.UnmappedPort) obstacle { return m.missing.ofNetworks() },
		toRemove: func(*intent.UnmappedPort) obstacle { return noObstacle },
	}
	m.out.Unmapped = unmapped.merge(m, m.last.Unmapped, m.draft.Unmapped)
}
