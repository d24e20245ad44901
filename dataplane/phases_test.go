package dataplane

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/ovs"
	"ovn-bgp-agent/dataplane/state"
)

var (
	arriving = netip.MustParsePrefix("192.0.2.10/32")
	leaving  = netip.MustParsePrefix("198.18.0.5/32")
)

// The writes of busyHost.
const (
	addBridge     = "add bridge"
	addLink       = "add link br-ex.7"
	attachPort    = "add port"
	addRoute      = "add route 192.0.2.10/32 dev br-ex.7 table 200"
	addNeighbour  = "add neighbour 192.0.2.10 lladdr 00:00:00:00:00:00 dev br-ex.7"
	addRule       = "add rule to 192.0.2.10/32 lookup 200"
	announce      = "add address 192.0.2.10/32 dev nic"
	withdraw      = "remove address 198.18.0.5/32 dev nic"
	removeSubnet  = "remove route 198.18.0.0/24 via 192.0.2.5 dev br-ex table 200"
	removeGateway = "remove rule to 192.0.2.5/32 lookup 200"
	removeOther   = "remove rule to 192.0.2.99/32 lookup 200"
	removePort    = "remove port"
	removeLink    = "remove link br-old.7"
)

// busyHost has work in every phase: a VM arrives on a new VLAN, and a tenant's
// leaves with its subnet, its gateway and its bridge.
func busyHost(failAt string) (*fakeHost, *state.State) {
	route := state.Route{Table: 200, To: arriving, Device: "br-ex.7"}
	a := state.Announcement{Prefix: arriving, By: state.ByAddress, Device: "nic", Path: state.Path{Bridge: "br-ex", Route: route}}
	steps := func(op state.Op, objects ...fmt.Stringer) (list []kernel.Step) {
		for _, o := range objects {
			list = append(list, kernel.Step{Op: op, Object: o})
		}
		return list
	}
	port := func(op state.Op, object string, device state.Device) []ovs.Step {
		return []ovs.Step{{Change: state.Change{Op: op, Object: object}, Device: device}}
	}
	rule := func(to string) state.Rule { return state.Rule{To: netip.MustParsePrefix(to), Table: 200} }
	return &fakeHost{
		failAt: failAt,
		ports:  ovs.PortPlan{Create: port(state.Add, "bridge", "br-new"), Attach: port(state.Add, "port", "br-ex.7"), Remove: port(state.Remove, "port", "old")},
		plan: kernel.Plan{
			Links:    steps(state.Add, state.Link{Name: "br-ex.7"}),
			Withdraw: steps(state.Remove, state.Address{Device: "nic", Prefix: leaving}),
			Wire:     steps(state.Add, route, state.Neighbour{Device: "br-ex.7", IP: arriving.Addr()}, rule(arriving.String())),
			Announce: steps(state.Add, a.Address()),
			Unwire: steps(state.Remove, rule("192.0.2.5/32"), rule("192.0.2.99/32"),
				state.Route{Table: 200, To: netip.MustParsePrefix("198.18.0.0/24"), Via: netip.MustParseAddr("192.0.2.5"), Device: "br-ex"}),
			FormerBridges: []state.Device{"br-old"},
			Release:       steps(state.Remove, state.Link{Name: "br-old.7"}),
		},
	}, &state.State{Bridges: []state.Bridge{{Name: "br-ex"}}, Announcements: []state.Announcement{a}}
}

var wholeOrder = []string{
	addBridge, addLink, withdraw, attachPort, addRoute, addNeighbour, addRule, "sync flows br-ex",
	announce, "fast path", removeGateway, removeOther, removeSubnet,
	"clear flows br-old", removePort, removeLink, "FRR",
}

func except(writes ...string) []string {
	return slices.DeleteFunc(slices.Clone(wholeOrder), func(w string) bool { return slices.Contains(writes, w) })
}

