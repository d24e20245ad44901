package admission

import (
	"cmp"
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file decides which provider networks the node serves. The others get no wiring.

// findUnservedNetworks notes the mapped networks that the lists refuse or that lost an
// overlap, each with its reason. resolveOverlaps must have run.
func (ad *admitter) findUnservedNetworks(networks []intent.Network) {
	ad.unserved = map[intent.NetworkID]refusal{}
	for i := range networks {
		network := &networks[i]
		subnets := slices.Concat(ad.providers.prefixesOf(network.Neutron), network.Subnets)
		r := cmp.Or(ad.checkNetworkLists(network, subnets), ad.overlapLosers[network.Neutron])
		if r.applies() {
			ad.unserved[network.ID] = r
		}
	}
}

func (ad *admitter) isServed(id intent.NetworkID) bool { return !ad.unserved[id].applies() }

// subnetRoute identifies a tenant subnet, with the provider network that leads to it.
type subnetRoute struct {
	prefix   netip.Prefix
	network  intent.NeutronNetwork
	provider intent.NetworkID
}

// rerouted maps the old route of each subnet that changed its gateway to the provider network
// of the new gateway.
type rerouted map[subnetRoute]intent.NetworkID

// preferServedGateways deals with routers that have several gateways. A subnet whose gateway
// is on an unserved network is given another gateway of its router, if one is on a served
// network. The addresses in the subnet follow it.
func (ad *admitter) preferServedGateways(in *intent.Intent) {
	if len(ad.unserved) == 0 {
		return
	}
	moved := rerouted{}
	in.Subnets = ad.rerouteSubnets(in.Subnets, moved)
	in.Duplicates.Subnets = ad.rerouteSubnets(in.Duplicates.Subnets, moved)
	if len(moved) == 0 {
		return
	}
	in.Addresses = rerouteAddresses(in.Addresses, moved)
	in.Duplicates.Addresses = rerouteAddresses(in.Duplicates.Addresses, moved)
}

// rerouteSubnets returns a copy of subnets in which each has a served gateway, where its router
// has one. It notes the changes in moved.
func (ad *admitter) rerouteSubnets(subnets []intent.Subnet, moved rerouted) []intent.Subnet {
	subnets = slices.Clone(subnets)
	for i := range subnets {
		subnet := &subnets[i]
		if ad.isServed(subnet.Network) {
			continue
		}
		for _, other := range subnet.Alternatives {
			if ad.isServed(other.Network) {
				moved[subnetRoute{subnet.Prefix, subnet.Neutron, subnet.Network}] = other.Network
				subnet.Gateway = other.Gateway
				subnet.Network = other.Network
				break
			}
		}
	}
	return subnets
}

// rerouteAddresses returns a copy of addresses in which those of a moved subnet have its new
// provider network.
func rerouteAddresses(addresses []intent.Address, moved rerouted) []intent.Address {
	addresses = slices.Clone(addresses)
	for i := range addresses {
		address := &addresses[i]
		provider := moved[subnetRoute{address.TenantSubnet, address.Neutron, address.Network}]
		if provider != "" {
			address.Network = provider
		}
	}
	return addresses
}

// dropUnservedNetworks takes the unserved networks out of an Intent, and returns them. A network
// stays after all if an address on it is still in the Intent, such as the gateway of an
// allowed subnet.
func (ad *admitter) dropUnservedNetworks(in *intent.Intent) []intent.Unserved {
	if len(ad.unserved) == 0 {
		return nil
	}
	for i := range in.Addresses {
		delete(ad.unserved, in.Addresses[i].Network)
	}

	var dropped []intent.Unserved
	in.Networks = filter(in.Networks, func(network *intent.Network) bool {
		r, unserved := ad.unserved[network.ID]
		if unserved {
			dropped = append(dropped, intent.Unserved{Network: *network, Reason: r.reason, Detail: r.detail})
		}
		return !unserved
	})
	return dropped
}
