package nb

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/internal/driver"
	"ovn-bgp-agent/pkg/internal/intent"
)

// router is a router with a gateway that this chassis exposes.
type router struct {
	// uuid is of the Logical_Router, and id is Neutron's.
	uuid, id string
	// ports and gateways describe the same local gateway ports.
	ports    []*routerPort
	gateways []driver.Gateway
}

// macOn returns the MAC of the router's gateway on a network, if it has one there.
func (r *router) macOn(network intent.NetworkID) state.MAC {
	if i := slices.IndexFunc(r.gateways, func(g driver.Gateway) bool { return g.Network == network }); i >= 0 {
		return r.ports[i].mac
	}
	return state.MAC{}
}

// localRouters exposes the gateways of a chassis, and groups them by router.
func (p *pass) localRouters(chassis string) []*router {
	var routers []*router
	known := map[[2]string]*router{}
	for _, port := range p.gatewaysByChassis.All(chassis) {
		if !p.out.Usable(&port.Row) || len(port.cidrs) == 0 {
			continue
		}
		network, ok := p.providers[port.network]
		if !ok {
			p.out.MissAll(port.cidrs, port.Origin(notMapped(port.network)))
			continue
		}
		gateway := driver.Gateway{Network: network, CIDRs: port.cidrs}
		p.out.Gateway(&port.Row, gateway, port.mac)

		uuid, id := p.portsOfRouter.Owner(port.ID), port.router
		if owner := p.routers.Get(uuid); id == "" && owner != nil {
			id = routerID(owner.Name)
		}
		r := known[[2]string{uuid, id}]
		if r == nil {
			r = &router{uuid: uuid, id: id}
			known[[2]string{uuid, id}] = r
			routers = append(routers, r)
		}
		r.ports, r.gateways = append(r.ports, port), append(r.gateways, gateway)
	}
	return routers
}

func (p *pass) centralisedFIPs(r *router) {
	settings := p.globalsByTable.First(tableGlobal)
	centralised := settings != nil && settings.centralised
	for _, id := range p.natsOfRouter.Members(r.uuid) {
		fip := p.nats.Get(id)
		if fip == nil || !fip.floating || fip.distributed() && !centralised || !p.out.Usable(&fip.Row) {
			continue
		}
		i := slices.IndexFunc(r.ports, func(port *routerPort) bool {
			return fip.gateway == port.ID || fip.gateway == "" && fip.network == port.network
		})
		switch {
		case i < 0:
			p.out.Miss(driver.Host(fip.ip), fip.Origin("the gateway for its network is not exposed on this chassis"))
		case fip.port != "" && p.portsByName.First(fip.port) == nil:
			p.out.Fault(fip.Origin("logical_port: there is no port " + fip.port))
		default:
			p.floatingIP(fip, r.ports[i].mac, "it is centralised, and its gateway is on this chassis")
		}
	}
}

func (p *pass) tenantSubnets(r *router) {
	var snat []netip.Prefix
	if p.policy.RequireNoSNAT {
		for _, id := range p.natsOfRouter.Members(r.uuid) {
			if rule := p.nats.Get(id); rule != nil && rule.snat && p.out.Usable(&rule.Row) {
				snat = append(snat, rule.translated)
			}
		}
	}
	for _, port := range p.interfacesByRouter.All(r.id) {
		switch {
		case !p.out.Usable(&port.Row):
		case !port.up:
			for _, cidr := range port.cidrs {
				p.out.Miss(cidr.Masked(), port.Origin("the router interface is down"))
			}
		default:
			p.out.Attach(p.policy, r.gateways, driver.Interface{
				Row: &port.Row, Segment: port.network, CIDRs: port.cidrs, Scopes: port.attachment.scopes, SNAT: snat,
			})
		}
	}
}

func (p *pass) tenantPorts() {
	for _, network := range p.out.Segments() {
		p.workloadsByNetwork.Each(network, func(port *port) {
			switch {
			case !p.out.Usable(&port.Row):
			case !port.active():
				p.out.MissAll(driver.CIDRsOf(port.endpoints), port.Origin("the port is down"))
			default:
				for _, e := range port.endpoints {
					p.out.Tenant(network, e.CIDR.Addr(), intent.KindTenantPort, &port.Row)
				}
			}
		})
	}
}

func (p *pass) loadBalancers(r *router) {
	for _, lb := range p.balancersByRouter.All(r.id) {
		switch {
		case !p.out.Usable(&lb.Row):
		case lb.idle:
			p.out.MissAll(slices.Concat(lb.vips, lb.fips), lb.Origin("its vips column is empty"))
		case lb.forwarding:
			p.portForwarding(r, lb)
		default:
			p.loadBalancer(r, lb)
		}
	}
}

func (p *pass) portForwarding(r *router, lb *balancer) {
	for _, vip := range lb.vips {
		ip := vip.Addr()
		// Of several gateways, take the one on the floating IP's own subnet.
		onLink := slices.IndexFunc(r.gateways, func(g driver.Gateway) bool {
			return slices.ContainsFunc(g.CIDRs, func(c netip.Prefix) bool { return c.Contains(ip) })
		})
		network := r.gateways[max(onLink, 0)].Network
		p.out.Expose(intent.Address{
			IP: ip, Kind: intent.KindPortForwarding, Network: network, GatewayMAC: r.macOn(network),
			Origin: lb.Origin("the gateway of its router is on this chassis"),
		})
	}
}

func (p *pass) loadBalancer(r *router, lb *balancer) {
	port := p.portsByName.First(lb.port)
	if port == nil {
		p.out.Fault(lb.Origin(`neutron:vip_port_id: there is no port "` + lb.port + `"`))
		return
	}
	for _, vip := range lb.vips {
		switch network, provider := p.providers[port.network]; {
		case provider:
			p.out.Expose(intent.Address{
				IP: vip.Addr(), Kind: intent.KindLoadBalancer, Network: network, GatewayMAC: r.macOn(network),
				Origin: lb.Origin("the gateway of its router is on this chassis"),
			})
		case p.policy.Tenants == intent.TenantsNone:
			p.out.Miss(driver.Host(vip.Addr()), lb.Origin(driver.NotProvider(p.policy)))
		case p.policy.AdvertiseSubnets:
			p.out.Miss(driver.Host(vip.Addr()), lb.Origin("tenant networks are announced by subnet"))
		default:
			p.out.Tenant(port.network, vip.Addr(), intent.KindLoadBalancer, &lb.Row)
		}
	}
	// A VIP's port is bound nowhere, so even a distributed floating IP of it is
	// the gateway's to expose.
	for _, name := range append([]string{lb.port}, lb.morePorts...) {
		for _, fip := range p.fipsByPort.All(name) {
			if p.out.Usable(&fip.Row) && fip.distributed() && driver.Holds(lb.fips, fip.ip) {
				p.floatingIP(fip, fip.mac, "the gateway of its load balancer's router is on this chassis")
			}
		}
	}
}
