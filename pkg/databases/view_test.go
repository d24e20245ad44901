package databases

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovn/nb"
	"ovn-bgp-agent/pkg/ovn/sb"
	"ovn-bgp-agent/pkg/ovsdb"
	"ovn-bgp-agent/pkg/vswitch"
)

// localSwitch is the local database of the chassis "node", with some more external_ids.
func localSwitch(externalIDs ...string) tables {
	externalIDs = append(externalIDs, "system-id", "node", "ovn-bridge-mappings", "public:br-ex")
	return tables{"Open_vSwitch": {"root": {"external_ids": pairs(externalIDs...)}}}
}

// southbound is a cloud with one VM on the chassis "node", on a provider network.
func southbound(ip string) tables {
	return tables{
		"Chassis":          {"here": {"name": "node"}},
		"Datapath_Binding": {"ext": {}},
		"Port_Binding": {
			"localnet": {"logical_port": "localnet", "type": "localnet", "datapath": "ext", "options": pairs("network_name", "public")},
			"vm": {
				"logical_port": "vm", "datapath": "ext", "chassis": "here", "up": true,
				"mac": "fa:16:3e:00:00:01 " + ip, "external_ids": pairs("neutron:cidrs", ip+"/24"),
			},
		},
	}
}

// node is a Sources with its configuration and its local database.
type node struct {
	*Sources
	t       *testing.T
	cfg     config.Config
	localDB *fakeServer
}

func openNode(t *testing.T, cfg config.Config, local tables) *node {
	t.Helper()
	n := &node{t: t, cfg: cfg, localDB: startServer(t, vswitch.New(""), local)}
	n.cfg.OVSDB = config.Remote(n.localDB.remote)
	sources, err := Open(n.cfg, slog.New(slog.DiscardHandler), func() {})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(sources.Close)
	n.Sources = sources
	return n
}

// openLoadedNode returns a node of the Southbound driver that has read a VM with 192.0.2.10.
func openLoadedNode(t *testing.T) (*node, *fakeServer) {
	t.Helper()
	ovn := startServer(t, sb.New(), southbound("192.0.2.10"))
	n := openNode(t, config.Config{Driver: config.DriverSB}, localSwitch("ovn-remote", ovn.remote))
	n.awaitAddress("192.0.2.10")
	return n, ovn
}

// await reads until a View meets a condition.
func (n *node) await(what string, met func(View) bool) View {
	n.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		view := n.Read(n.cfg)
		if met(view) {
			return view
		}
		if time.Now().After(deadline) {
			n.t.Fatalf("still waiting for %s: view = %+v, databases = %+v", what, view, n.Databases())
		}
	}
}

func (n *node) awaitAddress(ip string) View {
	n.t.Helper()
	return n.await(ip, func(view View) bool { return view.Incomplete == nil && hasOnly(view, ip) })
}

func (n *node) awaitIncomplete(text string) View {
	n.t.Helper()
	return n.await(text, func(view View) bool { return strings.Contains(fmt.Sprint(view.Incomplete), text) })
}

func hasOnly(view View, ip string) bool {
	return view.Loaded && len(view.Intent.Addresses) == 1 && view.Intent.Addresses[0].IP.String() == ip
}

// expectFirstVM checks that a View still has what openLoadedNode read.
func expectFirstVM(t *testing.T, view View) {
	t.Helper()
	const ip = "192.0.2.10"
	if !hasOnly(view, ip) {
		t.Errorf("loaded = %v, addresses = %v, want only %s", view.Loaded, view.Intent.Addresses, ip)
	}
}

func TestNothingIsLoadedUntilOVNAnswers(t *testing.T) {
	ovn := startServer(t, sb.New(), southbound("192.0.2.10"))
	release := ovn.hold()
	n := openNode(t, config.Config{Driver: config.DriverSB}, localSwitch("ovn-remote", ovn.remote))

	view := n.awaitIncomplete("OVN_Southbound")
	if view.Loaded || !errors.Is(view.Incomplete, intent.ErrNotLoaded) || view.Local.Chassis.ID != "node" {
		t.Errorf("view = %+v, want only the local database", view)
	}
	release()
	view = n.awaitAddress("192.0.2.10")
	if bindings := n.Bindings(&view); bindings != nil {
		t.Errorf("the Southbound driver reports bindings: %+v", bindings)
	}
}

