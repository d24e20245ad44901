package sb

import (
	"errors"
	"slices"
	"testing"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/drivertest"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

func TestPorts(t *testing.T)                    { drivertest.Run(t, New, portCases) }
func TestFloatingIPs(t *testing.T)              { drivertest.Run(t, New, floatingIPCases) }
func TestRoutersAndTenants(t *testing.T)        { drivertest.Run(t, New, routerCases) }
func TestLoadBalancers(t *testing.T)            { drivertest.Run(t, New, balancerCases) }
func TestBadRowCostsOnlyItself(t *testing.T)    { drivertest.Run(t, New, faultCases) }
func TestAbsurdRowIsRefusedByName(t *testing.T) { drivertest.Run(t, New, absurdCases) }
func TestStretched(t *testing.T)                { drivertest.Run(t, NewStretched, stretchedCases) }

func TestAnyUpdatesEndInTheColdStartIntent(t *testing.T) {
	drivertest.CheckUpdates(t, New, slices.Concat(portCases, floatingIPCases, routerCases, balancerCases, faultCases))
}

func TestAnyUpdatesEndInTheColdStartIntentWhenStretched(t *testing.T) {
	drivertest.CheckUpdates(t, NewStretched, stretchedCases)
}

func TestNoIntentWithoutADatapath(t *testing.T) {
	for _, d := range []driver.Driver{New(), NewStretched()} {
		if _, err := d.Intent(drivertest.Here, hosts); !errors.Is(err, intent.ErrNotLoaded) {
			t.Errorf("before a load: error = %v", err)
		}
		if _, err := drivertest.Load(d, cloud.Without("ext")).Intent(drivertest.Here, hosts); !errors.Is(err, intent.ErrEmpty) {
			t.Errorf("after an empty load: error = %v", err)
		}
	}
}

func TestAFailoverBetweenOthersDoesNotWakeTheStretchedDriver(t *testing.T) {
	d := drivertest.Load(NewStretched(), elsewhere)
	if _, err := d.Intent(drivertest.Here, intent.Policy{}); err != nil {
		t.Fatal(err)
	}
	if drivertest.Apply(d, ovsdb.Change{Row: drivertest.Edit(gateway, on("third"))}) {
		t.Error("it was signalled")
	}
}

func TestEveryDriverKnowsTheRoutersOfItsChassis(t *testing.T) {
	want := []intent.Router{{Neutron: intent.Resource{Kind: intent.ResourceRouter, ID: "router", Name: "edge"}, GatewayPort: "lrp-gw"}}
	for i, newDriver := range []func() driver.Driver{New, NewStretched, NewEVPN} {
		// The gateway's network is not mapped, so nothing of it is exposed.
		here, _ := drivertest.Load(newDriver(), routed.Without("flat")).Intent(drivertest.Here, intent.Policy{})
		away, _ := drivertest.Load(newDriver(), elsewhere).Intent(drivertest.Here, intent.Policy{})
		if !slices.Equal(here.Routers, want) || away.Routers != nil {
			t.Errorf("driver %d: %+v with the gateway, and %+v without", i, here.Routers, away.Routers)
		}
	}
}

func TestUpdatesForOthersDoNotWake(t *testing.T) {
	remote := drivertest.Edit(providerVM, on("there"))
	neighbour := drivertest.Edit(remote, func(r *bindingRow) { r.UUID, r.LogicalPort = "neighbour", "neighbour" })
	pioneer := drivertest.Edit(remote, func(r *bindingRow) { r.ExternalIDs["neutron:cidrs"] = "198.51.100.9/24" })
	for _, tt := range []struct {
		name      string
		newDriver func() driver.Driver
		row       ovsdb.Model
		wakes     bool
	}{
		{"a port of another node", New, remote, false},
		{"the first port in a provider subnet", New, pioneer, true},
		{"a port of another node going down", New, drivertest.Edit(remoteTenantVM, down), false},
		{"another chassis", New, &chassisRow{UUID: "new", Name: "id-c"}, false},
		{"a new datapath", New, &datapathRow{UUID: "new"}, false},
		{"a group of no load balancer", New, &datapathGroupRow{UUID: "new", Datapaths: []string{"r", "ext"}}, false},
		{"a port of ours", New, providerVM, true},
		{"a failover", New, remoteGateway, true},
		{"a failover from here, when stretched", NewStretched, remoteGateway, true},
		{"a floating IP, when stretched", NewStretched, vmFIP, false},
		{"a gateway's address, when stretched", NewStretched, ipv4Gateway, true},
	} {
		d := drivertest.Load(tt.newDriver(), tenantCloud.With(neighbour))
		if _, err := d.Intent(drivertest.Here, intent.Policy{}); err != nil {
			t.Fatal(err)
		}
		if got := drivertest.Apply(d, ovsdb.Change{Row: tt.row}); got != tt.wakes {
			t.Errorf("%s: signalled = %v, want %v", tt.name, got, tt.wakes)
		}
	}
}

func TestFind(t *testing.T) {
	rows := providerVIP.With(fipOwner, byRouter, drivertest.Edit(forwarding, func(r *loadBalancerRow) { r.UUID = "pf" }))
	drivertest.CheckFind(t, New(), rows, map[string]string{
		"tenant-vm":                            "{port tenant-vm my tenant-vm} [192.0.2.20 198.18.0.5 3fff:1::5]",
		"router":                               "{router router edge} [192.0.2.5 198.18.0.1 2001:db8:100::5 3fff:1::1]",
		"lb":                                   "{load-balancer lb } [192.0.2.50]",
		"11111111-2222-3333-4444-555555555555": "{floating-ip 11111111-2222-3333-4444-555555555555 } [192.0.2.60]",
		"unknown":                              "{  } []",
	})
}

// One row lists all the floating IPs of a router, whatever their chassis.
func TestFloatingIPOfAnotherNodeDoesNotWake(t *testing.T) {
	d := drivertest.Load(New(), elsewhere.With(tenantVM, nat("tenant-vm", "192.0.2.20")))
	if _, err := d.Intent(drivertest.Here, hosts); err != nil {
		t.Fatal(err)
	}
	if drivertest.Apply(d, ovsdb.Change{Row: nat("tenant-vm", "192.0.2.20", "another", "192.0.2.21")}) {
		t.Error("another port's floating IP signalled")
	}
	if !drivertest.Apply(d, ovsdb.Change{Row: nat("another", "192.0.2.21")}) {
		t.Error("the loss of a local floating IP did not signal")
	}
}

func TestDistributedFloatingIPElsewhereDoesNotWakeItsGateway(t *testing.T) {
	remote := drivertest.Edit(tenantVM, on("there"))
	d := drivertest.Load(New(), routed.With(remote))
	if _, err := d.Intent(drivertest.Here, hosts); err != nil {
		t.Fatal(err)
	}
	floating := drivertest.Edit(remote, func(r *bindingRow) { r.ExternalIDs["neutron:port_fip"] = "192.0.2.20" })
	if drivertest.Apply(d, ovsdb.Change{Row: floating}, ovsdb.Change{Row: nat("tenant-vm", "192.0.2.20")}) {
		t.Error("it signalled")
	}
}

func FuzzBadBindingSparesItsNeighbour(f *testing.F) {
	f.Add("x", "", vmMAC+" 192.0.2.10", "")
	f.Add("lrp-x", "patch", vmMAC+" 198.18.0.1/24", vmFIP.NATAddresses[0])
	f.Add("cr-lrp-", "chassisredirect", "unknown", `is_chassis_resident("`)
	f.Fuzz(func(t *testing.T, name, kind, entry, natEntry string) {
		bad := drivertest.Edit(patchPort("bad", "r", "if", entry), ofType(kind), func(r *bindingRow) {
			r.LogicalPort, r.NATAddresses = name, []string{natEntry}
		})
		rows := routed.With(providerVM, bad, drivertest.Edit(bad, on("here"), func(r *bindingRow) { r.UUID = "bound" }))
		in, err := drivertest.Load(New(), rows).Intent(drivertest.Here, hosts)
		if err != nil || !slices.ContainsFunc(in.Addresses, func(a intent.Address) bool { return a.IP.String() == "192.0.2.10" }) {
			t.Errorf("Intent = %q, %v", drivertest.Lines(in), err)
		}
		if _, err := drivertest.Load(NewStretched(), rows).Intent(drivertest.Here, hosts); err != nil {
			t.Error(err)
		}
	})
}
