package sb

import (
	"slices"

	"ovn-bgp-agent/pkg/internal/driver"
	"ovn-bgp-agent/pkg/internal/intent"
)

const notMapped = "its network is not a provider network of this chassis"

// pass is one derivation of an Intent.
type pass struct {
	*view
	out    *driver.Builder
	policy intent.Policy
	// providers holds the mapped provider networks by datapath.
	providers map[string]intent.NetworkID
	// gateways holds the exposed gateways by the datapath of their router.
	gateways map[string][]driver.Gateway
	// routersOn holds those routers by the datapath of the provider network.
	routersOn map[string][]string
}

func (v *view) Decide(b *driver.Builder, chassis intent.Chassis, policy intent.Policy) {
	p := pass{
		view: v, out: b, policy: policy,
		providers: map[string]intent.NetworkID{}, gateways: map[string][]driver.Gateway{}, routersOn: map[string][]string{},
	}
	for _, m := range chassis.Mappings {
		p.providerNetworks(m)
	}
	self := v.chassisByName.First(chassis.ID)
	if self == nil {
		return
	}
	v.workloadsByChassis.Each(self.ID, func(port *binding) {
		if b.Usable(&port.Row) {
			p.localPort(port)
			p.floatingIPs(port)
		}
	})
	var routers, uplinks []string
	for _, port := range v.gatewaysByChassis.All(self.ID) {
		if !b.Usable(&port.Row) {
			continue
		}
		if uplink, ok := p.gateway(port); ok {
			if len(p.gateways[port.datapath]) == 1 {
				routers = append(routers, port.datapath)
			}
			uplinks = append(uplinks, uplink)
		}
		p.floatingIPs(port)
	}
	if policy.Tenants != intent.TenantsNone {
		for _, router := range routers {
			p.tenantSubnets(router)
		}
		p.tenantPorts()
	}
	for _, datapath := range driver.Sorted(uplinks) {
		p.providerBalancers(datapath)
	}
}

// providerNetworks gives a switch with several mapped segments the first one.
func (p *pass) providerNetworks(m intent.Mapping) {
	for _, localnet := range p.localnetsByPhysnet.All(string(m.Physnet)) {
		if !p.out.Usable(&localnet.Row) {
			continue
		}
		if id := p.out.Network(&localnet.Row, m, localnet.vlan); p.providers[localnet.datapath] == "" {
			p.providers[localnet.datapath] = id
		}
	}
}

func (p *pass) localPort(port *binding) {
	switch network, provider := p.providers[port.datapath]; {
	case !port.active():
		p.out.MissAll(port.addresses(), port.Origin("the port is down"))
	case !provider:
		p.out.MissAll(port.addresses(), port.Origin(driver.NotProvider(p.policy)))
	default:
		for _, e := range port.endpoints {
			a := intent.Address{
				IP: e.CIDR.Addr(), Kind: intent.KindPort, Network: network,
				// The Python agent has these only for virtual ports, which leaves a VM
				// that is alone on its node without an IPv6 gateway.
				Proxies: driver.Proxies(e.CIDR.Addr(), port.cidrs),
				Origin:  port.Origin("the port is bound to this chassis"),
			}
			if port.kind == kindVirtual {
				a.Kind = intent.KindVirtualPort
			}
			p.out.Expose(a)
		}
	}
}

// gateway exposes a gateway, and returns the datapath of its provider network.
func (p *pass) gateway(port *binding) (uplink string, ok bool) {
	outside := p.switchSide(port)
	if outside == nil {
		p.out.Fault(port.Origin("the gateway has no port on a switch"))
		return "", false
	}
	p.out.Usable(&outside.Row) // Only its datapath is needed, so a fault is merely reported.
	network, provider := p.providers[outside.datapath]
	if !provider || len(port.endpoints) == 0 {
		p.out.MissAll(port.addresses(), port.Origin(notMapped))
		return "", false
	}
	gateway := driver.Gateway{Network: network, CIDRs: port.addresses()}
	p.out.Gateway(&port.Row, gateway, port.endpoints[0].MAC)
	p.gateways[port.datapath] = append(p.gateways[port.datapath], gateway)
	p.routersOn[outside.datapath] = append(p.routersOn[outside.datapath], port.datapath)
	return outside.datapath, true
}

