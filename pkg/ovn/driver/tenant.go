package driver

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/cloudid"
	"ovn-bgp-agent/pkg/ovn/intent"
)

var (
	globalUnicast = netip.MustParsePrefix("2000::/3")
	documentation = netip.MustParsePrefix("2001:db8::/32")
)

// Scopes holds the address scopes of a port's subnets.
type Scopes struct{ V4, V6 string }

const scopeKey4, scopeKey6 = "neutron:subnet_pool_addr_scope4", "neutron:subnet_pool_addr_scope6"

// Scopes reads them from a port's external_ids, in the spelling that the configuration holds.
func (p *Parser) Scopes(ids map[string]string) Scopes {
	v4, _ := cloudid.UUID(p.Key(ids, scopeKey4))
	v6, _ := cloudid.UUID(p.Key(ids, scopeKey6))
	return Scopes{v4, v6}
}

// Of returns the scope for the family of ip.
func (s Scopes) Of(ip netip.Addr) string {
	if ip.Is4() {
		return s.V4
	}
	return s.V6
}

// ScopeRefusal says why an address is outside the allowed scopes, or "".
func ScopeRefusal(policy intent.Policy, scopes Scopes, ip netip.Addr) string {
	switch scope := scopes.Of(ip); {
	case len(policy.AddressScopes) == 0:
	case scope == "":
		return "the subnet has no address scope, and address_scopes is set"
	case !slices.Contains(policy.AddressScopes, scope):
		return "the subnet's address scope " + scope + " is not in address_scopes"
	}
	return ""
}

// NotExposedHere is why a port of this chassis on a tenant network is not exposed for
// its own sake.
func (b *Builder) NotExposedHere(network intent.NeutronNetwork, policy intent.Policy) string {
	if policy.Tenants == intent.TenantsNone {
		return b.NotProvider(network) + ", and tenant networks are not exposed"
	}
	return b.NotProvider(network) + ", and a tenant address is exposed only with its subnet, by the router's gateway chassis"
}

// NoNextHop is why a subnet is not exposed when NextHop finds nothing.
const NoNextHop = "the router's gateway has no address of this family"

// NextHop picks the first address of the family of ip among a router's gateways.
func NextHop(gateways []Gateway, ip netip.Addr) (netip.Prefix, Gateway, bool) {
	for _, gateway := range gateways {
		for _, cidr := range gateway.CIDRs {
			if cidr.Addr().Is4() == ip.Is4() {
				return cidr, gateway, true
			}
		}
	}
	return netip.Prefix{}, Gateway{}, false
}

// Interface is the attachment of a tenant network to a router.
type Interface struct {
	*Row
	// Segment identifies the tenant network: a switch or a datapath.
	Segment string
	Neutron intent.NeutronNetwork
	// Owner is the project of the interface's port on the switch.
	Owner  intent.Project
	CIDRs  []netip.Prefix
	Scopes Scopes
	// Disabled is set when the router or the switch drops the interface's packets.
	Disabled bool
	// Provider is set when the network is itself a provider network of this chassis.
	Provider intent.NetworkID
	// SNAT holds what the router translates, if that must keep a subnet hidden.
	SNAT []netip.Prefix
}

// RouterProject goes by a router's interfaces, since Neutron gives neither its row
// nor its gateway's port a project.
func RouterProject(interfaces []Interface) (project intent.Project) {
	for _, iface := range interfaces {
		if project == "" || iface.Owner != "" && iface.Owner < project {
			project = iface.Owner
		}
	}
	return project
}

// Attach exposes those subnets of an interface that pass the tenant filters.
func (b *Builder) Attach(policy intent.Policy, gateways []Gateway, iface Interface) {
	for _, cidr := range iface.CIDRs {
		why := iface.refusal(policy, cidr.Addr())
		via, gateway, ok := NextHop(gateways, cidr.Addr())
		if why == "" && !ok {
			why = NoNextHop
		}
		if why != "" {
			b.Miss(cidr.Masked(), iface.Origin(why))
			continue
		}
		b.Subnet(iface.Segment, intent.Subnet{
			Prefix: cidr.Masked(), Gateway: via, Network: gateway.Network, VPN: gateway.VPN,
			Alternatives: b.alternatives(gateways, gateway, cidr.Addr()), Announce: policy.AdvertiseSubnets,
			Neutron: iface.Neutron, Origin: iface.OriginFor(iface.Owner, "the gateway of its router is on this chassis"),
		})
	}
}

// alternatives lists the gateways on other networks that could take the place of one.
func (b *Builder) alternatives(gateways []Gateway, first Gateway, ip netip.Addr) (ways []intent.Way) {
	vpnOf := func(g Gateway) intent.VPN { return cmp.Or(g.VPN, b.vpns[g.Network]) }
	for i, gateway := range gateways {
		if gateway.Network == first.Network || vpnOf(gateway) != vpnOf(first) {
			continue
		}
		if via, _, hasFamily := NextHop(gateways[i:i+1], ip); hasFamily {
			ways = append(ways, intent.Way{Gateway: via, Network: gateway.Network})
		}
	}
	return ways
}

func (i Interface) refusal(policy intent.Policy, ip netip.Addr) string {
	switch {
	case i.Disabled:
		return "the router interface is disabled"
	case i.Provider != "":
		return "its network is a provider network, whose ports are announced by their own nodes"
	case policy.Tenants == intent.TenantsGUA && (!globalUnicast.Contains(ip) || documentation.Contains(ip)):
		return "only global IPv6 tenant networks are exposed"
	case Covers(i.SNAT, ip):
		return "the router applies SNAT to the subnet"
	}
	return ScopeRefusal(policy, i.Scopes, ip)
}

// Segments lists, in order, the tenant networks that have an exposed subnet.
func (b *Builder) Segments() []string { return slices.Sorted(maps.Keys(b.segments)) }

// Tenant announces an address of a tenant network, in each VPN in which it lies
// in an exposed subnet of that network. Every subnet must have been attached by then.
func (b *Builder) Tenant(segment string, ip netip.Addr, kind intent.Kind, origin intent.Origin) {
	b.tenant(segment, intent.Address{IP: ip, Kind: kind, Origin: origin})
}

func (b *Builder) tenant(segment string, a intent.Address) {
	exposed := false
	a.Origin.Why = "its subnet is behind a gateway on this chassis"
	for _, subnet := range b.segments[segment] {
		if !subnet.Prefix.Contains(a.IP) {
			continue
		}
		a.Network, a.VPN, a.Behind, a.Neutron = subnet.Network, subnet.VPN, subnet.Prefix, subnet.Neutron
		if subnet.rival {
			b.rivals.Addresses = append(b.rivals.Addresses, a)
		} else {
			b.Expose(a)
			exposed = true
		}
	}
	if !exposed {
		a.Origin.Why = "it lies in no exposed subnet of its network"
		b.Miss(Host(a.IP), a.Origin)
	}
}