func TestTheLastViewStandsInForALostDatabase(t *testing.T) {
	n, ovn := openLoadedNode(t)
	ovn.stop()
	n.localDB.stop()
	n.await("the loss of both", func(View) bool {
		databases := n.Databases()
		return databases[0].Error != "" && databases[1].Error != ""
	})

	view := n.Read(n.cfg)
	expectFirstVM(t, view)
	if view.Local.Chassis.ID != "node" {
		t.Errorf("chassis = %+v", view.Local.Chassis)
	}
	for i, name := range []string{"Open_vSwitch", "OVN_Southbound"} {
		if db := n.Databases()[i]; db.Name != name || db.Connected || db.Schema != "1.2.3" {
			t.Errorf("status of %s = %+v", name, db)
		}
	}
}

func TestTheLastViewStandsInForAnEmptyDatabase(t *testing.T) {
	n, ovn := openLoadedNode(t)
	ovn.replace(nil)
	view := n.await("an empty database", func(view View) bool { return errors.Is(view.Incomplete, intent.ErrEmpty) })
	expectFirstVM(t, view)

	ovn.replace(southbound("192.0.2.11"))
	n.awaitAddress("192.0.2.11")
}

func TestTheLastViewStandsInForALocalDatabaseWithoutSystemID(t *testing.T) {
	n, _ := openLoadedNode(t)
	n.localDB.replace(nil)
	view := n.await("no system-id", func(view View) bool { return errors.Is(view.Incomplete, vswitch.ErrNoSystemID) })
	expectFirstVM(t, view)
	if view.Local.Chassis.ID != "node" {
		t.Errorf("chassis = %+v", view.Local.Chassis)
	}
}

func TestTheConfiguredRemoteComesBeforeThatOfTheLocalDatabase(t *testing.T) {
	n, _ := openLoadedNode(t)
	other := startServer(t, sb.New(), southbound("192.0.2.20"))
	release := other.hold()
	n.cfg.OVN.SB.Remote = config.Remote(other.remote)
	expectFirstVM(t, n.Read(n.cfg))
	release()
	n.awaitAddress("192.0.2.20")

	n.cfg.OVN.SB.Remote = ""
	n.awaitAddress("192.0.2.10")
}

func TestABadRemoteLeavesTheEarlierOneInUse(t *testing.T) {
	n, ovn := openLoadedNode(t)
	n.localDB.replace(localSwitch("ovn-remote", "nonsense"))
	n.awaitIncomplete(`"nonsense" is not`)

	ovn.replace(southbound("192.0.2.11"))
	view := n.await("the next change", func(view View) bool { return hasOnly(view, "192.0.2.11") })
	if view.Incomplete == nil {
		t.Error("the bad remote is no longer reported")
	}
}

func TestAMissingRemoteNamesTheDriversOptionAndKey(t *testing.T) {
	for d, want := range map[config.Driver]string{
		config.DriverSB: "neither [ovn] ovn_sb_connection nor the local database's external_ids:ovn-remote",
		config.DriverNB: "neither [ovn] ovn_nb_connection nor the local database's external_ids:ovn-nb-remote",
	} {
		n := openNode(t, config.Config{Driver: d}, localSwitch())
		if view := n.awaitIncomplete(want); view.Loaded {
			t.Errorf("%s: a view was loaded from nowhere", d)
		}
		if err := n.Search(t.Context()); !errors.Is(err, errNoConnection) {
			t.Errorf("%s: Search gave %v", d, err)
		}
		if inquiry, err := n.Inquire(t.Context(), driver.Subject{ID: "vm"}); inquiry == nil || !errors.Is(err, errNoConnection) {
			t.Errorf("%s: Inquire gave %v, %v", d, inquiry, err)
		}
	}
}

func TestSearchAsksTheServerInUse(t *testing.T) {
	n, _ := openLoadedNode(t)
	n.await("the connection", func(View) bool { return n.Databases()[1].Connected })
	var found []string
	search := driver.Search(ovsdb.All("Port_Binding"))
	search.Found = func(row ovsdb.Model) { found = append(found, ovsdb.UUIDOf(row)) }
	if err := n.Search(t.Context(), search); err != nil {
		t.Fatal(err)
	}
	slices.Sort(found)
	if want := []string{"localnet", "vm"}; !slices.Equal(found, want) {
		t.Errorf("found %q, want %q", found, want)
	}
}

