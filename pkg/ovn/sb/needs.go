package sb

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// This file works out the monitor conditions: which Southbound rows the server should send to this
// chassis. The decider (decide.go) derives the Intent from those rows. A workload is a port whose
// addresses a guest uses.

// requester follows the references from this chassis, and requests every row that a decider reads. It gets as far
// as the present rows lead, and runs again when more have arrived.
//
// Where the next rows depend on a decision, such as which subnets are exposed, it calls the decider's own methods.
// Their Builder is discarded.
type requester struct {
	*decider
	// self is the row of this chassis. It is nil until that has arrived.
	self *chassis
	// hasLocalnet holds the datapaths with a localnet port, whether or not that is mapped here.
	hasLocalnet map[string]bool
	// wholeDatapaths holds the datapaths of which all ports are requested.
	wholeDatapaths map[string]bool

	// seenSwitches holds the switches whose routers have been requested, and seenRouters the routers whose ports have.
	seenSwitches, seenRouters map[string]bool
	// interfaceSwitches counts towards maxInterfaceSwitches.
	interfaceSwitches int
	// seenLoadBalancers is set once the load balancers and their groups have been requested.
	seenLoadBalancers bool
}

func (t *tables) newRequester(b *driver.Builder, chassis intent.Chassis, policy intent.Policy) *requester {
	r := &requester{
		decider:        t.newDecider(b, policy),
		self:           t.chassisByName.First(chassis.ID),
		hasLocalnet:    map[string]bool{},
		wholeDatapaths: map[string]bool{},
		seenSwitches:   map[string]bool{},
		seenRouters:    map[string]bool{},
	}
	r.addNetworks(chassis.Mappings)
	return r
}

// Needs implements driver.Tables.
func (t *tables) Needs(n driver.Needs, b *driver.Builder, chassis intent.Chassis, policy intent.Policy) {
	r := t.newRequester(b, chassis, policy)
	r.needLocalnets(n)
	r.needChassis(n, chassis.ID)
	if r.self == nil {
		return
	}

	r.needGateways(n, t.gatewaysByChassis.All(r.self.ID))
	n.Add(ovsdb.IncludesUUID(tableBinding, columnAdditional, r.self.ID))
	for _, port := range t.workloadsOf(r.self) {
		r.needWorkload(n, port)
	}
	r.needProviderSubnets(n)

	// A gateway that may fail over to this chassis can bring the first tenant subnet with it. So the provider
	// subnets may have to be prefetched too.
	r.needWhatMayMoveHere(n.Prefetch(), chassis)
	r.needProviderSubnets(n.Prefetch())
}

func portNamed(name string) ovsdb.Clause { return ovsdb.Equals(tableBinding, "logical_port", name) }

func portsOfDatapath(id string) ovsdb.Clause { return ovsdb.EqualsUUID(tableBinding, "datapath", id) }

// needLocalnets requests all localnet ports of the cloud, and their datapaths.
func (r *requester) needLocalnets(n driver.Needs) {
	answered := n.Require(ovsdb.Equals(tableBinding, "type", typeLocalnet))
	for _, port := range r.localnets.All(driver.AllRows) {
		r.needDatapath(n.For(driver.Networks, driver.StepNetwork), port.datapath)
		r.hasLocalnet[port.datapath] = true
	}

	// Without any datapath, a cloud that merely has no provider network would look like an empty database.
	if answered && len(r.hasLocalnet) == 0 {
		n.Require(ovsdb.All(tableDatapath))
	}
}

// needChassis requests the row of this chassis, the ports that are bound to it, and those that may be migrating to it.
func (r *requester) needChassis(n driver.Needs, name string) {
	n.Require(ovsdb.Equals(tableChassis, "name", name))
	n.Keep(driver.MigratingPorts(tableBinding))
	if r.self != nil {
		n.Require(ovsdb.EqualsUUID(tableBinding, "chassis", r.self.ID))
	}
}

