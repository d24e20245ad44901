package report

import (
	"context"
	"errors"
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovn/nb"
	"ovn-bgp-agent/pkg/privsep"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/speaker"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/wiring"
)

var (
	vmIP     = netip.MustParseAddr("192.0.2.10")
	vmPrefix = state.VPNPrefix{Prefix: netip.PrefixFrom(vmIP, 32)}
	errAway  = errors.New("it is away")
)

// fixture is the outcome of a pass, with fakes of the parts that a Node asks.
type fixture struct {
	out     *reconcile.Outcome
	host    fakeHost
	sources fakeSources
	driver  fakeDriver
}

// newFixture returns a ready node that exposes nothing.
func newFixture() *fixture {
	cfg := config.Config{Driver: config.DriverNB, Method: config.MethodUnderlay}
	cfg.Dataplane.Mode = state.ModeOVS
	f := &fixture{out: &reconcile.Outcome{Config: cfg, View: databases.View{Loaded: true}, Wired: &wiring.Wired{}}}
	f.host.health.FRR = state.FRRStatus{Checked: true, Stages: map[state.VPNPrefix]state.FRRStage{}}
	f.host.trace.Peers = []state.PeerTrace{{Name: "leaf", State: status.Established, Sent: true}}
	f.sources.databases = []status.Database{{Name: "OVN_Northbound", Remote: "tcp:198.51.100.1:6641", Connected: true}}
	f.driver.Driver = nb.New()
	return f
}

func (f *fixture) node() Node {
	return Node{Sources: &f.sources, Driver: f.driver, Host: f.host, Speaker: speaker.FRR{}}
}

// expose adds a prefix that FRR has sent to its peer. The result is valid until the next call.
func (f *fixture) expose(prefix string, vni state.VNI, row string) *wiring.Exposed {
	origin := intent.Origin{
		Table: "Port", Row: row, Why: "exposed as port: it is bound here", Neutron: intent.Resource{Kind: "port", ID: row},
	}
	e := wiring.Exposed{Prefix: netip.MustParsePrefix(prefix), VNI: vni, Kind: intent.KindPort, Origin: &origin}
	f.driver.rows = append(f.driver.rows, origin)
	f.host.health.FRR.Stages[e.VPNPrefix()] = state.Sent
	f.out.Wired.Exposed = append(f.out.Wired.Exposed, e)
	return &f.out.Wired.Exposed[len(f.out.Wired.Exposed)-1]
}

func (f *fixture) refuse(prefix string, reason intent.Reason, detail string) {
	f.out.Wired.Refused = append(f.out.Wired.Refused, intent.Refusal{
		VPNPrefix: state.VPNPrefix{Prefix: netip.MustParsePrefix(prefix)},
		Kind:      intent.KindPort,
		Origin:    intent.Origin{Table: "Port", Row: "vm", Project: "tenant"},
		Reason:    reason,
		Detail:    detail,
	})
}

type fakeHost struct {
	privsep.Host
	health   state.Health
	trace    state.Trace
	traceErr error
}

func (h fakeHost) Health() state.Health { return h.health }

func (h fakeHost) Trace(context.Context, state.TraceQuery) (state.Trace, error) {
	return h.trace, h.traceErr
}

// Drops counts one packet for each bridge that it is asked about.
func (fakeHost) Drops(_ context.Context, bridges []state.Device) (state.Drops, error) {
	return state.Drops{state.DroppedClosed: uint64(len(bridges))}, nil
}

// fakeSources finds nothing beyond the driver's rows.
type fakeSources struct {
	databases  []status.Database
	bindings   *status.Bindings
	inquiryErr error
	inquiries  int
}

func (s *fakeSources) Databases() []status.Database              { return s.databases }
func (s *fakeSources) Bindings(*databases.View) *status.Bindings { return s.bindings }

func (s *fakeSources) Inquire(_ context.Context, about driver.Subject) (*driver.Inquiry, error) {
	s.inquiries++
	return nb.New().Inquiry(about), s.inquiryErr
}

// fakeDriver gives the same rows for every address, and knows at most one resource.
type fakeDriver struct {
	driver.Driver
	rows      []intent.Origin
	resource  intent.Resource
	addresses []netip.Addr
}

func (d fakeDriver) Explain(netip.Addr, intent.Chassis, intent.Policy, ...intent.Origin) []intent.Origin {
	return d.rows
}

func (d fakeDriver) Find(id string) (intent.Resource, []netip.Addr) {
	if id != d.resource.ID {
		return intent.Resource{}, nil
	}
	return d.resource, d.addresses
}

func expectEqual[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
