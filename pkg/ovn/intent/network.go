package intent

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// NetworkID identifies a Network. It is the name of the network's localnet port.
type NetworkID string

// Network is a flat or VLAN network whose physical network is mapped to a bridge on this chassis. A Neutron
// network with several segments gives one Network for each mapped segment.
type Network struct {
	ID      NetworkID
	Neutron NeutronNetwork
	Physnet Physnet
	Bridge  state.Device
	// VLAN is zero for a flat network.
	VLAN state.VLAN
	// QinQ is set if the tag is an 802.1ad service tag.
	QinQ bool
	// EVPN is set if everything on the network is exposed in one VPN.
	EVPN *EVPN
	// Subnets holds the subnets in which a port or a gateway of this chassis has an address.
	Subnets []netip.Prefix
	Origin  Origin
}

// WhyPrivate says why a member of Intent.PrivateNetworks is not a provider network.
func (n *Network) WhyPrivate() string {
	return fmt.Sprintf("VLAN %d of %s is not in provider_vlans", n.VLAN, n.Physnet)
}

// Device returns the device through which the host routes to the network: the provider bridge itself for a flat
// network, and otherwise a VLAN device on that bridge.
func (n *Network) Device() state.Device {
	if n.VLAN == 0 {
		return n.Bridge
	}
	return state.VLANDevice(n.Bridge, n.VLAN)
}

// MatchesDeviceName reports whether a device is named after the network's VLAN tag, as bond0.100 and vlan100 are.
// Such a device of the operator's is assumed to be on the same VLAN.
func (n *Network) MatchesDeviceName(device state.Device) bool {
	tag := strconv.Itoa(int(n.VLAN))
	return strings.HasSuffix(string(device), "."+tag) || string(device) == "vlan"+tag
}

// ProviderSubnet is a subnet of a provider network anywhere in the cloud, whether or not that is mapped here.
type ProviderSubnet struct {
	Prefix  netip.Prefix
	Network NeutronNetwork
	// Physnet and VLAN describe one of the network's segments.
	Physnet Physnet
	VLAN    state.VLAN
	// VNI is set if the whole network is in an EVPN.
	VNI state.VNI
	// Flat is set if the network has a segment without a VLAN tag, and External if a router has its gateway on
	// the network. They help admission to choose between two networks that overlap.
	Flat, External bool
}

// OperatorNetworks says which of the networks with a localnet port are the operator's, and so are provider networks.
// The configuration has to say it: any project can get a VLAN network, and no row tells who has created one.
type OperatorNetworks struct {
	VLANs    VLANRanges
	Networks []NeutronNetwork
}

// Include reports whether a segment of a network is the operator's. A flat network always is, since Neutron gives
// none to a project.
func (o OperatorNetworks) Include(id NeutronNetwork, physnet Physnet, tag state.VLAN) bool {
	return tag == 0 || o.VLANs.Contains(physnet, tag) || slices.Contains(o.Networks, id)
}

// MayInclude is like Include, for a segment whose network is not known. A cloud may have thousands of projects'
// VLANs, and this saves looking up their networks.
func (o OperatorNetworks) MayInclude(physnet Physnet, tag state.VLAN) bool {
	return len(o.Networks) > 0 || o.Include("", physnet, tag)
}
