package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/privsep"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/speaker"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/task"
	"ovn-bgp-agent/pkg/unmatched"
	"ovn-bgp-agent/pkg/vswitch"
)

var errBroken = errors.New("broken")

// rig runs the loop on a fake clock, over a host, a speaker and databases that
// are all fakes. They record what they are asked, and fail where they are told to.
type rig struct {
	*loop
	t *testing.T

	view                 databases.View
	local, ovn, drifting task.Signal
	drained              bool
	databases            []status.Database
	bindings             *status.Bindings
	// failAt names the call that fails, and fault is what Apply reports.
	failAt string
	fault  []state.Fault
	// held is what Apply holds back.
	held map[state.VPNPrefix]string
	// pause is how long Apply takes.
	pause time.Duration
	calls []string
	// announced is what the speaker was last given.
	announced []speaker.Route
	// outcomes holds each with its text at the time when it was published.
	outcomes map[*reconcile.Outcome]string
}

const reconcileInterval = time.Hour

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		cfg := config.Config{Driver: config.DriverNB, ReconcileInterval: reconcileInterval}
		cfg.BGP.Speaker = config.SpeakerGoBGP
		r := &rig{loop: newLoop(cfg), t: t, local: task.NewSignal(), ovn: task.NewSignal(), drifting: task.NewSignal(), outcomes: map[*reconcile.Outcome]string{}}
		r.host, r.speaker, r.sources = &fakeHost{rig: r}, fakeSpeaker{rig: r}, fakeSources{r}
		r.reconciler = reconcile.New(cfg, r.host, r.speaker, slog.New(slog.DiscardHandler), r.news.Send)
		r.unmatched = unmatched.NewWatcher(nil, slog.New(slog.DiscardHandler), r.news.Send) // The configuration names no ID.
		r.view = databases.View{Loaded: true, Intent: intent.Intent{Networks: []intent.Network{{ID: "net", Bridge: "br-ex"}}}, Local: vswitch.Snapshot{
			Chassis: intent.Chassis{Mappings: []intent.Mapping{{Physnet: "public", Bridge: "br-ex", Position: 1}}},
			Bridges: []vswitch.Bridge{{Name: "br-ex", Ports: []vswitch.Port{{Name: "patch-net-to-br-int", Type: "patch", OFPort: 1}}}},
		}}

		text := func(out *reconcile.Outcome) string { return fmt.Sprintf("%+v %+v", *out, *out.Wired) }
		ctx, cancel := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		wg.Go(func() {
			if err := r.run(ctx, func(out *reconcile.Outcome, _ time.Time) { r.outcomes[out] = text(out) }); err != nil {
				t.Error(err)
			}
		})
		r.expect("the start", withNothing)
		test(r)
		cancel()
		wg.Wait()
		for out, was := range r.outcomes {
			if now := text(out); now != was {
				t.Errorf("a published outcome went from\n%s\nto\n%s", was, now)
			}
		}
	})
}

func (r *rig) call(name, detail string) error {
	if r.calls = append(r.calls, strings.TrimSpace(name+" "+detail)); name == r.failAt {
		return errBroken
	}
	return nil
}

// expect compares the calls since the last time, once the loop is idle.
func (r *rig) expect(after, want string) {
	r.t.Helper()
	synctest.Wait()
	if got := strings.Join(r.calls, ", "); got != want {
		r.t.Errorf("after %s: the calls were %q, want %q", after, got, want)
	}
	r.calls = nil
}

// expose changes the central database.
func (r *rig) expose(ips ...string) {
	r.view.Intent.Addresses = nil
	for _, ip := range ips {
		r.view.Intent.Addresses = append(r.view.Intent.Addresses, intent.Address{IP: netip.MustParseAddr(ip), Network: "net"})
	}
	r.ovn.Send()
}

type fakeSources struct{ *rig }

func (s fakeSources) Read(config.Config) databases.View         { return s.view }
func (s fakeSources) Changed() (local, ovn <-chan struct{})     { return s.local, s.ovn }
func (fakeSources) Reconfigure(config.Config) error             { return nil }
func (s fakeSources) Databases() []status.Database              { return s.databases }
func (s fakeSources) Bindings(*databases.View) *status.Bindings { return s.bindings }

type fakeSpeaker struct {
	speaker.FRR
	rig *rig
}

func prefixes(routes []speaker.Route) string {
	var list []netip.Addr
	for _, r := range routes {
		list = append(list, r.Prefix.Addr())
	}
	return fmt.Sprint(list)
}

func (s fakeSpeaker) Withdraw(keep []speaker.Route) {
	_ = s.rig.call("withdraw", "all but "+prefixes(keep))
}

func (s fakeSpeaker) Announce(_ context.Context, routes []speaker.Route) error {
	s.rig.announced = routes
	return s.rig.call("announce", prefixes(routes))
}

func (s fakeSpeaker) Reconfigure(speaker.Options) error { return s.rig.call("reconfigure", "") }

type fakeHost struct {
	privsep.Host
	rig *rig
}

func (h *fakeHost) Changed() <-chan struct{}       { return h.rig.drifting }
func (h *fakeHost) Reread()                        { _ = h.rig.call("reread", "") }
func (h *fakeHost) Configure(state.Settings) error { return h.rig.call("configure", "") }

func (h *fakeHost) SetDrained(drained bool) error {
	h.rig.drained = drained
	return nil
}

func (h *fakeHost) Observe(state.Query) (state.Observed, error) {
	if h.rig.failAt == "observe" {
		return state.Observed{}, h.rig.call("observe", "")
	}
	return state.Observed{
		Devices: map[state.Device]state.ObservedDevice{"br-ex": {MAC: state.MAC{2}}},
		Tables:  map[state.Device]state.Table{"br-ex": 200}, Drained: h.rig.drained,
	}, nil
}

func (h *fakeHost) ApplyPeering(state.Peering) (state.Result, error) {
	if h.rig.failAt == "peering" {
		return state.Result{}, errBroken
	}
	return state.Result{}, nil
}

// Apply records how many addresses are wired.
func (h *fakeHost) Apply(_ context.Context, want *state.State) (state.Result, error) {
	time.Sleep(h.rig.pause)
	wired := 0
	for _, route := range want.Routes {
		if route.To.IsSingleIP() {
			wired++
		}
	}
	return state.Result{Faults: h.rig.fault, Held: h.rig.held}, h.rig.call("apply", fmt.Sprint(wired))
}
