package reconcile

import (
	"context"
	"errors"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/localovn"
	"ovn-bgp-agent/pkg/speaker"
	"ovn-bgp-agent/pkg/wiring"
)

// This file is the second half of a pass, which writes the State: to the host, to the embedded
// speaker and to the node-local OVN. Only the host needs privilege, so the other two are written
// from here, before and after the request to the host.

// apply writes a wiring. The order of its steps makes sure that a prefix is wired before it is
// announced, and withdrawn before it is unwired. A failed write is listed in the result. An
// error means that the host could not be read.
func (r *Reconciler) apply(ctx context.Context, cfg config.Config, wired *wiring.Wired) (state.Result, error) {
	want := &wired.State
	var result state.Result

	// The peering comes first, because the peers may be the way to the databases.
	result.Add(peeringResult(r.host.ApplyPeering(wired.Peering)))

	// Until the databases are loaded, the peers keep what an earlier agent has announced.
	knowsAnnouncements := !want.Partial || want.Drained
	routes := r.speakerRoutes(want)
	if knowsAnnouncements {
		r.speaker.Withdraw(routes)
	}

	// The node-local OVN gets its new rows before their prefixes are announced. If that fails,
	// RouterUnconfirmed makes the host hold back every new prefix.
	routerWritten := r.syncRouter(ctx, cfg, want.LocalOVN, localovn.AddOnly, &result)
	want.RouterUnconfirmed = !routerWritten

	applied, err := r.host.Apply(ctx, want)
	result.Add(applied)
	if err != nil {
		return result, err
	}

	if knowsAnnouncements {
		r.announce(ctx, routes, &result)
	}

	// The node-local OVN keeps its old rows while a prefix that needs them may still be announced.
	oldPrefixesWithdrawn := !want.Partial && !applied.WithdrawalFailed
	if routerWritten && oldPrefixesWithdrawn {
		r.syncRouter(ctx, cfg, want.LocalOVN, localovn.Everything, &result)
	}
	return result, nil
}

// peeringResult turns a failure to read the learned routes into a fault, so that
// the rest of the pass still runs.
func peeringResult(result state.Result, err error) state.Result {
	if err != nil {
		result.Faults = append(result.Faults, state.Fault{Object: "learned routes", Cause: err.Error()})
	}
	return result
}

// speakerRoutes returns the announcements that the embedded speaker makes. It returns nil if
// FRR makes them all.
func (r *Reconciler) speakerRoutes(want *state.State) []speaker.Route {
	var routes []speaker.Route
	for i := range want.Announcements {
		announcement := &want.Announcements[i]
		if announcement.By != state.BySpeaker {
			continue
		}
		if routes == nil {
			routes = make([]speaker.Route, 0, len(want.Announcements))
		}
		routes = append(routes, speaker.Route{
			Prefix:     announcement.Prefix,
			NextHop:    announcement.NextHop,
			Attributes: r.classes.Attributes(announcement.Class),
		})
	}
	return routes
}

// announce gives the speaker the routes that result does not hold back.
func (r *Reconciler) announce(ctx context.Context, routes []speaker.Route, result *state.Result) {
	if len(result.Held) > 0 {
		routes = slices.DeleteFunc(routes, func(route speaker.Route) bool {
			return result.Held[state.VPNPrefix{Prefix: route.Prefix}] != ""
		})
	}
	if err := r.speaker.Announce(ctx, routes); err != nil {
		fault := state.Fault{Object: "BGP speaker", Cause: err.Error(), Announcement: true}
		result.Faults = append(result.Faults, fault)
	}
}

// syncRouter writes to the node-local OVN, and adds the changes and any fault to result. It
// returns false if the write has failed, and true if the mode has no node-local OVN.
func (r *Reconciler) syncRouter(
	ctx context.Context, cfg config.Config, want state.LocalOVN, scope localovn.Scope, result *state.Result,
) bool {
	if r.router == nil {
		return true
	}
	changes, err := r.router.sync(ctx, cfg, want, scope)
	result.Add(routerResult(changes, err))
	return err == nil
}

// routerResult turns the outcome of a request to the node-local OVN into a Result.
func routerResult(changes []state.Change, err error) state.Result {
	result := state.Result{Changes: changes}
	if err != nil && !errors.Is(err, errRouterDisconnected) {
		result.Faults = []state.Fault{{Object: RouterName, Cause: err.Error()}}
	}
	return result
}

// Plan returns what a pass would write for a wiring, and writes nothing.
func (r *Reconciler) Plan(ctx context.Context, cfg config.Config, wired *wiring.Wired) (state.Result, error) {
	want := wired.State
	var routerPlan state.Result
	if r.router != nil {
		changes, err := PlanRouter(ctx, cfg, want.LocalOVN, localovn.Everything)
		routerPlan = routerResult(changes, err)
		want.RouterUnconfirmed = len(routerPlan.Faults) > 0
	}

	result := peeringResult(r.host.PlanPeering(wired.Peering))
	planned, err := r.host.Plan(ctx, &want)
	result.Add(planned)
	result.Add(routerPlan)
	return result, err
}

// Cleanup removes everything that the configured mode puts on the node. It needs no central database.
func (r *Reconciler) Cleanup(ctx context.Context, cfg config.Config) (state.Result, error) {
	// The State of an empty View says which objects the mode claims, and which lines it adds to FRR.
	base, err := r.Desired(cfg, databases.View{})
	if err != nil {
		return state.Result{}, err
	}
	// clear_vrf_routes_on_startup must not make a cleanup remove routes that are not the agent's.
	base.State.Claims.WholeTable = false

	result := peeringResult(r.host.ApplyPeering(state.Peering{}))
	removed, err := r.host.Cleanup(ctx, &base.State)
	result.Add(removed)
	if err != nil {
		return result, err
	}

	// As in a pass, the node-local OVN keeps its rows while a prefix may still be announced.
	if r.router != nil && !removed.WithdrawalFailed {
		changes, err := r.router.write(ctx, cfg, state.LocalOVN{}, localovn.Everything)
		result.Add(routerResult(changes, err))
	}
	return result, nil
}
