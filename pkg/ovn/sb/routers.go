package sb

import (
	"slices"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovsdb"
)

// A router is identified by the UUID of its datapath. That is what a string parameter called router holds.

// localRouter is a router with at least one gateway that this chassis exposes.
type localRouter struct {
	datapath string
	// gatewayPorts holds the bindings of those gateways, and gateways describes each at the same position.
	gatewayPorts []*binding
	gateways     []driver.Gateway
}

// exposeGateways exposes the gateway ports of this chassis, and returns the exposed ones grouped by router.
func (d *decider) exposeGateways(ports []*binding) []*localRouter {
	var routers []*localRouter
	seen := map[string]*localRouter{}
	for _, port := range ports {
		gateway, exposable := d.exposableGateway(port)
		if !exposable {
			continue
		}
		d.out.ExposeGateway(&port.Row, d.routerResource(port.datapath), gateway)

		local := seen[port.datapath]
		if local == nil {
			local = &localRouter{datapath: port.datapath}
			seen[port.datapath] = local
			routers = append(routers, local)
		}
		local.gatewayPorts = append(local.gatewayPorts, port)
		local.gateways = append(local.gateways, gateway)
	}
	return routers
}

const whyGatewayDisabled = "the router's gateway port is disabled"

// exposableGateway describes a gateway port of this chassis. If the port cannot be exposed, it records why not and
// reports false.
func (d *decider) exposableGateway(port *binding) (_ driver.Gateway, exposable bool) {
	if !d.out.CheckRow(&port.Row) {
		return driver.Gateway{}, false
	}
	switchSide := d.switchSideOf(port)
	if switchSide == nil {
		d.out.AddFault(port.Origin("the gateway has no port on a switch"))
		return driver.Gateway{}, false
	}
	// Only the datapath of the switch's side is needed, so a fault in that row is reported and no more.
	d.out.CheckRow(&switchSide.Row)

	network, onProvider := d.providers[switchSide.datapath]
	if !onProvider || len(port.Endpoints) == 0 {
		why := d.out.WhyNotProvider(d.networkOf(switchSide.datapath))
		d.out.SkipAddresses(port.Addresses(), port.Origin(why))
		return driver.Gateway{}, false
	}
	if d.isDisabled(switchSide.Name) {
		d.out.SkipAddresses(port.Addresses(), port.Origin(whyGatewayDisabled))
		return driver.Gateway{}, false
	}

	return driver.Gateway{
		Name:    port.routerSideName(),
		Network: network,
		MAC:     port.Endpoints[0].MAC,
		CIDRs:   port.Addresses(),
		Project: driver.RouterProject(d.interfacesOf(port.datapath)),
	}, true
}

// gatewaysOf lists the gateways of a router, wherever they are active. local holds the bindings of those that are
// active here, which count even if Neutron has not marked them.
func (t *tables) gatewaysOf(router string, local []*binding) driver.Gateways {
	gateways := driver.Gateways{HasFlow: t.hasRouterFlow}
	for _, port := range slices.Concat(t.gatewayLRPsByRouter.All(router), local) {
		gateways.Pinned = port.kind == kindGateway && port.Name == port.routerSideName()
		gateways.Add(driver.GatewayPort{
			Name:      port.routerSideName(),
			SwitchKey: ovsdb.Value(t.switchSideOf(port)).datapath,
			CIDRs:     port.Addresses(),
		})
	}
	return gateways
}

// localGatewaysOf is like gatewaysOf, and adds the gateways that this chassis exposes.
func (t *tables) localGatewaysOf(r *localRouter) driver.LocalGateways {
	return driver.LocalGateways{Gateways: t.gatewaysOf(r.datapath, r.gatewayPorts), Local: r.gateways}
}

// ambiguityOf returns the Ambiguity of a router. All its gateways count, wherever they are active.
func (d *decider) ambiguityOf(router string) (ambiguity driver.Ambiguity) {
	for _, gateway := range d.gatewayLRPsByRouter.All(router) {
		datapath := ovsdb.Value(d.switchSideOf(gateway)).datapath
		ambiguity = max(ambiguity, driver.AmbiguityOf(datapath, d.providers, d.operatorSwitches))
	}
	return ambiguity
}

// interfacesOf lists the interfaces of a router, sorted by name. It leaves out those whose port on the switch is
// missing or faulty.
func (d *decider) interfacesOf(router string) []driver.Interface {
	interfaces, cached := d.interfaces[router]
	if cached {
		return interfaces
	}
	for _, l := range d.linksOf(router) {
		if l.switchSide != nil && l.switchSide.Fault == "" {
			interfaces = append(interfaces, d.interfaceOf(l))
		}
	}
	d.interfaces[router] = interfaces
	return interfaces
}

// interfaceOf describes a link, which must have both its ends.
func (d *decider) interfaceOf(l link) driver.Interface {
	return driver.Interface{
		Row:         &l.routerSide.Row,
		SwitchKey:   l.switchSide.datapath,
		Neutron:     d.networkOf(l.switchSide.datapath),
		PortProject: l.switchSide.Project,
		CIDRs:       l.routerSide.Addresses(),
		Scopes:      l.switchSide.scopes(),
		Disabled:    d.isDisabled(l.switchSide.Name),
		Provider:    d.providers[l.switchSide.datapath],
	}
}

// exposeTenantSubnets exposes the subnets behind a router that pass the tenant filters.
func (d *decider) exposeTenantSubnets(r *localRouter) {
	d.reportBrokenLinks(r.datapath)
	for _, iface := range d.interfacesOf(r.datapath) {
		if d.out.CheckRow(iface.Row) {
			d.out.ExposeSubnetsOf(iface, r.gateways, d.policy)
		}
	}
}

// reportBrokenLinks adds a fault for each link of a router that interfacesOf leaves out.
func (d *decider) reportBrokenLinks(router string) {
	for _, l := range d.linksOf(router) {
		if l.switchSide != nil {
			d.out.CheckRow(&l.switchSide.Row)
		} else if d.out.CheckRow(&l.routerSide.Row) {
			d.out.AddFault(l.routerSide.Origin("peer: there is no port " + l.routerSide.patch.peer))
		}
	}
}

// exposeTenantPorts exposes the workloads in the exposed tenant subnets, on whichever chassis they run.
func (d *decider) exposeTenantPorts() {
	for _, datapath := range d.out.TenantSwitches() {
		for _, port := range d.workloadsByDatapath.All(datapath) {
			d.rules.ExposeTenantPort(d.out, datapath, &port.Port)
		}
	}
}