func TestEveryKindOfPassKeepsTheOrder(t *testing.T) {
	host, want := busyHost("")
	d := host.dataplane()
	expect := func(kind string, order []string) {
		t.Helper()
		if diff := cmp.Diff(order, host.tried); diff != "" {
			t.Errorf("%s (-want +got):\n%s", kind, diff)
		}
		host.tried = nil
	}
	if result, err := d.Apply(t.Context(), want); err != nil || len(result.Faults)+len(result.Held) > 0 {
		t.Fatalf("Apply: %+v, %v", result, err)
	}
	expect("Apply", wholeOrder)

	if _, err := d.Cleanup(t.Context(), &state.State{Links: []state.Link{{Name: "vrf"}, {Name: "nic"}}}); err != nil {
		t.Fatal(err)
	}
	expect("Cleanup", slices.Concat([]string{"detach"}, except(attachPort, addRoute, addNeighbour, addRule, "sync flows br-ex", announce, "fast path", "FRR"),
		[]string{"clean FRR", "remove link nic", "remove link vrf", "rt_tables", "drain mark"}))
}

func TestAFailedWriteCostsWhatDependsOnItAndNoMore(t *testing.T) {
	release := []string{"clear flows br-old", removePort, removeLink, "sync flows br-ex"}
	// lost holds the writes that must not be tried after each has failed.
	lost := map[string][]string{
		withdraw:             append(release, removeGateway, removeSubnet),
		addLink:              {announce},
		attachPort:           {announce},
		addRoute:             {announce},
		addNeighbour:         {announce},
		addRule:              {announce},
		"sync flows br-ex":   {announce},
		removeGateway:        {removeLink},
		removeOther:          {removeLink},
		removeSubnet:         {removeLink},
		"clear flows br-old": {removeLink},
		removePort:           {removeLink},
	}
	for _, failing := range wholeOrder {
		host, want := busyHost(failing)
		d := host.dataplane()
		result, err := d.Apply(t.Context(), want)
		got := slices.DeleteFunc(slices.Clone(host.tried), func(w string) bool { return !slices.Contains(wholeOrder, w) })
		if diff := cmp.Diff(except(lost[failing]...), got); diff != "" || err != nil {
			t.Errorf("%s fails: %v (-want +got):\n%s", failing, err, diff)
		}
		wantHeld := failing == announce || slices.Contains(lost[failing], announce)
		if held := result.Held[state.VPNPrefix{Prefix: arriving}] != ""; held != wantHeld {
			t.Errorf("%s fails: held = %v, want %v", failing, held, wantHeld)
		}
		if len(result.Faults) != 1 || result.WithdrawalFailed != (failing == withdraw) {
			t.Errorf("%s fails: faults = %v, withdrawal failed = %v", failing, result.Faults, result.WithdrawalFailed)
		}
	}
}

func TestAnUnconfirmedRouterKeepsAnnouncementsButMakesNone(t *testing.T) {
	for _, announcedBefore := range []bool{false, true} {
		host, want := busyHost("")
		want.RouterUnconfirmed = true
		if announcedBefore {
			host.plan.Announce = nil
		}
		result, err := host.dataplane().Apply(t.Context(), want)
		if held := len(result.Held) > 0; err != nil || held == announcedBefore || host.did(announce) {
			t.Errorf("announced before = %v: held %v, %v after %q", announcedBefore, result.Held, err, host.tried)
		}
	}
}

func TestNothingGoesWithoutACompleteState(t *testing.T) {
	host, want := busyHost("read")
	if _, err := host.dataplane().Apply(t.Context(), want); !errors.Is(err, errBroken) || host.did(removeOther) || host.did("FRR") {
		t.Errorf("with an unreadable kernel: %v after %q", err, host.tried)
	}
	host, want = busyHost("")
	want.Partial, host.plan.Withdraw, host.plan.Unwire = true, nil, nil
	if _, err := host.dataplane().Apply(t.Context(), want); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]string{
		addBridge, addLink, attachPort, addRoute, addNeighbour, addRule, "add flows br-ex", "fast path", "FRR",
	}, host.tried); diff != "" {
		t.Errorf("with a partial State (-want +got):\n%s", diff)
	}
}

func TestACleanupWithAFaultKeepsTheMarks(t *testing.T) {
	host, _ := busyHost(removeOther)
	result, err := host.dataplane().Cleanup(t.Context(), &state.State{Links: []state.Link{{Name: "nic"}}})
	if err != nil || len(result.Faults) != 1 || host.did(removeLink) || host.did("remove link nic") || host.did("rt_tables") {
		t.Errorf("faults %v, %v after %q", result.Faults, err, host.tried)
	}
}

