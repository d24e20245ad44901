// Package nb implements nb_ovn_bgp_driver, which finds what a chassis should expose in the OVN Northbound
// database. Package driver describes the steps that all drivers share.
//
// These references lead from a chassis to its addresses:
//
//	chassis → Logical_Switch_Port (a workload) → its addresses, if its switch is a provider network
//	                                           → NAT (its distributed floating IPs)
//	chassis → Logical_Router_Port (a gateway)  → its addresses
//	                                           → Logical_Router → NAT (centralised floating IPs)
//	                                                            → Load_Balancer (VIPs, port forwardings)
//	                                                            → interfaces → tenant subnets → workloads
//
// placement.go takes the first step, and decide.go is the place to start reading. needs.go follows the same
// references to request the rows, so a new look-up in Decide must have its counterpart there.
package nb

import (
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovsdb"
)

// New returns nb_ovn_bgp_driver, with no rows loaded yet.
func New() driver.Driver {
	return driver.New(database(), func(tracker *driver.Tracker) driver.Tables { return newTables(tracker) })
}

// tables holds the parsed rows of the Northbound database, and implements driver.Tables.
type tables struct {
	switches      *driver.Table[*driver.Row]
	ports         *driver.Table[*port]
	routers       *driver.Table[*router]
	routerPorts   *driver.Table[*routerPort]
	nats          *natTable
	loadBalancers *driver.Table[*loadBalancer]
	standby       *driver.Standby

	// localnetSwitches tells which switch each localnet port is on. The ID of a row is the UUID of the
	// port, and its Name is the UUID of the switch.
	localnetSwitches *driver.Table[*driver.Row]
	// portsOfRouter holds Logical_Router.ports.
	portsOfRouter *driver.References

	portsByName        *driver.Index[*port]
	portsByHost        *driver.Index[*port]
	portsByDestination *driver.Index[*port]
	subportsByParent   *driver.Index[*port]
	virtualsByParent   *driver.Index[*port]
	workloadsBySwitch  *driver.Index[*port]
	localnetsByPhysnet *driver.Index[*port]
	// localnets holds all localnet ports under the key driver.AllRows.
	localnets *driver.Index[*port]
	subnets   *driver.SubnetIndex

	pinnedRoutersByChassis *driver.Index[*router]
	routerPortsByName      *driver.Index[*routerPort]
	gatewaysByChassis      *driver.Index[*routerPort]
	gatewaysByCandidate    *driver.Index[*routerPort]
	fipsByPort             *driver.Index[*nat]
	loadBalancersByRouter  *driver.Index[*loadBalancer]
}

func newTables(tracker *driver.Tracker) *tables {
	t := &tables{
		switches:         driver.NewTable[*driver.Row](tracker),
		ports:            driver.NewTable[*port](tracker),
		routers:          driver.NewTable[*router](tracker),
		routerPorts:      driver.NewTable[*routerPort](tracker),
		nats:             newNATTable(tracker),
		loadBalancers:    driver.NewTable[*loadBalancer](tracker),
		standby:          driver.NewStandby(tracker),
		localnetSwitches: driver.NewTable[*driver.Row](tracker),
		portsOfRouter:    driver.NewReferences(tracker),
	}
	t.indexPorts()
	t.indexRouters()
	return t
}

func (t *tables) indexPorts() {
	t.portsByName = t.ports.Index(func(p *port) string { return p.Name })
	t.portsByHost = t.ports.Index((*port).host)
	t.portsByDestination = t.ports.Index(func(p *port) string { return p.DestinationChassis })
	t.subportsByParent = t.ports.Index(func(p *port) string { return p.Parent })
	t.virtualsByParent = t.ports.MultiIndex(func(p *port) []string { return ovsdb.Value(p.Virtual).Parents })
	t.workloadsBySwitch = t.ports.Index(func(p *port) string {
		if !p.Workload {
			return ""
		}
		return p.switchName
	})

	t.localnetsByPhysnet = t.ports.Index(func(p *port) string { return string(ovsdb.Value(p.localnet).Physnet) })
	t.localnets = t.ports.Index(func(p *port) string {
		if p.localnet == nil {
			return ""
		}
		return driver.AllRows
	})
	t.subnets = t.ports.SubnetIndex(func(p *port) (string, *driver.Port) { return p.switchName, &p.Port })
}

