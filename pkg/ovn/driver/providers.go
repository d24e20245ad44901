package driver

import (
	"cmp"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// This file finds the subnets of all provider networks of the cloud. Admission needs them to
// refuse a tenant subnet, or a second provider network, that overlaps one.

// SubnetIndex knows the subnets in which the ports of each switch have addresses. Unlike with an
// Index, one more port in a known subnet causes no pass.
//
// No row describes a subnet, and a provider network has too many ports to monitor them all. So the
// agent goes by two kinds of port: the network's metadata port, which has an address in each subnet
// with DHCP, and the gateway ports of routers. The other ports count only on a network that has
// neither kind.
type SubnetIndex struct {
	// uses is keyed by switch key.
	uses valueCounts[subnetUse]
}

// subnetUse says that some kind of port has an address in a subnet.
type subnetUse struct {
	prefix              netip.Prefix
	byMetadataOrGateway bool
	byGateway           bool
}

// SubnetIndex adds a SubnetIndex to a table of ports, which must still be empty. The function
// portOf returns the switch key and the Port of a row.
func (t *Table[R]) SubnetIndex(portOf func(R) (switchKey string, _ *Port)) *SubnetIndex {
	index := &SubnetIndex{uses: newValueCounts[subnetUse](t.tracker)}
	t.countSubnets = func(r R, delta int) {
		switchKey, port := portOf(r)
		for _, cidr := range port.CIDRs {
			use := subnetUse{
				prefix:              cidr.Masked(),
				byMetadataOrGateway: port.metadata || port.RouterGateway,
				byGateway:           port.RouterGateway,
			}
			index.uses.add(switchKey, use, delta)
		}
	}
	return index
}

// hasMetadataOrGateway reports whether a switch has a metadata or gateway port with an address.
func (x *SubnetIndex) hasMetadataOrGateway(switchKey string) bool {
	for use := range x.uses.of(switchKey) {
		if use.byMetadataOrGateway {
			return true
		}
	}
	return false
}

// Segment is one segment of a provider network, which OVN represents by a localnet port. It may be
// anywhere in the cloud, and need not be mapped on this chassis.
type Segment struct {
	*Localnet
	SwitchKey string
	Network   intent.NeutronNetwork
	// VNI is set if the whole network is in an EVPN.
	VNI state.VNI
}

// mayOverlap reports whether anything collected so far could overlap a provider subnet of another
// network. A tenant subnet always could. A provider network of this chassis could if the cloud has
// more than one.
func (b *Builder) mayOverlap(segments []Segment) bool {
	if len(b.subnets) > 0 {
		return true
	}
	severalNetworks := slices.ContainsFunc(segments, func(s Segment) bool { return s.Network != segments[0].Network })
	return len(b.providerNetworks) > 0 && severalNetworks
}

// RequireSubnetPorts requests the ports that reveal the provider subnets, if a prefix could overlap
// one of those subnets. The function allPortsOf selects all ports of a switch.
func (b *Builder) RequireSubnetPorts(
	n Needs, portTable string, subnets *SubnetIndex, segments []Segment, allPortsOf func(switchKey string) ovsdb.Clause,
) {
	if !b.mayOverlap(segments) {
		return
	}

	// Only when both answers are in is it known which networks have neither kind of port.
	n = n.For(providerSubnets, stepProviderSubnets)
	metadataAnswered := n.Require(ovsdb.Equals(portTable, "type", typeMetadata))
	gatewaysAnswered := n.Require(ovsdb.IncludesPairs(portTable, "external_ids", "neutron:device_owner", gatewayOwner))
	if !metadataAnswered || !gatewaysAnswered {
		return
	}

	for _, segment := range segments {
		if !subnets.hasMetadataOrGateway(segment.SwitchKey) {
			n.For(Networks, stepProviderSubnets).Next().Require(allPortsOf(segment.SwitchKey))
		}
	}
}

// AddProviderSubnets adds the subnets of the given segments to the Intent, if a prefix could overlap
// one of them. It must be called after all networks and tenant subnets have been added.
func (b *Builder) AddProviderSubnets(subnets *SubnetIndex, segments []Segment) {
	if !b.mayOverlap(segments) {
		return
	}
	for _, segment := range segments {
		everyPortCounts := !subnets.hasMetadataOrGateway(segment.SwitchKey)
		for use := range subnets.uses.of(segment.SwitchKey) {
			if !everyPortCounts && !use.byMetadataOrGateway {
				continue
			}
			b.AddProviderSubnet(intent.ProviderSubnet{
				Prefix:   use.prefix,
				Network:  segment.Network,
				Physnet:  segment.Physnet,
				VLAN:     segment.VLAN,
				VNI:      segment.VNI,
				Flat:     segment.VLAN == 0,
				External: use.byGateway,
			})
		}
	}
}

// AddProviderSubnet adds one provider subnet to the Intent. Adding it twice does no harm.
func (b *Builder) AddProviderSubnet(s intent.ProviderSubnet) {
	b.providerSubnets = append(b.providerSubnets, s)
}

// finishProviderSubnets returns the provider subnets, sorted and without duplicates.
func (b *Builder) finishProviderSubnets() []intent.ProviderSubnet {
	// Flat and External describe a whole network. If one of its subnets or segments has the flag,
	// they all get it.
	flat := map[intent.NeutronNetwork]bool{}
	external := map[intent.NeutronNetwork]bool{}
	for _, s := range b.providerSubnets {
		flat[s.Network] = flat[s.Network] || s.Flat
		external[s.Network] = external[s.Network] || s.External
	}
	for i := range b.providerSubnets {
		s := &b.providerSubnets[i]
		s.Flat = flat[s.Network]
		s.External = external[s.Network]
	}

	slices.SortFunc(b.providerSubnets, compareProviderSubnets)
	return slices.Compact(b.providerSubnets)
}

func compareProviderSubnets(x, y intent.ProviderSubnet) int {
	return cmp.Or(
		x.Prefix.Compare(y.Prefix),
		cmp.Compare(x.Network, y.Network),
		cmp.Compare(x.Physnet, y.Physnet),
		cmp.Compare(x.VLAN, y.VLAN),
	)
}
