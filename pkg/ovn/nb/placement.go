package nb

import (
	"slices"
	"strings"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// redirectPrefix turns the name of a distributed gateway port into that of the
// Southbound port which its active chassis claims.
const redirectPrefix = "cr-"

// placedHere returns the workloads and the gateways of this chassis. The
// Southbound bindings are the truth; without them, the Northbound rows come close.
func (p *pass) placedHere() ([]*port, []*routerPort) {
	if p.chassis.Bound != nil {
		return p.boundHere(p.chassis.Bound.Ports)
	}
	return p.requestedHere(), p.hostedHere()
}

func (p *pass) boundHere(bindings []intent.Binding) (ports []*port, gateways []*routerPort) {
	ports = make([]*port, 0, len(bindings))
	for _, b := range bindings {
		name, redirect := strings.CutPrefix(b.Port, redirectPrefix)
		if port := p.portsByName.First(b.Port); port != nil {
			if port.Workload {
				if port.Parent != "" && b.Move != intent.Staying {
					b.Move = driver.MoveOfSubport(b.Move, moveOf(bindings, port.Parent))
				}
				ports = append(ports, port.as(b))
			}
		} else if gateway := p.routerPortsByName.First(name); gateway != nil && (redirect || gateway.external) {
			gateways = append(gateways, gateway)
		}
	}
	return ports, gateways
}

func moveOf(bindings []intent.Binding, port string) intent.Move {
	if i, found := slices.BinarySearchFunc(bindings, port, func(b intent.Binding, port string) int { return strings.Compare(b.Port, port) }); found {
		return bindings[i].Move
	}
	return intent.Staying
}

// as returns the port with what a binding says of it. Rows must not be modified,
// so that may be a copy.
func (p *port) as(b intent.Binding) *port {
	if p.Virtual == nil && p.Up == b.Up && b.Move == intent.Staying {
		return p
	}
	bound := *p
	bound.Up, bound.Move = b.Up, b.Move
	if p.Virtual != nil {
		bound.Up, bound.Virtual = true, new(*p.Virtual)
		bound.Virtual.Master = b.VirtualParent
	}
	return &bound
}

// requestedHere matches a chassis as OVN does, by its name or by its host's.
func (p *pass) requestedHere() (ports []*port) {
	names := driver.Sorted([]string{p.chassis.ID, p.chassis.Hostname})
	for _, name := range names {
		for _, port := range p.portsByHost.All(name) {
			if port.Virtual == nil {
				ports = append(append(ports, port), p.portsByParent.All(port.Name)...)
			} else if local := p.withLocalParents(port, names); local != nil {
				ports = append(ports, local)
			}
		}
	}
	return ports
}

// withLocalParents leaves a virtual port those parents that run here. It returns
// nil if none does, since Neutron's host_id is then out of date.
func (p *pass) withLocalParents(virtual *port, hosts []string) *port {
	parents := slices.DeleteFunc(slices.Clone(virtual.Virtual.Parents), func(name string) bool {
		parent := p.judge.Named(name)
		if parent == nil {
			return true
		}
		carrier := p.portsByName.First(p.judge.Carrier(parent).Name)
		return !parent.Up && !carrier.Migrating || !slices.Contains(hosts, carrier.host())
	})
	if len(parents) == 0 && len(virtual.Virtual.Parents) > 0 {
		p.out.MissAll(virtual.Addresses(), virtual.Origin("Neutron places it on this host, but none of its parents is up here"))
		return nil
	}
	local := *virtual
	local.Virtual = &driver.Virtual{IP: virtual.Virtual.IP, Parents: parents}
	return &local
}

// hostedHere matches a chassis by its name alone, as OVN does for routers.
func (p *pass) hostedHere() (gateways []*routerPort) {
	for _, port := range p.gatewaysByChassis.All(p.chassis.ID) {
		if r := p.routerOf(port); port.scheduled() && r != nil && r.pinned == "" {
			gateways = append(gateways, port)
		}
	}
	for _, r := range p.routersByChassis.All(p.chassis.ID) {
		gateways = append(gateways, slices.DeleteFunc(p.portsOf(r), func(port *routerPort) bool { return !port.external })...)
	}
	slices.SortFunc(gateways, func(a, b *routerPort) int { return strings.Compare(a.Name, b.Name) })
	return gateways
}
