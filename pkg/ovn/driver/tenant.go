package driver

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/cloudid"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file exposes tenant subnets, and the addresses in them. Their traffic enters OVN through a router's
// gateway, so they are exposed by the gateway's chassis, wherever the VMs run.

// The external_ids in which Neutron notes the address scopes of a port's subnets.
const (
	scopeKey4 = "neutron:subnet_pool_addr_scope4"
	scopeKey6 = "neutron:subnet_pool_addr_scope6"
)

// Scopes holds the IDs of the address scopes of a port's subnets. An ID is empty if there is no scope.
type Scopes struct{ V4, V6 string }

// Scopes reads a port's address scopes, and normalises their IDs as the configuration does.
func (p *Parser) Scopes(externalIDs map[string]string) Scopes {
	v4, _ := cloudid.UUID(p.Key(externalIDs, scopeKey4))
	v6, _ := cloudid.UUID(p.Key(externalIDs, scopeKey6))
	return Scopes{v4, v6}
}

// Of returns the scope for the address family of ip.
func (s Scopes) Of(ip netip.Addr) string {
	if ip.Is4() {
		return s.V4
	}
	return s.V6
}

// WhyOutOfScope says why the subnet of ip fails the address_scopes filter, or returns "" if it passes.
func WhyOutOfScope(policy intent.Policy, scopes Scopes, ip netip.Addr) string {
	if len(policy.AddressScopes) == 0 {
		return ""
	}
	scope := scopes.Of(ip)
	switch {
	case scope == "":
		return "the subnet has no address scope, and address_scopes is set"
	case !slices.Contains(policy.AddressScopes, scope):
		return "the subnet's address scope " + scope + " is not in address_scopes"
	}
	return ""
}

var (
	ipv6GlobalUnicast = netip.MustParsePrefix("2000::/3")
	ipv6Documentation = netip.MustParsePrefix("2001:db8::/32")
)

// isGUA reports whether ip is a global unicast IPv6 address.
func isGUA(ip netip.Addr) bool {
	return ipv6GlobalUnicast.Contains(ip) && !ipv6Documentation.Contains(ip)
}

// whyFiltered says why the interface's subnet around ip fails a tenant filter, or returns "" if it passes.
func (i *Interface) whyFiltered(policy intent.Policy, ip netip.Addr) string {
	switch {
	case i.Disabled:
		return "the router interface is disabled"
	case i.Provider != "":
		return "its network is a provider network, whose ports are announced by their own nodes"
	case policy.Tenants == intent.TenantsGUA && !isGUA(ip):
		return "only global IPv6 tenant networks are exposed"
	case InSubnets(i.SNAT, ip):
		return "the router applies SNAT to the subnet"
	}
	return WhyOutOfScope(policy, i.Scopes, ip)
}

// WhyNoNextHop is the reason to skip a subnet for which NextHop finds nothing.
const WhyNoNextHop = "the router's gateway has no address of this family"

// NextHop returns the first of a gateway's addresses that is of the same family as ip, if there is one.
func NextHop(gatewayCIDRs []netip.Prefix, ip netip.Addr) (_ netip.Prefix, found bool) {
	for _, cidr := range gatewayCIDRs {
		if cidr.Addr().Is4() == ip.Is4() {
			return cidr, true
		}
	}
	return netip.Prefix{}, false
}

// firstGatewayFor returns the first gateway that has a next hop for ip, and that next hop. The gateway is
// nil if none has.
func firstGatewayFor(gateways []Gateway, ip netip.Addr) (*Gateway, netip.Prefix) {
	for i := range gateways {
		if nextHop, found := NextHop(gateways[i].CIDRs, ip); found {
			return &gateways[i], nextHop
		}
	}
	return nil, netip.Prefix{}
}

// alternativeNextHops lists the gateways that could replace the chosen one, should admission refuse its
// network. They are on another network, in the same VPN, and have an address of the family of ip.
func (b *Builder) alternativeNextHops(gateways []Gateway, chosen *Gateway, ip netip.Addr) (hops []intent.NextHop) {
	for i := range gateways {
		gateway := &gateways[i]
		if gateway.Network == chosen.Network || b.vpnOf(gateway) != b.vpnOf(chosen) {
			continue
		}
		if nextHop, found := NextHop(gateway.CIDRs, ip); found {
			hops = append(hops, intent.NextHop{Gateway: nextHop, Network: gateway.Network})
		}
	}
	return hops
}

