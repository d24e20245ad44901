package driver

import (
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file decides which of a router's gateways serves an address. A connection works only if its replies leave
// by the gateway that has translated its requests. The router's routes choose the gateway for the replies.

// GatewayPort is a gateway of a router, on whichever chassis it is active.
type GatewayPort struct {
	// Name is the name of the Logical_Router_Port.
	Name      string
	SwitchKey string
	CIDRs     []netip.Prefix
}

// Gateways holds the gateways of one router.
type Gateways struct {
	// Ports is sorted by name.
	Ports []GatewayPort
	// Pinned is set if one chassis runs the whole router, which then translates on all its gateways alike.
	Pinned bool
	// HasFlow reports whether ovn-northd has written a flow. It is asked only if Several is true.
	HasFlow func(intent.RouterFlow) bool
}

// Add inserts a gateway, unless it is there already.
func (g *Gateways) Add(port GatewayPort) {
	compare := func(p GatewayPort, name string) int { return strings.Compare(p.Name, name) }
	i, found := slices.BinarySearchFunc(g.Ports, port.Name, compare)
	if !found {
		g.Ports = slices.Insert(g.Ports, i, port)
	}
}

// Several reports whether the router has a choice of gateways. Only then are its logical flows needed.
func (g Gateways) Several() bool { return len(g.Ports) > 1 && !g.Pinned }

// whyFlowsUnknown is the reason for an address whose gateway only the logical flows could tell.
const whyFlowsUnknown = "its router has several gateways, and the logical flows that say which one serves it " +
	"have not been read from the Southbound database"

// ForVIP returns the name of the gateway that serves an address of a load balancer or a port forwarding. If none
// does, it says why. switchKey is the address's network, or "" if no row names that.
//
// OVN balances on every gateway. So the address belongs to the gateway on its network by which replies leave.
func (g Gateways) ForVIP(ip netip.Addr, switchKey string) (name, whyNone string) {
	onLink := g.where(func(p GatewayPort) bool { return InSubnets(p.CIDRs, ip) })
	candidates := g.where(func(p GatewayPort) bool {
		if switchKey != "" {
			return p.SwitchKey == switchKey
		}
		sameSwitch := func(other GatewayPort) bool { return other.SwitchKey == p.SwitchKey }
		return len(onLink) == 0 || slices.ContainsFunc(onLink, sameSwitch)
	})
	if len(candidates) == 0 {
		return "", "its router has no gateway on its network"
	}
	if len(candidates) > 1 && g.Several() && !g.flowsKnown() {
		return "", whyFlowsUnknown
	}

	best := slices.MaxFunc(candidates, func(a, b GatewayPort) int { return g.merit(a, ip) - g.merit(b, ip) })
	return best.Name, ""
}

// merit ranks a gateway for a VIP. One with the address in its subnet and any static route is meant for the
// address, and so beats one that merely has the default route.
func (g Gateways) merit(p GatewayPort, ip netip.Addr) int {
	const (
		offLink = iota
		onLinkOnly
		routed
		defaultRouted
		onLinkRouted
		onLinkDefaultRouted
	)
	onLink := InSubnets(p.CIDRs, ip)
	hasDefault := g.hasRoute(p.Name, intent.FlowDefaultRoute, ip)
	hasOther := g.hasRoute(p.Name, intent.FlowOtherRoute, ip)
	switch {
	case onLink && hasDefault:
		return onLinkDefaultRouted
	case onLink && hasOther:
		return onLinkRouted
	case hasDefault:
		return defaultRouted
	case hasOther:
		return routed
	case onLink:
		return onLinkOnly
	}
	return offLink
}

// ForNAT returns the name of the gateway that translates a floating IP whose row has no gateway_port. If none
// does, it says why. The router must have several gateways.
func (g Gateways) ForNAT(ip netip.Addr) (name, whyNone string) {
	onLink := g.where(func(p GatewayPort) bool { return InSubnets(p.CIDRs, ip) })
	switch len(onLink) {
	case 0:
		return "", "OVN ignores it: it has no gateway_port, and is in the subnet of none of its router's gateways"
	case 1:
		return onLink[0].Name, ""
	}
	for _, p := range onLink {
		if g.Translates(p.Name, ip) {
			return p.Name, ""
		}
	}
	return "", whyFlowsUnknown
}

// Translates reports whether a logical flow translates a floating IP at the gateway with a name.
func (g Gateways) Translates(name string, ip netip.Addr) bool {
	return g.HasFlow(intent.RouterFlow{Port: name, Kind: intent.FlowTranslation, IP: ip})
}

// InSubnetOfOtherNetwork reports whether the gateways' subnets show that an address belongs to another network than
// the gateway with a name.
func (g Gateways) InSubnetOfOtherNetwork(ip netip.Addr, name string) bool {
	own := g.Named(name)
	onLink := g.where(func(p GatewayPort) bool { return InSubnets(p.CIDRs, ip) })
	onOwnSwitch := func(p GatewayPort) bool { return p.SwitchKey == own.SwitchKey }
	return len(onLink) > 0 && !slices.ContainsFunc(onLink, onOwnSwitch)
}

// WhyRepliesMissNAT says why a floating IP cannot answer although the gateway with a name translates it, or
// returns "". That is so if all routes leave by another gateway in the same subnet.
func (g Gateways) WhyRepliesMissNAT(ip netip.Addr, name string) string {
	if !g.Several() || g.hasStaticRoute(name, ip) {
		return ""
	}
	own := g.Named(name)
	for _, other := range g.Ports {
		sameSubnet := slices.ContainsFunc(other.CIDRs, func(cidr netip.Prefix) bool {
			return cidr.Addr().Is4() == ip.Is4() && InSubnets(own.CIDRs, cidr.Addr())
		})
		if other.SwitchKey == own.SwitchKey && sameSubnet && g.hasStaticRoute(other.Name, ip) {
			return "OVN translates it at gateway " + name + ", but sends the replies through " + other.Name
		}
	}
	return ""
}

// WhyOnOtherNetwork is the reason for a floating IP that OVN translates at a gateway on another network than its own.
func WhyOnOtherNetwork(gateway string) string {
	return "OVN translates it at gateway " + gateway + ", which is on another network; correct its gateway_port"
}

// WhyAtOtherGateway is the reason for an address whose gateway is not exposed on this chassis.
func WhyAtOtherGateway(gateway string) string {
	return servedAt + gateway + ", which is not exposed on this chassis"
}

const servedAt = "OVN serves it at gateway "

// SkipForGateway skips an address for a reason that Gateways has given. Unless the address is served at another
// gateway, no chassis announces it, and the reason is reported as a fault.
func (b *Builder) SkipForGateway(ip netip.Addr, origin intent.Origin) {
	b.SkipAddress(ip, origin)
	if !strings.HasPrefix(origin.Why, servedAt) {
		origin.Why = ip.String() + " is not exposed: " + origin.Why
		b.AddFault(origin)
	}
}

// Named returns the gateway with a name, or zero.
func (g Gateways) Named(name string) GatewayPort {
	i := slices.IndexFunc(g.Ports, func(p GatewayPort) bool { return p.Name == name })
	if i < 0 {
		return GatewayPort{}
	}
	return g.Ports[i]
}

// HasAddress reports whether an address is that of one of the gateways.
func (g Gateways) HasAddress(ip netip.Addr) bool {
	return slices.ContainsFunc(g.Ports, func(p GatewayPort) bool { return HasAddress(p.CIDRs, ip) })
}

// SharesNetwork reports whether the router has another gateway on the network of the gateway with a name. OVN
// then hands ARP requests and neighbour solicitations for the router's addresses to either of them. So the host
// needs permanent neighbour entries.
func (g Gateways) SharesNetwork(name string) bool {
	own := g.Named(name)
	return own.Name != "" && slices.ContainsFunc(g.Ports, func(p GatewayPort) bool {
		return p.Name != name && p.SwitchKey == own.SwitchKey
	})
}

func (g Gateways) where(keep func(GatewayPort) bool) (ports []GatewayPort) {
	for _, p := range g.Ports {
		if keep(p) {
			ports = append(ports, p)
		}
	}
	return ports
}

func (g Gateways) flowsKnown() bool {
	return slices.ContainsFunc(g.Ports, func(p GatewayPort) bool {
		return g.HasFlow(intent.RouterFlow{Port: p.Name, Kind: intent.FlowSubnetRoute})
	})
}

func (g Gateways) hasRoute(name string, kind intent.FlowKind, ip netip.Addr) bool {
	return g.Several() && g.HasFlow(intent.RouteFlow(name, kind, ip))
}

func (g Gateways) hasStaticRoute(name string, ip netip.Addr) bool {
	return g.hasRoute(name, intent.FlowDefaultRoute, ip) || g.hasRoute(name, intent.FlowOtherRoute, ip)
}

// LocalGateways is the Gateways of a router, together with those of them that this chassis exposes.
type LocalGateways struct {
	Gateways
	// Local has at least one gateway.
	Local []Gateway
}

// LocalNamed returns the gateway with a name, and reports whether this chassis exposes it.
func (g LocalGateways) LocalNamed(name string) (_ Gateway, exposed bool) {
	i := slices.IndexFunc(g.Local, func(local Gateway) bool { return local.Name == name })
	if i < 0 {
		return Gateway{}, false
	}
	return g.Local[i], true
}

// LocalForVIP is like ForVIP, but accepts only a gateway that this chassis exposes.
func (g LocalGateways) LocalForVIP(ip netip.Addr, switchKey string) (_ Gateway, whyNot string) {
	name, whyNone := g.ForVIP(ip, switchKey)
	if whyNone != "" {
		return Gateway{}, whyNone
	}
	gateway, exposed := g.LocalNamed(name)
	if !exposed {
		return Gateway{}, WhyAtOtherGateway(name)
	}
	return gateway, ""
}
