package driver

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// Gateway is a router's port on a provider network, hosted by this chassis.
type Gateway struct {
	Network intent.NetworkID
	// VPN is set when the gateway, and not its network, names one.
	VPN   intent.VPN
	MAC   state.MAC
	CIDRs []netip.Prefix
	// Project is the router's.
	Project intent.Project
}

// Covers reports whether one of the subnets contains ip.
func Covers(cidrs []netip.Prefix, ip netip.Addr) bool {
	return slices.ContainsFunc(cidrs, func(c netip.Prefix) bool { return c.Contains(ip) })
}

// Gateway exposes the addresses of a router's gateway port.
func (b *Builder) Gateway(row *Row, router intent.Resource, g Gateway) {
	origin := row.OriginFor(g.Project, "the gateway is on this chassis")
	origin.Neutron = router
	b.UsesSubnets(g.Network, g.CIDRs)
	for _, cidr := range g.CIDRs {
		b.Expose(intent.Address{
			IP: cidr.Addr(), Kind: intent.KindGateway, Network: g.Network, VPN: g.VPN, MAC: g.MAC,
			Proxies: Proxies(cidr.Addr(), g.CIDRs), Unannounced: g.VPN.VNI != 0, Origin: origin,
		})
	}
}

// Balancer is what both databases say of a Load_Balancer row.
type Balancer struct {
	Row
	// Forwarding is set for a port forwarding. Otherwise it is one of Octavia's.
	Forwarding bool
	// Served holds the addresses that have a listener with a member.
	Served []netip.Prefix
}

// Balancer reads all but Row, and tells which resource the row stands for.
func (p *Parser) Balancer(name string, vips map[string]string) (Balancer, intent.Resource) {
	// A port forwarding is named pf-floatingip-ID-PROTOCOL, and perhaps -PORT.
	const uuidLength = 36
	rest, forwarding := strings.CutPrefix(name, "pf-floatingip-")
	lb := Balancer{Forwarding: forwarding, Served: p.VIPs(vips)}
	if forwarding {
		return lb, Resource(intent.ResourceFloatingIP, rest[:min(len(rest), uuidLength)], "")
	}
	return lb, Resource(intent.ResourceLoadBalancer, name, "")
}

// Forwardings exposes the floating IP of a port forwarding. Of several gateways,
// it takes the one on the address's own subnet.
func (b *Builder) Forwardings(lb *Balancer, gateways []Gateway, doubt Doubt) {
	for _, vip := range lb.Served {
		onLink := slices.IndexFunc(gateways, func(g Gateway) bool { return Covers(g.CIDRs, vip.Addr()) })
		gateway := gateways[max(onLink, 0)]
		if why := doubt.Refusal(vip.Addr(), gateway.CIDRs); why != "" {
			b.Fault(lb.Origin(fmt.Sprintf("%s is not exposed: %s", vip.Addr(), why)))
		} else {
			b.VIP(lb, vip.Addr(), gateway)
		}
	}
}

// VIP exposes an address that a router balances, on one of its provider networks.
func (b *Builder) VIP(lb *Balancer, ip netip.Addr, g Gateway) {
	a := intent.Address{
		IP: ip, Kind: intent.KindLoadBalancer, Network: g.Network, Responder: g.MAC,
		Origin: lb.OriginFor(g.Project, "the gateway of its router is on this chassis"),
	}
	if lb.Forwarding {
		a.Kind = intent.KindPortForwarding
	}
	// A router answers ARP and neighbour discovery only for a VIP in its own subnets.
	if !Covers(g.CIDRs, ip) {
		a.MAC = g.MAC
	}
	b.Expose(a)
}

// CutOff reports whether a router has interfaces toward a port's IPv4 addresses,
// which floating IPs lead to, and all of them are disabled.
func CutOff(p *Port, segment string, interfaces []Interface) bool {
	cut := false
	for _, iface := range interfaces {
		if iface.Segment == segment && slices.ContainsFunc(p.CIDRs, func(c netip.Prefix) bool { return c.Addr().Is4() && Covers(iface.CIDRs, c.Addr()) }) {
			if cut = iface.Disabled; !cut {
				break
			}
		}
	}
	return cut
}

// CutOffReason is why a floating IP is not exposed when CutOff says so.
const CutOffReason = "the router's interface on its port's network is disabled"

// WayTo returns a router's port on a provider network. That is mostly a gateway,
// but a provider network may also be attached as an interface.
func WayTo(network intent.NetworkID, gateways []Gateway, interfaces []Interface) (Gateway, bool) {
	if i := slices.IndexFunc(gateways, func(g Gateway) bool { return g.Network == network }); i >= 0 {
		return gateways[i], true
	}
	attached := slices.ContainsFunc(interfaces, func(i Interface) bool { return i.Provider == network && !i.Disabled })
	return Gateway{Network: network, Project: RouterProject(interfaces)}, attached
}
