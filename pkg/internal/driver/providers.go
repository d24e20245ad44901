package driver

import (
	"cmp"
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/internal/intent"
	"ovn-bgp-agent/pkg/internal/ovsdb"
)

// Census knows the subnets that the ports of each network use. Unlike with an
// Index, one more port in a known subnet concerns nobody.
//
// No row describes a subnet, and the ports of a provider network are too many to hold.
// So only the witnesses count: a network's metadata port, which has an address in each
// subnet with DHCP, and the gateways of routers.
type Census struct {
	watch  *Watch
	id     int
	counts map[string]map[subnetUse]int
}

type subnetUse struct {
	prefix               netip.Prefix
	byWitness, byGateway bool
}

// Census adds one to an empty table. The function returns a row's port and the key
// of its network.
func (t *Table[R]) Census(portOf func(R) (network string, _ *Port)) *Census {
	c := &Census{watch: t.watch, id: t.watch.newIndex(), counts: map[string]map[subnetUse]int{}}
	t.count = func(r R, by int) {
		network, port := portOf(r)
		for _, cidr := range port.CIDRs {
			c.count(network, subnetUse{cidr.Masked(), port.RouterGateway || port.metadata, port.RouterGateway}, by)
		}
	}
	return c
}

func (c *Census) count(network string, use subnetUse, by int) {
	counts := c.counts[network]
	if counts == nil {
		counts = map[subnetUse]int{}
		c.counts[network] = counts
	}
	before := counts[use]
	if counts[use] += by; before == 0 || before+by == 0 {
		c.watch.wrote(c.id, network)
	}
	if counts[use] == 0 {
		delete(counts, use)
	}
	if len(counts) == 0 {
		delete(c.counts, network)
	}
}

// CountsAll reports that a network's other ports count too, for want of a witness. That
// is only so for a flat network, as each that a project makes is without one at first.
func (c *Census) CountsAll(key string, localnet *Localnet) bool {
	c.watch.read(c.id, key)
	for use := range c.counts[key] {
		if use.byWitness {
			return false
		}
	}
	return localnet.VLAN == 0
}

// Contested reports whether something so far could lose to a provider subnet. An
// address on a flat network cannot, unless the operator has ranked another above it.
func (b *Builder) Contested(policy intent.Policy) bool {
	return policy.RanksNetworks || len(b.subnets) > 0 || slices.ContainsFunc(b.networks, func(n intent.Network) bool { return n.VLAN != 0 })
}

// NeedsWitnesses asks for those of a Census if something is Contested, and reports
// whether it has them.
func (b *Builder) NeedsWitnesses(n Needs, table string, policy intent.Policy) bool {
	if !b.Contested(policy) {
		return false
	}
	metadata := n.Require(ovsdb.Equals(table, "type", typeMetadata))
	return n.Require(ovsdb.Has(table, "external_ids", "neutron:device_owner", gatewayOwner)) && metadata
}

// ProviderSubnets adds the subnets of a network, given its key in the Census and
// one of its localnet ports.
func (b *Builder) ProviderSubnets(c *Census, key string, id intent.NeutronNetwork, localnet *Localnet) {
	all := c.CountsAll(key, localnet)
	for use := range c.counts[key] {
		if all || use.byWitness {
			b.ProviderSubnet(intent.ProviderSubnet{Prefix: use.prefix, Network: id, Flat: localnet.VLAN == 0, External: use.byGateway})
		}
	}
}

// ProviderSubnet adds one. It may be repeated.
func (b *Builder) ProviderSubnet(s intent.ProviderSubnet) { b.providers = append(b.providers, s) }

// providerSubnets lists each once. What holds for one subnet or segment of a
// network holds for all.
func (b *Builder) providerSubnets() []intent.ProviderSubnet {
	flat, external := map[intent.NeutronNetwork]bool{}, map[intent.NeutronNetwork]bool{}
	for _, s := range b.providers {
		flat[s.Network], external[s.Network] = flat[s.Network] || s.Flat, external[s.Network] || s.External
	}
	for i := range b.providers {
		s := &b.providers[i]
		s.Flat, s.External = flat[s.Network], external[s.Network]
	}
	slices.SortFunc(b.providers, func(x, y intent.ProviderSubnet) int {
		return cmp.Or(x.Prefix.Compare(y.Prefix), cmp.Compare(x.Network, y.Network))
	})
	return slices.Compact(b.providers)
}
