package driver

import (
	"cmp"
	"net/netip"
	"strings"

	"ovn-bgp-agent/pkg/ovn/intent"
)

// LoadBalancer is what both databases say about a Load_Balancer row. Such a row stands either for one of
// Octavia's load balancers, or for Neutron's port forwardings of a floating IP.
type LoadBalancer struct {
	Row
	// PortForwarding is set for a port forwarding.
	PortForwarding bool
	// ServedVIPs holds the addresses in the vips column, which are those that have a listener with a member.
	ServedVIPs []netip.Prefix
}

// LoadBalancer reads a Load_Balancer row, and also returns the resource that the row stands for. The caller
// fills in the Row.
func (p *Parser) LoadBalancer(name string, vips map[string]string) (LoadBalancer, intent.Resource) {
	lb := LoadBalancer{ServedVIPs: p.VIPs(vips)}

	// Neutron names a port forwarding pf-floatingip-ID-PROTOCOL, and may append -PORT.
	// Octavia names a row after the ID of its load balancer.
	rest, isPortForwarding := strings.CutPrefix(name, "pf-floatingip-")
	if !isPortForwarding {
		return lb, Resource(intent.ResourceLoadBalancer, name, "")
	}

	const uuidLength = 36
	lb.PortForwarding = true
	floatingIPID := rest[:min(len(rest), uuidLength)]
	return lb, Resource(intent.ResourceFloatingIP, floatingIPID, "")
}

// ExposePortForwarding exposes the floating IP of a port forwarding, if one of its router's local gateways
// serves it.
func (b *Builder) ExposePortForwarding(lb *LoadBalancer, gateways LocalGateways, ambiguity Ambiguity) {
	for _, vip := range lb.ServedVIPs {
		ip := vip.Addr()
		gateway, whyNot := gateways.LocalForVIP(ip, "")
		if whyNot != "" {
			b.SkipForGateway(ip, lb.Origin(whyNot))
			continue
		}
		if fault := ambiguity.Fault(ip, gateway.CIDRs); fault != "" {
			b.AddFault(lb.Origin(fault))
			continue
		}
		b.exposeVIP(lb, ip, gateway, gateways.Gateways)
	}
}

// ExposeProviderVIP exposes the VIP of one of Octavia's load balancers, if this chassis serves it. vipPort reserves
// the address, and attachment is the result of RouterPortOn for that port's network.
func (b *Builder) ExposeProviderVIP(
	lb *LoadBalancer, ip netip.Addr, vipPort *Port, attachment Gateway, gateways LocalGateways,
) {
	gateway := attachment
	if gateways.SharesNetwork(attachment.Name) {
		var whyNot string
		gateway, whyNot = gateways.LocalForVIP(ip, gateways.Named(attachment.Name).SwitchKey)
		if whyNot != "" {
			b.SkipForGateway(ip, lb.Origin(whyNot))
			return
		}
	}
	gateway.Project = cmp.Or(vipPort.Project, gateway.Project)
	b.exposeVIP(lb, ip, gateway, gateways.Gateways)
}

// exposeVIP exposes an address of a load balancer or a port forwarding at one of a router's gateways.
func (b *Builder) exposeVIP(lb *LoadBalancer, ip netip.Addr, g Gateway, all Gateways) {
	a := intent.Address{
		IP:        ip,
		Kind:      intent.KindLoadBalancer,
		Network:   g.Network,
		Responder: g.MAC,
		Origin:    lb.OriginInProject(g.Project, "the gateway of its router is on this chassis"),
	}
	if lb.PortForwarding {
		a.Kind = intent.KindPortForwarding
	}
	// A router answers ARP and neighbour discovery only for a VIP in its own subnets. Any other VIP needs a
	// permanent neighbour entry.
	if !InSubnets(g.CIDRs, ip) || all.SharesNetwork(g.Name) {
		a.MAC = g.MAC
	}
	b.Expose(a)
}
