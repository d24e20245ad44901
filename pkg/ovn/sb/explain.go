package sb

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

func (v *view) Holders(ip netip.Addr, _ intent.Chassis) []intent.Origin {
	var holders []intent.Origin
	for b := range v.bindings.Scan() {
		if b.Holds(ip) {
			holders = append(holders, b.Holder(v.whereabouts(b)))
		}
	}
	for t := range v.translations.Scan() {
		if inside := v.byName.First(t.peer); driver.Holds(driver.CIDRsOf(t.ips), ip) && (inside == nil || !inside.Holds(ip)) {
			holders = append(holders, t.Holder("it follows port "+t.resident+": "+v.whereabouts(v.byName.First(t.resident))))
		}
	}
	for lb := range v.balancers.Scan() {
		if driver.Holds(lb.Served, ip) {
			holders = append(holders, lb.Holder("it follows the gateway of its router, which is not exposed on this chassis"))
		}
	}
	return holders
}

func (v *view) whereabouts(b *binding) string {
	switch {
	case b == nil:
		return "the port does not exist"
	case b.kind != kindWorkload && b.kind != kindGateway:
		return "only the addresses of VM ports, virtual ports and gateways are exposed as ports"
	}
	c := v.chassis.Get(b.chassis)
	if c == nil {
		return "the port is bound to no chassis"
	}
	return "the port is bound to chassis " + c.Name + " on host " + c.hostname
}

// Find gives a router the addresses of its ports.
func (t topology) Find(id string, found func(intent.Resource, []netip.Prefix)) {
	if port := t.byName.First(id); port != nil {
		found(driver.Resource(intent.ResourcePort, id, port.Neutron.Name), slices.Concat(port.CIDRs, port.Addresses()))
	}
	for b := range t.bindings.Scan() {
		if router := t.routerResource(b.datapath); router.ID == id {
			found(router, b.Addresses())
		}
	}
}

// Find gives a port its floating IP too. It knows the ID of a floating IP only if
// that has a port forwarding: ovn-northd copies no other row with one.
func (v *view) Find(id string, found func(intent.Resource, []netip.Prefix)) {
	v.topology.Find(id, found)
	if port := v.byName.First(id); port != nil && v.portFIPs.Get(port.ID) != nil {
		found(driver.Resource(intent.ResourcePort, id, port.Neutron.Name), []netip.Prefix{driver.Host(v.portFIPs.Get(port.ID).ip)})
	}
	for lb := range v.balancers.Scan() {
		if lb.Neutron.ID == id {
			found(lb.Neutron, lb.Served)
		}
	}
}

func (*view) Searches() []ovsdb.Search {
	return append(driver.PortSearches(tableBinding, "mac"),
		driver.Search(ovsdb.Filled(tableBinding, "nat_addresses")), driver.Search(ovsdb.All(tableLoadBalancer), "vips"))
}

func (v *view) Surroundings(n driver.Needs, about driver.Subject) {
	named := func(name string) { n.Keep(ovsdb.Equals(tableBinding, "logical_port", name)) }
	if id := about.ID; id != "" {
		named(id)
		n.Keep(ovsdb.Has(tableDatapath, "external_ids", "name", "neutron-"+id))
		n.Keep(ovsdb.All(tableLoadBalancer))
		for router := range v.datapaths.Scan() {
			if router.Neutron.ID == id {
				n.Keep(ovsdb.Is(tableBinding, "datapath", router.ID))
			}
		}
		return
	}
	for t := range v.translations.Scan() {
		if driver.Holds(driver.CIDRsOf(t.ips), about.IP) {
			named(t.resident)
			named(t.peer)
		}
	}
	for b := range v.bindings.Scan() {
		if b.chassis != "" {
			n.Keep(ovsdb.ByUUID(tableChassis, b.chassis))
		}
	}
}