func (t *tables) indexRouters() {
	t.pinnedRoutersByChassis = t.routers.Index(func(r *router) string { return r.pinnedTo })
	t.routerPortsByName = t.routerPorts.Index(func(p *routerPort) string { return p.Name })
	t.gatewaysByChassis = t.routerPorts.Index(func(p *routerPort) string { return p.hostingChassis })
	t.gatewaysByCandidate = t.routerPorts.MultiIndex(func(p *routerPort) []string { return p.candidates })
	t.fipsByPort = t.nats.Index(func(n *nat) string { return n.logicalPort })
	t.loadBalancersByRouter = t.loadBalancers.MultiIndex(func(lb *loadBalancer) []string { return lb.routerIDs })
}

// Add implements driver.Tables.
func (t *tables) Add(c ovsdb.Change) {
	switch r := c.Row.(type) {
	case *switchRow:
		t.switches.Put(parseSwitch(r), c.Deleted)
	case *ovsdb.Referrer:
		t.localnetSwitches.Put(&driver.Row{ID: r.UUID, Name: r.Owner}, c.Deleted)
	case *portRow:
		t.ports.Put(driver.Dated(parsePort(r), t.ports), c.Deleted)
	case *routerRow:
		t.routers.Put(driver.Dated(parseRouter(r), t.routers), c.Deleted)
		t.portsOfRouter.Put(r.UUID, r.Ports, c.Deleted)
		t.nats.ofRouter.Put(r.UUID, r.NAT, c.Deleted)
	case *routerPortRow:
		t.routerPorts.Put(driver.Dated(parseRouterPort(r), t.routerPorts), c.Deleted)
	case *natRow:
		t.nats.put(parseNAT(r), c.Deleted)
	case *loadBalancerRow:
		t.loadBalancers.Put(parseLoadBalancer(r), c.Deleted)
	case *gatewayChassisRow:
		t.standby.PutCandidate(tableGatewayChassis, r.UUID, r.Chassis, c.Deleted)
	case *haChassisRow:
		t.standby.PutCandidate(driver.TableHAChassis, r.UUID, r.Chassis, c.Deleted)
	case *driver.HAGroupRow:
		t.standby.PutGroup(r, c.Deleted)
	}
}

// Empty implements driver.Tables.
func (t *tables) Empty() bool { return t.switches.Empty() }

// portRules returns the shared rules for ports, reading from these tables.
func (t *tables) portRules() driver.PortRules {
	return driver.PortRules{
		PortNamed:  func(name string) *driver.Port { return t.portsByName.First(name).shared() },
		IsDisabled: func(p *driver.Port) bool { return p.Disabled },
	}
}

// switchUUIDOf returns the UUID of a localnet port's switch, or "" if that is not known yet.
func (t *tables) switchUUIDOf(localnet *port) string {
	return ovsdb.Value(t.localnetSwitches.Get(localnet.ID)).Name
}

// switchOf returns the switch of a localnet port, or nil.
func (t *tables) switchOf(localnet *port) *driver.Row {
	return t.switches.Get(t.switchUUIDOf(localnet))
}

// routerOf returns the router that lists a port, or nil.
func (t *tables) routerOf(port *routerPort) *router {
	return t.routers.Get(t.portsOfRouter.Owner(port.ID))
}

// portsOf returns those ports of a router whose rows have arrived, in a new slice.
func (t *tables) portsOf(r *router) (ports []*routerPort) {
	for _, id := range t.portsOfRouter.Members(r.ID) {
		if port := t.routerPorts.Get(id); port != nil {
			ports = append(ports, port)
		}
	}
	return ports
}
