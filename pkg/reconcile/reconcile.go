// Package reconcile runs one pass: from a view of the databases through the
// wiring to a State, and from that to the host, the speaker and the node-local OVN.
package reconcile

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/admission"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/privsep"
	"ovn-bgp-agent/pkg/routeclass"
	"ovn-bgp-agent/pkg/speaker"
	"ovn-bgp-agent/pkg/wiring"
)

// Outcome is the result of a pass. Nothing in it is ever modified.
type Outcome struct {
	Config config.Config
	View   databases.View
	// Wired and Applied are those of the last pass that could read the host.
	// Applied tells what is held back.
	Wired   *wiring.Wired
	Applied state.Result
	Changes []state.Change
	Faults  []state.Fault
	// Fatal is set if the pass has written nothing, and the agent must stop.
	Fatal error
	// Retry is set if another pass may mend a fault.
	Retry bool
	// Expiry is when a hold time or the wait of a drain ends, if one runs.
	Expiry time.Time
	// Draining is set while the routes' preference is lowered ahead of their withdrawal.
	Draining bool
	// The counts are of all passes so far.
	Passes, Writes uint64
}

// Reconciler holds what one pass leaves to the next. None of it is needed after
// a restart. It is for one goroutine.
type Reconciler struct {
	host    privsep.Host
	speaker speaker.Speaker
	// Router is nil unless the mode has a node-local OVN.
	Router   *Router
	departed holdDown
	migrated settling
	closer   closer
	// classes is that of rules.
	classes *routeclass.Table
	rules   []config.RouteRule
	// withdrawAt is when a drained node stops announcing, and draining is set before that.
	withdrawAt time.Time
	draining   bool
	last       *Outcome
	// applied is set once a complete view has been applied.
	applied bool
}

// New writes nothing yet. It has changed called when the node-local OVN has changed.
func New(cfg config.Config, host privsep.Host, s speaker.Speaker, log *slog.Logger, changed func()) *Reconciler {
	r := &Reconciler{host: host, speaker: s, last: &Outcome{Config: cfg, Wired: &wiring.Wired{}}}
	if mode.UsesLocalOVN(cfg) {
		r.Router = newRouter(log, changed)
	}
	return r
}

// Close leaves the host as it is.
func (r *Reconciler) Close() {
	if r.Router != nil {
		r.Router.conn.Close()
	}
}

// WithdrawAt has a drained node announce its routes until then, with a low preference.
func (r *Reconciler) WithdrawAt(t time.Time) { r.withdrawAt = t }

// Pass makes the host equal to a view. Until that is loaded, it mends the base
// wiring that it finds, and removes nothing.
func (r *Reconciler) Pass(ctx context.Context, cfg config.Config, v databases.View) *Outcome {
	last := r.last
	out := &Outcome{
		Config: cfg, View: v, Wired: last.Wired, Applied: last.Applied, Faults: RowFaults(v),
		Passes: last.Passes + 1, Writes: last.Writes,
	}
	wired, err := r.Desired(cfg, v)
	if err == nil && wired.Unlisted != nil {
		if !errors.Is(wired.Unlisted, errMappingsUnknown) {
			out.Fatal = wired.Unlisted
		}
		return out
	}
	if err == nil {
		err = r.record(ctx, wired, out)
	}
	if err != nil {
		out.Faults, out.Retry = append(out.Faults, state.Fault{Object: "kernel", Cause: err.Error()}), true
	}
	out.Writes += uint64(len(out.Changes))
	out.Expiry, out.Draining, r.last = earliest(r.departed.next, r.migrated.next), r.draining && err == nil, out
	if out.Draining {
		out.Expiry = earliest(out.Expiry, r.withdrawAt)
	}
	return out
}

