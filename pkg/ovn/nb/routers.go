package nb

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// localRouter is a router with a gateway that this chassis exposes.
type localRouter struct {
	*router
	// ports and gateways describe the same local gateway ports.
	ports    []*routerPort
	gateways []driver.Gateway
}

func (v *view) routerOf(port *routerPort) *router {
	return v.routers.Get(v.portsOfRouter.Owner(port.ID))
}

func (v *view) portsOf(r *router) (ports []*routerPort) {
	for _, id := range v.portsOfRouter.Members(r.ID) {
		if port := v.routerPorts.Get(id); port != nil {
			ports = append(ports, port)
		}
	}
	return ports
}

// gatewayRefusal says why no chassis serves a gateway, or "". Neutron disables a
// router's port on the switch's side.
func (p *pass) gatewayRefusal(r *router, port *routerPort) string {
	switch {
	case r.disabled:
		return "the router is disabled"
	case port.disabled || ovsdb.Value(p.judge.Named(port.peer())).Disabled:
		return "the router's gateway port is disabled"
	case !port.scheduled() && r.pinned == "":
		return "the router's gateway is scheduled on no chassis"
	}
	return ""
}

// localRouters exposes the gateways of this chassis, and groups them by router.
func (p *pass) localRouters(ports []*routerPort) []*localRouter {
	var routers []*localRouter
	known := map[*router]*localRouter{}
	for _, port := range ports {
		owner := p.routerOf(port)
		if owner == nil || !p.out.Usable(&owner.Row) || !p.out.Usable(&port.Row) || len(port.cidrs) == 0 {
			continue
		}
		why := p.gatewayRefusal(owner, port)
		network, mapped := p.providers[port.network]
		if why == "" && !mapped {
			why = p.notProvider(port.network)
		}
		if why != "" {
			p.out.MissAll(port.cidrs, port.Origin(why))
			continue
		}
		gateway := driver.Gateway{Network: network, MAC: port.mac, CIDRs: port.cidrs, Project: driver.RouterProject(p.interfacesOf(owner))}
		p.out.Gateway(&port.Row, owner.Neutron, gateway)

		r := known[owner]
		if r == nil {
			r = &localRouter{router: owner}
			known[owner], routers = r, append(routers, r)
		}
		r.ports, r.gateways = append(r.ports, port), append(r.gateways, gateway)
	}
	return routers
}

// doubtOf goes by all gateways of a router, wherever they are active.
func (p *pass) doubtOf(r *router) (doubt driver.Doubt) {
	for _, port := range p.portsOf(r) {
		if port.external {
			doubt = max(doubt, driver.DoubtOf(port.network, p.providers, p.operators))
		}
	}
	return doubt
}

// interfacesOf lists a router's links to its other networks.
func (p *pass) interfacesOf(r *router) []driver.Interface {
	interfaces, known := p.interfaces[r]
	if known || r == nil {
		return interfaces
	}
	insides := p.portsOf(r)
	slices.SortFunc(insides, func(a, b *routerPort) int { return strings.Compare(a.Name, b.Name) })
	for _, inside := range insides {
		port := p.portsByName.First(inside.peer())
		if port == nil || port.scopes == nil {
			continue
		}
		if !port.Up && port.Fault == "" {
			for _, cidr := range port.CIDRs {
				p.out.Miss(cidr.Masked(), port.Origin("the router interface is down"))
			}
			continue
		}
		interfaces = append(interfaces, driver.Interface{
			Row: &port.Row, Segment: port.network, Neutron: intent.NetworkOfSwitch(port.network), Owner: port.Project,
			CIDRs: port.CIDRs, Scopes: *port.scopes,
			Disabled: port.Disabled || inside.disabled, Provider: p.providers[port.network],
		})
	}
	p.interfaces[r] = interfaces
	return interfaces
}

func (p *pass) tenantSubnets(r *localRouter) {
	var snat []netip.Prefix
	if p.policy.RequireNoSNAT {
		for _, rule := range p.nats.byRouter.All(r.ID) {
			if rule.snat && p.out.Usable(&rule.Row) {
				snat = append(snat, rule.translated)
			}
		}
	}
	for _, iface := range p.interfacesOf(r.router) {
		if iface.SNAT = snat; p.out.Usable(iface.Row) {
			p.out.Attach(p.policy, r.gateways, iface)
		}
	}
}

func (p *pass) tenantPorts() {
	for _, network := range p.out.Segments() {
		for _, port := range p.workloadsByNetwork.All(network) {
			p.judge.ExposeTenant(p.out, network, &port.Port)
		}
	}
}

// loadBalancers exposes a router's VIPs, and returns every address that it balances.
func (p *pass) loadBalancers(r *localRouter) (served []netip.Prefix) {
	for _, lb := range p.balancersByRouter.All(routerID(r.Name)) {
		if !p.out.Usable(&lb.Row) {
			continue
		}
		served = append(served, lb.Served...)
		if lb.Forwarding {
			p.out.Forwardings(&lb.Balancer, r.gateways, p.doubtOf(r.router))
		} else if port := p.portsByName.First(lb.port); port != nil {
			for _, vip := range lb.vips {
				p.vip(r, lb, vip.Addr(), port)
			}
		} else if len(lb.Served) > 0 {
			p.out.Fault(lb.Origin(`neutron:vip_port_id: there is no port "` + lb.port + `"`))
		}
	}
	return served
}

func (p *pass) vip(r *localRouter, lb *balancer, ip netip.Addr, port *port) {
	var why string
	switch provider := p.providers[port.network]; {
	case !driver.Holds(lb.Served, ip):
		why = "no listener with a member serves it, or the load balancer is disabled"
	case provider != "":
		if way, attached := driver.WayTo(provider, r.gateways, p.interfacesOf(r.router)); attached {
			way.Project = cmp.Or(port.Project, way.Project)
			p.out.VIP(&lb.Balancer, ip, way)
			return
		}
		why = "its router has no port on the VIP's network"
	case p.policy.Tenants == intent.TenantsNone:
		why = p.out.NotExposedHere(intent.NetworkOfSwitch(port.network), p.policy)
	case p.policy.AdvertiseSubnets:
		why = "tenant networks are announced by subnet"
	default:
		p.out.Tenant(port.network, ip, intent.KindLoadBalancer, lb.OriginFor(port.Project, ""))
		return
	}
	p.out.Miss(driver.Host(ip), lb.Origin(why))
}
