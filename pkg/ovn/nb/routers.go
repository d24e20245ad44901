package nb

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// This file exposes the gateways of routers, and the tenant subnets behind them. A gateway is a
// router's port on an external network, and an interface is its port on an inner one. A workload is a
// port whose addresses a guest uses.

// localRouter is a router with at least one gateway that this chassis exposes.
type localRouter struct {
	*router
	// gatewayPorts holds the rows of those gateways, and gateways describes each at the same position.
	gatewayPorts []*routerPort
	gateways     []driver.Gateway
}

// exposeGateways exposes the gateway ports of this chassis, and returns the exposed ones grouped by router.
func (d *decider) exposeGateways(ports []*routerPort) []*localRouter {
	var routers []*localRouter
	seen := map[*router]*localRouter{}
	for _, port := range ports {
		r := d.routerOf(port)
		gateway, exposable := d.exposableGateway(r, port)
		if !exposable {
			continue
		}
		d.out.ExposeGateway(&port.Row, r.Neutron, gateway)

		local := seen[r]
		if local == nil {
			local = &localRouter{router: r}
			seen[r] = local
			routers = append(routers, local)
		}
		local.gatewayPorts = append(local.gatewayPorts, port)
		local.gateways = append(local.gateways, gateway)
	}
	return routers
}

// exposableGateway describes a gateway port of this chassis. If the port cannot be exposed, it records why
// not and reports false. The router may be nil.
func (d *decider) exposableGateway(r *router, port *routerPort) (_ driver.Gateway, exposable bool) {
	usable := r != nil && d.out.CheckRow(&r.Row) && d.out.CheckRow(&port.Row)
	if !usable || len(port.cidrs) == 0 {
		return driver.Gateway{}, false
	}

	whyNot := d.whyGatewayInactive(r, port)
	network, onProvider := d.providers[port.switchName]
	if whyNot == "" && !onProvider {
		whyNot = d.whyNotProvider(port.switchName)
	}
	if whyNot != "" {
		d.out.SkipAddresses(port.cidrs, port.Origin(whyNot))
		return driver.Gateway{}, false
	}

	project := driver.RouterProject(d.interfacesOf(r))
	return driver.Gateway{Name: port.Name, Network: network, MAC: port.mac, CIDRs: port.cidrs, Project: project}, true
}

// whyGatewayInactive says why no chassis at all serves a gateway, or returns "".
func (d *decider) whyGatewayInactive(r *router, port *routerPort) string {
	switch {
	case r.disabled:
		return "the router is disabled"
	case port.disabled || d.switchSideDisabled(port):
		return "the router's gateway port is disabled"
	case !port.scheduled() && !r.pinned():
		return "the router's gateway is scheduled on no chassis"
	}
	return ""
}

// switchSideDisabled reports whether the switch's side of a router's link is disabled. That is the side on
// which Neutron disables a router's port.
func (d *decider) switchSideDisabled(port *routerPort) bool {
	switchSide := d.portsByName.First(port.switchPortName())
	return switchSide != nil && switchSide.Disabled
}

// gatewaysOf lists the gateways of a router, wherever they are active. local holds those that are active here,
// which count even if Neutron has not marked them. If there are several, it asks for the router's logical flows.
func (d *decider) gatewaysOf(r *router, local []*routerPort) driver.Gateways {
	gateways := driver.Gateways{Pinned: r.pinned(), HasFlow: d.hasRouterFlow}
	for _, id := range d.portsOfRouter.Members(r.ID) {
		port := d.routerPorts.Get(id)
		if port == nil {
			continue
		}
		works := port.isGateway && !port.disabled && (port.scheduled() || r.pinned())
		if works || slices.Contains(local, port) {
			gateways.Add(driver.GatewayPort{Name: port.Name, SwitchKey: port.switchName, CIDRs: port.cidrs})
		}
	}
	if gateways.Several() {
		d.out.WantFlows(r.Name)
		if d.hasRouterFlow(intent.RouterFlow{Kind: intent.FlowsOutOfDate}) {
			d.out.AddFault(r.Origin("it has several gateways, and its logical flows cannot be read at present; " +
				"its addresses stay where the last flows put them"))
		}
	}
	return gateways
}

