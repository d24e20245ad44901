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

// NewEVPN returns ovn_evpn_driver, with no rows loaded yet.
//
// The driver exposes only tenant addresses, from the chassis of their router's gateway. The gateway and the
// interface must both be annotated with the same VNI and AS, on their ports on the switches. The Policy is ignored.
func NewEVPN() driver.Driver {
	db := database("neutron_bgpvpn:vni", "neutron_bgpvpn:as")
	db.Tables = slices.DeleteFunc(db.Tables, func(t ovsdb.Table) bool {
		return t.Name == tableLoadBalancer || t.Name == tableDatapathGroup
	})
	return driver.New(db, newEVPNTables)
}

// annotation is the EVPN that a Port_Binding names. Its ID and Name are those of the binding.
type annotation struct {
	driver.Row
	vpn intent.VPN
}

// parseAnnotation reads the annotation of a binding, and reports whether it has any, even a faulty one.
func parseAnnotation(r *bindingRow) (_ *annotation, annotated bool) {
	var p driver.Parser
	vpn, err := bgpvpn.Port(r.ExternalIDs)
	a := &annotation{Row: p.Row(tableBinding, r.UUID, r.LogicalPort), vpn: vpn}
	if err != nil {
		a.Fault = err.Error()
		return a, true
	}
	return a, vpn.VNI != 0
}

// evpnTables implements driver.Tables for ovn_evpn_driver.
type evpnTables struct {
	*tables
	annotations *driver.Table[*annotation]
}

func newEVPNTables(tracker *driver.Tracker) driver.Tables {
	return &evpnTables{tables: newTables(tracker), annotations: driver.NewTable[*annotation](tracker)}
}

// Add implements driver.Tables.
func (t *evpnTables) Add(c ovsdb.Change) {
	t.tables.Add(c)
	if r, ok := c.Row.(*bindingRow); ok {
		a, annotated := parseAnnotation(r)
		t.annotations.Put(a, c.Deleted || !annotated)
	}
}

// evpnPolicy returns the Policy that takes the place of the configured one. It exposes all tenant subnets, and
// counts every VLAN as the operator's, so that a gateway may be on any network. That is safe, since a gateway is
// wired only if it is annotated, and then only into its own VNI.
func evpnPolicy(chassis intent.Chassis) intent.Policy {
	policy := intent.Policy{Tenants: intent.TenantsAll}
	for _, m := range chassis.Mappings {
		allVLANs := intent.VLANRange{Physnet: m.Physnet, First: 1, Last: intent.MaxVLAN}
		policy.Operator.VLANs = append(policy.Operator.VLANs, allVLANs)
	}
	return policy
}

// Decide implements driver.Tables.
func (t *evpnTables) Decide(b *driver.Builder, chassis intent.Chassis, _ intent.Policy) {
	d := t.newEVPNDecider(t.newDecider(b, evpnPolicy(chassis)))
	d.addNetworks(chassis.Mappings)

	self := t.chassisByName.First(chassis.ID)
	if self == nil {
		b.SetUnknownChassis()
		return
	}

	for _, port := range t.workloadsByChassis.All(self.ID) {
		const why = "this driver exposes only addresses in a tenant subnet of an EVPN, on its router's gateway chassis"
		b.SkipAddresses(port.Addresses(), port.Origin(why))
	}

	gateways := t.gatewaysByChassis.All(self.ID)
	t.addRouters(b, gateways)
	d.exposeAnnotatedRouters(gateways)
	d.exposeTenantPorts()
	b.AddUnmapped(d.unmappedGateways(gateways, chassis.Mappings))
}

// Needs implements driver.Tables.
func (t *evpnTables) Needs(n driver.Needs, b *driver.Builder, chassis intent.Chassis, _ intent.Policy) {
	r := t.newRequester(b, chassis, evpnPolicy(chassis))
	r.needLocalnets(n)
	r.needChassis(n, chassis.ID)
	if r.self == nil {
		return
	}

	d := t.newEVPNDecider(r.decider)
	needGateways := func(n driver.Needs, gateways []*binding) {
		r.needRoutersOf(n, gateways)
		r.needRivalGateways(n, gateways)
		d.exposeAnnotatedRouters(gateways)
		r.needTenantPorts(n)
	}
	needGateways(n, t.gatewaysByChassis.All(r.self.ID))
	needGateways(n.Prefetch(), r.needStandbyGateways(n))
}

