package admission

import (
	"cmp"
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// candidate is an address or a subnet of an Intent, reduced to what the checks look at.
type candidate struct {
	state.VPNPrefix
	kind   intent.Kind
	origin *intent.Origin
	// network is the Neutron network that the prefix belongs to.
	network intent.NeutronNetwork
	// provider is the provider network through which the prefix is reached. It is never nil.
	provider *intent.Network
	// behindRouter is set for a tenant subnet, and for an address in such a subnet.
	behindRouter bool
	// toAnnounce is false for a prefix that is only to be wired.
	toAnnounce bool
}

func (ad *admitter) subnetCandidate(subnet *intent.Subnet) candidate {
	return candidate{
		VPNPrefix:    subnetKey(subnet),
		kind:         intent.KindTenantSubnet,
		origin:       &subnet.Origin,
		network:      subnet.Neutron,
		provider:     ad.mappedNetwork(subnet.Network),
		behindRouter: true,
		toAnnounce:   subnet.Announce,
	}
}

func (ad *admitter) addressCandidate(address *intent.Address) candidate {
	provider := ad.mappedNetwork(address.Network)
	return candidate{
		VPNPrefix:    addressKey(address),
		kind:         address.Kind,
		origin:       &address.Origin,
		network:      cmp.Or(address.Neutron, provider.Neutron),
		provider:     provider,
		behindRouter: address.TenantSubnet.IsValid(),
		toAnnounce:   !address.Unannounced,
	}
}

// unmappedNetwork stands in for a provider network that is not mapped on this node, such as
// that of a stretched L2 subnet. It is never modified.
var unmappedNetwork intent.Network

// mappedNetwork returns the provider network with an ID, or else an empty network.
func (ad *admitter) mappedNetwork(id intent.NetworkID) *intent.Network {
	return cmp.Or(ad.networks[id], &unmappedNetwork)
}

// A prefix is identified together with its VNI, since each VNI is an address space of its own.

func addressKey(address *intent.Address) state.VPNPrefix { return hostKey(address.VPN, address.IP) }

// gatewayKey returns the key of the router gateway through which a subnet is reached.
func gatewayKey(subnet *intent.Subnet) state.VPNPrefix {
	return hostKey(subnet.VPN, subnet.Gateway.Addr())
}

func hostKey(vpn intent.VPN, ip netip.Addr) state.VPNPrefix {
	return state.VPNPrefix{VNI: vpn.VNI, Prefix: state.HostPrefix(ip)}
}

func subnetKey(subnet *intent.Subnet) state.VPNPrefix {
	return state.VPNPrefix{VNI: subnet.VPN.VNI, Prefix: subnet.Prefix}
}

// admittedSubnets maps each admitted tenant subnet to its Neutron network.
type admittedSubnets map[state.VPNPrefix]intent.NeutronNetwork

func indexSubnets(subnets []intent.Subnet) admittedSubnets {
	index := make(admittedSubnets, len(subnets))
	for i := range subnets {
		index[subnetKey(&subnets[i])] = subnets[i].Neutron
	}
	return index
}

// allow reports whether an address has the subnet that it needs. An address on a provider
// network needs none. One behind a router needs the subnet of its own network: another
// tenant's subnet with the same prefix does not count.
func (subnets admittedSubnets) allow(address *intent.Address) bool {
	if !address.TenantSubnet.IsValid() {
		return true
	}
	network, admitted := subnets[state.VPNPrefix{VNI: address.VPN.VNI, Prefix: address.TenantSubnet}]
	return admitted && network == address.Neutron
}
