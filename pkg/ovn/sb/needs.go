package sb

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// walk goes from this chassis to every row that a pass reads.
type walk struct {
	*pass
	self *chassis
	// bridged holds the datapaths with a localnet port, and whole those of which all
	// ports are asked for.
	bridged, whole map[string]bool
	// attached holds the networks whose routers have been covered, and visited those routers.
	attached, visited map[string]bool
}

// newWalk covers the provider networks and the chassis's own ports. It returns nil
// while the chassis is unknown.
func (v *view) newWalk(n driver.Needs, b *driver.Builder, chassis intent.Chassis, policy intent.Policy) *walk {
	w := &walk{
		pass: v.newPass(b, chassis, policy), self: v.chassisByName.First(chassis.ID),
		bridged: map[string]bool{}, whole: map[string]bool{}, attached: map[string]bool{}, visited: map[string]bool{},
	}
	n.Require(ovsdb.Equals(tableChassis, "name", chassis.ID))
	known := n.Require(ovsdb.Equals(tableBinding, "type", "localnet"))
	for _, port := range v.localnets.All(tableBinding) {
		w.datapath(n, port.datapath)
		w.bridged[port.datapath] = true
	}
	if known && len(w.bridged) == 0 { // Only a datapath tells this from an empty database.
		n.Require(ovsdb.All(tableDatapath))
	}
	n.Keep(driver.Migrations(tableBinding))
	if w.self == nil {
		return nil
	}
	n.Require(ovsdb.Is(tableBinding, "chassis", w.self.ID))
	return w
}

func (v *view) Needs(n driver.Needs, b *driver.Builder, chassis intent.Chassis, policy intent.Policy) {
	w := v.newWalk(n, b, chassis, policy)
	if w == nil {
		return
	}
	w.gateways(n, v.gatewaysByChassis.All(w.self.ID))
	n.Add(ovsdb.Lists(tableBinding, columnAdditional, w.self.ID))
	for _, port := range v.claimedBy(w.self) {
		w.workload(n, port)
	}
	w.census(n)

	n = n.Ahead()
	w.gateways(n, w.standingBy(n))
	for _, host := range []string{chassis.ID, chassis.Hostname} {
		for _, port := range v.workloadsByDestination.All(host) {
			w.workload(n, port)
		}
	}
	w.census(n)
}

func (w *walk) census(n driver.Needs) {
	w.out.NeedsCensus(n, tableBinding, w.subnets, w.providerSegments(w.policy), func(datapath string) ovsdb.Clause {
		return ovsdb.Is(tableBinding, "datapath", datapath)
	})
}

// standingBy returns the gateways that may fail over to this chassis.
func (w *walk) standingBy(n driver.Needs) (gateways []*binding) {
	n.Keep(ovsdb.Is(driver.TableMember, "chassis", w.self.ID))
	groups, _ := w.standby.Schedulers(n, w.self.ID)
	for _, group := range groups {
		n.Keep(ovsdb.Is(tableBinding, "ha_chassis_group", group))
		gateways = append(gateways, w.gatewaysByGroup.All(group)...)
	}
	return gateways
}

func (w *walk) datapath(n driver.Needs, id string) { driver.NeedRow(n, tableDatapath, w.datapaths, id) }

// port requires the one with a name, and returns it or nil.
func (w *walk) port(n driver.Needs, name string) *binding {
	b, byName := w.byName.First(name), ovsdb.Equals(tableBinding, "logical_port", name)
	if b != nil {
		n.Hold(byName, b.chassis == w.self.ID || w.whole[b.datapath])
	} else if name != "" {
		n.Require(byName)
	}
	return b
}

func (w *walk) related(n driver.Needs, b *binding) {
	driver.Related(&b.Port, func(name string) *driver.Port {
		if other := w.port(n, name); other != nil {
			return &other.Port
		}
		return nil
	})
}

// workload covers the routers on a port's network, whose gateways list its floating
// IPs. A provider network is too large to be taken whole.
func (w *walk) workload(n driver.Needs, port *binding) {
	w.related(n, port)
	if network := port.datapath; !w.attached[network] {
		if w.attached[network] = true; !w.bridged[network] {
			n.Add(ovsdb.Is(tableBinding, "datapath", network))
			w.whole[network] = true
		} else if row := w.datapaths.Get(network); row != nil {
			for _, owner := range driver.InterfaceOwners() {
				n.Add(driver.OnNetwork(tableBinding, row.Name, "neutron:device_owner", owner))
			}
		}
		for _, side := range w.patchesByDatapath.All(network) {
			if side.RouterInterface || !w.bridged[network] {
				w.routerBehind(n, side.patch.peer)
			}
		}
	}
	for _, t := range w.translationsByResident.All(port.Name) {
		w.routerBehind(n, t.peer)
	}
}

