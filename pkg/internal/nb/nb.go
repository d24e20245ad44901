// Package nb is nb_ovn_bgp_driver: it finds what a chassis should expose in the
// OVN Northbound database.
package nb

import (
	"ovn-bgp-agent/pkg/internal/driver"
	"ovn-bgp-agent/pkg/internal/ovsdb"
)

// New returns the driver, with nothing loaded.
func New() driver.Driver { return driver.New(database(), newView) }

type view struct {
	globals     *driver.Table[*global]
	switches    *driver.Table[*driver.Row]
	ports       *driver.Table[*port]
	routers     *driver.Table[*driver.Row]
	routerPorts *driver.Table[*routerPort]
	nats        *driver.Table[*nat]
	balancers   *driver.Table[*balancer]

	portsOfSwitch, portsOfRouter, natsOfRouter *driver.Links

	globalsByTable     *driver.Index[*global]
	portsByName        *driver.Index[*port]
	portsByHost        *driver.Index[*port]
	workloadsByNetwork *driver.Index[*port]
	localnetsByPhysnet *driver.Index[*port]
	interfacesByRouter *driver.Index[*port]
	gatewaysByChassis  *driver.Index[*routerPort]
	fipsByPort         *driver.Index[*nat]
	balancersByRouter  *driver.Index[*balancer]
}

func newView(w *driver.Watch) driver.View {
	v := &view{
		globals:       driver.NewTable[*global](w),
		switches:      driver.NewTable[*driver.Row](w),
		ports:         driver.NewTable[*port](w),
		routers:       driver.NewTable[*driver.Row](w),
		routerPorts:   driver.NewTable[*routerPort](w),
		nats:          driver.NewTable[*nat](w),
		balancers:     driver.NewTable[*balancer](w),
		portsOfSwitch: driver.NewLinks(w),
		portsOfRouter: driver.NewLinks(w),
		natsOfRouter:  driver.NewLinks(w),
	}
	v.globalsByTable = v.globals.Index(func(g *global) string { return g.Table })
	v.portsByName = v.ports.Index(func(p *port) string { return p.Name })
	v.portsByHost = v.ports.MultiIndex(func(p *port) []string { return p.hosts })
	v.workloadsByNetwork = v.ports.Index(func(p *port) string {
		if !p.workload() {
			return ""
		}
		return p.network
	})
	v.localnetsByPhysnet = v.ports.Index(func(p *port) string { return p.physnet })
	v.interfacesByRouter = v.ports.Index(func(p *port) string { return ovsdb.Value(p.attachment).router })
	v.gatewaysByChassis = v.routerPorts.Index(func(p *routerPort) string { return p.chassis })
	v.fipsByPort = v.nats.Index(func(n *nat) string { return n.port })
	v.balancersByRouter = v.balancers.MultiIndex(func(b *balancer) []string { return b.routers })
	return v
}

func (v *view) Add(c ovsdb.Change) {
	switch r := c.Row.(type) {
	case *globalRow:
		v.globals.Put(parseGlobal(r), c.Deleted)
	case *switchRow:
		v.switches.Put(parseNamed(tableSwitch, r.UUID, r.Name), c.Deleted)
		v.portsOfSwitch.Put(r.UUID, r.Ports, c.Deleted)
	case *portRow:
		v.ports.Put(parsePort(r), c.Deleted)
	case *routerRow:
		v.routers.Put(parseNamed(tableRouter, r.UUID, r.Name), c.Deleted)
		v.portsOfRouter.Put(r.UUID, r.Ports, c.Deleted)
		v.natsOfRouter.Put(r.UUID, r.NAT, c.Deleted)
	case *routerPortRow:
		v.routerPorts.Put(parseRouterPort(r), c.Deleted)
	case *natRow:
		v.nats.Put(parseNAT(r), c.Deleted)
	case *balancerRow:
		v.balancers.Put(parseBalancer(r), c.Deleted)
	}
}

func (v *view) Empty() bool { return v.switches.Empty() }
