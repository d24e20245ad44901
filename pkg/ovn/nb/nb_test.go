package nb

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"ovn-bgp-agent/pkg/ovn/drivertest"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

func TestPorts(t *testing.T)                       { drivertest.Run(t, New, portCases) }
func TestFloatingIPs(t *testing.T)                 { drivertest.Run(t, New, floatingIPCases) }
func TestRoutersAndTenants(t *testing.T)           { drivertest.Run(t, New, routerCases) }
func TestLoadBalancers(t *testing.T)               { drivertest.Run(t, New, balancerCases) }
func TestSouthboundBindingsComeFirst(t *testing.T) { drivertest.Run(t, New, bindingCases) }
func TestBadRowCostsOnlyItself(t *testing.T)       { drivertest.Run(t, New, faultCases) }
func TestAbsurdRowIsRefusedByName(t *testing.T)    { drivertest.Run(t, New, absurdCases) }

func TestAnyUpdatesEndInTheColdStartIntent(t *testing.T) {
	drivertest.CheckUpdates(t, New, slices.Concat(portCases, floatingIPCases, routerCases, balancerCases, bindingCases, faultCases))
}

func TestEveryMappedLocalnetPortIsANetwork(t *testing.T) {
	requestedTag := drivertest.Edit(localnet("new", "public", 0), func(r *portRow) { r.TagRequest = new(300) })
	d := drivertest.Load(New(), cloud.With(localnet("second", "public", 200), requestedTag))
	in, err := d.Intent(drivertest.Here, intent.Policy{Operator: drivertest.AllVLANs})
	var got []string
	for _, n := range in.Networks {
		got = append(got, fmt.Sprint(n.ID, " ", n.Bridge, " ", n.VLAN))
	}
	if want := []string{"flat br-ex 0", "new br-ex 300", "second br-ex 200", "tagged br-storage 100"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("networks = %q, %v, want %q", got, err, want)
	}
}

func TestServiceTag(t *testing.T) {
	for ethtype, want := range map[string]bool{"": false, "802.11q": false, "802.1ad": true, "802.11AD": true} {
		row := drivertest.Edit(localnet("tagged", "storage", 100), func(r *portRow) { r.Options["ethtype"] = ethtype })
		in, err := drivertest.Load(New(), cloud.With(row)).Intent(drivertest.Here, intent.Policy{Operator: drivertest.AllVLANs})
		if err != nil || in.Networks[1].QinQ != want {
			t.Errorf("ethtype %q: networks = %+v, %v", ethtype, in.Networks, err)
		}
	}
}

