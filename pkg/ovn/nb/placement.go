package nb

import (
	"slices"
	"strings"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file finds which ports are on this chassis: the workloads, whose addresses guests use, and the
// gateway ports of routers. A pinned router runs wholly on the chassis that its options:chassis names.
// Any other router is distributed.

// redirectPrefix turns the name of a distributed router's gateway port into the name of the Southbound
// chassisredirect port, which the gateway's active chassis claims.
const redirectPrefix = "cr-"

// placedHere returns the workloads and the gateways that are on this chassis.
//
// Only the Southbound bindings say for certain where OVN serves a port. If they cannot be read, the
// Northbound rows come close: they say where Neutron wants a port to be, or has last seen it.
func (d *decider) placedHere() (workloads []*port, gateways []*routerPort) {
	bound := d.chassis.Bound
	switch {
	case bound == nil:
		return d.workloadsByNorthbound(), d.gatewaysByNorthbound()
	case !bound.LostAt.IsZero():
		return d.placedDuringOutage(bound)
	}
	return d.boundHere(bound.Ports)
}

// hostNames returns the names by which a port may refer to this chassis. Like OVN, it accepts both the
// chassis's name and its host name.
func (d *decider) hostNames() []string {
	return driver.SortedSet([]string{d.chassis.ID, d.chassis.Hostname})
}

// boundHere returns the Northbound rows of the workloads and gateways among some Southbound bindings.
func (d *decider) boundHere(bindings []intent.Binding) (workloads []*port, gateways []*routerPort) {
	workloads = make([]*port, 0, len(bindings))
	for _, binding := range bindings {
		port := d.portsByName.First(binding.Port)
		if port == nil {
			if gateway := d.gatewayOfBinding(binding.Port); gateway != nil {
				gateways = append(gateways, gateway)
			}
			continue
		}
		if !port.Workload {
			continue
		}

		if port.Parent != "" && binding.Move != intent.Staying {
			binding.Move = driver.MoveOfSubport(binding.Move, moveOf(bindings, port.Parent))
		}
		workloads = append(workloads, port.withBinding(binding))
	}
	return workloads, gateways
}

// gatewayOfBinding returns the gateway that the binding with a name stands for, or nil. The gateway of a
// distributed router is bound by its chassisredirect port. All ports of a pinned router are bound under
// their own names, so there only Neutron's mark tells the gateway from the interfaces.
func (d *decider) gatewayOfBinding(bindingName string) *routerPort {
	name, isRedirect := strings.CutPrefix(bindingName, redirectPrefix)
	port := d.routerPortsByName.First(name)
	if port != nil && (isRedirect || port.isGateway) {
		return port
	}
	return nil
}

// moveOf returns the Move of the port with a name. The bindings must be sorted by name.
func moveOf(bindings []intent.Binding, port string) intent.Move {
	compare := func(b intent.Binding, port string) int { return strings.Compare(b.Port, port) }
	i, found := slices.BinarySearchFunc(bindings, port, compare)
	if !found {
		return intent.Staying
	}
	return bindings[i].Move
}

// withBinding returns the port with the state from its Southbound binding, which is ahead of the Northbound
// row. A stored row must not be modified, so the result is a copy if anything differs.
func (p *port) withBinding(b intent.Binding) *port {
	if p.Virtual == nil && p.Up == b.Up && b.Move == intent.Staying {
		return p
	}

	bound := *p
	bound.Up = b.Up
	bound.Move = b.Move
	if p.Virtual != nil {
		bound.Up = true // A virtual port is bound only once its master has announced the address.
		bound.Virtual = new(*p.Virtual)
		bound.Virtual.Master = b.VirtualParent
	}
	return &bound
}

// workloadsByNorthbound returns the workloads that the Northbound rows place on this chassis, with their
// subports.
func (d *decider) workloadsByNorthbound() (workloads []*port) {
	hosts := d.hostNames()
	for _, host := range hosts {
		for _, port := range d.portsByHost.All(host) {
			if port.Virtual == nil {
				workloads = append(workloads, port)
				workloads = append(workloads, d.subportsByParent.All(port.Name)...)
			} else if local := d.withLocalParents(port, hosts); local != nil {
				workloads = append(workloads, local)
			}
		}
	}
	return workloads
}

// withLocalParents returns a copy of a virtual port that has only the parents that run on this chassis. It
// returns nil if the port has parents and none runs here, since Neutron's host is then out of date.
func (d *decider) withLocalParents(virtual *port, hosts []string) *port {
	parents := slices.Clone(virtual.Virtual.Parents)
	parents = slices.DeleteFunc(parents, func(name string) bool { return !d.runsOn(name, hosts) })
	if len(parents) == 0 && len(virtual.Virtual.Parents) > 0 {
		const why = "Neutron places it on this host, but none of its parents is up here"
		d.out.SkipAddresses(virtual.Addresses(), virtual.Origin(why))
		return nil
	}

	local := *virtual
	local.Virtual = &driver.Virtual{IP: virtual.Virtual.IP, Parents: parents}
	return &local
}

// runsOn reports whether the port with a name is placed on one of some hosts, and is up or migrating.
func (d *decider) runsOn(name string, hosts []string) bool {
	port := d.rules.PortNamed(name)
	if port == nil {
		return false
	}
	vmPort := d.portsByName.First(d.rules.VMPort(port).Name)
	running := port.Up || vmPort.Migrating
	return running && slices.Contains(hosts, vmPort.host())
}

// gatewaysByNorthbound returns the gateways that the Northbound rows place on this chassis. For routers, OVN
// accepts only the chassis's name, and not its host name.
func (d *decider) gatewaysByNorthbound() (gateways []*routerPort) {
	for _, port := range d.gatewaysByChassis.All(d.chassis.ID) {
		// The port's hosting-chassis is stale if the port is no longer scheduled, or its router is now pinned.
		r := d.routerOf(port)
		if port.scheduled() && r != nil && !r.pinned() {
			gateways = append(gateways, port)
		}
	}
	for _, r := range d.pinnedRoutersByChassis.All(d.chassis.ID) {
		for _, port := range d.portsOf(r) {
			if port.isGateway {
				gateways = append(gateways, port)
			}
		}
	}
	slices.SortFunc(gateways, compareRouterPorts)
	return gateways
}
