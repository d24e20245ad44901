package nb

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/drivertest"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// An outageStep is the content of the Northbound database at one time, and the addresses that are then exposed.
type outageStep struct {
	rows drivertest.Rows
	want string
}

func onHost(host string) func(*portRow) {
	return func(r *portRow) {
		key("host_id", host)(r)
		if r.Type != "virtual" {
			requested(host)(r)
		}
	}
}

func migrating(source, destination string) func(*portRow) {
	return func(r *portRow) {
		requested(source + "," + destination)(r)
		r.Options["activation-strategy"] = "rarp"
	}
}

func boundWithMove(move intent.Move) *intent.Bindings {
	return &intent.Bindings{Ports: []intent.Binding{{Port: "vm", Up: true, Move: move}}}
}

func TestWhileTheBindingsAreLost(t *testing.T) {
	edit := drivertest.Edit[portRow]
	one := vm("vm", "ext", "192.0.2.10/24")
	hostless := edit(one, onHost(""))
	subport := edit(vm("sub", "ext", "192.0.2.11/24"), subportOf("vm"))
	virtual := edit(vip, parents("vm"))
	withoutStatus := drivertest.Edit(gateway, func(r *routerPortRow) { r.Status = nil })
	unscheduled := drivertest.Edit(withoutStatus, func(r *routerPortRow) { r.GatewayChassis = nil })
	pinnedTo := func(chassis string) drivertest.Rows {
		return routed.With(unscheduled, drivertest.Edit(routerR, func(r *routerRow) { r.Options["chassis"] = chassis }))
	}
	standby := &gatewayChassisRow{UUID: "candidate", Chassis: "id-a"}
	const gatewayIPs = "192.0.2.5 2001:db8:100::5"

	// The bindings are lost after the first step of each case.
	for name, tt := range map[string]struct {
		bound *intent.Bindings
		steps []outageStep
	}{
		"a VM boots and stops": {bound(), []outageStep{
			{cloud, ""}, {cloud.With(edit(one, down)), ""}, {cloud.With(one), "192.0.2.10"}, {cloud.With(edit(one, down)), ""},
		}},
		"a VM leaves and returns": {bound("vm"), []outageStep{
			{cloud.With(one), "192.0.2.10"}, {cloud.With(edit(one, onHost(there))), ""}, {cloud.With(one), "192.0.2.10"}, {cloud, ""},
		}},
		"a VM without a host stays until it stops": {bound("vm"), []outageStep{
			{cloud.With(hostless), "192.0.2.10"},
			{cloud.With(edit(hostless, key("port_name", "renamed"))), "192.0.2.10"},
			{cloud.With(edit(hostless, down)), ""},
			{cloud.With(hostless), ""},
		}},
		"a VM that OVN had not bound": {bound(), []outageStep{{cloud.With(one), ""}}},
		"a VM migrates away": {boundWithMove(intent.Leaving), []outageStep{
			{cloud.With(edit(one, migrating(here, there))), "192.0.2.10"},
			{cloud.With(edit(one, migrating(here, there), down)), "192.0.2.10"},
			{cloud.With(edit(one, onHost(there))), ""},
			{cloud.With(edit(one, migrating(there, here))), ""},
		}},
		"a VM migrates here": {boundWithMove(intent.Arrived), []outageStep{
			{cloud.With(edit(one, onHost(there), migrating(there, here))), "192.0.2.10"},
			{cloud.With(edit(one, onHost(there), migrating(there, here), down)), "192.0.2.10"},
			{cloud.With(one), "192.0.2.10"},
		}},
		"a migration to here is given up": {boundWithMove(intent.Arriving), []outageStep{
			{cloud.With(edit(one, onHost(there), migrating(there, here))), "192.0.2.10"}, {cloud.With(edit(one, onHost(there))), ""},
		}},
		"a subport follows its trunk": {bound("sub", "vm"), []outageStep{
			{cloud.With(one, subport), "192.0.2.10 192.0.2.11"}, {cloud.With(edit(one, onHost(there)), subport), ""},
		}},
		"a subport is added": {bound("vm"), []outageStep{
			{cloud.With(one), "192.0.2.10"}, {cloud.With(one, subport), "192.0.2.10 192.0.2.11"},
		}},
		"a virtual port fails over": {bound("vip at vm", "vm"), []outageStep{
			{cloud.With(one, virtual), "192.0.2.10 192.0.2.30"},
			{cloud.With(one, edit(virtual, onHost(there))), "192.0.2.10"},
			{cloud.With(one, virtual), "192.0.2.10 192.0.2.30"},
		}},
		"a virtual port with a stale host stays as long as its master": {bound("vip at vm", "vm"), []outageStep{
			{cloud.With(one, edit(virtual, onHost(there))), "192.0.2.10 192.0.2.30"},
			{cloud.With(edit(one, down), edit(virtual, onHost(there))), ""},
		}},
		"a virtual port is not taken back by its stale host": {bound("vm"), []outageStep{{cloud.With(one, virtual), "192.0.2.10"}}},
		"a gateway fails over and back": {bound("cr-lrp-gw"), []outageStep{
			{routed, gatewayIPs}, {elsewhere, ""}, {routed, gatewayIPs},
		}},
		"a gateway arrives with its floating IP": {bound(), []outageStep{
			{elsewhere.With(centralFIP, edit(tenantVM, onHost(there))), ""},
			{routed.With(centralFIP, edit(tenantVM, onHost(there))), "192.0.2.20 " + gatewayIPs},
		}},
		"northd had not seen a gateway arrive": {bound("cr-lrp-gw"), []outageStep{{elsewhere, gatewayIPs}}},
		"northd had not seen a gateway leave":  {bound(), []outageStep{{routed.With(standby), ""}}},
		"a gateway of an OVN without a status": {bound("cr-lrp-gw"), []outageStep{
			{routed.With(withoutStatus), gatewayIPs}, {routed.With(unscheduled), ""},
		}},
		"a pinned router moves": {bound("lrp-gw"), []outageStep{
			{pinnedTo("id-a"), gatewayIPs}, {pinnedTo("id-b"), ""}, {pinnedTo("id-a"), gatewayIPs},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			d := New()
			server := drivertest.Serve(d, tt.steps[0].rows)
			chassis := drivertest.Here
			expect := func(when, want string) {
				t.Helper()
				d.Follow(chassis, intent.Policy{})
				server.Settle()
				if got := exposedIPs(t, d, chassis); got != want {
					t.Fatalf("%s, exposed = %q, want %q", when, got, want)
				}
			}

			chassis.Bound = tt.bound
			expect("with the bindings", tt.steps[0].want)
			lostAt := time.Now()
			chassis.Bound = &intent.Bindings{Ports: tt.bound.Ports, LostAt: lostAt}
			expect("at the loss", tt.steps[0].want)

			chassis.Bound = &intent.Bindings{Ports: tt.bound.Ports, LostAt: lostAt, LongLost: true}
			for i, step := range tt.steps {
				server.Replace(step.rows)
				expect(fmt.Sprint("in step ", i), step.want)
			}
		})
	}
}