// needProviderSubnets requests the ports that reveal the provider subnets, if a prefix could overlap one.
func (r *requester) needProviderSubnets(n driver.Needs) {
	r.out.RequireSubnetPorts(n, tableBinding, r.subnets, r.providerSegments(r.policy), portsOfDatapath)
}

// needWhatMayMoveHere requests the rows for the gateways that may fail over to this chassis, and for the ports that
// are migrating to it. They can then be exposed without waiting for a change of conditions.
func (r *requester) needWhatMayMoveHere(n driver.Needs, chassis intent.Chassis) {
	r.needGateways(n, r.needStandbyGateways(n))
	for _, host := range []string{chassis.ID, chassis.Hostname} {
		for _, port := range r.workloadsByDestination.All(host) {
			r.needWorkload(n, port)
		}
	}
}

// needStandbyGateways requests the gateways for which this chassis is a candidate, and returns those that have
// arrived. In this database, ovn-northd expresses all candidates as HA chassis groups.
func (r *requester) needStandbyGateways(n driver.Needs) (gateways []*binding) {
	n.Keep(ovsdb.EqualsUUID(driver.TableHAChassis, "chassis", r.self.ID))
	groups, _ := r.standby.ReferencesTo(n, r.self.ID)
	for _, group := range groups {
		n.Keep(ovsdb.EqualsUUID(tableBinding, "ha_chassis_group", group))
		gateways = append(gateways, r.gatewaysByHAGroup.All(group)...)
	}
	return gateways
}

// needDatapath requires the row of a datapath, which has the Neutron ID of its network or router.
func (r *requester) needDatapath(n driver.Needs, id string) {
	driver.RequireRow(n, tableDatapath, r.datapaths, id)
}

// needPort requires the binding with a name, unless the name is empty. It returns the binding, or nil if the driver
// does not have it.
func (r *requester) needPort(n driver.Needs, name string) *binding {
	b := r.bindingsByName.First(name)
	if b != nil {
		inWiderClause := b.chassis == r.self.ID || r.wholeDatapaths[b.datapath]
		n.KeepRow(portNamed(name), inWiderClause)
	} else if name != "" {
		n.Require(portNamed(name))
	}
	return b
}

// needParents requires the parents of a subport or a virtual port.
func (r *requester) needParents(n driver.Needs, b *binding) {
	require := func(n driver.Needs, name string) *driver.Port { return r.needPort(n, name).shared() }
	driver.RequireParents(n, &b.Port, require)
}

// needWorkload requests the parents of a workload, and the routers that may have a floating IP for it. No column
// leads from a port to its floating IPs, so the gateways of all routers on its switch are needed.
func (r *requester) needWorkload(n driver.Needs, port *binding) {
	r.needParents(n.For(driver.Owner(port.Name), driver.StepWorkload), port)
	r.needRoutersOnSwitch(n.For(driver.Nobody, driver.StepToRouter), port.datapath)
	for _, entry := range r.natEntries.byResidentPort.All(port.Name) {
		router := r.needRouterOfPort(n, entry.routerSide)
		for _, e := range entry.endpoints {
			n.DependAt(e.CIDR.Addr(), driver.Owner(router))
			n.DependAt(e.CIDR.Addr(), driver.Owner(port.Name))
		}
	}
}

// needRoutersOnSwitch requests the routers that have an interface on a switch.
func (r *requester) needRoutersOnSwitch(n driver.Needs, datapath string) {
	if r.seenSwitches[datapath] {
		return
	}
	r.seenSwitches[datapath] = true

	// A switch with a localnet port may be a provider network, which has too many ports to request them all, and
	// the gateways of many unrelated routers. Only the interfaces are taken from such a switch.
	onlyInterfaces := r.hasLocalnet[datapath]
	if !onlyInterfaces {
		n.Add(portsOfDatapath(datapath))
		r.wholeDatapaths[datapath] = true
	} else if row := r.datapaths.Get(datapath); row != nil {
		r.needInterfacesOn(n, row.Name)
	}

	for _, switchSide := range r.patchesByDatapath.All(datapath) {
		if switchSide.RouterInterface || !onlyInterfaces {
			r.needRouterOfPort(n, switchSide.patch.peer)
		}
	}
}

