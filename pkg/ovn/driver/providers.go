package driver

import (
	"cmp"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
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

// countsAll reports that a network's other ports count too, for want of a witness.
func (c *Census) countsAll(key string) bool {
	c.watch.read(c.id, key)
	for use := range c.counts[key] {
		if use.byWitness {
			return false
		}
	}
	return true
}

// Segment is a localnet port of a provider network, anywhere in the cloud.
type Segment struct {
	*Localnet
	// Key is that of the network in the Census.
	Key     string
	Network intent.NeutronNetwork
	// VNI is set if the network is in an EVPN as a whole.
	VNI state.VNI
}

// contested reports whether something so far could overlap a subnet of another
// network: a tenant subnet can, and so can one of several provider networks.
func (b *Builder) contested(segments []Segment) bool {
	several := slices.ContainsFunc(segments, func(s Segment) bool { return s.Network != segments[0].Network })
	return len(b.subnets) > 0 || len(b.networks) > 0 && several
}

// NeedsCensus asks for the ports that reveal the provider subnets, if a prefix could
// overlap one. The function selects all ports of the network with a key.
func (b *Builder) NeedsCensus(n Needs, table string, c *Census, segments []Segment, portsOf func(key string) ovsdb.Clause) {
	if !b.contested(segments) {
		return
	}
	hasMetadata := n.Require(ovsdb.Equals(table, "type", typeMetadata))
	hasGateways := n.Require(ovsdb.Has(table, "external_ids", "neutron:device_owner", gatewayOwner))
	if !hasMetadata || !hasGateways {
		return
	}
	for _, s := range segments {
		if c.countsAll(s.Key) {
			n.Require(portsOf(s.Key))
		}
	}
}

// ProviderSubnets adds the subnets of the cloud's provider networks, if a prefix
// could overlap one. It must follow all claims.
func (b *Builder) ProviderSubnets(c *Census, segments []Segment) {
	if !b.contested(segments) {
		return
	}
	for _, s := range segments {
		all := c.countsAll(s.Key)
		for use := range c.counts[s.Key] {
			if all || use.byWitness {
				b.ProviderSubnet(intent.ProviderSubnet{
					Prefix: use.prefix, Network: s.Network, Physnet: s.Physnet, VLAN: s.VLAN, VNI: s.VNI,
					Flat: s.VLAN == 0, External: use.byGateway,
				})
			}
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
		return cmp.Or(x.Prefix.Compare(y.Prefix), cmp.Compare(x.Network, y.Network), cmp.Compare(x.Physnet, y.Physnet), cmp.Compare(x.VLAN, y.VLAN))
	})
	return slices.Compact(b.providers)
}