func TestPlanShowsWhatWouldBeHeldAndWritesNothing(t *testing.T) {
	host, want := busyHost("")
	// The rest of a dry run asks the real switch and kernel.
	want.Bridges, host.plan.FormerBridges = nil, nil
	host.plan.Wire[0].Refused = errBroken
	d := host.dataplane()
	result, err := d.Plan(t.Context(), want)
	if err != nil || !strings.Contains(result.Held[state.VPNPrefix{Prefix: arriving}], "broken") || len(host.tried) > 0 || d.announced != nil {
		t.Errorf("held %v, %v after %q", result.Held, err, host.tried)
	}
	if text := fmt.Sprint(result.Changes); strings.Contains(text, announce) || !strings.Contains(text, withdraw) {
		t.Errorf("changes = %s", text)
	}
}

func TestAPrefixIsHeldOnlyInItsOwnVNI(t *testing.T) {
	host, want := &fakeHost{failAt: "add link veth-1"}, &state.State{}
	for _, vni := range []state.VNI{1, 2} {
		device := state.Device(fmt.Sprint("veth-", vni))
		a := state.Announcement{Prefix: arriving, VNI: vni, By: state.ByRoute, Device: device, Table: vni.Table()}
		a.Path.Route = a.Route()
		want.Announcements = append(want.Announcements, a)
		host.plan.Links = append(host.plan.Links, kernel.Step{Op: state.Add, Object: state.Link{Name: device}})
		host.plan.Announce = append(host.plan.Announce, kernel.Step{Op: state.Add, Object: a.Route(), VNI: vni})
	}
	result, err := host.dataplane().Apply(t.Context(), want)
	first, second := want.Announcements[0], want.Announcements[1]
	if err != nil || result.Held[first.VPNPrefix()] == "" || result.Held[second.VPNPrefix()] != "" ||
		host.did("add "+first.Route().String()) || !host.did("add "+second.Route().String()) {
		t.Errorf("held %v, %v after %q", result.Held, err, host.tried)
	}
}

func TestAnAnnouncedObjectIsReplacedInTheOrderThatZebraNeeds(t *testing.T) {
	a := state.Announcement{Prefix: arriving, By: state.ByRoute, Device: "vrf", Table: 10, Class: 7}
	route, other, address := a.Route(), a.Route(), state.Address{Device: "nic", Prefix: arriving}
	other.Class = 8
	add := func(o fmt.Stringer) string { return "add " + o.String() }
	remove := func(o fmt.Stringer) string { return "remove " + o.String() }
	for name, tt := range map[string]struct {
		host      fakeHost
		old, next fmt.Stringer
		writes    []string
		held      bool
	}{
		"the new route comes first":         {old: other, next: route, writes: []string{add(route), remove(other)}},
		"the old one stays if that fails":   {old: other, next: route, host: fakeHost{failAt: add(route)}, writes: []string{add(route)}},
		"an address goes before its route":  {old: address, next: route, writes: []string{remove(address), "zebra", add(route)}},
		"and comes before that goes":        {old: route, next: address, writes: []string{add(address), "zebra", remove(route)}},
		"it stays until FRR has the class":  {old: address, next: route, host: fakeHost{lacksClasses: true}},
		"for which a new prefix waits, too": {next: route, host: fakeHost{lacksClasses: true}, held: true},
	} {
		host := &tt.host
		if host.plan.Announce = []kernel.Step{{Op: state.Add, Object: tt.next}}; tt.old != nil {
			host.plan.Replaced = map[state.VPNPrefix][]kernel.Step{a.VPNPrefix(): {{Op: state.Remove, Object: tt.old}}}
		}
		d := host.dataplane()
		result, err := d.Apply(t.Context(), &state.State{Announcements: []state.Announcement{a}})
		writes := slices.DeleteFunc(host.tried, func(w string) bool { return w != "zebra" && !strings.Contains(w, " dev ") })
		if err != nil || !slices.Equal(writes, tt.writes) || (result.Held[state.VPNPrefix{Prefix: arriving}] != "") != tt.held {
			t.Errorf("%s: wrote %q, held %v, %v", name, writes, result.Held, err)
		}
	}
}