// maxInterfaceSwitches limits the switches whose interfaces get patterns of their own. The server tries each
// pattern on every port of the cloud, so a node with ports on many VLANs takes the cloud's interfaces instead.
const maxInterfaceSwitches = 16

// needInterfacesOn requests the routers' interfaces on the switch with a name.
func (r *requester) needInterfacesOn(n driver.Needs, switchName string) {
	const ownerKey = "neutron:device_owner"
	r.interfaceSwitches++
	for _, owner := range driver.InterfaceOwners() {
		if r.interfaceSwitches > maxInterfaceSwitches {
			n.Add(ovsdb.IncludesPairs(tableBinding, "external_ids", ownerKey, owner))
		} else {
			n.Add(driver.PortsOfSwitch(tableBinding, switchName, ownerKey, owner))
		}
	}
}

// needRouterOfPort requires the router port with a name, and then its router. It returns that router, or "" if
// the driver does not have the port.
func (r *requester) needRouterOfPort(n driver.Needs, name string) (router string) {
	routerSide := r.needPort(n.For(driver.Nobody, driver.StepToRouter).Next(), name)
	if routerSide == nil {
		return ""
	}
	r.needRouter(n, routerSide.datapath)
	return routerSide.datapath
}

// needRouter requires both sides of each link between a router and a switch.
func (r *requester) needRouter(n driver.Needs, router string) {
	if r.seenRouters[router] {
		return
	}
	r.seenRouters[router] = true

	n = n.For(driver.Owner(router), driver.StepLink)
	n.Require(portsOfDatapath(router))
	r.wholeDatapaths[router] = true
	r.needRouterFlows(n.Next(), router)

	for _, port := range slices.Concat(r.interfacesByRouter.All(router), r.patchesByDatapath.All(router)) {
		r.needPort(n.Next(), port.patch.peer)
	}
	for _, gateway := range r.gatewayLRPsByRouter.All(router) {
		r.needPort(n.Next(), gateway.switchSideName())
	}
}

// needRoutersOf requires the routers of some gateways, and the datapath rows of those routers and their inner switches.
func (r *requester) needRoutersOf(n driver.Needs, gateways []*binding) {
	for _, gateway := range gateways {
		router := driver.Owner(gateway.datapath)
		links := n.For(router, driver.StepLink)
		r.needRouter(n, gateway.datapath)
		r.needPort(links, gateway.switchSideName())
		r.needDatapath(links, gateway.datapath)
		interfaces := r.interfacesOf(gateway.datapath)
		for _, iface := range interfaces {
			r.needDatapath(links.Next().Next(), iface.SwitchKey) // Each side of the link has taken a step.
		}

		n.Depend(&gateway.Row, router)
		for _, iface := range interfaces {
			n.Depend(iface.Row, router)
		}
	}
}

// needGateways requests the routers of some gateways, with their tenant ports, floating IPs and load balancers.
func (r *requester) needGateways(n driver.Needs, gateways []*binding) {
	r.needRoutersOf(n, gateways)
	routers := r.exposeGateways(gateways)

	if r.policy.Tenants != intent.TenantsNone {
		for _, router := range routers {
			r.exposeTenantSubnets(router)
		}
		r.needTenantPorts(n)
	}

	for _, router := range routers {
		r.needFIPTargets(n, router)
		r.needLoadBalancers(n)
		r.needVIPPorts(n, router)
	}
}

// needTenantPorts requests all ports of the switches with an exposed tenant subnet.
func (r *requester) needTenantPorts(n driver.Needs) {
	switches := r.out.TenantSwitches()
	for _, datapath := range switches {
		n.For(driver.Owner(r.networkOf(datapath)), driver.StepBehindRouter).Add(portsOfDatapath(datapath))
		r.wholeDatapaths[datapath] = true
	}

	// The parents come second, so that a parent on any of those switches gets no clause of its own.
	for _, datapath := range switches {
		for _, port := range r.workloadsByDatapath.All(datapath) {
			r.needParents(n.For(driver.Owner(port.Name), driver.StepTarget), port)
		}
	}
}

