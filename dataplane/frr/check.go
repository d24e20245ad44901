package frr

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

// check configures FRR, asks it how far the announced prefixes have come, and publishes the result.
// It reports whether all is well, so that the next check can wait for the full interval.
func (k *Keeper) check(ctx context.Context, want Want) bool {
	status := state.FRRStatus{Checked: true, Writes: k.Status().Writes}

	sent, running, syncErr := k.sync(ctx, want)
	if len(sent) > 0 {
		status.Writes++
		k.copiesClean = false
	}
	classErr := k.updateLoaded(want, running)
	err := cmp.Or(syncErr, classErr)

	if err == nil {
		if len(sent) > 0 {
			k.log.Info("configured FRR", "lines", len(sent))
		}
		announced := slices.SortedFunc(maps.Keys(want.Announced), state.VPNPrefix.Compare)
		status.Stages, status.Peers, err = want.trace(ctx, announced)
	}
	if ctx.Err() != nil {
		return false
	}
	if err != nil {
		status.Error = err.Error()
	}

	if running != nil && !want.EVPN.claimed {
		neighboursChanged := k.updateNeighbours(running, status.Peers)
		if neighboursChanged {
			k.changed()
		}
	}
	statusChanged := k.updateStatus(want, status)
	if statusChanged || k.overdue() {
		k.changed()
	}

	// This comes last, so that a daemon other than bgpd that hangs does not delay the status.
	if syncErr == nil && !k.copiesClean {
		k.cleanCopies(ctx)
	}
	return err == nil && allSent(status.Stages) && k.copiesClean
}

// sync gives FRR the wanted configuration. It returns the lines that it sent, and the running
// configuration as it last read it, which is nil if FRR did not answer.
func (k *Keeper) sync(ctx context.Context, want Want) (sent []state.Change, running config, err error) {
	if want.EVPN.claimed {
		return k.syncEVPN(ctx, want)
	}
	return want.syncLeak(ctx)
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

// updateStatus stores the result of a check of want, and reports whether it differs from the last.
func (k *Keeper) updateStatus(want Want, status state.FRRStatus) bool {
	k.mu.Lock()
	defer k.mu.Unlock()

	absentSince := map[state.VPNPrefix]time.Time{}
	for prefix, stage := range status.Stages {
		if stage == state.NotInRIB {
			absentSince[prefix] = cmp.Or(k.absentSince[prefix], time.Now())
		}
	}
	k.absentSince = absentSince

	// If Set has asked for other lines during the check, those have not been checked.
	status.Checked = want.sameLines(k.want)
	changed := !reflect.DeepEqual(status, k.status)
	k.status = status
	return changed
}

// cleanCopies removes stale copies of the agent's route maps. They affect no route, so a failure is
// only logged, and the next check tries again.
func (k *Keeper) cleanCopies(ctx context.Context) {
	removed, err := removeStaleCopies(ctx)
	k.copiesClean = err == nil
	if err != nil {
		k.log.Debug("cannot remove stale copies of route maps from FRR", "error", err)
	}
	if len(removed) > 0 {
		k.log.Info("removed stale copies of route maps from FRR", "lines", len(removed))
	}
}