// needRivalGateways makes each gateway and its subnets wait for the annotations of the other gateways, since the
// first gateway with a VNI decides its AS.
func (r *requester) needRivalGateways(n driver.Needs, gateways []*binding) {
	const annotations driver.Owner = "annotations of the gateways"
	for _, gateway := range gateways {
		r.needPort(n.For(annotations, driver.StepLink), gateway.switchSideName())
	}
	for _, gateway := range gateways {
		n.Depend(&gateway.Row, annotations)
		for _, iface := range r.interfacesOf(gateway.datapath) {
			n.Depend(iface.Row, annotations)
		}
	}
}

// evpnDecider is a decider that exposes only what is annotated.
type evpnDecider struct {
	*decider
	annotations *driver.Table[*annotation]
	// firstGatewayOf holds the annotation of the first gateway with each VNI, which decides the VNI's AS.
	firstGatewayOf map[state.VNI]*annotation
}

func (t *evpnTables) newEVPNDecider(d *decider) evpnDecider {
	return evpnDecider{decider: d, annotations: t.annotations, firstGatewayOf: map[state.VNI]*annotation{}}
}

// exposeAnnotatedRouters exposes those of some gateways that are annotated, and the annotated subnets behind them.
func (d *evpnDecider) exposeAnnotatedRouters(ports []*binding) {
	for _, port := range ports {
		gateway, exposable := d.annotatedGateway(port)
		if !exposable {
			continue
		}
		d.out.ExposeGateway(&port.Row, d.routerResource(port.datapath), gateway)
		for _, l := range d.linksOf(port.datapath) {
			d.exposeAnnotatedSubnets(l, gateway)
		}
	}
}

// annotationOf returns the annotation of a port. It returns nil if the port is nil or has no annotation, and also
// if the annotation is faulty, which it reports.
func (d *evpnDecider) annotationOf(port *binding) *annotation {
	if port == nil {
		return nil
	}
	a := d.annotations.Get(port.ID)
	if a == nil || !d.out.CheckRow(&a.Row) {
		return nil
	}
	return a
}

// annotatedGateway is like exposableGateway, but also requires an annotation, which gives the gateway its VPN.
func (d *evpnDecider) annotatedGateway(port *binding) (_ driver.Gateway, exposable bool) {
	if !d.out.CheckRow(&port.Row) {
		return driver.Gateway{}, false
	}
	a := d.annotationOf(d.switchSideOf(port))
	if a == nil {
		d.out.SkipAddresses(port.Addresses(), port.Origin("the gateway's port on its switch has no usable VNI and AS"))
		return driver.Gateway{}, false
	}
	gateway, exposable := d.exposableGateway(port)
	if !exposable {
		return driver.Gateway{}, false
	}

	// Routers that share a VNI share its BGP instance, which has only one AS.
	first := d.firstGatewayOf[a.vpn.VNI]
	if first == nil {
		d.firstGatewayOf[a.vpn.VNI] = a
	} else if first.vpn != a.vpn {
		fault := fmt.Sprintf("VNI %d already has AS %d, from %s", a.vpn.VNI, first.vpn.AS, first.Name)
		d.out.AddFault(a.Origin(fault))
		return driver.Gateway{}, false
	}

	gateway.VPN = a.vpn
	return gateway, true
}

// exposeAnnotatedSubnets exposes the subnets of a router's interface, if that is annotated like the gateway.
func (d *evpnDecider) exposeAnnotatedSubnets(l link, gateway driver.Gateway) {
	if !d.out.CheckRow(&l.routerSide.Row) {
		return
	}

	a := d.annotationOf(l.switchSide)
	switch {
	case a == nil:
		skipSubnets(d.out, l, "the router's port on its switch has no usable VNI and AS")
	case a.vpn != gateway.VPN:
		why := fmt.Sprintf("it has VNI %d and AS %d, but its router's gateway has VNI %d and AS %d",
			a.vpn.VNI, a.vpn.AS, gateway.VPN.VNI, gateway.VPN.AS)
		skipSubnets(d.out, l, why)
	default:
		// Under evpnPolicy every mapped network counts as a provider network, but this driver exposes the
		// ports of none. So an annotated interface always leads to a tenant network.
		iface := d.interfaceOf(l)
		iface.Provider = ""
		d.out.ExposeSubnetsOf(iface, []driver.Gateway{gateway}, d.policy)
	}
}
