package sb

import (
	"slices"
	"testing"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/drivertest"
	"ovn-bgp-agent/pkg/ovn/intent"
)

func TestTheRequestedRowsGiveTheWholeDatabasesIntent(t *testing.T) {
	drivertest.CheckConditions(t, New, slices.Concat(portCases, floatingIPCases, routerCases, balancerCases, faultCases), churns...)
}

func TestTheRequestedRowsGiveTheWholeDatabasesIntentWhenStretched(t *testing.T) {
	drivertest.CheckConditions(t, NewStretched, stretchedCases, churns...)
}

// metadataPort is the metadata port of the flat network.
var metadataPort = drivertest.Edit(vm("metadata", "ext", "192.0.2.2/24"), ofType("localport"), unbound)

func TestRowsOfOtherNodesAreNotHeld(t *testing.T) {
	d := New()
	d.Follow(drivertest.Here, hosts)
	server := drivertest.Serve(d, elsewhere.With(metadataPort, providerVM, drivertest.Edit(vm("other", "ext", "192.0.2.99/24"), on("there")), remoteTenantVM, byRouter))
	server.Settle()
	for _, id := range []string{"other", "tenant-vm", "there", "r", "cr-lrp-gw", "if", "lb"} {
		if server.Holds(id) {
			t.Errorf("%s is held", id)
		}
	}
}

func TestWhatComesHereNeedsNoChangeOfConditions(t *testing.T) {
	inGroup := func(r *bindingRow) { r.Group = new("group") }
	standby := routed.With(centralFIP, fipOwner, &haChassisRow{"me", new("here")}, &driver.HAGroupRow{UUID: "group", Members: []string{"me"}})
	incoming := drivertest.Edit(remoteTenantVM, requested("b.example.org,a.example.org"), func(r *bindingRow) { r.Options["activation-strategy"] = "rarp" })
	for name, tt := range map[string]struct {
		before drivertest.Rows
		after  *bindingRow
		policy intent.Policy
		want   []string
	}{
		"a new port":  {cloud.With(metadataPort), providerVM, hosts, bothVM},
		"a gateway":   {standby.With(drivertest.Edit(remoteGateway, inGroup)), drivertest.Edit(gateway, inGroup), hosts, append([]string{fipLine}, allTenant...)},
		"a migration": {elsewhere.With(incoming, vmFIP), tenantVM, intent.Policy{}, []string{fipLine}},
	} {
		d := New()
		d.Follow(drivertest.Here, tt.policy)
		server := drivertest.Serve(d, tt.before)
		server.Settle()
		if in, err := d.Intent(drivertest.Here, tt.policy); err != nil || len(in.Addresses) > 0 {
			t.Fatalf("%s: before: %+v, %v", name, in, err)
		}
		server.Replace(tt.before.With(tt.after))
		in, err := d.Intent(drivertest.Here, tt.policy)
		if diff := drivertest.Diff(tt.want, in); err != nil || diff != "" {
			t.Errorf("%s: %v %s", name, err, diff)
		}
	}
}