func TestLosingAMappingWithdrawsItsAddresses(t *testing.T) {
	chassis := drivertest.Here
	chassis.Mappings = chassis.Mappings[1:]
	d := drivertest.Load(New(), routed.With(providerVM))
	in, err := d.Intent(chassis, intent.Policy{Tenants: intent.TenantsAll, Operator: drivertest.AllVLANs})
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

func TestNoIntentWithoutACompleteDownload(t *testing.T) {
	d := New()
	check := func(want error) {
		t.Helper()
		if _, err := d.Intent(drivertest.Here, hosts); !errors.Is(err, want) {
			t.Errorf("error = %v, want %v", err, want)
		}
	}
	d.Load().Add(ovsdb.Change{Row: network("ext")})
	check(intent.ErrNotLoaded)
	drivertest.Load(d, drivertest.Rows{routerR})
	check(intent.ErrEmpty)
	if !drivertest.Apply(d, ovsdb.Change{Row: network("net")}) {
		t.Error("the first switch gave no signal")
	}
	d.Load() // A download that never ends.
	check(nil)
}

func TestUpdatesForOthersDoNotWake(t *testing.T) {
	remote := drivertest.Edit(vm("other", "ext", "192.0.2.99/24"), requested(there))
	d := drivertest.Load(New(), routed.With(providerVM, remoteTenantVM))
	for _, step := range []struct {
		name   string
		change ovsdb.Change
		wakes  bool
	}{
		{"a new port of another node", ovsdb.Change{Row: remote}, false},
		{"its going down", ovsdb.Change{Row: drivertest.Edit(remote, down)}, false},
		{"its deletion", ovsdb.Change{Row: remote, Deleted: true}, false},
		{"a tenant port that is not exposed", ovsdb.Change{Row: drivertest.Edit(remoteTenantVM, down)}, false},
		{"another node's distributed floating IP", ovsdb.Change{Row: drivertest.Edit(distributedFIP, func(r *natRow) { r.UUID = "elsewhere" })}, false},
		{"another router's gateway", ovsdb.Change{Row: drivertest.Edit(remoteGateway, func(r *routerPortRow) { r.UUID, r.Name = "lrp-x", "lrp-x" })}, false},
		{"a revision of our own port", ovsdb.Change{Row: drivertest.Edit(providerVM, key("revision_number", "9"))}, false},
		{"a port that moves here", ovsdb.Change{Row: drivertest.Edit(remote, requested(here))}, true},
		{"our router being disabled", ovsdb.Change{Row: disabledRouter}, true},
	} {
		if _, err := d.Intent(drivertest.Here, intent.Policy{}); err != nil {
			t.Fatal(err)
		}
		if got := drivertest.Apply(d, step.change); got != step.wakes {
			t.Errorf("%s: signalled = %v, want %v", step.name, got, step.wakes)
		}
	}
}

func TestDistributedFloatingIPElsewhereDoesNotWakeItsGateway(t *testing.T) {
	without := drivertest.Edit(routerR, func(r *routerRow) { r.NAT = nil })
	d := drivertest.Load(New(), routed.With(without, remoteTenantVM))
	for _, step := range []struct {
		name    string
		changes []ovsdb.Change
		wakes   bool
	}{
		{"it comes after its router", []ovsdb.Change{{Row: routerR}, {Row: distributedFIP}}, false},
		{"it goes", []ovsdb.Change{{Row: without}, {Row: distributedFIP, Deleted: true}}, false},
		{"it comes before its router", []ovsdb.Change{{Row: distributedFIP}, {Row: routerR}}, false},
		{"it is centralised", []ovsdb.Change{{Row: centralFIP}}, true},
	} {
		if _, err := d.Intent(drivertest.Here, intent.Policy{Tenants: intent.TenantsAll, RequireNoSNAT: true}); err != nil {
			t.Fatal(err)
		}
		if got := drivertest.Apply(d, step.changes...); got != step.wakes {
			t.Errorf("%s: signalled = %v, want %v", step.name, got, step.wakes)
		}
	}
}

func TestVirtualPortIsAnsweredByItsMaster(t *testing.T) {
	const pairMAC = "00:00:5e:00:01:01"
	first, second := drivertest.Edit(providerVM, pairs("192.0.2.30")), vm("second", "ext", "192.0.2.11/24")
	second.PortSecurity = append(second.PortSecurity, pairMAC+" 192.0.2.30")
	d := drivertest.Load(New(), cloud.With(first, second, drivertest.Edit(vip, parents("vm,second"), addresses(fipMAC+" 192.0.2.30"))))
	for want, bindings := range map[string]*intent.Bindings{vmMAC: bound("vip at vm"), pairMAC: bound("vip at second"), "00:00:00:00:00:00": nil} {
		chassis := drivertest.Here
		chassis.Bound = bindings
		in, err := d.Intent(chassis, intent.Policy{})
		i := slices.IndexFunc(in.Addresses, func(a intent.Address) bool { return a.Kind == intent.KindVirtualPort })
		if err != nil || i < 0 || in.Addresses[i].Responder.String() != want || !in.Addresses[i].MAC.IsZero() {
			t.Errorf("with %v: %+v, %v, want the responder %s and no permanent entry", bindings, in.Addresses, err, want)
		}
	}
}

func TestFind(t *testing.T) {
	drivertest.CheckFind(t, New(), routed.With(tenantVM, distributedFIP, vipPort, lbWithFIP, forwarding("tcp", "192.0.2.60:22")), map[string]string{
		"tenant-vm": "{port tenant-vm my tenant-vm} [192.0.2.20 198.18.0.5 3fff:1::5]",
		"floating":  "{floating-ip floating } [192.0.2.20]",
		"r":         "{router r edge} [192.0.2.5 2001:db8:100::5]",
		"lb":        "{load-balancer lb } [192.0.2.20 198.18.0.50]",
		"x-tcp":     "{floating-ip x-tcp } [192.0.2.60]",
		"unknown":   "{  } []",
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
			key("device_owner", "network:router_interface"))
		in, err := drivertest.Load(New(), routed.With(bad)).Intent(drivertest.Here, hosts)
		if err != nil || !slices.Contains(drivertest.Lines(in), gateway4) {
			t.Errorf("Intent = %q, %v", drivertest.Lines(in), err)
		}
	})
}