// vpnOf returns the VPN that a gateway names, or else that of its network.
func (b *Builder) vpnOf(g *Gateway) intent.VPN { return cmp.Or(g.VPN, b.vpns[g.Network]) }

// ExposeSubnetsOf exposes those subnets of a router's interface that pass the tenant filters. gateways
// holds the router's gateways on this chassis.
func (b *Builder) ExposeSubnetsOf(iface Interface, gateways []Gateway, policy intent.Policy) {
	for _, cidr := range iface.CIDRs {
		if why := iface.whyFiltered(policy, cidr.Addr()); why != "" {
			b.Skip(cidr.Masked(), iface.Origin(why))
			continue
		}
		gateway, nextHop := firstGatewayFor(gateways, cidr.Addr())
		if gateway == nil {
			b.Skip(cidr.Masked(), iface.Origin(WhyNoNextHop))
			continue
		}

		b.ExposeSubnet(iface.SwitchKey, intent.Subnet{
			Prefix:       cidr.Masked(),
			Gateway:      nextHop,
			Network:      gateway.Network,
			VPN:          gateway.VPN,
			Alternatives: b.alternativeNextHops(gateways, gateway, cidr.Addr()),
			Announce:     policy.AdvertiseSubnets,
			Neutron:      iface.Neutron,
			Origin:       iface.OriginInProject(iface.PortProject, "the gateway of its router is on this chassis"),
		})
	}
}

// tenantSubnet is a subnet together with the switch that it is on.
type tenantSubnet struct {
	intent.Subnet
	switchKey string
	// duplicate is set if the same prefix is already exposed for another switch.
	duplicate bool
}

// ExposeSubnet exposes a subnet of a tenant network. If another network of the same VPN already has that
// prefix, the subnet is reported as a fault instead, since only one of the two can be reached.
func (b *Builder) ExposeSubnet(switchKey string, s intent.Subnet) {
	s.VPN = cmp.Or(s.VPN, b.vpns[s.Network])
	key := state.VPNPrefix{VNI: s.VPN.VNI, Prefix: s.Prefix}
	first, taken := b.subnets[key]
	if taken && first.switchKey == switchKey {
		return // The subnet has several router interfaces, and the first one counts.
	}

	subnet := tenantSubnet{Subnet: s, switchKey: switchKey, duplicate: taken}
	b.subnetsBySwitch[switchKey] = append(b.subnetsBySwitch[switchKey], subnet)
	if !taken {
		b.subnets[key] = subnet
		return
	}

	b.duplicates.Subnets = append(b.duplicates.Subnets, s)
	fault := s.Origin
	fault.Why = fmt.Sprintf("%s is already exposed for another network, through %s", s.Prefix, first.Origin.Row)
	b.AddFault(fault)
}

// TenantSwitches returns the sorted keys of the switches that ExposeSubnet has been given a subnet of.
func (b *Builder) TenantSwitches() []string { return slices.Sorted(maps.Keys(b.subnetsBySwitch)) }

// ExposeTenantAddress exposes an address on a tenant network, once for each exposed subnet of that network
// that contains it. Those subnets may be in different VPNs, and must all have been exposed before.
//
// The caller sets the address's IP, Kind and Origin. The subnet gives it its network, VPN and reason.
func (b *Builder) ExposeTenantAddress(switchKey string, a intent.Address) {
	exposed := false
	a.Origin.Why = "its subnet is behind a gateway on this chassis"
	for _, subnet := range b.subnetsBySwitch[switchKey] {
		if !subnet.Prefix.Contains(a.IP) {
			continue
		}
		a.Network = subnet.Network
		a.VPN = subnet.VPN
		a.TenantSubnet = subnet.Prefix
		a.Neutron = subnet.Neutron
		if subnet.duplicate {
			b.duplicates.Addresses = append(b.duplicates.Addresses, a)
		} else {
			b.Expose(a)
			exposed = true
		}
	}

	if !exposed {
		a.Origin.Why = "it lies in no exposed subnet of its network"
		b.SkipAddress(a.IP, a.Origin)
	}
}

// WhyTenantSkipped returns the reason why an address on a tenant network is not exposed merely because its
// port is on this chassis.
func (b *Builder) WhyTenantSkipped(network intent.NeutronNetwork, policy intent.Policy) string {
	why := b.WhyNotProvider(network)
	if policy.Tenants == intent.TenantsNone {
		return why + ", and tenant networks are not exposed"
	}
	return why + ", and a tenant address is exposed only with its subnet, by the router's gateway chassis"
}
