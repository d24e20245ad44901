package sb

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// localRouter is a router with a gateway that this chassis exposes.
type localRouter struct {
	datapath string
	// ports and gateways describe the same local gateway ports.
	ports    []*binding
	gateways []driver.Gateway
}

// localRouters exposes the gateways of this chassis, and groups them by router.
func (p *pass) localRouters(ports []*binding) []*localRouter {
	var routers []*localRouter
	known := map[string]*localRouter{}
	for _, port := range ports {
		gateway, ok := p.gateway(port)
		if !ok {
			continue
		}
		p.out.Gateway(&port.Row, p.routerResource(port.datapath), gateway)
		r := known[port.datapath]
		if r == nil {
			r = &localRouter{datapath: port.datapath}
			known[port.datapath], routers = r, append(routers, r)
		}
		r.ports, r.gateways = append(r.ports, port), append(r.gateways, gateway)
	}
	return routers
}

// gateway reports whether a gateway that is bound here can be exposed.
func (p *pass) gateway(port *binding) (_ driver.Gateway, ok bool) {
	if !p.out.Usable(&port.Row) {
		return driver.Gateway{}, false
	}
	outside := p.switchSide(port)
	if outside == nil {
		p.out.Fault(port.Origin("the gateway has no port on a switch"))
		return driver.Gateway{}, false
	}
	p.out.Usable(&outside.Row) // Only its datapath is needed, so a fault is merely reported.
	switch network, provider := p.providers[outside.datapath]; {
	case !provider || len(port.Endpoints) == 0:
		p.out.MissAll(port.Addresses(), port.Origin(p.out.NotProvider(p.networkOf(outside.datapath))))
	case p.disabled(outside.Name):
		p.out.MissAll(port.Addresses(), port.Origin(gatewayDisabled))
	default:
		project := driver.RouterProject(p.interfacesOf(port.datapath))
		return driver.Gateway{Network: network, MAC: port.Endpoints[0].MAC, CIDRs: port.Addresses(), Project: project}, true
	}
	return driver.Gateway{}, false
}

const gatewayDisabled = "the router's gateway port is disabled"

// doubtOf goes by all gateways of a router, wherever they are active.
func (p *pass) doubtOf(router string) (doubt driver.Doubt) {
	for _, gateway := range p.externalsByRouter.All(router) {
		network := ovsdb.Value(p.switchSide(gateway)).datapath
		doubt = max(doubt, driver.DoubtOf(network, p.providers, p.operators))
	}
	return doubt
}

// interfacesOf lists a router's links to its other networks.
func (p *pass) interfacesOf(router string) []driver.Interface {
	interfaces, known := p.interfaces[router]
	if known {
		return interfaces
	}
	for _, l := range p.links(router) {
		if l.peer != nil && l.peer.Fault == "" {
			interfaces = append(interfaces, driver.Interface{
				Row: &l.router.Row, Segment: l.peer.datapath, Neutron: p.networkOf(l.peer.datapath), Owner: l.peer.Project,
				CIDRs: l.router.Addresses(), Scopes: scopesOf(l.peer),
				Disabled: p.disabled(l.peer.Name), Provider: p.providers[l.peer.datapath],
			})
		}
	}
	p.interfaces[router] = interfaces
	return interfaces
}

func (p *pass) tenantSubnets(r *localRouter) {
	for _, l := range p.links(r.datapath) {
		if l.peer != nil {
			p.out.Usable(&l.peer.Row)
		} else if p.out.Usable(&l.router.Row) {
			p.out.Fault(l.router.Origin("peer: there is no port " + l.router.patch.peer))
		}
	}
	for _, iface := range p.interfacesOf(r.datapath) {
		if p.out.Usable(iface.Row) {
			p.out.Attach(p.policy, r.gateways, iface)
		}
	}
}

func (p *pass) balancersOf(r *localRouter) []*balancer {
	balancers := slices.Clone(p.balancersByDatapath.All(r.datapath))
	for _, iface := range p.interfacesOf(r.datapath) {
		for _, lb := range p.balancersByDatapath.All(iface.Segment) {
			if !slices.Contains(balancers, lb) {
				balancers = append(balancers, lb)
			}
		}
	}
	return balancers
}

// loadBalancers exposes a router's VIPs, and returns every address that it balances.
func (p *pass) loadBalancers(r *localRouter) (served []netip.Prefix) {
	for _, lb := range p.balancersOf(r) {
		if !p.out.Usable(&lb.Row) {
			continue
		}
		if served = append(served, lb.Served...); lb.Forwarding {
			p.out.Forwardings(&lb.Balancer, r.gateways, p.doubtOf(r.datapath))
			continue
		}
		for _, vip := range lb.Served {
			p.vip(r, lb, vip.Addr())
		}
	}
	return served
}

// isTenantVIP reports that an address lies in one of a router's tenant subnets. A tenant
// can choose any address there, and that must not draw the traffic of the same address
// on a provider network.
func (p *pass) isTenantVIP(r *localRouter, ip netip.Addr) bool {
	return slices.ContainsFunc(p.interfacesOf(r.datapath), func(i driver.Interface) bool { return i.Provider == "" && driver.Covers(i.CIDRs, ip) })
}

// reservation returns the port, of whatever name and owner, that reserves a VIP on a
// provider network of a router, and the way there. The port may be nil.
func (p *pass) reservation(r *localRouter, ip netip.Addr) (*binding, driver.Gateway) {
	for _, port := range p.unplacedByAddress.All(ip.String()) {
		if network, provider := p.providers[port.datapath]; provider && !p.isTenantVIP(r, ip) {
			if way, attached := driver.WayTo(network, r.gateways, p.interfacesOf(r.datapath)); attached {
				return port, way
			}
		}
	}
	return nil, driver.Gateway{}
}

func (p *pass) vip(r *localRouter, lb *balancer, ip netip.Addr) {
	if port, way := p.reservation(r, ip); port != nil {
		if why := p.doubtOf(r.datapath).Refusal(ip, port.CIDRs); why != "" {
			p.out.Fault(lb.Origin(fmt.Sprintf("%s is not exposed: %s", ip, why)))
			return
		}
		way.Project = cmp.Or(port.Project, way.Project)
		p.out.VIP(&lb.Balancer, ip, way)
		return
	}
	interfaces := p.interfacesOf(r.datapath)
	why := "no unbound port reserves it on a provider network of its router"
	if i := slices.IndexFunc(interfaces, func(i driver.Interface) bool { return driver.Covers(i.CIDRs, ip) }); i >= 0 {
		if why = p.out.NotExposedHere(interfaces[i].Neutron, p.policy); p.policy.Tenants != intent.TenantsNone {
			p.out.Tenant(interfaces[i].Segment, ip, intent.KindLoadBalancer, lb.OriginFor(interfaces[i].Owner, ""))
			return
		}
	}
	p.out.Miss(driver.Host(ip), lb.Origin(why))
}
