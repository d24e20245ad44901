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

	local, ovn, drifting task.Signal
	// outcomes holds each published outcome with its text at that time. Only the loop's
	// goroutine uses it while the loop runs.
	outcomes map[*reconcile.Outcome]string

	// mu guards the fields below, which the test shares with the loop. synctest.Wait does not
	// suffice, because nothing orders the test's accesses before a pass that a timer starts.
	mu        sync.Mutex
	view      databases.View
	drained   bool
	databases []status.Database
	bindings  *status.Bindings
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
}

// set runs a change of the shared fields.
func (r *rig) set(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

// get reads one of the shared fields.
func get[T any](r *rig, field *T) T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return *field
}

const reconcileInterval = time.Hour

func newRig(t *testing.T) *rig {
	cfg := config.Config{Driver: config.DriverNB, ReconcileInterval: reconcileInterval}
	cfg.BGP.Speaker = config.SpeakerGoBGP
	log := slog.New(slog.DiscardHandler)

	r := &rig{
		loop:     newLoop(cfg),
		t:        t,
		local:    task.NewSignal(),
		ovn:      task.NewSignal(),
		drifting: task.NewSignal(),
		outcomes: map[*reconcile.Outcome]string{},
	}
	r.host = &fakeHost{rig: r}
	r.speaker = fakeSpeaker{rig: r}
	r.sources = fakeSources{r}
	r.reconciler = reconcile.New(cfg, r.host, r.speaker, log, r.wakeUp.Send)
	r.unmatched = unmatched.NewWatcher(nil, log, r.wakeUp.Send) // The configuration names no ID.

	patchPort := vswitch.Port{Name: "patch-net-to-br-int", Type: "patch", OFPort: 1}
	r.view.Loaded = true
	r.view.Intent.Networks = []intent.Network{{ID: "net", Bridge: "br-ex"}}
	r.view.Local.Chassis.Mappings = []intent.Mapping{{Physnet: "public", Bridge: "br-ex", Position: 1}}
	r.view.Local.Bridges = []vswitch.Bridge{{Name: "br-ex", Ports: []vswitch.Port{patchPort}}}
	return r
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		text := func(out *reconcile.Outcome) string { return fmt.Sprintf("%+v %+v", *out, *out.Wired) }
		record := func(out *reconcile.Outcome, _ time.Time) { r.outcomes[out] = text(out) }
		ctx, cancel := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		wg.Go(func() {
			if err := r.run(ctx, record); err != nil {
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

// call records a call of a fake, and fails if the test has asked for that.
func (r *rig) call(name, detail string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, strings.TrimSpace(name+" "+detail))
	if name == r.failAt {
		return errBroken
	}
	return nil
}

// expect compares the calls since the last time, once the loop is idle.
func (r *rig) expect(after, want string) {
	r.t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Join(r.calls, ", "); got != want {
		r.t.Errorf("after %s: the calls were %q, want %q", after, got, want)
	}
	r.calls = nil
}

// expose changes the central database.
func (r *rig) expose(ips ...string) {
	var addresses []intent.Address
	for _, ip := range ips {
		addresses = append(addresses, intent.Address{IP: netip.MustParseAddr(ip), Network: "net"})
	}
	r.set(func() { r.view.Intent.Addresses = addresses })
	r.ovn.Send()
}

type fakeSources struct{ *rig }

func (s fakeSources) Read(config.Config) databases.View         { return get(s.rig, &s.view) }
func (s fakeSources) Changed() (local, ovn <-chan struct{})     { return s.local, s.ovn }
func (fakeSources) Reconfigure(config.Config) error             { return nil }
func (s fakeSources) Databases() []status.Database              { return get(s.rig, &s.databases) }
func (s fakeSources) Bindings(*databases.View) *status.Bindings { return get(s.rig, &s.bindings) }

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
	s.rig.set(func() { s.rig.announced = routes })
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
	h.rig.set(func() { h.rig.drained = drained })
	return nil
}

func (h *fakeHost) Observe(state.Query) (state.Observed, error) {
	if get(h.rig, &h.rig.failAt) == "observe" {
		return state.Observed{}, h.rig.call("observe", "")
	}
	return state.Observed{
		Devices: map[state.Device]state.ObservedDevice{"br-ex": {MAC: state.MAC{2}}},
		Tables:  map[state.Device]state.Table{"br-ex": 200},
		Drained: get(h.rig, &h.rig.drained),
	}, nil
}

func (h *fakeHost) ApplyPeering(state.Peering) (state.Result, error) {
	if get(h.rig, &h.rig.failAt) == "peering" {
		return state.Result{}, errBroken
	}
	return state.Result{}, nil
}

// Apply records how many addresses are wired.
func (h *fakeHost) Apply(_ context.Context, want *state.State) (state.Result, error) {
	time.Sleep(get(h.rig, &h.rig.pause))
	wired := 0
	for _, route := range want.Routes {
		if route.To.IsSingleIP() {
			wired++
		}
	}
	result := state.Result{Faults: get(h.rig, &h.rig.fault), Held: get(h.rig, &h.rig.held)}
	return result, h.rig.call("apply", fmt.Sprint(wired))
}