// floatingIPs exposes the NAT addresses that follow a port: a VM's if they are
// distributed, or else a gateway's.
func (p *pass) floatingIPs(resident *binding) {
	for _, port := range p.translationsByResident.All(resident.Name) {
		entry := port.natEntry
		if entry.fault != "" {
			p.out.Fault(port.Origin(entry.fault + ", in the entry for " + resident.Name))
		}
		switch network, provider := p.providers[port.datapath]; {
		case !p.out.Usable(&port.Row):
		case !resident.active():
			p.out.MissAll(entry.ips, port.Origin("it follows port "+resident.Name+", which is down"))
		case !provider:
			p.out.MissAll(entry.ips, port.Origin(notMapped))
		default:
			origin := port.Origin("it follows port " + resident.Name + ", which is bound to this chassis")
			for _, ip := range entry.ips {
				p.out.Expose(intent.Address{IP: ip.Addr(), Kind: intent.KindFloatingIP, Network: network, Origin: origin})
			}
		}
	}
}

func (p *pass) tenantSubnets(router string) {
	for _, l := range p.links(router) {
		switch {
		case !p.out.Usable(&l.router.Row):
		case l.peer == nil:
			p.out.Fault(l.router.Origin("peer: there is no port " + l.router.patch.peer))
		case p.out.Usable(&l.peer.Row):
			p.out.Attach(p.policy, p.gateways[router], driver.Interface{
				Row: &l.router.Row, Segment: l.peer.datapath, CIDRs: l.router.addresses(), Scopes: scopesOf(l.peer),
			})
		}
	}
}

func (p *pass) tenantPorts() {
	for _, datapath := range p.out.Segments() {
		p.workloadsByDatapath.Each(datapath, func(port *binding) {
			kind := intent.KindTenantPort
			if port.kind == kindVIP {
				kind = intent.KindLoadBalancer
			}
			switch {
			case !p.out.Usable(&port.Row):
			case port.kind == kindVM && (port.chassis == "" || !port.up):
				p.out.MissAll(port.addresses(), port.Origin("the port is down"))
			default:
				for _, cidr := range port.addresses() {
					p.out.Tenant(datapath, cidr.Addr(), kind, &port.Row)
				}
			}
		})
	}
}

// providerBalancers exposes the VIPs on a provider network whose load balancer
// belongs to a router with a local gateway on that network.
func (p *pass) providerBalancers(datapath string) {
	vips := p.vipsByDatapath.All(datapath)
	if len(vips) == 0 {
		return
	}
	routers, switches := map[string]bool{}, map[string]bool{}
	for _, router := range p.routersOn[datapath] {
		routers[router] = true
		for _, l := range p.links(router) {
			if l.peer != nil {
				switches[l.peer.datapath] = true
			}
		}
	}
	local := func(lb *balancer) bool {
		members, wanted := lb.switches, switches
		if g := p.groups.Get(lb.routerGroup); g != nil {
			members, wanted = g.datapaths, routers
		} else if g := p.groups.Get(lb.switchGroup); g != nil {
			members = g.datapaths
		}
		return slices.ContainsFunc(members, func(id string) bool { return wanted[id] })
	}
	for _, vip := range vips {
		if !slices.ContainsFunc(p.balancersByName.All(vip.balancer), local) || !p.out.Usable(&vip.Row) {
			continue
		}
		for _, cidr := range vip.cidrs {
			p.out.Expose(intent.Address{
				IP: cidr.Addr(), Kind: intent.KindLoadBalancer, Network: p.providers[datapath],
				Origin: vip.Origin("the gateway of its load balancer's router is on this chassis"),
			})
		}
	}
}
