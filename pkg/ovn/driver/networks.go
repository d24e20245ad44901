package driver

import (
	"cmp"
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file holds the part of a Builder that collects the networks with a localnet port.

// MappedNetwork describes the network of a localnet port on a mapped physical network.
func MappedNetwork(row *Row, localnet *Localnet, m intent.Mapping, neutron intent.NeutronNetwork) intent.Network {
	return intent.Network{
		ID: intent.NetworkID(row.Name), Neutron: neutron, Physnet: m.Physnet, Bridge: m.Bridge, VLAN: localnet.VLAN, QinQ: localnet.QinQ,
		Origin: row.Origin("physical network " + string(m.Physnet) + " is mapped on this chassis"),
	}
}

// Network adds a provider network.
func (b *Builder) Network(n intent.Network) {
	b.networks = append(b.networks, n)
	if n.EVPN != nil {
		b.vpns[n.ID] = intent.VPN{VNI: n.EVPN.VNI}
	}
}

// NetworkIfOperators adds a network as a provider network if it is the operator's, and
// else as a private one. It reports which.
func (b *Builder) NetworkIfOperators(n intent.Network, policy intent.Policy) (isProvider bool) {
	if !policy.Operator.Include(n.Neutron, n.Physnet, n.VLAN) {
		b.private = append(b.private, n)
		return false
	}
	b.Network(n)
	return true
}

// NotProvider says why a network is no provider network of this chassis.
func (b *Builder) NotProvider(network intent.NeutronNetwork) string {
	const why = "its network is not a provider network of this chassis"
	if !b.explaining {
		return why // Nobody reads it, so the search is saved.
	}
	for i := range b.private {
		if n := &b.private[i]; n.Neutron == network {
			return why + ", since " + n.WhyPrivate()
		}
	}
	return why
}

// UsesSubnets notes that this chassis has addresses on a network, given with their
// subnets' lengths.
func (b *Builder) UsesSubnets(network intent.NetworkID, cidrs []netip.Prefix) {
	for _, cidr := range cidrs {
		if subnet := cidr.Masked(); !slices.Contains(b.inUse[network], subnet) {
			b.inUse[network] = append(b.inUse[network], subnet)
		}
	}
}

// finished sorts networks, and gives them their subnets.
func (b *Builder) finished(networks []intent.Network) []intent.Network {
	for i := range networks {
		networks[i].Subnets = slices.SortedFunc(slices.Values(b.inUse[networks[i].ID]), netip.Prefix.Compare)
	}
	slices.SortStableFunc(networks, func(x, y intent.Network) int { return cmp.Compare(x.ID, y.ID) })
	return networks
}