func (w *walk) routerBehind(n driver.Needs, peer string) {
	if inside := w.port(n, peer); inside != nil {
		w.router(n, inside.datapath)
	}
}

// router covers both sides of each of its ports.
func (w *walk) router(n driver.Needs, datapath string) {
	if w.visited[datapath] {
		return
	}
	w.visited[datapath], w.whole[datapath] = true, true
	n.Require(ovsdb.Is(tableBinding, "datapath", datapath))
	for _, port := range slices.Concat(w.interfacesByRouter.All(datapath), w.patchesByDatapath.All(datapath)) {
		w.port(n, port.patch.peer)
	}
	for _, gateway := range w.externalsByRouter.All(datapath) {
		w.port(n, switchSideOf(gateway))
	}
}

// gatewayRouters covers the routers of some gateways, with the names of their networks.
func (w *walk) gatewayRouters(n driver.Needs, ports []*binding) {
	for _, port := range ports {
		w.router(n, port.datapath)
		w.port(n, switchSideOf(port))
		w.datapath(n, port.datapath)
		for _, iface := range w.interfacesOf(port.datapath) {
			w.datapath(n, iface.Segment)
		}
	}
}

// gateways covers all that follows some gateways.
func (w *walk) gateways(n driver.Needs, ports []*binding) {
	w.gatewayRouters(n, ports)
	routers := w.localRouters(ports)
	if w.policy.Tenants != intent.TenantsNone {
		for _, r := range routers {
			w.tenantSubnets(r)
		}
		w.tenants(n)
	}
	for _, r := range routers {
		w.floatingIPTargets(n, r)
		w.balancersAt(n, r)
	}
}

func (w *walk) tenants(n driver.Needs) {
	for _, network := range w.out.Segments() {
		n.Add(ovsdb.Is(tableBinding, "datapath", network))
		w.whole[network] = true
	}
	for _, network := range w.out.Segments() {
		for _, port := range w.workloadsByDatapath.All(network) {
			w.related(n, port)
		}
	}
}

// floatingIPTargets takes a router's networks whole once it has a centralised floating
// IP, since the entry for that does not name the port.
func (w *walk) floatingIPTargets(n driver.Needs, r *localRouter) {
	var fips []netip.Addr
	for _, gateway := range r.ports {
		for _, t := range w.translationsByResident.All(gateway.Name) {
			for _, e := range t.ips {
				if !gateway.Holds(e.CIDR.Addr()) {
					fips = append(fips, e.CIDR.Addr())
				}
			}
		}
	}
	if len(fips) == 0 {
		return
	}
	for _, iface := range w.interfacesOf(r.datapath) {
		n.Require(ovsdb.Is(tableBinding, "datapath", iface.Segment))
		w.whole[iface.Segment] = true
	}
	for _, ip := range fips {
		for _, port := range w.targetsOf(ip, r.datapath) {
			w.related(n, port)
		}
	}
}

// balancersAt takes all load balancers. The groups that list one datapath are mostly
// those of logical flows, and as large as the cloud.
func (w *walk) balancersAt(n driver.Needs, r *localRouter) {
	if n.Add(ovsdb.All(tableLoadBalancer)); !w.visited[tableLoadBalancer] {
		w.visited[tableLoadBalancer] = true
		for lb := range w.balancers.Scan() {
			if lb.group != "" {
				n.Add(ovsdb.ByUUID(tableGroup, lb.group))
			}
		}
	}
	for _, lb := range w.balancersOf(r) {
		for _, vip := range lb.Served {
			if !lb.Forwarding && !w.isTenantVIP(r, vip.Addr()) {
				w.vipPort(n, r, vip.Addr())
			}
		}
	}
}

// vipPort takes a router's provider networks whole until the port is found, since
// nothing leads from a load balancer to it.
func (w *walk) vipPort(n driver.Needs, r *localRouter, ip netip.Addr) {
	if port, _ := w.reservation(r, ip); port != nil {
		n.Keep(ovsdb.Equals(tableBinding, "logical_port", port.Name))
		return
	}
	for datapath, network := range w.providers {
		if _, attached := driver.WayTo(network, r.gateways, w.interfacesOf(r.datapath)); attached {
			n.Add(ovsdb.Is(tableBinding, "datapath", datapath))
		}
	}
}
