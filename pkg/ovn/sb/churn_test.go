package sb

import (
	"fmt"
	"testing"

	"ovn-bgp-agent/pkg/ovn/drivertest"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// churns are what tenants may keep adding. All but newRouter and newVLAN go behind the router of the cases.
var churns = []drivertest.Churn{newRouter, newInterface, newVMWithFIP, newVLAN}

// subnetBehind returns both sides of a new interface of a router, and a VM in its subnet on another chassis.
func subnetBehind(router string, n int) drivertest.Rows {
	id := fmt.Sprint("if-", n)
	return drivertest.Rows{
		&datapathRow{UUID: "net-" + id, ExternalIDs: map[string]string{"name": "neutron-" + id}},
		patchPort("lrp-"+id, router, id, fmt.Sprintf("%s 198.19.%d.1/24", vmMAC, n)),
		annotated(patchPort(id, "net-"+id, "lrp-"+id, "router"), "100", "64999"),
		drivertest.Edit(vm("vm-"+id, "net-"+id, fmt.Sprintf("198.19.%d.5/24", n)), on("there")),
	}
}

// newRouter comes with a centralised floating IP.
func newRouter(c drivertest.Case, n int) drivertest.Case {
	id, router := fmt.Sprint("xgw-", n), fmt.Sprint("r-", n)
	entry := fmt.Sprintf("%s 198.18.200.%d/24", gatewayMAC, n+1)
	redirect := drivertest.Edit(gateway, mac(entry), func(r *bindingRow) {
		r.UUID, r.LogicalPort, r.Datapath = "cr-lrp-"+id, "cr-lrp-"+id, router
	})
	out := annotated(patchPort(id, "ext", "lrp-"+id, "router"), "100", "64999")
	out.NATAddresses = []string{fmt.Sprintf(`%s 198.18.203.%d is_chassis_resident("cr-lrp-%s")`, gatewayMAC, n+1, id)}
	c.Rows = c.Rows.With(&datapathRow{UUID: router}, redirect, out, patchPort("lrp-"+id, router, id, entry)).With(subnetBehind(router, n)...)
	return c
}

func newInterface(c drivertest.Case, n int) drivertest.Case {
	c.Rows = c.Rows.With(subnetBehind("r", n)...)
	return c
}

// newVMWithFIP puts each VM on a network of its own, which the driver has to request.
func newVMWithFIP(c drivertest.Case, n int) drivertest.Case {
	guest := vm(fmt.Sprint("target-", n), fmt.Sprint("net-if-", n), fmt.Sprintf("198.19.%d.6/24", n))
	c.Rows = drivertest.Update(c.Rows, "gw", func(r *bindingRow) {
		r.NATAddresses = append(r.NATAddresses, fmt.Sprintf(`%s 198.18.201.%d is_chassis_resident("%s")`, vmMAC, n+1, guest.UUID))
	}).With(guest)
	return newInterface(c, n)
}

func newVLAN(c drivertest.Case, n int) drivertest.Case {
	id := fmt.Sprint("vlan-", n)
	c.Rows = c.Rows.With(
		&datapathRow{UUID: id, ExternalIDs: map[string]string{"name": "neutron-" + id}},
		localnet("localnet-"+id, id, "storage", new(1000+n)),
		vm("vm-"+id, id, fmt.Sprintf("2001:db8:a:%d::5/64", n)))
	return c
}

func TestAChangeDoesNotWaitForTheRowsOfOthers(t *testing.T) {
	remoteFIP := elsewhere.With(tenantVM, vmFIP)
	behind := routed.With(centralFIP, fipOwner)
	for name, tt := range map[string]struct{ before, after drivertest.Rows }{
		"a VM arrives":                   {elsewhere, elsewhere.With(providerVM)},
		"a VM leaves":                    {elsewhere.With(providerVM), elsewhere},
		"a VM with a floating IP leaves": {remoteFIP, remoteFIP.With(remoteTenantVM)},
		"a tenant's VM is deleted":       {routed.With(remoteTenantVM), routed},
		"a floating IP is deleted":       {behind, behind.With(gatewayOut)},
		"a gateway leaves":               {behind, behind.With(remoteGateway)},
	} {
		t.Run(name, func(t *testing.T) {
			before, after := drivertest.Case{Rows: tt.before, Policy: hosts}, drivertest.Case{Rows: tt.after, Policy: hosts}
			drivertest.CheckIndependence(t, New, before, after, newRouter)
		})
	}
}

func TestTheFirstFloatingIPOfARouterWaitsForItsPort(t *testing.T) {
	d := New()
	d.Follow(drivertest.Here, intent.Policy{})
	rows := routed.With(drivertest.Edit(fipOwner, stopped))
	server := drivertest.Serve(d, rows)
	expectOnlyTheGateway := func() {
		t.Helper()
		in, err := d.Intent(drivertest.Here, intent.Policy{})
		if diff := drivertest.Diff(withGateway(), in); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
	}
	server.Settle()
	expectOnlyTheGateway()
	server.Replace(rows.With(centralFIP))
	expectOnlyTheGateway()
	server.Settle()
	expectOnlyTheGateway()
}
