package driver

import (
	"net/netip"
	"slices"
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

// ExposePortForwarding exposes the floating IP of a port forwarding at one of its router's local gateways:
// the gateway in whose subnet the address lies, or else the first. There must be at least one gateway.
func (b *Builder) ExposePortForwarding(lb *LoadBalancer, gateways []Gateway, ambiguity Ambiguity) {
	for _, vip := range lb.ServedVIPs {
		ip := vip.Addr()
		gateway := gateways[0]
		onLink := slices.IndexFunc(gateways, func(g Gateway) bool { return InSubnets(g.CIDRs, ip) })
		if onLink >= 0 {
			gateway = gateways[onLink]
		}

		if fault := ambiguity.Fault(ip, gateway.CIDRs); fault != "" {
			b.AddFault(lb.Origin(fault))
			continue
		}
		b.ExposeVIP(lb, ip, gateway)
	}
}

// ExposeVIP exposes an address of a load balancer or a port forwarding on the network of a gateway.
func (b *Builder) ExposeVIP(lb *LoadBalancer, ip netip.Addr, g Gateway) {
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
	if !InSubnets(g.CIDRs, ip) {
		a.MAC = g.MAC
	}
	b.Expose(a)
}
