package nb

import (
	"slices"
	"strings"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// maxPairs is how many allowed address pairs are searched for ahead of a failover.
const maxPairs = 128

// walk goes from this chassis to every row that a pass reads.
type walk struct {
	*pass
	hosts []string
	// whole holds the networks of which all ports are asked for.
	whole   map[string]bool
	visited map[*router]bool
	covered map[*port]bool
	pairs   int
}

func (v *view) newWalk(b *driver.Builder, chassis intent.Chassis, policy intent.Policy) *walk {
	hosts := slices.DeleteFunc([]string{chassis.ID, chassis.Hostname}, func(name string) bool { return name == "" })
	return &walk{
		pass: v.newPass(b, chassis, policy), hosts: hosts,
		whole: map[string]bool{}, visited: map[*router]bool{}, covered: map[*port]bool{},
	}
}

func (v *view) Needs(n driver.Needs, b *driver.Builder, chassis intent.Chassis, policy intent.Policy) {
	w := v.newWalk(b, chassis, policy)
	w.localnetSwitches(n)
	for _, m := range chassis.Mappings {
		w.providerNetworks(m)
	}
	w.everythingHere(n)
	w.census(n)
	w.standingBy(n.Ahead())
	w.census(n.Ahead())
}

// localnetSwitches asks only once for a port's switch, whose list of ports is as long
// as a provider network is large.
func (w *walk) localnetSwitches(n driver.Needs) {
	known := n.Require(ovsdb.Equals(tablePort, "type", "localnet"))
	localnets := w.localnets.All(tablePort)
	for _, port := range localnets {
		n.Require(ovsdb.ReferrerOf(tableSwitch, "ports", port.ID))
		driver.NeedRow(n, tableSwitch, w.switches, w.switchIDOf(port))
	}
	if known && len(localnets) == 0 { // Only a switch tells this from an empty database.
		n.Require(ovsdb.All(tableSwitch))
	}
}

func (w *walk) census(n driver.Needs) {
	w.out.NeedsCensus(n, tablePort, w.subnets, w.providerSegments(w.policy), func(network string) ovsdb.Clause {
		return driver.OnNetwork(tablePort, network)
	})
}

// everythingHere covers what is placed on this chassis. Neutron names the host of a
// port before OVN binds it, so a new one is at hand without a change of conditions.
func (w *walk) everythingHere(n driver.Needs) {
	for _, host := range w.hosts {
		n.Require(ovsdb.Has(tablePort, "options", "requested-chassis", host))
		n.Require(ovsdb.Has(tablePort, "external_ids", "neutron:host_id", host))
		n.Require(ovsdb.Has(tablePort, "external_ids", "neutron:parent_hostname", host))
	}
	n.Require(driver.Migrations(tablePort))
	n.Require(ovsdb.Has(tableRouter, "options", "chassis", w.chassis.ID))
	if w.chassis.Bound == nil {
		w.withoutBindings(n)
	} else {
		w.bindings(n)
	}
	ports, gateways := w.placedHere()
	w.gateways(n, gateways)
	for _, port := range ports {
		w.workload(n, port)
	}
}

func (w *walk) withoutBindings(n driver.Needs) {
	n.Require(ovsdb.Filled(tablePort, "parent_name")) // Nothing else tells where a subport is.
	n.Require(ovsdb.Has(tableRouterPort, "status", "hosting-chassis", w.chassis.ID))
	for _, host := range w.hosts {
		for _, port := range w.portsByHost.All(host) {
			w.related(n, port)
		}
	}
	for _, port := range w.gatewaysByChassis.All(w.chassis.ID) {
		w.routerListing(n, "ports", port.ID, w.routerOf(port))
	}
	for _, r := range w.routersByChassis.All(w.chassis.ID) {
		w.router(n, r)
	}
}

func (w *walk) bindings(n driver.Needs) {
	for _, b := range w.chassis.Bound.Ports {
		name, redirect := strings.CutPrefix(b.Port, redirectPrefix)
		switch gateway := w.routerPortsByName.First(name); {
		case w.portsByName.First(b.Port) != nil:
			w.port(n, b.Port)
		case gateway != nil:
			n.Keep(ovsdb.ByUUID(tableRouterPort, gateway.ID))
		case redirect || strings.HasPrefix(name, routerPortPrefix):
			n.Add(ovsdb.Equals(tableRouterPort, "name", name))
		default:
			n.Add(ovsdb.Equals(tablePort, "name", name))
		}
	}
}

// standingBy covers what may be here in a moment.
func (w *walk) standingBy(n driver.Needs) {
	n.Keep(ovsdb.Equals(tableCandidate, "chassis_name", w.chassis.ID))
	n.Keep(ovsdb.Equals(driver.TableMember, "chassis_name", w.chassis.ID))
	groups, candidates := w.standby.Schedulers(n, w.chassis.ID)
	var gateways []*routerPort
	for _, group := range groups {
		n.Keep(ovsdb.Is(tableRouterPort, "ha_chassis_group", group))
		gateways = append(gateways, w.gatewaysByScheduler.All(group)...)
	}
	for _, candidate := range candidates {
		if port := w.gatewaysByScheduler.First(candidate); port != nil {
			n.Keep(ovsdb.ByUUID(tableRouterPort, port.ID))
			gateways = append(gateways, port)
		} else {
			n.Keep(ovsdb.Lists(tableRouterPort, "gateway_chassis", candidate))
		}
	}
	w.gateways(n, gateways)

	for _, host := range w.hosts {
		for _, port := range w.portsByHost.All(host) {
			w.workload(n, port)
			w.virtualPortsOf(n, port)
		}
		for _, port := range w.portsByDestination.All(host) {
			w.workload(n, w.port(n, port.Name))
			n.Keep(ovsdb.Equals(tablePort, "parent_name", port.Name))
			for _, subport := range w.portsByParent.All(port.Name) {
				w.workload(n, subport)
			}
		}
	}
}

// virtualPortsOf goes by a parent's allowed address pairs, since OVSDB cannot match
// one name in the list of a virtual port's parents.
func (w *walk) virtualPortsOf(n driver.Needs, parent *port) {
	for _, ip := range parent.Pairs() {
		if w.pairs++; w.pairs <= maxPairs {
			n.Keep(ovsdb.Has(tablePort, "options", "virtual-ip", ip.String()))
		}
	}
	for _, virtual := range w.virtualsByParent.All(parent.Name) {
		w.workload(n, w.port(n, virtual.Name))
	}
}

// port requires the one with a name, and returns it or nil.
func (w *walk) port(n driver.Needs, name string) *port {
	p, byName := w.portsByName.First(name), ovsdb.Equals(tablePort, "name", name)
	if p != nil {
		placed := !p.Migrating && (slices.Contains(w.hosts, p.Requested) || slices.Contains(w.hosts, p.Host))
		n.Hold(byName, placed || w.whole[p.network])
	} else if name != "" {
		n.Require(byName)
	}
	return p
}

func (w *walk) related(n driver.Needs, p *port) {
	if p == nil {
		return
	}
	driver.Related(&p.Port, func(name string) *driver.Port {
		if other := w.port(n, name); other != nil {
			return &other.Port
		}
		return nil
	})
}

func (w *walk) workload(n driver.Needs, p *port) {
	if w.covered[p] {
		return
	}
	w.covered[p] = true
	w.related(n, p)
	n.Add(ovsdb.Equals(tableNAT, "logical_port", p.Name))
	for _, fip := range w.fipsByPort.All(p.Name) {
		w.routerListing(n, "nat", fip.ID, w.routerOfNAT(fip))
		driver.NeedRow(n, tableRouterPort, w.routerPorts, fip.gateway)
	}
}

// routerListing asks for the router with a member, unless that is at hand.
func (w *walk) routerListing(n driver.Needs, column, member string, atHand *router) {
	if atHand == nil {
		n.Add(ovsdb.Lists(tableRouter, column, member))
	} else {
		w.router(n, atHand)
	}
}

// router covers both sides of each of its ports.
func (w *walk) router(n driver.Needs, r *router) {
	if w.visited[r] {
		return
	}
	w.visited[r] = true
	n.Keep(ovsdb.ByUUID(tableRouter, r.ID))
	for _, id := range w.portsOfRouter.Members(r.ID) {
		if port := driver.NeedRow(n, tableRouterPort, w.routerPorts, id); port != nil {
			w.port(n, port.peer())
		}
	}
}

// gateways covers all that follows some gateways.
func (w *walk) gateways(n driver.Needs, ports []*routerPort) {
	for _, port := range ports {
		w.routerListing(n, "ports", port.ID, w.routerOf(port))
	}
	routers := w.localRouters(ports)
	if w.policy.Tenants != intent.TenantsNone {
		for _, r := range routers {
			w.tenantSubnets(r)
		}
		w.tenants(n)
	}
	for _, r := range routers {
		w.translations(n, r)
	}
}

func (w *walk) tenants(n driver.Needs) {
	if w.policy.AdvertiseSubnets {
		return
	}
	networks := slices.DeleteFunc(w.out.Segments(), func(network string) bool { return w.whole[network] })
	for _, network := range networks {
		n.Add(driver.OnNetwork(tablePort, network))
		w.whole[network] = true
	}
	for _, network := range networks {
		for _, port := range w.workloadsByNetwork.All(network) {
			w.related(n, port)
		}
	}
}

// translations covers a router's load balancers and NAT rows. OVSDB cannot match one
// name in the list of a load balancer's routers.
func (w *walk) translations(n driver.Needs, r *localRouter) {
	n.Add(ovsdb.All(tableLoadBalancer))
	for _, lb := range w.balancersByRouter.All(routerID(r.Name)) {
		w.port(n, lb.port)
	}
	for _, id := range w.nats.ofRouter.Members(r.ID) {
		switch c := ovsdb.ByUUID(tableNAT, id); {
		case w.nats.Get(id) != nil:
			n.Keep(c)
		case w.policy.RequireNoSNAT:
			n.Require(c)
		default:
			n.Add(c)
		}
	}
	// A port that is missing may yet come with its network.
	ready := true
	for _, iface := range w.interfacesOf(r.router) {
		ready = ready && (!w.whole[iface.Segment] || n.Keep(driver.OnNetwork(tablePort, iface.Segment)))
	}
	for _, fip := range w.nats.atGateway(r.router, w.loadBalancers(r)) {
		if !ready && fip.target != "" && w.portsByName.First(fip.target) == nil {
			n.Await()
		} else {
			w.related(n, w.port(n, fip.target))
		}
	}
}
