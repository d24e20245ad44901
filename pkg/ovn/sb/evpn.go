package sb

import (
	"fmt"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/bgpvpn"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// NewEVPN returns ovn_evpn_driver, with nothing loaded. It exposes the tenant
// addresses behind those gateways of a chassis that name a VNI, and reads
// nothing of the Policy.
func NewEVPN() driver.Driver {
	db := database("neutron_bgpvpn:vni", "neutron_bgpvpn:as")
	db.Tables = slices.DeleteFunc(db.Tables, func(t ovsdb.Table) bool { return t.Name == tableLoadBalancer || t.Name == tableGroup })
	return driver.New(db, newEVPNView)
}

// annotation is what a router's port on a switch says of its EVPN.
type annotation struct {
	driver.Row
	vpn intent.VPN
}

type evpnView struct {
	*view
	// annotations has the UUIDs of the bindings that have one.
	annotations *driver.Table[*annotation]
}

func newEVPNView(w *driver.Watch) driver.View {
	return &evpnView{view: newView(w).(*view), annotations: driver.NewTable[*annotation](w)}
}

func (v *evpnView) Add(c ovsdb.Change) {
	v.view.Add(c)
	if r, ok := c.Row.(*bindingRow); ok {
		var p driver.Parser
		vpn, err := bgpvpn.Port(r.ExternalIDs)
		a := &annotation{Row: p.Row(tableBinding, r.UUID, r.LogicalPort), vpn: vpn}
		if err != nil {
			a.Fault = err.Error()
		}
		v.annotations.Put(a, c.Deleted || err == nil && vpn.VNI == 0)
	}
}

// evpnPass is a pass that knows the first gateway of each VNI.
type evpnPass struct {
	*pass
	annotations *driver.Table[*annotation]
	firstOf     map[state.VNI]*annotation
}

func (v *evpnView) over(p *pass) evpnPass {
	return evpnPass{pass: p, annotations: v.annotations, firstOf: map[state.VNI]*annotation{}}
}

// everyVLAN lets a gateway be on any network. It is wired only if it is annotated, and
// then only to its own VNI.
func everyVLAN(chassis intent.Chassis) (policy intent.Policy) {
	for _, m := range chassis.Mappings {
		policy.Operator.VLANs = append(policy.Operator.VLANs, intent.VLANRange{Physnet: m.Physnet, First: 1, Last: intent.MaxVLAN})
	}
	return policy
}

func (v *evpnView) Needs(n driver.Needs, b *driver.Builder, chassis intent.Chassis, _ intent.Policy) {
	w := v.newWalk(n, b, chassis, everyVLAN(chassis))
	if w == nil {
		return
	}
	p := v.over(w.pass)
	cover := func(n driver.Needs, gateways []*binding) {
		w.gatewayRouters(n, gateways)
		p.annotatedRouters(gateways)
		w.tenants(n)
	}
	cover(n, v.gatewaysByChassis.All(w.self.ID))
	cover(n.Ahead(), w.standingBy(n))
}

func (v *evpnView) Decide(b *driver.Builder, chassis intent.Chassis, _ intent.Policy) {
	p := v.over(v.newPass(b, chassis, everyVLAN(chassis)))
	self := v.chassisByName.First(chassis.ID)
	if self == nil {
		return
	}
	for _, port := range v.workloadsByChassis.All(self.ID) {
		b.MissAll(port.Addresses(), port.Origin("this driver exposes only addresses in a tenant subnet of an EVPN, on its router's gateway chassis"))
	}
	p.annotatedRouters(p.hostedBy(self))
	p.tenantPorts()
}

func (p *evpnPass) annotatedRouters(gateways []*binding) {
	for _, port := range gateways {
		if !p.out.Usable(&port.Row) {
			continue
		}
		if gateway, ok := p.annotatedGateway(port); ok {
			p.annotatedSubnets(port.datapath, gateway)
		}
	}
}

// annotationOf returns nil for a port that is missing or in no EVPN.
func (p *evpnPass) annotationOf(port *binding) *annotation {
	if port == nil {
		return nil
	}
	if a := p.annotations.Get(port.ID); a != nil && p.out.Usable(&a.Row) {
		return a
	}
	return nil
}

func (p *evpnPass) annotatedGateway(port *binding) (driver.Gateway, bool) {
	outside := p.switchSide(port)
	a := p.annotationOf(outside)
	if a == nil {
		p.out.MissAll(port.Addresses(), port.Origin("the gateway's port on its switch has no usable VNI and AS"))
		return driver.Gateway{}, false
	}
	gateway, ok := p.gateway(port)
	if !ok {
		return driver.Gateway{}, false
	}
	if first := p.firstOf[a.vpn.VNI]; first == nil {
		p.firstOf[a.vpn.VNI] = a
	} else if first.vpn != a.vpn {
		p.out.Fault(a.Origin(fmt.Sprintf("VNI %d already has AS %d, from %s", a.vpn.VNI, first.vpn.AS, first.Name)))
		return driver.Gateway{}, false
	}
	gateway.VPN = a.vpn
	p.out.Gateway(&port.Row, p.routerResource(port.datapath), gateway)
	return gateway, true
}

func (p *evpnPass) annotatedSubnets(router string, gateway driver.Gateway) {
	for _, l := range p.links(router) {
		if !p.out.Usable(&l.router.Row) {
			continue
		}
		why := "the router's port on its switch has no usable VNI and AS"
		if a := p.annotationOf(l.peer); a != nil && a.vpn == gateway.VPN {
			p.out.Attach(intent.Policy{Tenants: intent.TenantsAll}, []driver.Gateway{gateway}, driver.Interface{
				Row: &l.router.Row, Segment: l.peer.datapath, Neutron: p.networkOf(l.peer.datapath), Owner: l.peer.Project,
				CIDRs: l.router.Addresses(), Disabled: p.disabled(l.peer.Name),
			})
			continue
		} else if a != nil {
			why = fmt.Sprintf("it has VNI %d and AS %d, but its router's gateway has VNI %d and AS %d",
				a.vpn.VNI, a.vpn.AS, gateway.VPN.VNI, gateway.VPN.AS)
		}
		for _, cidr := range l.router.Addresses() {
			p.out.Miss(cidr.Masked(), l.router.Origin(why))
		}
	}
}
