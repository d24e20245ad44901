package driver

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file handles the networks that have a localnet port, which joins a logical switch to a physical
// network. Those of the operator are provider networks. Those of projects are private networks.

// Localnet is what a localnet port says about its physical network.
type Localnet struct {
	Physnet intent.Physnet
	// VLAN is zero for a flat network.
	VLAN state.VLAN
	// QinQ is set if the tag is an 802.1ad service tag.
	QinQ bool
}

// LocalnetOptions lists the options that Parser.Localnet reads.
func LocalnetOptions() []string { return []string{"network_name", "ethtype"} }

// Localnet reads the options and the tag of a localnet port.
func (p *Parser) Localnet(options map[string]string, tag int) *Localnet {
	// OVN accepts both of these spellings.
	ethtype := options["ethtype"]
	isServiceTag := strings.EqualFold(ethtype, "802.1ad") || strings.EqualFold(ethtype, "802.11ad")

	return &Localnet{
		Physnet: intent.Physnet(p.Key(options, "network_name")),
		VLAN:    p.vlan(tag),
		QinQ:    isServiceTag && tag != 0,
	}
}

func (p *Parser) vlan(tag int) state.VLAN {
	if tag < 0 || tag > int(intent.MaxVLAN) {
		p.Failf("tag", "%d is not a VLAN that a device can have", tag)
		return 0
	}
	return state.VLAN(tag)
}

// MappedNetwork describes the network of a localnet port whose physical network is in ovn-bridge-mappings.
func MappedNetwork(row *Row, localnet *Localnet, m intent.Mapping, neutron intent.NeutronNetwork) intent.Network {
	return intent.Network{
		ID:      intent.NetworkID(row.Name),
		Neutron: neutron,
		Physnet: m.Physnet,
		Bridge:  m.Bridge,
		VLAN:    localnet.VLAN,
		QinQ:    localnet.QinQ,
		Origin:  row.Origin("physical network " + string(m.Physnet) + " is mapped on this chassis"),
	}
}

// AddProviderNetwork adds a provider network to the Intent.
func (b *Builder) AddProviderNetwork(n intent.Network) {
	b.providerNetworks = append(b.providerNetworks, n)
	if n.EVPN != nil {
		b.vpns[n.ID] = intent.VPN{VNI: n.EVPN.VNI}
	}
}

// AddNetwork adds a network as a provider network if the policy says that it is the operator's, and
// otherwise as a private network. It reports which it did.
func (b *Builder) AddNetwork(n intent.Network, policy intent.Policy) (isProvider bool) {
	if !policy.Operator.Include(n.Neutron, n.Physnet, n.VLAN) {
		b.privateNetworks = append(b.privateNetworks, n)
		return false
	}
	b.AddProviderNetwork(n)
	return true
}

// WhyNotProvider returns the reason to skip something whose network is no provider network of this chassis.
func (b *Builder) WhyNotProvider(network intent.NeutronNetwork) string {
	const why = "its network is not a provider network of this chassis"
	if !b.explaining {
		return why // Only Explain shows the reason, so an ordinary pass saves the search for details.
	}
	for i := range b.privateNetworks {
		if n := &b.privateNetworks[i]; n.Neutron == network {
			return why + ", since " + n.WhyPrivate()
		}
	}
	return why
}

// UseSubnets notes that this chassis has addresses on a network. Each CIDR is an address with the prefix
// length of its subnet.
func (b *Builder) UseSubnets(network intent.NetworkID, cidrs []netip.Prefix) {
	for _, cidr := range cidrs {
		subnet := cidr.Masked()
		if !slices.Contains(b.subnetsInUse[network], subnet) {
			b.subnetsInUse[network] = append(b.subnetsInUse[network], subnet)
		}
	}
}

// finishNetworks gives each network the subnets that are in use on it, and sorts the networks.
func (b *Builder) finishNetworks(networks []intent.Network) []intent.Network {
	for i := range networks {
		subnets := b.subnetsInUse[networks[i].ID]
		networks[i].Subnets = slices.SortedFunc(slices.Values(subnets), netip.Prefix.Compare)
	}
	slices.SortStableFunc(networks, compareNetworks)
	return networks
}

func compareNetworks(a, b intent.Network) int { return cmp.Compare(a.ID, b.ID) }