func exposedIPs(t *testing.T, d driver.Driver, chassis intent.Chassis) string {
	t.Helper()
	in, err := d.Intent(chassis, intent.Policy{})
	if err != nil {
		t.Fatal(err)
	}
	var ips []string
	for _, a := range in.Addresses {
		ips = append(ips, a.IP.String())
	}
	return strings.Join(driver.SortedSet(ips), " ")
}

// distant is like elsewhere, and has each row only once.
var distant = routed.Without("lrp-gw").With(remoteGateway)

// A silent server is known to be right only up to its last reply, and the Northbound rows may have arrived later.
func TestTheFirstVersionOfARowOverrulesNoBinding(t *testing.T) {
	chassis := drivertest.Here
	chassis.Bound = bound("cr-lrp-gw", "vip at vm", "vm")
	chassis.Bound.LostAt = time.Now().Add(-time.Second)
	hostless := drivertest.Edit(vm("vm", "ext", "192.0.2.10/24"), onHost(""))
	d := drivertest.Load(New(), distant.With(hostless, drivertest.Edit(vip, parents("vm"), onHost(there))))
	if got, want := exposedIPs(t, d, chassis), "192.0.2.10 192.0.2.30 192.0.2.5 2001:db8:100::5"; got != want {
		t.Errorf("exposed = %q, want %q", got, want)
	}
}

// Both databases are often lost together, and the Northbound one may be back first.
func TestANewDownloadIsNewsOnlyWhereItDiffers(t *testing.T) {
	hostless := drivertest.Edit(vm("vm", "ext", "192.0.2.10/24"), onHost(""))
	leaving := vm("leaving", "ext", "192.0.2.11/24")
	d := drivertest.Load(New(), distant.With(hostless, leaving))
	chassis := drivertest.Here
	chassis.Bound = bound("cr-lrp-gw", "leaving", "vm")
	chassis.Bound.LostAt = time.Now()

	loader := d.Load()
	for _, row := range distant.With(hostless, drivertest.Edit(leaving, onHost(there)), vm("new", "ext", "192.0.2.12/24")) {
		loader.Add(ovsdb.Change{Row: row})
	}
	loader.Commit()
	if got, want := exposedIPs(t, d, chassis), "192.0.2.10 192.0.2.12 192.0.2.5 2001:db8:100::5"; got != want {
		t.Errorf("exposed = %q, want %q", got, want)
	}
}

func TestExplainBlamesTheLossAndNotOVN(t *testing.T) {
	d := drivertest.Load(New(), cloud.With(providerVM))
	chassis := drivertest.Here
	chassis.Bound = &intent.Bindings{LostAt: time.Now()}
	got := fmt.Sprint(d.Explain(netip.MustParseAddr("192.0.2.10"), chassis, intent.Policy{}))
	if !strings.Contains(got, "has lost the Southbound database") || strings.Contains(got, "OVN has not bound") {
		t.Errorf("the explanation is %s", got)
	}
}
