package nb

import (
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

func (v *view) Holders(ip netip.Addr, chassis intent.Chassis) []intent.Origin {
	var holders []intent.Origin
	for p := range v.ports.Scan() {
		if p.Holds(ip) {
			holders = append(holders, p.Holder(v.portWhereabouts(p, chassis)))
		}
	}
	for p := range v.routerPorts.Scan() {
		if driver.Holds(p.cidrs, ip) {
			holders = append(holders, p.Holder(v.gatewayWhereabouts(p)))
		}
	}
	for n := range v.nats.Scan() {
		if n.ip == ip {
			holders = append(holders, n.Holder(v.fipWhereabouts(n, chassis)))
		}
	}
	for lb := range v.balancers.Scan() {
		if driver.Holds(lb.vips, ip) || driver.Holds(lb.Served, ip) {
			why := "it is attached to no router"
			if len(lb.routers) > 0 {
				why = "it follows the gateway of router " + strings.Join(lb.routers, " and ")
			}
			holders = append(holders, lb.Holder(why))
		}
	}
	return holders
}

func (v *view) portWhereabouts(p *port, chassis intent.Chassis) string {
	what := "the port"
	if parent := v.portsByName.First(p.Parent); parent != nil {
		p, what = parent, "its trunk's port "+parent.Name
	}
	switch host := p.host(); {
	case !p.Workload:
		return "only the addresses of VM ports and virtual ports are exposed as ports"
	case host == "":
		return what + " is placed on no host"
	case p.Migrating:
		return what + " is migrating, and is served on host " + host + " until its binding moves"
	case !p.Up:
		return what + " is down, on host " + host
	case host == chassis.ID || host == chassis.Hostname:
		return "Neutron places " + what + " on this host, but OVN has not bound it here"
	default:
		return what + " is on host " + host
	}
}

func (v *view) gatewayWhereabouts(p *routerPort) string {
	switch r := v.routerOf(p); {
	case r != nil && r.disabled:
		return "the router is disabled"
	case !p.external && !p.scheduled():
		return "the address of a router's interface is not exposed"
	case r != nil && r.pinned != "":
		return "the router is pinned to chassis " + r.pinned
	case !p.scheduled():
		return "the gateway is scheduled on no chassis"
	case p.chassis == "":
		return "the router port has no status:hosting-chassis"
	}
	return "the gateway is on chassis " + p.chassis
}

func (v *view) fipWhereabouts(n *nat, chassis intent.Chassis) string {
	r := v.routerOfNAT(n)
	switch {
	case r == nil:
		return "it belongs to no router"
	case n.distributed() && r.pinned == "":
		if p := v.portsByName.First(n.port); p != nil {
			return "it follows port " + n.port + ": " + v.portWhereabouts(p, chassis)
		}
		return "its port " + n.port + " does not exist"
	}
	if p := v.gatewayFor(r, n); p != nil {
		return "it follows gateway " + p.Name + ": " + v.gatewayWhereabouts(p)
	}
	return "its router has no gateway on " + n.network
}

// Find gives a port its floating IPs too, and a router the addresses of its ports.
func (v *view) Find(id string, found func(intent.Resource, []netip.Prefix)) {
	port := v.portsByName.First(id)
	if port != nil {
		found(driver.Resource(intent.ResourcePort, id, port.Neutron.Name), slices.Concat(port.CIDRs, port.Addresses()))
	}
	for n := range v.nats.Scan() {
		if n.Neutron.ID == id {
			found(n.Neutron, []netip.Prefix{driver.Host(n.ip)})
		} else if port != nil && n.target == id {
			found(driver.Resource(intent.ResourcePort, id, port.Neutron.Name), []netip.Prefix{driver.Host(n.ip)})
		}
	}
	for r := range v.routers.Scan() {
		if r.Neutron.ID == id {
			found(r.Neutron, nil)
			for _, p := range v.portsOf(r) {
				found(r.Neutron, p.cidrs)
			}
		}
	}
	for lb := range v.balancers.Scan() {
		if lb.Neutron.ID == id {
			found(lb.Neutron, slices.Concat(lb.vips, lb.Served))
		}
	}
}

func (*view) Searches() []ovsdb.Search {
	return append(driver.PortSearches(tablePort, "addresses"), driver.Search(ovsdb.All(tableRouterPort), "networks"),
		driver.Search(ovsdb.All(tableNAT), "type", "external_ip"), driver.Search(ovsdb.All(tableLoadBalancer)))
}

func (v *view) Surroundings(n driver.Needs, about driver.Subject) {
	named := func(name string) {
		if name != "" {
			n.Keep(ovsdb.Equals(tablePort, "name", name))
		}
	}
	if id := about.ID; id != "" {
		named(id)
		n.Keep(ovsdb.Equals(tableNAT, "logical_port", id))
		n.Keep(ovsdb.Has(tableNAT, "external_ids", "neutron:fip_id", id))
		n.Keep(ovsdb.Has(tableNAT, "external_ids", "neutron:fip_port_id", id))
		n.Keep(ovsdb.Equals(tableRouter, "name", neutronPrefix+id))
		n.Keep(ovsdb.All(tableLoadBalancer))
	} else {
		for p := range v.ports.Scan() {
			named(p.Parent)
		}
		for p := range v.routerPorts.Scan() {
			if driver.Holds(p.cidrs, about.IP) {
				n.Keep(ovsdb.Lists(tableRouter, "ports", p.ID))
			}
		}
		for fip := range v.nats.Scan() {
			n.Keep(ovsdb.Lists(tableRouter, "nat", fip.ID))
			named(fip.port)
		}
	}
	for r := range v.routers.Scan() {
		for _, id := range v.portsOfRouter.Members(r.ID) {
			n.Keep(ovsdb.ByUUID(tableRouterPort, id))
		}
	}
}
