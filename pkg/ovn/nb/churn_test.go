package nb

import (
	"fmt"

	"ovn-bgp-agent/pkg/ovn/drivertest"
)

// churns are what tenants may keep adding. All but newRouter and newVLAN go behind the router of the cases.
var churns = []drivertest.Churn{newRouter, newInterface, newCentralFIP, newVMWithFIP, newVLAN}

// subnetBehind returns both sides of a new interface, and a VM in its subnet on another chassis.
func subnetBehind(id string, n int) drivertest.Rows {
	link := drivertest.Edit(tenantLink, key("network_name", "neutron-net-"+id), key("cidrs", fmt.Sprintf("198.19.%d.1/24", n)))
	link.UUID, link.Name = id, id
	guest := drivertest.Edit(vm("vm-"+id, "net-"+id, fmt.Sprintf("198.19.%d.5/24", n)), requested(there), key("host_id", there))
	return drivertest.Rows{link, inside(id), guest}
}

func newRouter(c drivertest.Case, n int) drivertest.Case {
	id, link, cidr := fmt.Sprint("gw-", n), fmt.Sprint("if-", n), fmt.Sprintf("2001:db8:100::a:%d/64", n)
	in := drivertest.Edit(gateway, func(r *routerPortRow) {
		r.UUID, r.Name, r.Networks = "lrp-"+id, "lrp-"+id, []string{cidr, fmt.Sprintf("198.18.200.%d/24", n+1)}
	})
	out := drivertest.Edit(gatewayOut, key("cidrs", cidr), func(r *portRow) { r.UUID, r.Name = id, id })
	router := &routerRow{UUID: "r-" + id, Name: "neutron-r-" + id, Ports: []string{in.UUID, "lrp-" + link}}
	c.Rows = c.Rows.With(in, out, router).With(subnetBehind(link, n)...)
	return c.Bind("cr-" + in.Name)
}

func newInterface(c drivertest.Case, n int) drivertest.Case {
	id := fmt.Sprint("if-", n)
	c.Rows = drivertest.Update(c.Rows, "r", func(r *routerRow) { r.Ports = append(r.Ports, "lrp-"+id) }).With(subnetBehind(id, n)...)
	return c
}

func withFIP(c drivertest.Case, n int, like *natRow, target *portRow) drivertest.Case {
	fip := drivertest.Edit(like, func(r *natRow) {
		r.UUID, r.ExternalIP, r.LogicalPort = fmt.Sprint("fip-", n), fmt.Sprint("198.18.201.", n+1), &target.Name
	})
	c.Rows = drivertest.Update(c.Rows, "r", func(r *routerRow) { r.NAT = append(r.NAT, fip.UUID) }).With(fip, target)
	return c
}

func newCentralFIP(c drivertest.Case, n int) drivertest.Case {
	target := vm(fmt.Sprint("target-", n), "net", fmt.Sprintf("198.18.202.%d/24", n+1))
	return withFIP(c, n, centralFIP, drivertest.Edit(target, requested(there), key("host_id", there)))
}

func newVMWithFIP(c drivertest.Case, n int) drivertest.Case {
	target := vm(fmt.Sprint("target-", n), "net", fmt.Sprintf("198.18.202.%d/24", n+1))
	return withFIP(c, n, distributedFIP, target).Bind(target.Name)
}

func newVLAN(c drivertest.Case, n int) drivertest.Case {
	id := fmt.Sprint("vlan-", n)
	guest := vm("vm-"+id, id, fmt.Sprintf("2001:db8:a:%d::5/64", n))
	c.Rows = c.Rows.With(annotated(id, "vni", fmt.Sprint(1000+n)), on(id, "localnet-"+id), localnet("localnet-"+id, "storage", 1000+n), guest)
	return c.Bind(guest.Name)
}