// needFIPTargets requires the ports that a router's centralised floating IPs lead to. Their entry in nat_addresses
// does not name those ports. So a router with any such floating IP needs all ports of its inner switches.
func (r *requester) needFIPTargets(n driver.Needs, router *localRouter) {
	fips := r.centralisedFIPsOf(router)
	if len(fips) == 0 {
		return
	}
	innerPorts := driver.Owner("ports behind " + router.datapath)
	for _, iface := range r.interfacesOf(router.datapath) {
		n.For(innerPorts, driver.StepBehindRouter).Require(portsOfDatapath(iface.SwitchKey))
		r.wholeDatapaths[iface.SwitchKey] = true
	}
	for _, ip := range fips {
		n.DependAt(ip, driver.Owner(router.datapath))
		n.DependAt(ip, innerPorts)
		for _, port := range r.targetsOf(ip, router.datapath) {
			r.needParents(n.For(driver.Owner(port.Name), driver.StepTarget), port)
			n.DependAt(ip, driver.Owner(port.Name))
		}
	}
}

// centralisedFIPsOf returns the NAT addresses that are resident on a router's local gateways, except the gateways' own.
func (r *requester) centralisedFIPsOf(router *localRouter) (fips []netip.Addr) {
	for _, gateway := range router.gatewayPorts {
		for _, entry := range r.natEntries.byResidentPort.All(gateway.Name) {
			for _, e := range entry.endpoints {
				if ip := e.CIDR.Addr(); !gateway.HasAddress(ip) {
					fips = append(fips, ip)
				}
			}
		}
	}
	return fips
}

// needLoadBalancers requests all load balancers of the cloud, and their datapath groups. Starting from the groups
// that list a router would cost more: most of those belong to logical flows, and are as large as the cloud.
func (r *requester) needLoadBalancers(n driver.Needs) {
	if r.seenLoadBalancers {
		return
	}
	r.seenLoadBalancers = true

	n = n.For(driver.Nobody, driver.StepBehindRouter)
	n.Add(ovsdb.All(tableLoadBalancer))
	for lb := range r.loadBalancers.Scan() {
		if lb.group != "" {
			n.Next().Add(ovsdb.ByUUID(tableDatapathGroup, lb.group))
		}
	}
}

// needVIPPorts requests the ports that reserve those VIPs of a router that may be on a provider network.
func (r *requester) needVIPPorts(n driver.Needs, router *localRouter) {
	for _, lb := range r.loadBalancersOf(router) {
		n.Depend(&lb.Row, driver.Owner(router.datapath))
		for _, vip := range lb.ServedVIPs {
			n.DependAt(vip.Addr(), driver.Owner(router.datapath)) // It may be a floating IP of another gateway.
		}
		if lb.PortForwarding {
			continue
		}
		for _, vip := range lb.ServedVIPs {
			if !r.inTenantSubnet(router, vip.Addr()) {
				r.needVIPPort(n.For(driver.Nobody, driver.StepTarget), router, vip.Addr())
			}
		}
	}
}

// needVIPPort requests the port that reserves a VIP. No column leads from a load balancer to that port. So all ports
// of the router's provider networks are requested until it is found, and from then on only that port.
func (r *requester) needVIPPort(n driver.Needs, router *localRouter, ip netip.Addr) {
	if port, _ := r.providerVIPPort(router, ip); port != nil {
		n.Keep(portNamed(port.Name))
		return
	}
	for datapath, network := range r.providers {
		_, attached := driver.RouterPortOn(network, router.gateways, r.interfacesOf(router.datapath))
		if attached {
			n.Add(portsOfDatapath(datapath))
		}
	}
}
