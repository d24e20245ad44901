package sb

import (
	"cmp"
	"strings"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// topology holds the rows that all Southbound drivers read: the chassis, the switches and routers, and the ports
// that link them.
type topology struct {
	chassis   *driver.Table[*chassis]
	datapaths *driver.Table[*driver.Row]
	bindings  *driver.Table[*binding]
	// dropFlows holds the logical flows that mark a port as disabled. The Name of each is its port.
	dropFlows *driver.Table[*driver.Row]
	// routerFlows holds the flows that route or translate packets. The Name of each is its flowKey.
	routerFlows *driver.Table[*driver.Row]

	chassisByName      *driver.Index[*chassis]
	bindingsByName     *driver.Index[*binding]
	interfacesByRouter *driver.Index[*binding]
	dropFlowsByPort    *driver.Index[*driver.Row]
	routerFlowsByKey   *driver.Index[*driver.Row]
}

func newTopology(tracker *driver.Tracker) topology {
	t := topology{
		chassis:     driver.NewTable[*chassis](tracker),
		datapaths:   driver.NewTable[*driver.Row](tracker),
		bindings:    driver.NewTable[*binding](tracker),
		dropFlows:   driver.NewTable[*driver.Row](tracker),
		routerFlows: driver.NewTable[*driver.Row](tracker),
	}
	t.chassisByName = t.chassis.Index(func(c *chassis) string { return c.Name })
	t.bindingsByName = t.bindings.Index(func(b *binding) string { return b.Name })
	t.interfacesByRouter = t.indexByDatapath(kindInterface)
	t.dropFlowsByPort = t.dropFlows.Index(func(r *driver.Row) string { return r.Name })
	t.routerFlowsByKey = t.routerFlows.Index(func(r *driver.Row) string { return r.Name })
	return t
}

// indexKind adds an index that holds only the bindings of one kind.
func (t *topology) indexKind(kind bindingKind, keyOf func(*binding) string) *driver.Index[*binding] {
	return t.bindings.Index(func(b *binding) string {
		if b.kind != kind {
			return ""
		}
		return keyOf(b)
	})
}

func (t *topology) indexByDatapath(kind bindingKind) *driver.Index[*binding] {
	return t.indexKind(kind, func(b *binding) string { return b.datapath })
}

func (t *topology) indexByChassis(kind bindingKind) *driver.Index[*binding] {
	return t.indexKind(kind, func(b *binding) string { return b.chassis })
}

// addShared stores or deletes a row of the tables that all drivers treat alike. Each stores its bindings itself.
func (t *topology) addShared(c ovsdb.Change) {
	switch r := c.Row.(type) {
	case *chassisRow:
		t.chassis.Put(parseChassis(r), c.Deleted)
	case *datapathRow:
		t.datapaths.Put(parseDatapath(r), c.Deleted)
	case *flowRow:
		flow, disablesPort := parseDropFlow(r)
		t.dropFlows.Put(flow, c.Deleted || !disablesPort)
		t.putRouterFlow(r, c.Deleted)
	}
}

// Empty implements driver.Tables.
func (t *topology) Empty() bool { return t.datapaths.Empty() }

// isDisabled reports whether the switch port with a name is administratively down.
func (t *topology) isDisabled(port string) bool { return t.dropFlowsByPort.First(port) != nil }

// portRules returns the shared rules for ports, reading from these tables.
func (t *topology) portRules() driver.PortRules {
	return driver.PortRules{
		PortNamed:  func(name string) *driver.Port { return t.bindingsByName.First(name).shared() },
		IsDisabled: func(p *driver.Port) bool { return t.isDisabled(p.Name) },
	}
}

// routerResource returns the Neutron router of a datapath, or zero if the datapath is none.
func (t *topology) routerResource(datapath string) intent.Resource {
	return ovsdb.Value(t.datapaths.Get(datapath)).Neutron
}

// networkOf returns the Neutron network of a datapath. If the datapath's row is missing, its UUID stands in, so
// that two networks are never taken for one.
func (t *topology) networkOf(datapath string) intent.NeutronNetwork {
	name := ovsdb.Value(t.datapaths.Get(datapath)).Name
	return intent.NetworkOfSwitch(cmp.Or(name, datapath))
}

// addRouters tells the Builder about the routers of the gateways that are active on this chassis.
func (t *topology) addRouters(b *driver.Builder, gateways []*binding) {
	for _, gateway := range gateways {
		name, isRedirect := strings.CutPrefix(gateway.Name, redirectPrefix)
		b.AddRouter(intent.Router{Neutron: t.routerResource(gateway.datapath), GatewayPort: name, Pinned: !isRedirect})
	}
}

// switchSideOf returns the port that a gateway has on its external network's switch, or nil.
func (t *topology) switchSideOf(gateway *binding) *binding {
	return t.bindingsByName.First(gateway.switchSideName())
}

// link is a router's interface, with the bindings at both of its ends.
type link struct {
	routerSide *binding
	// switchSide is nil if the driver does not have that row.
	switchSide *binding
}

// linksOf lists the interfaces of the router with a datapath, sorted by name.
func (t *topology) linksOf(router string) []link {
	var links []link
	for _, port := range t.interfacesByRouter.All(router) {
		if port.patch.peer == "" {
			continue
		}
		// An older ovn-northd does not set chassis-redirect-port on the router's side of a gateway, which
		// then looks like an interface. Its chassisredirect port gives it away.
		isGateway := t.bindingsByName.First(redirectPrefix+port.Name) != nil
		if !isGateway {
			links = append(links, link{routerSide: port, switchSide: t.bindingsByName.First(port.patch.peer)})
		}
	}
	return links
}

// skipSubnets records why none of the subnets of a link is exposed.
func skipSubnets(b *driver.Builder, l link, why string) {
	for _, e := range l.routerSide.Endpoints {
		b.Skip(e.CIDR.Masked(), l.routerSide.Origin(why))
	}
}
