// Package reconcile runs one pass. A pass takes a View of the databases, derives from it
// the State that the node should have, and writes that State to the host, the BGP speaker
// and the node-local OVN.
//
// Start reading at Reconciler.Pass. The State is derived in desired.go, and written in
// apply.go. Nothing in this package has to survive a restart.
package reconcile

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/privsep"
	"ovn-bgp-agent/pkg/routeclass"
	"ovn-bgp-agent/pkg/speaker"
	"ovn-bgp-agent/pkg/wiring"
)

// Outcome is the result of a pass. Once the loop has published an Outcome, nothing in it
// is modified, so any goroutine may read it.
type Outcome struct {
	// Config and View are the inputs of the pass.
	Config config.Config
	View   databases.View

	// Wired is what was wanted on the host, and Applied says which of its prefixes are held
	// back. If this pass could not read the host, both come from the last pass that could.
	Wired   *wiring.Wired
	Applied state.Result
	// Changes lists what this pass has written.
	Changes []state.Change
	// Faults lists the unusable rows, what could not be wired, and the failed writes.
	Faults []state.Fault
	// LostFloatingIPs holds those that the node has served until their physical network left its mappings.
	LostFloatingIPs map[netip.Addr]bool

	// Fatal is set if the agent must stop. The pass has then written nothing.
	Fatal error
	// Retry is set if another pass may repair a fault.
	Retry bool
	// Expiry is when the next pass is due even if nothing changes, because a hold time, the
	// grace time of a migration or the wait of a drain ends. It is zero if none is running.
	Expiry time.Time
	// Draining is set while a drain has lowered the routes' preference, and has not
	// withdrawn them yet.
	Draining bool

	// Passes and Writes are totals since the agent started.
	Passes uint64
	Writes uint64
}

// Reconciler runs passes, and holds what one pass leaves for the next. Its methods must be
// called from one goroutine.
type Reconciler struct {
	// Router is the connection to the node-local OVN. It is nil if the mode has none.
	Router *Router

	// A pass writes to these three. The field router is Router behind an interface, or nil.
	host    privsep.Host
	speaker speaker.Speaker
	router  routerWriter

	// last is the outcome of the previous pass.
	last *Outcome
	// tookOver is set once a pass has applied a loaded View. Until then, the host may still
	// have what an earlier agent has left on it.
	tookOver bool

	// These two keep a prefix exposed for a while after it has left the Intent.
	holdDown       holdDown
	migrationGrace migrationGrace

	// withdrawAt is when a drained node stops announcing. Desired sets draining while the
	// node is drained and that time has not come.
	withdrawAt time.Time
	draining   bool

	// The barrier's ranges and the route classes seldom change, so they are cached.
	// classRules holds the [routes:NAME] sections from which classes was built.
	barrier    barrierCache
	classes    *routeclass.Table
	classRules []config.RouteRule
}

// New returns a Reconciler that has written nothing yet. The function changed is called,
// from any goroutine, when a change in the node-local OVN calls for a pass.
func New(cfg config.Config, host privsep.Host, s speaker.Speaker, log *slog.Logger, changed func()) *Reconciler {
	r := &Reconciler{
		host:    host,
		speaker: s,
		last:    &Outcome{Config: cfg, Wired: &wiring.Wired{}},
	}
	if mode.UsesLocalOVN(cfg) {
		r.Router = newRouter(log, changed)
		r.router = r.Router
	}
	return r
}

// Close ends the connection to the node-local OVN. It leaves the host as it is.
func (r *Reconciler) Close() {
	if r.Router != nil {
		r.Router.conn.Close()
	}
}

// WithdrawAt sets when a drained node withdraws its routes. Until then, passes announce
// the routes with a lowered preference.
func (r *Reconciler) WithdrawAt(t time.Time) { r.withdrawAt = t }

// Pass makes the node equal to what a View asks for. If the View is not loaded yet, the pass
// only repairs the wiring of the provider networks that it finds on the host.
func (r *Reconciler) Pass(ctx context.Context, cfg config.Config, view databases.View) *Outcome {
	out := r.newOutcome(cfg, view)

	wired, err := r.Desired(cfg, view)
	if err != nil {
		return r.finish(out, err)
	}

	// The State must not be applied if it could withdraw VLANs that the node serves, only
	// because provider_vlans is not set. See vlans.go.
	if errors.Is(wired.UnlistedVLANs, errMappingsUnknown) {
		return out // A later pass decides, once the local switch has been read.
	}
	if wired.UnlistedVLANs != nil {
		out.Fatal = wired.UnlistedVLANs
		return out
	}

	result, err := r.apply(ctx, cfg, wired)
	out.Changes = result.Changes
	out.Faults = slices.Concat(out.Faults, wired.Faults, result.Faults)
	out.Retry = len(result.Faults) > 0
	if err != nil {
		return r.finish(out, err)
	}

	r.recordApplied(out, wired, result)
	return r.finish(out, nil)
}

// newOutcome returns the outcome of a pass that has applied nothing so far.
func (r *Reconciler) newOutcome(cfg config.Config, view databases.View) *Outcome {
	return &Outcome{
		Config:  cfg,
		View:    view,
		Wired:   r.last.Wired,
		Applied: r.last.Applied,
		Faults:  RowFaults(view),
		Passes:  r.last.Passes + 1,
		Writes:  r.last.Writes,

		LostFloatingIPs: lostFloatingIPs(view, r.last),
	}
}

// recordApplied notes that the host now has a wiring, apart from what result holds back.
func (r *Reconciler) recordApplied(out *Outcome, wired *wiring.Wired, result state.Result) {
	out.Wired = wired
	out.Applied = result
	if out.View.Loaded {
		r.tookOver = true
	}

	// A BFD session that is down needs no retry: the database reports when it comes up.
	if r.router != nil && !wired.State.RouterUnconfirmed {
		out.Faults = append(out.Faults, r.router.sessionFaults(wired.State.LocalOVN)...)
	}
}

// finish completes an outcome, and keeps it for the next pass. hostErr is set if the pass
// could not read the host.
func (r *Reconciler) finish(out *Outcome, hostErr error) *Outcome {
	if hostErr != nil {
		out.Faults = append(out.Faults, state.Fault{Object: "kernel", Cause: hostErr.Error()})
		out.Retry = true
	}
	// The speaker writes the learned routes beside the passes, and tries again by itself.
	out.Faults = append(out.Faults, r.speaker.Installation().Faults...)
	out.Writes += uint64(len(out.Changes))

	out.Draining = r.draining && hostErr == nil
	out.Expiry = earliest(r.holdDown.nextExpiry, r.migrationGrace.nextExpiry)
	if out.Draining {
		out.Expiry = earliest(out.Expiry, r.withdrawAt)
	}

	r.last = out
	return out
}

// earliest returns the earlier of two times. A zero time stands for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() {
		return b
	}
	if b.IsZero() || a.Before(b) {
		return a
	}
	return b
}

// RowFaults returns a fault for each database row that cannot be used. The faults are minor,
// because a tenant must not be able to take a node out of service with a bad row.
func RowFaults(view databases.View) []state.Fault {
	var faults []state.Fault
	for _, row := range slices.Concat(view.Local.Skipped, view.Intent.Faults) {
		faults = append(faults, state.Fault{
			Object: row.Origin.Table + " " + row.Origin.Row,
			Cause:  row.Origin.Why,
			Minor:  true,
		})
	}
	return faults
}
