package driver

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// Gateway is a router's port on a provider network, which is active on this chassis.
type Gateway struct {
	// Name is the name of the Logical_Router_Port.
	Name    string
	Network intent.NetworkID
	// VPN is set if the gateway itself names a VNI. It is unset if only its network does.
	VPN intent.VPN
	MAC state.MAC
	// CIDRs holds the gateway's addresses, each with the prefix length of its subnet.
	CIDRs []netip.Prefix
	// Project is the project of the router.
	Project intent.Project
}

// Interface is a router's port on one of its inner networks, which is usually a tenant network.
type Interface struct {
	*Row
	// SwitchKey and Neutron identify the network.
	SwitchKey string
	Neutron   intent.NeutronNetwork
	// PortProject is the project of the interface's port on the switch.
	PortProject intent.Project
	// CIDRs holds the router's address in each subnet, with the subnet's prefix length.
	CIDRs  []netip.Prefix
	Scopes Scopes
	// Disabled is set if the router or the switch drops the interface's packets.
	Disabled bool
	// Provider is set if the network is itself a provider network of this chassis.
	Provider intent.NetworkID
	// SNAT holds the prefixes to which the router applies SNAT. It is filled only if the policy forbids
	// exposing such subnets.
	SNAT []netip.Prefix
}

// RouterProject returns the project of a router. Neutron writes none into the router's row or its gateway
// port, so it is taken from the interfaces. If those differ, the lowest ID counts.
func RouterProject(interfaces []Interface) (project intent.Project) {
	for _, iface := range interfaces {
		if iface.PortProject == "" {
			continue
		}
		if project == "" || iface.PortProject < project {
			project = iface.PortProject
		}
	}
	return project
}

// ExposeGateway exposes the addresses of a router's gateway port. A gateway that names a VNI is wired as
// the next hop of its router's subnets, but is not announced.
func (b *Builder) ExposeGateway(row *Row, router intent.Resource, g Gateway) {
	origin := row.OriginInProject(g.Project, "the gateway is on this chassis")
	origin.Neutron = router

	b.UseSubnets(g.Network, g.CIDRs)
	for _, cidr := range g.CIDRs {
		b.Expose(intent.Address{
			IP:          cidr.Addr(),
			Kind:        intent.KindGateway,
			Network:     g.Network,
			VPN:         g.VPN,
			MAC:         g.MAC,
			Proxies:     ndpProxies(cidr.Addr(), g.CIDRs),
			Unannounced: g.VPN.VNI != 0,
			Origin:      origin,
		})
	}
}

// WhyInterfaceDisabled is the reason to skip a floating IP when BehindDisabledInterface is true of its port.
const WhyInterfaceDisabled = "the router's interface on its port's network is disabled"

// BehindDisabledInterface reports whether a router cannot reach a port, because it has interfaces in the
// port's subnets and all of them are disabled. Only IPv4 subnets count, since floating IPs are IPv4.
func BehindDisabledInterface(p *Port, switchKey string, interfaces []Interface) bool {
	foundDisabled := false
	for i := range interfaces {
		iface := &interfaces[i]
		if iface.SwitchKey != switchKey || !iface.sharesIPv4Subnet(p) {
			continue
		}
		if !iface.Disabled {
			return false
		}
		foundDisabled = true
	}
	return foundDisabled
}

func (i *Interface) sharesIPv4Subnet(p *Port) bool {
	return slices.ContainsFunc(p.CIDRs, func(cidr netip.Prefix) bool {
		return cidr.Addr().Is4() && InSubnets(i.CIDRs, cidr.Addr())
	})
}

// RouterPortOn returns a router's port on a provider network, and reports whether there is one. That port
// is usually a gateway. A provider network may also be attached as an interface, and the result then has
// no MAC and no addresses.
func RouterPortOn(network intent.NetworkID, gateways []Gateway, interfaces []Interface) (Gateway, bool) {
	for _, gateway := range gateways {
		if gateway.Network == network {
			return gateway, true
		}
	}
	attached := slices.ContainsFunc(interfaces, func(i Interface) bool { return i.Provider == network && !i.Disabled })
	return Gateway{Network: network, Project: RouterProject(interfaces)}, attached
}