func (d *decider) hasRouterFlow(flow intent.RouterFlow) bool { return d.chassis.RouterFlows[flow] }

// localGatewaysOf is like gatewaysOf, and adds the gateways that this chassis exposes.
func (d *decider) localGatewaysOf(r *localRouter) driver.LocalGateways {
	return driver.LocalGateways{Gateways: d.gatewaysOf(r.router, r.gatewayPorts), Local: r.gateways}
}

// ambiguityOf returns the Ambiguity of a router. All its gateways count, wherever they are active.
func (d *decider) ambiguityOf(r *router) (ambiguity driver.Ambiguity) {
	for _, port := range d.portsOf(r) {
		if port.isGateway {
			ambiguity = max(ambiguity, driver.AmbiguityOf(port.switchName, d.providers, d.operatorSwitches))
		}
	}
	return ambiguity
}

// interfacesOf lists the interfaces of a router, sorted by name. It leaves out those that are down, but
// keeps the faulty ones for the caller to report. The router may be nil.
func (d *decider) interfacesOf(r *router) []driver.Interface {
	interfaces, cached := d.interfaces[r]
	if cached || r == nil {
		return interfaces
	}

	routerSides := d.portsOf(r)
	slices.SortFunc(routerSides, compareRouterPorts)
	for _, routerSide := range routerSides {
		// The switch's side has the device owner, the project and the address scopes.
		switchSide := d.portsByName.First(routerSide.switchPortName())
		isInterface := switchSide != nil && switchSide.scopes != nil
		if !isInterface {
			continue
		}
		if !switchSide.Up && switchSide.Fault == "" {
			for _, cidr := range switchSide.CIDRs {
				d.out.Skip(cidr.Masked(), switchSide.Origin("the router interface is down"))
			}
			continue
		}

		interfaces = append(interfaces, driver.Interface{
			Row:         &switchSide.Row,
			SwitchKey:   switchSide.switchName,
			Neutron:     intent.NetworkOfSwitch(switchSide.switchName),
			PortProject: switchSide.Project,
			CIDRs:       switchSide.CIDRs,
			Scopes:      ovsdb.Value(switchSide.scopes),
			Disabled:    switchSide.Disabled || routerSide.disabled,
			Provider:    d.providers[switchSide.switchName],
		})
	}
	d.interfaces[r] = interfaces
	return interfaces
}

// exposeTenantSubnets exposes the subnets behind a router that pass the tenant filters.
func (d *decider) exposeTenantSubnets(r *localRouter) {
	var snat []netip.Prefix
	if d.policy.RequireNoSNAT {
		snat = d.snatPrefixes(r.router)
	}
	for _, iface := range d.interfacesOf(r.router) {
		if d.out.CheckRow(iface.Row) {
			iface.SNAT = snat
			d.out.ExposeSubnetsOf(iface, r.gateways, d.policy)
		}
	}
}

// snatPrefixes returns the prefixes to which a router applies SNAT.
func (d *decider) snatPrefixes(r *router) (prefixes []netip.Prefix) {
	for _, rule := range d.nats.centralisedByRouter.All(r.ID) {
		if rule.isSNAT && d.out.CheckRow(&rule.Row) {
			prefixes = append(prefixes, rule.snatPrefix)
		}
	}
	return prefixes
}

// exposeTenantPorts exposes the workloads in the exposed tenant subnets, on whichever chassis they run.
func (d *decider) exposeTenantPorts() {
	for _, switchName := range d.out.TenantSwitches() {
		for _, port := range d.workloadsBySwitch.All(switchName) {
			d.rules.ExposeTenantPort(d.out, switchName, &port.Port)
		}
	}
}
