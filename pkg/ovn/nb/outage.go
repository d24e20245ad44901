package nb

import (
	"slices"
	"time"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file finds which ports are on this chassis while the Southbound bindings are out of date.
//
// For each port, the database that spoke last is believed. A port stays as the last bindings had it, so the
// loss alone changes nothing, even where the two databases disagree. Once the Northbound rows say something
// new about where the port is, they decide as they do without any bindings.
//
// A row that arrives for the first time is news only of a port that was not bound here. That of a bound port
// may just have been slower than the binding.

// placedDuringOutage is placedHere for bindings that were lost.
func (d *decider) placedDuringOutage(bound *intent.Bindings) (workloads []*port, gateways []*routerPort) {
	workloads, gateways = d.boundHere(bound.Ports)
	return d.updateWorkloads(workloads, bound.LostAt), d.updateGateways(gateways, bound.LostAt)
}

// updateWorkloads applies to the workloads that were bound here what has changed since some time.
func (d *decider) updateWorkloads(bound []*port, since time.Time) (workloads []*port) {
	here := make(map[string]bool, len(bound))
	for _, port := range bound {
		if !d.workloadMoved(port, since) || d.stillMigrating(port) {
			workloads = append(workloads, port)
			here[port.Name] = true
		}
	}

	// A subport follows its parent in this list, so the parent has been decided by then.
	for _, port := range d.workloadsByNorthbound() {
		parentIsHere := port.Parent == "" || here[port.Parent]
		isNews := port.PlacedAfter(since) || d.rules.VMPort(&port.Port).PlacedAfter(since)
		if !here[port.Name] && parentIsHere && isNews {
			workloads = append(workloads, port)
			here[port.Name] = true
		}
	}
	return workloads
}

// workloadMoved reports whether the Northbound rows have moved a bound workload since some time. A
// subport moves with its parent, and a virtual port cannot stay when its master has left.
func (d *decider) workloadMoved(p *port, since time.Time) bool {
	if d.movedAfter(&p.Port, since) {
		return true
	}
	if p.Virtual == nil || p.Virtual.Master == "" {
		return false
	}
	master := d.rules.PortNamed(p.Virtual.Master)
	return master != nil && d.movedAfter(master, since) && !d.runsOn(master.Name, d.hostNames())
}

// movedAfter reports whether the placement of a port, or of its trunk's parent, has changed since some time.
func (d *decider) movedAfter(p *driver.Port, since time.Time) bool {
	return p.MovedAfter(since) || d.rules.VMPort(p).MovedAfter(since)
}

// stillMigrating reports whether a bound workload is still in the migration that its binding shows. The
// Northbound rows cannot tell how far a migration has come, so the binding stands until it has ended.
func (d *decider) stillMigrating(p *port) bool {
	vmPort := d.rules.VMPort(&p.Port)
	if p.Move == intent.Staying || !vmPort.Migrating {
		return false
	}
	thisEnd := vmPort.RequestedChassis
	if p.Move.Incoming() {
		thisEnd = vmPort.DestinationChassis
	}
	return slices.Contains(d.hostNames(), thisEnd)
}

// updateGateways is like updateWorkloads, for gateways.
func (d *decider) updateGateways(bound []*routerPort, since time.Time) []*routerPort {
	gateways := slices.DeleteFunc(bound, func(port *routerPort) bool {
		// A router that has moved away is no longer requested.
		r := d.routerOf(port)
		return r == nil || port.MovedAfter(since) || placesGateway(r, port) && r.MovedAfter(since)
	})
	for _, port := range d.gatewaysByNorthbound() {
		r := d.routerOf(port)
		if port.PlacedAfter(since) || r != nil && placesGateway(r, port) && r.PlacedAfter(since) {
			gateways = append(gateways, port)
		}
	}
	slices.SortFunc(gateways, compareRouterPorts)
	return slices.Compact(gateways)
}

// placesGateway reports whether it is a router's row, and not that of its gateway, which says where that is.
func placesGateway(r *router, gateway *routerPort) bool { return r.pinned() || !gateway.scheduled() }

// Placement implements driver.Placed.
func (p *port) Placement() driver.Placement {
	return driver.Placement{Host: p.host(), Destination: p.DestinationChassis, Parent: p.Parent, Active: p.Up}
}

// Placement implements driver.Placed.
func (p *routerPort) Placement() driver.Placement {
	return driver.Placement{Host: p.hostingChassis, Active: p.scheduled()}
}

// Placement implements driver.Placed.
func (r *router) Placement() driver.Placement { return driver.Placement{Host: r.pinnedTo} }

// Inherit implements driver.Heir. A row that a new download brings unchanged is no news.
func (t *tables) Inherit(replaced driver.Tables) {
	old := replaced.(*tables)
	inheritDates(t.ports, old.ports)
	inheritDates(t.routerPorts, old.routerPorts)
	inheritDates(t.routers, old.routers)
}

func inheritDates[R driver.Placed](table, replaced *driver.Table[R]) {
	for row := range table.Scan() {
		driver.Dated(row, replaced)
	}
}
