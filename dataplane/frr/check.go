package frr

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/dataplane/vty"
)

// check configures FRR, asks it how far the announced prefixes have come, and publishes the result.
// It reports whether all is well, so that the next check can wait for the full interval.
func (k *Keeper) check(ctx context.Context, want Want) bool {
	started := time.Now()
	status := state.FRRStatus{Checked: true, Writes: k.Status().Writes}

	sent, running, syncErr := k.sync(ctx, want)
	if len(sent) > 0 {
		status.Writes++
		k.copiesClean = false
	}
	classErr := k.updateLoaded(want, running)
	err := cmp.Or(syncErr, classErr)
	if syncErr == nil {
		err = cmp.Or(k.resubscribe(ctx, want, running), classErr)
	}

	if err == nil {
		if len(sent) > 0 {
			k.log.Info("configured FRR", "lines", len(sent))
		}
		var traced *tracer
		traced, err = want.trace(ctx, slices.Collect(maps.Keys(want.Announced)), k.updateAggregates(want, running))
		if err == nil {
			status.Stages = traced.stages
			status.Peers = traced.sortedPeers()
		}
	}
	if ctx.Err() != nil {
		return false
	}
	if err != nil {
		status.Error = err.Error()
	}

	if running != nil {
		neighboursChanged := k.updateNeighbours(running, status.Peers)
		if neighboursChanged {
			k.changed()
		}
	}
	advertised := err == nil && allSent(status.Stages)
	statusChanged := k.updateStatus(want, status, started)
	if statusChanged || k.overdue() {
		k.changed()
	}

	// This comes last, so that a daemon other than bgpd that hangs does not delay the status.
	if syncErr == nil && !k.copiesClean {
		k.cleanCopies(ctx)
	}
	return advertised && k.copiesClean
}

// sync gives FRR the wanted configuration. It returns the lines that it sent, and the running
// configuration as it last read it, which is nil if FRR did not answer.
func (k *Keeper) sync(ctx context.Context, want Want) (sent []state.Change, running config, err error) {
	if want.EVPN.claimed {
		return k.syncEVPN(ctx, want)
	}
	return want.syncLeak(ctx, k.client.Ask)
}

func allSent(stages map[state.VPNPrefix]state.FRRStage) bool {
	for _, stage := range stages {
		if stage != state.Sent {
			return false
		}
	}
	return true
}

// updateLoaded records which of the wanted classes the running configuration has. The error says why
// a BGP instance cannot be given the attributes that it needs.
func (k *Keeper) updateLoaded(want Want, running config) error {
	if len(want.Config.Classes) == 0 {
		return nil
	}
	loaded, err := running.index().loadedClasses(want.Config)

	k.mu.Lock()
	// Set may have replaced the classes during the check, and then the result is out of date.
	changed := want.sameClasses(k.want) && !reflect.DeepEqual(loaded, k.loaded)
	if changed {
		k.loaded = loaded
	}
	k.mu.Unlock()

	if changed {
		k.changed()
	}
	return err
}

// updateAggregates stores the operator's aggregates, and returns them.
func (k *Keeper) updateAggregates(want Want, running config) aggregates {
	found := running.aggregates(want.Config)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.aggregates = found
	return found
}

// cleanCopies removes stale copies of the agent's route maps. They affect no route, so a failure is
// only logged, and the next check tries again.
func (k *Keeper) cleanCopies(ctx context.Context) {
	if k.watcher.reloading(ctx) {
		return
	}
	// A mgmtd that hangs must not hold up the next check for long.
	askBriefly := func(ctx context.Context, daemon vty.Daemon, command string) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, frozenAfter)
		defer cancel()
		return k.client.Ask(ctx, daemon, command)
	}
	removed, err := removeStaleCopies(ctx, askBriefly)
	k.copiesClean = err == nil
	if err != nil {
		k.log.Debug("cannot remove stale copies of route maps from FRR", "error", err)
	}
	if len(removed) > 0 {
		k.log.Info("removed stale copies of route maps from FRR", "lines", len(removed))
	}
}
