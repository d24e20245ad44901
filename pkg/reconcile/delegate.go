package reconcile

import (
	"context"
	"errors"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/localovn"
	"ovn-bgp-agent/pkg/routeclass"
	"ovn-bgp-agent/pkg/speaker"
)

// delegate does the phases of one pass that need no privilege, each when the
// dataplane gives it its turn.
type delegate struct {
	ctx     context.Context
	cfg     config.Config
	want    *state.State
	classes *routeclass.Table
	speaker speaker.Speaker
	router  *Router
	write   routerWriter

	// routerFailed keeps the Apply after an Amend from waiting for it once more.
	routerFailed bool
	result       state.Result
}

type routerWriter func(*Router, context.Context, config.Config, state.LocalOVN, localovn.Scope) ([]state.Change, error)

// delegate gives the host one for its next pass.
func (r *Reconciler) delegate(ctx context.Context, cfg config.Config, want *state.State, write routerWriter) *delegate {
	d := &delegate{ctx: ctx, cfg: cfg, want: want, classes: r.classes, speaker: r.speaker, router: r.Router, write: write}
	r.host.SetDelegate(d.take)
	return d
}

func (d *delegate) take(turn state.Turn) bool {
	switch turn.Phase {
	case state.PhaseWithdraw:
		return d.spoke(d.speaker.Withdraw(d.ctx, d.routes(nil)))
	case state.PhaseAnnounce:
		return d.spoke(d.speaker.Announce(d.ctx, d.routes(turn.Held)))
	case state.PhaseWireRouter:
		if !turn.Prune {
			return d.syncRouter(localovn.AddOnly)
		}
		return d.syncRouter(localovn.KeepBindings)
	case state.PhaseUnwireRouter:
		return d.syncRouter(localovn.Everything)
	}
	return false
}

// routes lists what the speaker is to announce.
func (d *delegate) routes(held []state.VPNPrefix) (routes []speaker.Route) {
	isHeld := make(map[state.VPNPrefix]bool, len(held))
	for _, p := range held {
		isHeld[p] = true
	}
	for i := range d.want.Announcements {
		if a := &d.want.Announcements[i]; a.By == state.BySpeaker && !isHeld[a.VPNPrefix()] {
			routes = append(routes, speaker.Route{Prefix: a.Prefix, NextHop: a.NextHop, Attributes: d.classes.Attributes(a.Class)})
		}
	}
	return routes
}

func (d *delegate) spoke(err error) bool {
	if err == nil {
		return true
	}
	if f := (state.Fault{Object: "BGP speaker", Cause: err.Error(), Announcement: true}); !slices.Contains(d.result.Faults, f) {
		d.result.Faults = append(d.result.Faults, f)
	}
	return false
}

func (d *delegate) syncRouter(scope localovn.Scope) bool {
	if d.router == nil || d.routerFailed {
		return d.router == nil
	}
	changes, err := d.write(d.router, d.ctx, d.cfg, d.want.LocalOVN, scope)
	d.result.Changes = append(d.result.Changes, changes...)
	if d.routerFailed = err != nil; d.routerFailed && !errors.Is(err, errAway) {
		d.result.Faults = append(d.result.Faults, state.Fault{Object: RouterName, Cause: err.Error()})
	}
	return !d.routerFailed
}

func (d *delegate) sessionFaults() []state.Fault {
	if d.router == nil || d.routerFailed {
		return nil
	}
	return d.router.sessionFaults(d.want.LocalOVN)
}

// join adds the delegate's results to the dataplane's.
func (d *delegate) join(result state.Result, err error) (state.Result, error) {
	result.Changes = append(result.Changes, d.result.Changes...)
	result.Faults = append(result.Faults, d.result.Faults...)
	return result, err
}
