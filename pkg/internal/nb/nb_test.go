package nb

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"ovn-bgp-agent/pkg/internal/driver/drivertest"
	"ovn-bgp-agent/pkg/internal/intent"
	"ovn-bgp-agent/pkg/internal/ovsdb"
)

func TestPorts(t *testing.T)                    { drivertest.Run(t, New, portCases) }
func TestFloatingIPs(t *testing.T)              { drivertest.Run(t, New, floatingIPCases) }
func TestRoutersAndTenants(t *testing.T)        { drivertest.Run(t, New, routerCases) }
func TestLoadBalancers(t *testing.T)            { drivertest.Run(t, New, balancerCases) }
func TestBadRowCostsOnlyItself(t *testing.T)    { drivertest.Run(t, New, faultCases) }
func TestAbsurdRowIsRefusedByName(t *testing.T) { drivertest.Run(t, New, absurdCases) }

func TestAnyUpdatesEndInTheColdStartIntent(t *testing.T) {
	drivertest.CheckUpdates(t, New, slices.Concat(portCases, floatingIPCases, routerCases, balancerCases, faultCases))
}

func TestEveryMappedLocalnetPortIsANetwork(t *testing.T) {
	requestedTag := drivertest.Edit(localnet("new", "public", 0), func(r *portRow) { r.TagRequest = new(300) })
	d := drivertest.Load(New(), cloud.With(localnet("second", "public", 200), requestedTag))
	in, err := d.Intent(drivertest.Here, intent.Policy{})
	var got []string
	for _, n := range in.Networks {
		got = append(got, fmt.Sprint(n.ID, " ", n.Bridge, " ", n.VLAN))
	}
	if want := []string{"flat br-ex 0", "new br-ex 300", "second br-ex 200", "tagged br-storage 100"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("networks = %q, %v, want %q", got, err, want)
	}
}

func TestLosingAMappingWithdrawsItsAddresses(t *testing.T) {
	chassis := drivertest.Here
	chassis.Mappings = chassis.Mappings[1:]
	d := drivertest.Load(New(), routed.With(providerVM))
	in, err := d.Intent(chassis, hosts)
	if err != nil || len(in.Networks) != 1 || len(in.Addresses)+len(in.Subnets) != 0 {
		t.Errorf("Intent = %+v, %v, want one network and nothing on it", in, err)
	}
	for _, line := range []string{vmLine4, vmLine6, gateway4, gateway6} {
		ip := netip.MustParseAddr(strings.Fields(line)[0])
		if why := fmt.Sprint(d.Explain(ip, chassis, hosts)); !strings.Contains(why, "not a provider network of this chassis") {
			t.Errorf("Explain(%v) = %s, want the missing mapping", ip, why)
		}
	}
}

func TestNoIntentWithoutACompleteView(t *testing.T) {
	d := New()
	check := func(want error) {
		t.Helper()
		if _, err := d.Intent(drivertest.Here, hosts); !errors.Is(err, want) {
			t.Errorf("error = %v, want %v", err, want)
		}
	}
	d.Load().Add(ovsdb.Change{Row: network("ext")})
	check(intent.ErrNotLoaded)
	drivertest.Load(d, drivertest.Rows{mode("True")})
	check(intent.ErrEmpty)
	if !drivertest.Apply(d, ovsdb.Change{Row: network("net")}) {
		t.Error("the first switch gave no signal")
	}
	d.Load() // A download that never ends.
	check(nil)
}

func TestUpdatesForOthersDoNotWake(t *testing.T) {
	remote := drivertest.Edit(vm("other", "ext", "192.0.2.99/24"), requested(there))
	d := drivertest.Load(New(), routed.With(providerVM, remoteTenantVM, &globalRow{UUID: "global"}))
	for _, step := range []struct {
		name   string
		change ovsdb.Change
		wakes  bool
	}{
		{"a liveness stamp", ovsdb.Change{Row: &globalRow{UUID: "global", ExternalIDs: map[string]string{"neutron:liveness_check_at": "now"}}}, false},
		{"a new port of another node", ovsdb.Change{Row: remote}, false},
		{"its place in our provider switch", ovsdb.Change{Row: network("ext", "other", "flat")}, false},
		{"its going down", ovsdb.Change{Row: drivertest.Edit(remote, down)}, false},
		{"its deletion", ovsdb.Change{Row: remote, Deleted: true}, false},
		{"a tenant port that is not exposed", ovsdb.Change{Row: drivertest.Edit(remoteTenantVM, down)}, false},
		{"another router's gateway", ovsdb.Change{Row: drivertest.Edit(remoteGateway, func(r *routerPortRow) { r.UUID = "lrp-x" })}, false},
		{"a revision of our own port", ovsdb.Change{Row: drivertest.Edit(providerVM, key("revision_number", "9"))}, false},
		{"a port that moves here", ovsdb.Change{Row: drivertest.Edit(remote, requested(here))}, true},
		{"the floating IP mode", ovsdb.Change{Row: mode("False")}, true},
	} {
		if _, err := d.Intent(drivertest.Here, intent.Policy{}); err != nil {
			t.Fatal(err)
		}
		if got := drivertest.Apply(d, step.change); got != step.wakes {
			t.Errorf("%s: signalled = %v, want %v", step.name, got, step.wakes)
		}
	}
}

