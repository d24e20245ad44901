package nb

import (
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// This file serves the explain command. None of it runs during a pass, so it may scan whole tables.

// Holders implements driver.Tables.
func (t *tables) Holders(ip netip.Addr, chassis intent.Chassis) []intent.Origin {
	var holders []intent.Origin
	for p := range t.ports.Scan() {
		if p.HasAddress(ip) {
			holders = append(holders, p.Holder(t.whyPortNotHere(p, chassis)))
		}
	}
	for p := range t.routerPorts.Scan() {
		if driver.HasAddress(p.cidrs, ip) {
			holders = append(holders, p.Holder(t.whyRouterPortNotHere(p)))
		}
	}
	for n := range t.nats.Scan() {
		if n.externalIP == ip {
			holders = append(holders, n.Holder(t.whyFIPNotHere(n, chassis)))
		}
	}
	for lb := range t.loadBalancers.Scan() {
		if driver.HasAddress(lb.vips, ip) || driver.HasAddress(lb.ServedVIPs, ip) {
			holders = append(holders, lb.Holder(whyLoadBalancerNotHere(lb)))
		}
	}

	if bindingsLost(chassis) {
		for i := range holders {
			holders[i].Why += "; the agent has lost the Southbound database, so it may not know where this is"
		}
	}
	return holders
}

// bindingsLost reports whether the chassis's bindings are out of date.
func bindingsLost(chassis intent.Chassis) bool {
	return chassis.Bound != nil && !chassis.Bound.LostAt.IsZero()
}

// whyPortNotHere says why a port that Decide has not come across is not exposed here. The three functions
// after it do the same for the other kinds of row.
func (t *tables) whyPortNotHere(p *port, chassis intent.Chassis) string {
	subject := "the port"
	if parent := t.portsByName.First(p.Parent); parent != nil {
		subject = "its trunk's port " + parent.Name
		p = parent
	}

	host := p.host()
	switch {
	case !p.Workload:
		return "only the addresses of VM ports and virtual ports are exposed as ports"
	case host == "":
		return subject + " is placed on no host"
	case p.Migrating:
		return subject + " is migrating, and is served on host " + host + " until its binding moves"
	case !p.Up:
		return subject + " is down, on host " + host
	case host != chassis.ID && host != chassis.Hostname:
		return subject + " is on host " + host
	case bindingsLost(chassis):
		return "Neutron places " + subject + " on this host, but the last bindings that were read do not"
	}
	return "Neutron places " + subject + " on this host, but OVN has not bound it here"
}

func (t *tables) whyRouterPortNotHere(p *routerPort) string {
	r := t.routerOf(p)
	switch {
	case r != nil && r.disabled:
		return "the router is disabled"
	case !p.isGateway && !p.scheduled():
		return "the address of a router's interface is not exposed"
	case r != nil && r.pinned():
		return "the router is pinned to chassis " + r.pinnedTo
	case !p.scheduled():
		return "the gateway is scheduled on no chassis"
	case p.hostingChassis == "":
		return "the router port has no status:hosting-chassis"
	}
	return "the gateway is on chassis " + p.hostingChassis
}

func (t *tables) whyFIPNotHere(fip *nat, chassis intent.Chassis) string {
	r := t.routerOfNAT(fip)
	if r == nil {
		return "it belongs to no router"
	}

	if fip.distributed() && !r.pinned() {
		port := t.portsByName.First(fip.logicalPort)
		if port == nil {
			return "its port " + fip.logicalPort + " does not exist"
		}
		return "it follows port " + fip.logicalPort + ": " + t.whyPortNotHere(port, chassis)
	}

	gateway := t.gatewayOfFIP(r, fip)
	if gateway == nil {
		return "its router has no gateway on " + fip.switchName
	}
	return "it follows gateway " + gateway.Name + ": " + t.whyRouterPortNotHere(gateway)
}

func whyLoadBalancerNotHere(lb *loadBalancer) string {
	if len(lb.routerIDs) == 0 {
		return "it is attached to no router"
	}
	return "it follows the gateway of router " + strings.Join(lb.routerIDs, " and ")
}

// Find implements driver.Tables. The addresses of a port include its floating IPs, and those of a router are
// the addresses of its ports.
func (t *tables) Find(id string, found func(intent.Resource, []netip.Prefix)) {
	var portResource intent.Resource
	port := t.portsByName.First(id)
	if port != nil {
		portResource = driver.Resource(intent.ResourcePort, id, port.Neutron.Name)
		found(portResource, slices.Concat(port.CIDRs, port.Addresses()))
	}

	for n := range t.nats.Scan() {
		if n.Neutron.ID == id {
			found(n.Neutron, []netip.Prefix{state.HostPrefix(n.externalIP)})
		} else if port != nil && n.targetPort == id {
			found(portResource, []netip.Prefix{state.HostPrefix(n.externalIP)})
		}
	}

	for r := range t.routers.Scan() {
		if r.Neutron.ID != id {
			continue
		}
		found(r.Neutron, nil) // A router without ports is found too.
		for _, p := range t.portsOf(r) {
			found(r.Neutron, p.cidrs)
		}
	}

	for lb := range t.loadBalancers.Scan() {
		if lb.Neutron.ID == id {
			found(lb.Neutron, slices.Concat(lb.vips, lb.ServedVIPs))
		}
	}
}

// Searches implements driver.Tables.
func (*tables) Searches() []ovsdb.Search {
	return append(driver.PortSearches(tablePort, "addresses"),
		driver.Search(ovsdb.All(tableRouterPort), "networks"),
		driver.Search(ovsdb.All(tableNAT), "type", "external_ip"),
		driver.Search(ovsdb.All(tableLoadBalancer)),
	)
}

// InquiryNeeds implements driver.Tables.
func (t *tables) InquiryNeeds(n driver.Needs, about driver.Subject) {
	if about.ID != "" {
		needRowsWithID(n, about.ID)
	} else {
		t.needRowsAroundHolders(n, about.IP)
	}

	// Both kinds of inquiry read the ports of each router that they come across.
	for r := range t.routers.Scan() {
		for _, id := range t.portsOfRouter.Members(r.ID) {
			n.Keep(ovsdb.ByUUID(tableRouterPort, id))
		}
	}
}

// needRowsWithID requests the rows of a port, floating IP, router or load balancer. The ID does not tell which
// of them it is.
func needRowsWithID(n driver.Needs, id string) {
	n.Keep(portNamed(id))
	n.Keep(ovsdb.Equals(tableNAT, "logical_port", id))
	n.Keep(ovsdb.IncludesPairs(tableNAT, "external_ids", "neutron:fip_id", id))
	n.Keep(ovsdb.IncludesPairs(tableNAT, "external_ids", "neutron:fip_port_id", id))
	n.Keep(ovsdb.Equals(tableRouter, "name", neutronPrefix+id))
	n.Keep(ovsdb.All(tableLoadBalancer))
}

// needRowsAroundHolders requests the rows that say where the holders of an address are: the parent of a
// subport, the router of a router port, and the router and the port of a floating IP.
func (t *tables) needRowsAroundHolders(n driver.Needs, ip netip.Addr) {
	for p := range t.ports.Scan() {
		if p.Parent != "" {
			n.Keep(portNamed(p.Parent))
		}
	}
	for p := range t.routerPorts.Scan() {
		if driver.HasAddress(p.cidrs, ip) {
			n.Keep(ovsdb.IncludesUUID(tableRouter, "ports", p.ID))
		}
	}
	for fip := range t.nats.Scan() {
		n.Keep(ovsdb.IncludesUUID(tableRouter, "nat", fip.ID))
		if fip.logicalPort != "" {
			n.Keep(portNamed(fip.logicalPort))
		}
	}
}
