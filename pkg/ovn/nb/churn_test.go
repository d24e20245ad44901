package nb

import (
	"fmt"
	"testing"

	"ovn-bgp-agent/pkg/ovn/drivertest"
	"ovn-bgp-agent/pkg/ovn/intent"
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

func TestAChangeDoesNotWaitForTheRowsOfOthers(t *testing.T) {
	second := vm("second", "ext", "192.0.2.11/24")
	remoteFIP := elsewhere.With(tenantVM, distributedFIP)
	behind := routed.With(remoteTenantVM, centralFIP)
	withoutFIP := drivertest.Update(behind.Without("fip"), "r", func(r *routerRow) { r.NAT = nil })
	type state struct {
		rows  drivertest.Rows
		bound *intent.Bindings
	}
	for name, tt := range map[string]struct{ before, after state }{
		"a VM arrives":                  {state{elsewhere, bound()}, state{elsewhere.With(second), bound("second")}},
		"a VM leaves":                   {state{elsewhere.With(second), bound("second")}, state{elsewhere, bound()}},
		"a VM with a floating IP stops": {state{remoteFIP, bound("tenant-vm")}, state{remoteFIP.With(drivertest.Edit(tenantVM, down)), bound()}},
		"a tenant's VM is deleted":      {state{routed.With(remoteTenantVM), bound("cr-lrp-gw")}, state{routed, bound("cr-lrp-gw")}},
		"a floating IP is deleted":      {state{behind, bound("cr-lrp-gw")}, state{withoutFIP, bound("cr-lrp-gw")}},
		"a gateway leaves":              {state{behind, bound("cr-lrp-gw")}, state{behind.With(remoteGateway), bound()}},
	} {
		t.Run(name, func(t *testing.T) {
			before := drivertest.Case{Rows: tt.before.rows, Bound: tt.before.bound, Policy: hosts}
			after := drivertest.Case{Rows: tt.after.rows, Bound: tt.after.bound, Policy: hosts}
			drivertest.CheckIndependence(t, New, before, after, newRouter)
		})
	}
}
