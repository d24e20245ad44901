package nb

import (
	"slices"
	"strings"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// maxAddressPairs limits the allowed address pairs for which virtual ports are prefetched. Each costs one clause.
const maxAddressPairs = 128

// requester follows the references from this chassis, and requests every row that a decider reads. It gets as
// far as the present rows lead, and runs again when more have arrived.
//
// Where the next rows depend on a decision, such as which subnets are exposed, it calls the decider's own
// methods. Their Builder is discarded.
type requester struct {
	*decider
	// hosts holds the names by which a port may refer to this chassis.
	hosts []string
	// wholeSwitches holds the names of the switches of which all ports are requested.
	wholeSwitches map[string]bool
	// seenRouters and seenWorkloads hold those whose rows have been requested.
	seenRouters   map[*router]bool
	seenWorkloads map[*port]bool
	// addressPairs counts towards maxAddressPairs.
	addressPairs int
}

func (t *tables) newRequester(b *driver.Builder, chassis intent.Chassis, policy intent.Policy) *requester {
	hosts := []string{chassis.ID, chassis.Hostname}
	localPorts := max(len(t.portsByHost.All(chassis.ID)), len(t.portsByHost.All(chassis.Hostname)))
	return &requester{
		decider:       t.newDecider(b, chassis, policy),
		hosts:         slices.DeleteFunc(hosts, func(name string) bool { return name == "" }),
		wholeSwitches: map[string]bool{},
		seenRouters:   map[*router]bool{},
		seenWorkloads: make(map[*port]bool, localPorts),
	}
}

// Needs implements driver.Tables.
func (t *tables) Needs(n driver.Needs, b *driver.Builder, chassis intent.Chassis, policy intent.Policy) {
	r := t.newRequester(b, chassis, policy)
	r.needLocalnets(n, r.isMappedOrOperators)
	r.addNetworks()
	r.needPlacedHere(n)
	r.needProviderSubnets(n)

	// A gateway that may fail over to this chassis can bring the first tenant subnet with it. So the provider
	// subnets may have to be prefetched too.
	r.needWhatMayMoveHere(n.Prefetch())
	r.needProviderSubnets(n.Prefetch())
}

func portNamed(name string) ovsdb.Clause { return ovsdb.Equals(tablePort, "name", name) }

func portsOfSwitch(name string) ovsdb.Clause { return driver.PortsOfSwitch(tablePort, name) }

// needLocalnets requests all localnet ports of the cloud, and the switches of those that matter.
func (r *requester) needLocalnets(n driver.Needs, matters func(*driver.Localnet) bool) {
	answered := n.Require(ovsdb.Equals(tablePort, "type", "localnet"))
	network := n.For(driver.Networks, driver.StepNetwork)
	anyMatters := false
	for _, port := range r.localnets.All(driver.AllRows) {
		if !matters(port.localnet) {
			continue
		}
		anyMatters = true
		// Logical_Switch.ports is too long to monitor, so the server is asked once which switch lists the port.
		network.Require(ovsdb.ReferrerOf(tableSwitch, "ports", port.ID))
		driver.RequireRow(network.Next(), tableSwitch, r.switches, r.switchUUIDOf(port))
	}

	// Without any switch, a cloud that merely has no provider network would look like an empty database.
	if answered && !anyMatters {
		n.Require(ovsdb.All(tableSwitch))
	}
}

// isMappedOrOperators reports whether this chassis maps a segment, or the segment may be the operator's.
func (r *requester) isMappedOrOperators(l *driver.Localnet) bool {
	mapsIt := func(m intent.Mapping) bool { return m.Physnet == l.Physnet }
	return r.policy.Operator.MayInclude(l.Physnet, l.VLAN) || slices.ContainsFunc(r.chassis.Mappings, mapsIt)
}

// needProviderSubnets requests the ports that reveal the provider subnets, if a prefix could overlap one.
func (r *requester) needProviderSubnets(n driver.Needs) {
	r.out.RequireSubnetPorts(n, tablePort, r.subnets, r.providerSegments(r.policy), portsOfSwitch)
}

// needPlacedHere requests the workloads and gateways of this chassis, and all that follows them.
func (r *requester) needPlacedHere(n driver.Needs) {
	// Neutron names the host of a port before OVN binds it. So a new port matches one of these clauses, and is
	// exposed without waiting for a change of conditions.
	for _, host := range r.hosts {
		n.Require(ovsdb.IncludesPairs(tablePort, "options", "requested-chassis", host))
		n.Require(ovsdb.IncludesPairs(tablePort, "external_ids", "neutron:host_id", host))
		n.Require(ovsdb.IncludesPairs(tablePort, "external_ids", "neutron:parent_hostname", host))
	}
	n.Require(driver.MigratingPorts(tablePort))
	n.Require(ovsdb.IncludesPairs(tableRouter, "options", "chassis", r.chassis.ID))

	if r.chassis.Bound != nil {
		r.needBoundPorts(n)
		if r.chassis.Bound.LongLost {
			// What the Northbound rows newly place here is followed meanwhile: see outage.go.
			r.needNorthboundPlacement(n.Prefetch())
		}
	} else {
		r.needNorthboundPlacement(n)
	}

	workloads, gateways := r.placedHere()
	r.needGateways(n, gateways)
	for _, port := range workloads {
		r.needWorkload(n, port)
	}
}

// needBoundPorts requests the Northbound row of each Southbound binding of this chassis.
func (r *requester) needBoundPorts(n driver.Needs) {
	for _, binding := range r.chassis.Bound.Ports {
		name, isRedirect := strings.CutPrefix(binding.Port, redirectPrefix)
		routerPort := r.routerPortsByName.First(name)
		switch {
		case r.portsByName.First(binding.Port) != nil:
			r.needPort(n, binding.Port)
		case routerPort != nil:
			n.Keep(ovsdb.ByUUID(tableRouterPort, routerPort.ID))

		// The row has not arrived yet, so only its name tells which table it is in.
		case isRedirect || strings.HasPrefix(name, routerPortPrefix):
			n.For(driver.Owner(name), driver.StepToRouter).Add(ovsdb.Equals(tableRouterPort, "name", name))
		default:
			n.For(driver.Owner(name), driver.StepWorkload).Add(portNamed(name))
		}
	}
}

// needNorthboundPlacement requests the rows that placedHere reads if there are no Southbound bindings.
func (r *requester) needNorthboundPlacement(n driver.Needs) {
	// A subport names no host, so all subports of the cloud are needed.
	n.Require(ovsdb.NotEmpty(tablePort, "parent_name"))
	for _, host := range r.hosts {
		for _, port := range r.portsByHost.All(host) {
			r.needOwnParents(n, port, driver.StepWorkload)
		}
	}

	n.Require(ovsdb.IncludesPairs(tableRouterPort, "status", "hosting-chassis", r.chassis.ID))
	for _, port := range r.gatewaysByChassis.All(r.chassis.ID) {
		r.needRouterOfPort(n, port)
	}
	for _, router := range r.pinnedRoutersByChassis.All(r.chassis.ID) {
		r.needRouter(n, router)
	}
}

// needWhatMayMoveHere requests the rows for what OVN may bind to this chassis at any moment. It can then be
// exposed without waiting for the Northbound database.
func (r *requester) needWhatMayMoveHere(n driver.Needs) {
	r.needGateways(n, r.needStandbyGateways(n))

	for _, host := range r.hosts {
		// These ports may not be bound yet, and each may become the master of a virtual port.
		for _, port := range r.portsByHost.All(host) {
			r.needWorkload(n, port)
			r.needVirtualPortsOf(n, port)
		}
		for _, port := range r.portsByDestination.All(host) {
			r.needIncomingPort(n, port)
		}
	}
}

// needStandbyGateways requests the gateway ports for which this chassis is a candidate, and returns those that
// have arrived.
func (r *requester) needStandbyGateways(n driver.Needs) (gateways []*routerPort) {
	n.Keep(ovsdb.Equals(tableGatewayChassis, "chassis_name", r.chassis.ID))
	n.Keep(ovsdb.Equals(driver.TableHAChassis, "chassis_name", r.chassis.ID))
	groups, gatewayChassis := r.standby.ReferencesTo(n, r.chassis.ID)

	for _, group := range groups {
		n.Keep(ovsdb.EqualsUUID(tableRouterPort, "ha_chassis_group", group))
		gateways = append(gateways, r.gatewaysByCandidate.All(group)...)
	}
	for _, candidate := range gatewayChassis {
		port := r.gatewaysByCandidate.First(candidate)
		if port == nil {
			n.Keep(ovsdb.IncludesUUID(tableRouterPort, "gateway_chassis", candidate))
			continue
		}
		n.Keep(ovsdb.ByUUID(tableRouterPort, port.ID))
		gateways = append(gateways, port)
	}
	return gateways
}

// needVirtualPortsOf requests the virtual ports of which a port is a parent. OVSDB cannot match one name within
// virtual-parents, so they are selected by the parent's allowed address pairs.
func (r *requester) needVirtualPortsOf(n driver.Needs, parent *port) {
	for _, ip := range parent.AllowedAddressPairs() {
		r.addressPairs++
		if r.addressPairs <= maxAddressPairs {
			n.Keep(ovsdb.IncludesPairs(tablePort, "options", "virtual-ip", ip.String()))
		}
	}
	for _, virtual := range r.virtualsByParent.All(parent.Name) {
		r.needWorkload(n, r.needPort(n, virtual.Name))
	}
}

// needIncomingPort requests the rows for a port that is migrating to this chassis, and for its subports.
func (r *requester) needIncomingPort(n driver.Needs, port *port) {
	r.needWorkload(n, r.needPort(n, port.Name))
	n.Keep(ovsdb.Equals(tablePort, "parent_name", port.Name))
	for _, subport := range r.subportsByParent.All(port.Name) {
		r.needWorkload(n, subport)
	}
}

// needPort requires the switch port with a name, unless the name is empty. It returns the port, or nil if the
// driver does not have it.
func (r *requester) needPort(n driver.Needs, name string) *port {
	p := r.portsByName.First(name)
	if p == nil {
		if name != "" {
			n.Require(portNamed(name))
		}
		return nil
	}

	// A migrating port needs a clause of its own, since it is about to stop matching those on its host.
	namesThisHost := slices.Contains(r.hosts, p.RequestedChassis) || slices.Contains(r.hosts, p.NeutronHost)
	selectedByHost := namesThisHost && !p.Migrating
	n.KeepRow(portNamed(name), selectedByHost || r.wholeSwitches[p.switchName])
	return p
}

// needParents requires the parents of a subport or a virtual port. The port may be nil.
func (r *requester) needParents(n driver.Needs, p *port) {
	if p != nil {
		require := func(n driver.Needs, name string) *driver.Port { return r.needPort(n, name).shared() }
		driver.RequireParents(n, &p.Port, require)
	}
}

// needOwnParents requires the parents of a port for the port's own addresses, after the step that has found it.
func (r *requester) needOwnParents(n driver.Needs, p *port, foundAt driver.Step) {
	r.needParents(n.For(driver.Owner(p.Name), foundAt).Next(), p)
}

// needWorkload requests the parents of a workload, its floating IPs, and their routers.
func (r *requester) needWorkload(n driver.Needs, p *port) {
	if r.seenWorkloads[p] {
		return
	}
	r.seenWorkloads[p] = true

	r.needOwnParents(n, p, driver.StepWorkload)
	n.For(driver.Nobody, driver.StepToRouter).Add(ovsdb.Equals(tableNAT, "logical_port", p.Name))
	for _, fip := range r.fipsByPort.All(p.Name) {
		r.needRouterOfNAT(n, fip)
		link := n.For(driver.Owner(fip.Name), driver.StepLink)
		driver.RequireRow(link, tableRouterPort, r.routerPorts, fip.gatewayPort)
		n.Depend(&fip.Row, driver.Owner(p.Name))
	}
}

// needRouterOfPort requests the router that lists a router port.
func (r *requester) needRouterOfPort(n driver.Needs, port *routerPort) {
	if router := r.routerOf(port); router != nil {
		r.needRouter(n, router)
		n.Depend(&port.Row, driver.Owner(router.ID))
	} else {
		n = n.For(driver.Owner(port.Name), driver.StepToRouter)
		n.Next().Add(ovsdb.IncludesUUID(tableRouter, "ports", port.ID))
	}
}

// needRouterOfNAT requests the router that lists a NAT row.
func (r *requester) needRouterOfNAT(n driver.Needs, fip *nat) {
	if router := r.routerOfNAT(fip); router != nil {
		r.needRouter(n, router)
		n.Depend(&fip.Row, driver.Owner(router.ID))
	} else {
		n.For(driver.Nobody, driver.StepToRouter).Next().Add(ovsdb.IncludesUUID(tableRouter, "nat", fip.ID))
	}
}

// needRouter keeps a router, and requires both sides of each of its links to a switch.
func (r *requester) needRouter(n driver.Needs, router *router) {
	if r.seenRouters[router] {
		return
	}
	r.seenRouters[router] = true

	n = n.For(driver.Owner(router.ID), driver.StepLink)
	n.Keep(ovsdb.ByUUID(tableRouter, router.ID))
	for _, id := range r.portsOfRouter.Members(router.ID) {
		port := driver.RequireRow(n, tableRouterPort, r.routerPorts, id)
		if port != nil {
			r.needPort(n.Next(), port.switchPortName())
		}
	}
}

// needGateways requests the routers of some gateways, with their tenant ports, load balancers and NAT rows.
func (r *requester) needGateways(n driver.Needs, ports []*routerPort) {
	for _, port := range ports {
		r.needRouterOfPort(n, port)
	}
	routers := r.exposeGateways(ports)

	if r.policy.Tenants != intent.TenantsNone {
		for _, router := range routers {
			r.exposeTenantSubnets(router)
		}
		if !r.policy.AdvertiseSubnets {
			r.needTenantPorts(n)
		}
	}

	for _, router := range routers {
		r.needLoadBalancers(n, router)
		r.needNATRows(n, router)
		r.needFIPTargets(n, router)
		snatRules := snatRulesOf(router)
		for _, iface := range r.interfacesOf(router.router) {
			n.Depend(iface.Row, driver.Owner(router.ID))
			n.Depend(iface.Row, snatRules)
		}
	}
}

// needTenantPorts requests all ports of the switches with an exposed tenant subnet.
func (r *requester) needTenantPorts(n driver.Needs) {
	switches := slices.DeleteFunc(r.out.TenantSwitches(), func(name string) bool { return r.wholeSwitches[name] })
	for _, name := range switches {
		n.For(driver.Owner(intent.NetworkOfSwitch(name)), driver.StepBehindRouter).Add(portsOfSwitch(name))
		r.wholeSwitches[name] = true
	}

	// The parents come second, so that a parent on any of those switches gets no clause of its own.
	for _, name := range switches {
		for _, port := range r.workloadsBySwitch.All(name) {
			r.needOwnParents(n, port, driver.StepTarget)
		}
	}
}

// needLoadBalancers requests a router's load balancers and the ports of their VIPs. It has to take the whole
// table, since a row lists its routers in one string, and OVSDB cannot match part of a string.
func (r *requester) needLoadBalancers(n driver.Needs, router *localRouter) {
	n.For(driver.Nobody, driver.StepBehindRouter).Add(ovsdb.All(tableLoadBalancer))
	for _, lb := range r.loadBalancersByRouter.All(routerID(router.Name)) {
		r.needPort(n.For(driver.Owner(lb.Name), driver.StepTarget), lb.vipPort)
		n.Depend(&lb.Row, driver.Owner(router.ID))
	}
}

// snatRulesOf returns the owner of the NAT rows that a router's tenant subnets wait for.
func snatRulesOf(router *localRouter) driver.Owner { return driver.Owner("SNAT of " + router.ID) }

// needNATRows requests all NAT rows that a router lists.
func (r *requester) needNATRows(n driver.Needs, router *localRouter) {
	n = n.For(snatRulesOf(router), driver.StepBehindRouter)
	for _, id := range r.nats.ofRouter.Members(router.ID) {
		clause := ovsdb.ByUUID(tableNAT, id)
		switch {
		case r.nats.Get(id) != nil:
			n.Keep(clause)
		case r.policy.RequireNoSNAT:
			n.Require(clause) // The row may be an SNAT rule, which would hide a subnet.
		default:
			n.Add(clause)
		}
	}
}

// needFIPTargets requires the ports that a router's centralised floating IPs lead to.
func (r *requester) needFIPTargets(n driver.Needs, router *localRouter) {
	awaitedPorts := r.awaitedTenantPorts(n, router)
	servedVIPs := r.exposeLoadBalancers(router)
	for _, fip := range r.nats.atGateway(router.router, servedVIPs) {
		n.Depend(&fip.Row, driver.Owner(router.ID))
		owner := driver.Owner(fip.Name)
		missing := fip.targetPort != "" && r.portsByName.First(fip.targetPort) == nil
		if missing && len(awaitedPorts) > 0 {
			// The port will probably arrive with the rest of its switch, which saves a clause of its own.
			n.For(owner, driver.StepBehindRouter).Require(awaitedPorts[0])
			continue
		}
		target := n.For(owner, driver.StepTarget)
		r.needParents(target.Next(), r.needPort(target, fip.targetPort))
	}
}

// awaitedTenantPorts returns the clauses for all ports of a router's switches, if none of them is answered yet.
// So only a router that is new on this chassis has any.
func (r *requester) awaitedTenantPorts(n driver.Needs, router *localRouter) (awaited []ovsdb.Clause) {
	for _, iface := range r.interfacesOf(router.router) {
		if !r.wholeSwitches[iface.SwitchKey] {
			continue
		}
		clause := portsOfSwitch(iface.SwitchKey)
		if answered := n.Keep(clause); answered {
			return nil
		}
		awaited = append(awaited, clause)
	}
	return awaited
}