// openNorthboundNode returns a node of the Northbound driver, with some ovn-remote.
func openNorthboundNode(t *testing.T, southboundRemote string) *node {
	t.Helper()
	ovn := startServer(t, nb.New(), tables{"Logical_Switch": {"ext": {"name": "neutron-ext"}}})
	local := localSwitch("ovn-nb-remote", ovn.remote, "ovn-remote", southboundRemote)
	return openNode(t, config.Config{Driver: config.DriverNB}, local)
}

func isLoaded(view View) bool { return view.Loaded }

func TestTheNorthboundDriverWaitsForItsBindingsAndKeepsThem(t *testing.T) {
	bindingsDB := startServer(t, sb.NewBindings(nil), tables{
		"Chassis":      {"here": {"name": "node"}},
		"Port_Binding": {"vm": {"logical_port": "vm", "chassis": "here", "up": true}},
	})
	release := bindingsDB.hold()
	n := openNorthboundNode(t, bindingsDB.remote)
	n.await("the Northbound download", func(View) bool { return n.Databases()[1].Connected })
	if view := n.Read(n.cfg); view.Loaded || !strings.Contains(fmt.Sprint(view.Incomplete), "OVN_Southbound") {
		t.Errorf("without bindings, view = %+v", view)
	}

	release()
	n.await("the bindings", isLoaded)
	bindingsDB.stop()
	n.await("their loss", func(view View) bool { return n.Bindings(&view).Database.Error != "" })
	view := n.Read(n.cfg)
	if bindings := n.Bindings(&view); !bindings.Used || bindings.Reason != "" {
		t.Fatalf("bindings = %+v", bindings)
	}
	if ports := view.Local.Chassis.Bound.Ports; len(ports) != 1 || ports[0].Port != "vm" {
		t.Errorf("bound ports = %+v", ports)
	}
}

func TestTheNorthboundDriverSaysWhyItHasNoBindings(t *testing.T) {
	for remote, want := range map[string]string{
		"":                      "neither [ovn] ovn_sb_connection",
		"nonsense":              `"nonsense" is not`,
		"unix:" + socketPath(t): "cannot be reached",
		startServer(t, sb.NewBindings(nil), nil).remote: "does not know this chassis",
	} {
		n := openNorthboundNode(t, remote)
		view := n.await("a view without bindings", isLoaded)
		if bindings := n.Bindings(&view); bindings.Used || !strings.Contains(bindings.Reason, want) {
			t.Errorf("with %q, bindings = %+v, want the reason %q", remote, bindings, want)
		}
	}
}

func TestBindingsUseTheTLSFilesThatGoWithTheirRemote(t *testing.T) {
	var cfg config.Config
	cfg.OVN.NB.CACert = "nb.pem"
	cfg.OVN.SB.CACert = "sb.pem"
	local := vswitch.Snapshot{SBRemote: "ssl:192.0.2.1:6642"}
	if got := bindingsEndpoint(cfg, local); got.Remote != local.SBRemote || got.TLS.CACert != "nb.pem" {
		t.Errorf("with the local database's remote: %+v", got)
	}
	cfg.OVN.SB.Remote = "ssl:192.0.2.2:6642"
	if got := bindingsEndpoint(cfg, local); got.Remote != "ssl:192.0.2.2:6642" || got.TLS.CACert != "sb.pem" {
		t.Errorf("with a configured remote: %+v", got)
	}
}

func TestTheFirstViewWaitsOnlyForTheFlowsOfTheFirstRouters(t *testing.T) {
	var view View
	for i, step := range []struct {
		wanted, complete []string
		lacks            bool
	}{
		{[]string{"a", "b"}, nil, true},
		{[]string{"a", "b", "c"}, []string{"a"}, true},
		{[]string{"a", "c", "d"}, []string{"a"}, false},
	} {
		if got := view.lacksFirstFlows(step.wanted, step.complete); got != step.lacks {
			t.Errorf("step %d: lacks flows = %v, want %v", i, got, step.lacks)
		}
	}
}
