// Package nb is nb_ovn_bgp_driver: it finds what a chassis should expose in the
// OVN Northbound database.
package nb

import (
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovsdb"
)

// New returns the driver, with nothing loaded.
func New() driver.Driver { return driver.New(database(), newView) }

type view struct {
	switches    *driver.Table[*driver.Row]
	ports       *driver.Table[*port]
	routers     *driver.Table[*router]
	routerPorts *driver.Table[*routerPort]
	nats        *natTable
	balancers   *driver.Table[*balancer]

	// owners has the UUID of each localnet port's switch, as the name of a row.
	owners  *driver.Table[*driver.Row]
	standby *driver.Standby

	portsOfRouter *driver.Links

	portsByName        *driver.Index[*port]
	portsByHost        *driver.Index[*port]
	portsByDestination *driver.Index[*port]
	virtualsByParent   *driver.Index[*port]
	portsByParent      *driver.Index[*port]
	workloadsByNetwork *driver.Index[*port]
	localnetsByPhysnet *driver.Index[*port]
	// localnets has them all, under the key tablePort.
	localnets           *driver.Index[*port]
	subnets             *driver.Census
	routersByChassis    *driver.Index[*router]
	routerPortsByName   *driver.Index[*routerPort]
	gatewaysByChassis   *driver.Index[*routerPort]
	gatewaysByScheduler *driver.Index[*routerPort]
	fipsByPort          *driver.Index[*nat]
	balancersByRouter   *driver.Index[*balancer]
}

func newView(w *driver.Watch) driver.View {
	v := &view{
		switches:      driver.NewTable[*driver.Row](w),
		ports:         driver.NewTable[*port](w),
		routers:       driver.NewTable[*router](w),
		routerPorts:   driver.NewTable[*routerPort](w),
		nats:          newNATTable(w),
		balancers:     driver.NewTable[*balancer](w),
		owners:        driver.NewTable[*driver.Row](w),
		standby:       driver.NewStandby(w),
		portsOfRouter: driver.NewLinks(w),
	}
	v.portsByName = v.ports.Index(func(p *port) string { return p.Name })
	v.portsByHost = v.ports.Index((*port).host)
	v.portsByDestination = v.ports.Index(func(p *port) string { return p.Destination })
	v.virtualsByParent = v.ports.MultiIndex(func(p *port) []string { return ovsdb.Value(p.Virtual).Parents })
	v.portsByParent = v.ports.Index(func(p *port) string { return p.Parent })
	v.workloadsByNetwork = v.ports.Index(func(p *port) string {
		if !p.Workload {
			return ""
		}
		return p.network
	})
	v.localnetsByPhysnet = v.ports.Index(func(p *port) string { return string(ovsdb.Value(p.localnet).Physnet) })
	v.localnets = v.ports.Index(func(p *port) string {
		if p.localnet == nil {
			return ""
		}
		return tablePort
	})
	v.subnets = v.ports.Census(func(p *port) (string, *driver.Port) { return p.network, &p.Port })
	v.routersByChassis = v.routers.Index(func(r *router) string { return r.pinned })
	v.routerPortsByName = v.routerPorts.Index(func(p *routerPort) string { return p.Name })
	v.gatewaysByChassis = v.routerPorts.Index(func(p *routerPort) string { return p.chassis })
	v.gatewaysByScheduler = v.routerPorts.MultiIndex(func(p *routerPort) []string { return p.schedulers })
	v.fipsByPort = v.nats.Index(func(n *nat) string { return n.port })
	v.balancersByRouter = v.balancers.MultiIndex(func(b *balancer) []string { return b.routers })
	return v
}

func (v *view) Add(c ovsdb.Change) {
	switch r := c.Row.(type) {
	case *switchRow:
		v.switches.Put(parseSwitch(r), c.Deleted)
	case *ovsdb.Referrer:
		v.owners.Put(&driver.Row{ID: r.UUID, Name: r.Owner}, c.Deleted)
	case *portRow:
		v.ports.Put(parsePort(r), c.Deleted)
	case *routerRow:
		v.routers.Put(parseRouter(r), c.Deleted)
		v.portsOfRouter.Put(r.UUID, r.Ports, c.Deleted)
		v.nats.ofRouter.Put(r.UUID, r.NAT, c.Deleted)
	case *routerPortRow:
		v.routerPorts.Put(parseRouterPort(r), c.Deleted)
	case *natRow:
		v.nats.put(parseNAT(r), c.Deleted)
	case *balancerRow:
		v.balancers.Put(parseBalancer(r), c.Deleted)
	case *candidateRow:
		v.standby.PutMember(tableCandidate, r.UUID, r.Chassis, c.Deleted)
	case *memberRow:
		v.standby.PutMember(driver.TableMember, r.UUID, r.Chassis, c.Deleted)
	case *driver.GroupRow:
		v.standby.PutGroup(r, c.Deleted)
	}
}

func (v *view) Empty() bool { return v.switches.Empty() }

// workloads lets the rules that both drivers share find their way between ports.
func (v *view) workloads() driver.Ports {
	return driver.Ports{
		Named: func(name string) *driver.Port {
			if p := v.portsByName.First(name); p != nil {
				return &p.Port
			}
			return nil
		},
		Disabled: func(p *driver.Port) bool { return p.Disabled },
	}
}
