package standalone

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
	"ovn-bgp-agent/pkg/privsep"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/vswitch"
)

var errBroken = errors.New("broken")

// fixture is a healthy node with one VM on a flat network.
type fixture struct {
	config  config.Config
	sources fakeSources
	host    fakeHost
}

func newFixture() *fixture {
	f := &fixture{config: config.Config{Driver: config.DriverNB, Method: config.MethodUnderlay, StatusSocket: "agent.sock"}}
	f.config.BGP.Speaker = config.SpeakerFRR
	f.config.Dataplane.RuleScope = state.ScopeAddress
	f.sources.databases = []status.Database{
		{Name: "Open_vSwitch", Remote: "unix:db.sock", Connected: true, Schema: "8.0"},
		{Name: "OVN_Northbound", Remote: "unix:nb.sock", Connected: true, Schema: "7.0"},
	}
	f.sources.view = databases.View{
		Loaded: true,
		Intent: intent.Intent{
			Networks:  []intent.Network{{ID: "net", Neutron: "net", Physnet: "public", Bridge: "br-ex"}},
			Addresses: []intent.Address{{IP: netip.MustParseAddr("192.0.2.10"), Kind: intent.KindPort, Network: "net"}},
		},
		Local: vswitch.Snapshot{
			Chassis: intent.Chassis{ID: "here", Mappings: []intent.Mapping{{Physnet: "public", Bridge: "br-ex", Position: 1}}},
			Bridges: []vswitch.Bridge{{Name: "br-ex", Ports: []vswitch.Port{{Name: "patch-net-to-br-int", Type: "patch", OFPort: 1}}}},
		},
	}
	f.host.observed = state.Observed{
		Devices: map[state.Device]state.ObservedDevice{"br-ex": {MAC: state.MAC{2}}},
		Tables:  map[state.Device]state.Table{"br-ex": 200},
	}
	f.host.findings = []state.Finding{{Subject: "fast path", Level: state.OK, Detail: "it would be used"}}
	return f
}

// command returns a Command whose lock and status socket are in the working directory.
func (f *fixture) command() Command {
	return Command{Config: f.config, Log: slog.New(slog.DiscardHandler), OpenHost: f.host.open, lockSocket: "lock"}
}

// fakeSources finds no row in a search.
type fakeSources struct {
	view      databases.View
	databases []status.Database
	bindings  *status.Bindings
	searchErr error
	// loadedAt is when the view arrives.
	loadedAt time.Time
}

func (s fakeSources) Databases() []status.Database                  { return s.databases }
func (s fakeSources) Bindings(*databases.View) *status.Bindings     { return s.bindings }
func (s fakeSources) Search(context.Context, ...ovsdb.Search) error { return s.searchErr }

func (s fakeSources) Read(config.Config) databases.View {
	if time.Now().Before(s.loadedAt) {
		return databases.View{Incomplete: intent.ErrNotLoaded}
	}
	return s.view
}

// fakeHost records its calls. It lacks Apply, so a command that applied a State would panic.
type fakeHost struct {
	privsep.Host
	observed state.Observed
	result   state.Result
	findings []state.Finding
	// failAt names the call that fails.
	failAt  string
	calls   []string
	peering state.Peering
}

func (h *fakeHost) call(name string) error {
	h.calls = append(h.calls, name)
	if name == h.failAt {
		return errBroken
	}
	return nil
}

func (h *fakeHost) open() (privsep.Host, error) { return h, h.call("open") }
func (h *fakeHost) Close()                      { _ = h.call("close") }

func (h *fakeHost) Observe(state.Query) (state.Observed, error) { return h.observed, h.call("observe") }

func (h *fakeHost) Check(context.Context, state.CheckQuery) ([]state.Finding, error) {
	return h.findings, h.call("check")
}

func (h *fakeHost) Plan(context.Context, *state.State) (state.Result, error) {
	return h.result, h.call("plan")
}

func (h *fakeHost) PlanPeering(p state.Peering) (state.Result, error) {
	h.peering = p
	return state.Result{}, h.call("plan peering")
}

func (h *fakeHost) ApplyPeering(state.Peering) (state.Result, error) {
	return state.Result{}, h.call("apply peering")
}

func (h *fakeHost) Cleanup(context.Context, *state.State) (state.Result, error) {
	return h.result, h.call("cleanup")
}

func (h *fakeHost) PrepareRollback() (state.Result, error) { return h.result, h.call("roll back") }

func expectEqual[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