// Desired derives the State of a view. It writes nothing.
func (r *Reconciler) Desired(cfg config.Config, v databases.View) (*wiring.Wired, error) {
	in, quiet := r.departed.extend(r.migrated.extend(v.Intent, time.Now()), cfg.WithdrawHoldTime, time.Now())
	how := mode.Wiring(cfg, !r.applied)
	observe := func(query state.Query) (state.Observed, error) {
		r.speaker.Ask(&query)
		query.Inherited = !r.applied
		return r.host.Observe(query)
	}
	query := how.Query(in, v.Local)
	query.SwitchChanged = !reflect.DeepEqual(r.last.View.Local.Bridges, v.Local.Bridges)
	seen, err := observe(query)
	if err != nil {
		return nil, err
	}
	node := r.node(cfg, v, seen)
	admitted := admission.Admit(in, node, cfg.Admission)
	if !v.Loaded {
		admitted.Intent.Networks = inheritedNetworks(cfg, v, seen.Inherited)
	}
	r.departed.forget(admitted.Refused)
	// What is left of the Intent may need other devices.
	if again := how.Query(admitted.Intent, v.Local); slices.ContainsFunc(again.Devices, func(d state.Device) bool { return !slices.Contains(query.Devices, d) }) {
		if seen, err = observe(again); err != nil {
			return nil, err
		}
	}
	wired := how.Wire(admitted.Intent, v.Local, seen)
	wired.Refused, wired.Served, wired.Unserved = admitted.Refused, admitted.Intent.Networks, admitted.Unserved
	wired.Faults = append(wired.Faults, networkFaults(cfg, in.PrivateNetworks, admitted.Unserved)...)
	r.closer.fill(wired, cfg, v, admitted.Intent, seen)
	silence(wired, quiet)
	silence(wired, admitted.Quiet)
	silence(wired, awaited(admitted.Intent, cfg.BGP.BackupPaths))
	want := &wired.State
	want.Partial = !v.Loaded
	wired.Peering = r.speaker.Need(seen)
	want.FlowCache = mode.UsesFlowCache(cfg)
	if want.Partial {
		want.Protected = node.Protected()
	}
	want.Moved = moved(r.last.Wired.Exposed, wired.Exposed)
	if r.draining = seen.Drained && time.Now().Before(r.withdrawAt); seen.Drained && !r.draining {
		want.Drained, want.Announcements = true, nil
	}
	if r.classes == nil || !reflect.DeepEqual(r.rules, cfg.BGP.Routes) {
		r.classes, r.rules = routeclass.New(cfg.BGP), cfg.BGP.Routes
	}
	r.classes.Assign(wired, admitted.Intent, r.draining)
	if !r.applied {
		wired.Unlisted = checkInheritedVLANs(cfg, v, seen.Inherited)
	}
	return wired, nil
}

// record applies a wiring, and notes in out how that went.
func (r *Reconciler) record(ctx context.Context, wired *wiring.Wired, out *Outcome) error {
	result, err := r.apply(ctx, out.Config, wired)
	out.Changes = result.Changes
	out.Faults = slices.Concat(out.Faults, wired.Faults, result.Faults)
	out.Retry = len(result.Faults) > 0
	if err != nil {
		return err
	}
	if r.Router != nil && !wired.State.RouterUnconfirmed {
		// These cause no retry: the database tells when a session comes up.
		out.Faults = append(out.Faults, r.Router.sessionFaults(wired.State.LocalOVN)...)
	}
	out.Wired = wired
	out.Applied = result
	r.applied = r.applied || out.View.Loaded
	return nil
}

// RowFaults lists the rows that cannot be used. They never affect readiness: a
// tenant must not be able to take a node out of service with a bad row.
func RowFaults(v databases.View) (faults []state.Fault) {
	for _, f := range slices.Concat(v.Local.Skipped, v.Intent.Faults) {
		faults = append(faults, state.Fault{Object: f.Origin.Table + " " + f.Origin.Row, Cause: f.Origin.Why, Minor: true})
	}
	return faults
}
