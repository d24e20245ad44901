package sb

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// This file serves the explain command. None of it runs during a pass, so it may scan whole tables.

// Holders implements driver.Tables.
func (t *tables) Holders(ip netip.Addr, _ intent.Chassis) []intent.Origin {
	var holders []intent.Origin
	for b := range t.bindings.Scan() {
		if b.HasAddress(ip) {
			holders = append(holders, b.Holder(t.whyPortNotHere(b)))
		}
	}
	for entry := range t.natEntries.Scan() {
		if t.hasFloatingIP(entry, ip) {
			resident := t.bindingsByName.First(entry.residentPort)
			why := "it follows port " + entry.residentPort + ": " + t.whyPortNotHere(resident)
			holders = append(holders, entry.Holder(why))
		}
	}
	for lb := range t.loadBalancers.Scan() {
		if driver.HasAddress(lb.ServedVIPs, ip) {
			const why = "it follows the gateway of its router, which is not exposed on this chassis"
			holders = append(holders, lb.Holder(why))
		}
	}
	return holders
}

// hasFloatingIP reports whether an entry lists an address, other than as one of the router's own.
func (t *tables) hasFloatingIP(entry *natEntry, ip netip.Addr) bool {
	if !entry.hasAddress(ip) {
		return false
	}
	routerSide := t.bindingsByName.First(entry.routerSide)
	return routerSide == nil || !routerSide.HasAddress(ip)
}

// whyPortNotHere says why a port that Decide has not come across is not exposed here. The port may be nil.
func (t *tables) whyPortNotHere(b *binding) string {
	switch {
	case b == nil:
		return "the port does not exist"
	case b.kind != kindWorkload && b.kind != kindGateway:
		return "only the addresses of VM ports, virtual ports and gateways are exposed as ports"
	}
	c := t.chassis.Get(b.chassis)
	if c == nil {
		return "the port is bound to no chassis"
	}
	return "the port is bound to chassis " + c.Name + " on host " + c.hostname
}

// Find implements driver.Tables for ports and routers. The addresses of a router are those of its ports.
func (t *topology) Find(id string, found func(intent.Resource, []netip.Prefix)) {
	if port := t.bindingsByName.First(id); port != nil {
		resource := driver.Resource(intent.ResourcePort, id, port.Neutron.Name)
		found(resource, slices.Concat(port.CIDRs, port.Addresses()))
	}
	for b := range t.bindings.Scan() {
		if router := t.routerResource(b.datapath); router.ID == id {
			found(router, b.Addresses())
		}
	}
}

// Find adds the floating IP of a port, and load balancers, to what topology.Find knows. A floating IP is found by its
// own ID only if it has a port forwarding, since ovn-northd copies no other row with that ID.
func (t *tables) Find(id string, found func(intent.Resource, []netip.Prefix)) {
	t.topology.Find(id, found)

	if port := t.bindingsByName.First(id); port != nil {
		if fip := t.portFIPs.Get(port.ID); fip != nil {
			resource := driver.Resource(intent.ResourcePort, id, port.Neutron.Name)
			found(resource, []netip.Prefix{state.HostPrefix(fip.ip)})
		}
	}
	for lb := range t.loadBalancers.Scan() {
		if lb.Neutron.ID == id {
			found(lb.Neutron, lb.ServedVIPs)
		}
	}
}

// Searches implements driver.Tables.
func (*tables) Searches() []ovsdb.Search {
	return append(driver.PortSearches(tableBinding, "mac"),
		driver.Search(ovsdb.NotEmpty(tableBinding, "nat_addresses")),
		driver.Search(ovsdb.All(tableLoadBalancer), "vips"),
	)
}

// InquiryNeeds implements driver.Tables.
func (t *tables) InquiryNeeds(n driver.Needs, about driver.Subject) {
	if about.ID != "" {
		t.needRowsWithID(n, about.ID)
	} else {
		t.needRowsAroundHolders(n, about.IP)
	}
}

// needRowsWithID requests the rows of a port, router or load balancer. The ID does not tell which of them it is.
func (t *tables) needRowsWithID(n driver.Needs, id string) {
	n.Keep(portNamed(id))
	n.Keep(ovsdb.All(tableLoadBalancer))

	n.Keep(ovsdb.IncludesPairs(tableDatapath, "external_ids", "name", "neutron-"+id))
	for router := range t.datapaths.Scan() {
		if router.Neutron.ID == id {
			n.Keep(portsOfDatapath(router.ID))
		}
	}
}

// needRowsAroundHolders requests the rows that say where the holders of an address are: the resident port and the
// router's port of a floating IP, and the chassis of each port.
func (t *tables) needRowsAroundHolders(n driver.Needs, ip netip.Addr) {
	for entry := range t.natEntries.Scan() {
		if entry.hasAddress(ip) {
			n.Keep(portNamed(entry.residentPort))
			n.Keep(portNamed(entry.routerSide))
		}
	}
	for b := range t.bindings.Scan() {
		if b.chassis != "" {
			n.Keep(ovsdb.ByUUID(tableChassis, b.chassis))
		}
	}
}