func TestOnePortIsAnAmendment(t *testing.T) {
	twin := vm("twin", "ext", "192.0.2.10/24")
	drivertest.RunSteps(t, drivertest.Load(New(), routed), hosts, []drivertest.Step{
		{Name: "a provider port comes", Row: providerVM, New: bothVM},
		{Name: "it begins to migrate", Row: drivertest.Edit(providerVM, requested(here+","+there)), Old: bothVM, New: bothVM},
		{Name: "it has left", Row: drivertest.Edit(providerVM, requested(there)), Old: bothVM},
		{Name: "a tenant port comes elsewhere", Row: remoteTenantVM, New: []string{tenant4, tenant6}},
		{Name: "it moves here", Row: tenantVM},
		{Name: "the provider port is back", Row: providerVM, New: bothVM},
		{Name: "another claims its address", Row: twin, Whole: true},
		{Name: "and gives it up", Row: drivertest.Edit(twin, down), Whole: true},
		{Name: "a row goes bad", Row: drivertest.Edit(providerVM, addresses("nonsense")), Whole: true},
		{Name: "a gateway leaves", Row: remoteGateway, Whole: true},
		{Name: "a local port gets a floating IP", Row: distributedFIP, New: []string{fipLine}},
	})
}

func TestVirtualPortArrivesWithItsFloatingIPAtTheLastStep(t *testing.T) {
	port := drivertest.Edit(tenantVM, ofType("virtual"), key("host_id", there))
	d := drivertest.Load(New(), elsewhere.With(port, distributedFIP))
	for i, step := range []func(*portRow){down, key("host_id", ""), func(r *portRow) { r.Up = new(true) }, key("host_id", here)} {
		port = drivertest.Edit(port, step)
		woke := drivertest.Apply(d, ovsdb.Change{Row: port})
		in, err := d.Intent(drivertest.Here, intent.Policy{})
		if last := i == 3; err != nil || slices.Equal(drivertest.Lines(in), []string{fipLine}) != last || last && !woke {
			t.Errorf("step %d: %q, %v, signalled = %v", i+1, drivertest.Lines(in), err, woke)
		}
	}
}

// Each transaction hands an address from one port to another.
func TestIntentNeverSeesHalfABatch(t *testing.T) {
	ports := [2]*portRow{vm("a", "ext", "192.0.2.10/24"), vm("b", "ext", "192.0.2.10/24")}
	d := drivertest.Load(New(), cloud.With(ports[0]))
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		for i := range 2000 {
			d.Apply([]ovsdb.Change{{Row: ports[i%2], Deleted: true}, {Row: ports[1-i%2]}})
		}
	})
	for range 2000 {
		if in, err := d.Intent(drivertest.Here, hosts); err != nil || len(in.Addresses) != 1 {
			t.Fatalf("Intent = %+v, %v", in, err)
		}
		if got := d.Explain(netip.MustParseAddr("192.0.2.10"), drivertest.Here, hosts); len(got) != 1 {
			t.Fatalf("Explain = %v", got)
		}
	}
}

func FuzzBadPortSparesItsNeighbour(f *testing.F) {
	f.Add("", vmMAC+" 192.0.2.10", "192.0.2.10/24", here)
	f.Add("router", "router", "198.18.0.1/24,::/0", "")
	f.Add("virtual", "dynamic", "fe80::1%x", ",,")
	f.Fuzz(func(t *testing.T, kind, entry, cidrs, placement string) {
		bad := drivertest.Edit(providerVM, ofType(kind), addresses(entry), key("cidrs", cidrs), requested(placement),
			key("device_owner", "network:router_interface"), key("device_id", "r"))
		in, err := drivertest.Load(New(), routed.With(bad)).Intent(drivertest.Here, hosts)
		if err != nil || !slices.Contains(drivertest.Lines(in), gateway4) {
			t.Errorf("Intent = %q, %v", drivertest.Lines(in), err)
		}
	})
}
