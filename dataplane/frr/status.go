package frr

import (
	"cmp"
	"maps"
	"reflect"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

// This file keeps what the Keeper knows of FRR, and says when that is no longer current.

// arrivalTime is how long a new prefix may take to reach a peer before it counts as not advertised.
// Without it, a tenant who starts a VM would make the node not ready for a moment.
const arrivalTime = 4 * time.Second

// Status returns what the last check found, or why that may no longer be so. The caller must not
// modify it.
func (k *Keeper) Status() state.FRRStatus {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := cmp.Or(k.unreachable, k.delayed); err != nil {
		return state.FRRStatus{Checked: k.status.Checked, Error: err.Error(), Writes: k.status.Writes}
	}
	return k.status
}

// setUnreachable records that a daemon does not answer or, if err is nil, that all do.
func (k *Keeper) setUnreachable(err error) {
	k.mu.Lock()
	before := k.unreachable
	k.unreachable = err
	recovered := before != nil && err == nil
	if recovered {
		k.status.Checked = false // Anything may have happened meanwhile.
	}
	k.mu.Unlock()

	if recovered {
		k.checkNow.Send()
	}
	if !sameError(before, err) {
		k.changed()
	}
}

func (k *Keeper) unreachableError() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.unreachable
}

// setDelayed records why the check that is due has no result yet. That result ends the record.
func (k *Keeper) setDelayed(err error) {
	k.mu.Lock()
	isNews := k.delayed == nil && k.checkDue
	if isNews {
		k.delayed = err
	}
	k.mu.Unlock()

	if isNews {
		k.changed()
	}
}

func sameError(a, b error) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return a.Error() == b.Error()
}

// notePrefixChanges records the time at which prefixes were announced or withdrawn. The caller holds mu.
func (k *Keeper) notePrefixChanges(before, after map[state.VPNPrefix]bool) {
	now := time.Now()
	kept := 0
	for prefix := range after {
		if before[prefix] {
			kept++
		} else {
			k.announcedAt[prefix] = now
		}
	}
	if kept < len(before) {
		k.withdrawnAt = now
	}
}

// updateStatus stores the result of a check of want that began at started. It reports whether Status
// has a new answer.
func (k *Keeper) updateStatus(want Want, status state.FRRStatus, started time.Time) bool {
	k.mu.Lock()
	defer k.mu.Unlock()

	absentSince := map[state.VPNPrefix]time.Time{}
	for prefix, stage := range status.Stages {
		if stage == state.NotInRIB {
			absentSince[prefix] = cmp.Or(k.absentSince[prefix], time.Now())
		}
	}
	k.absentSince = absentSince

	maps.DeleteFunc(k.announcedAt, func(_ state.VPNPrefix, at time.Time) bool { return started.Sub(at) > arrivalTime })
	maps.DeleteFunc(status.Stages, func(prefix state.VPNPrefix, stage state.FRRStage) bool {
		_, isNew := k.announcedAt[prefix]
		onItsWay := isNew && stage != state.Sent && stage != state.NoPeer
		return onItsWay || !k.want.Announced[prefix]
	})

	// If Set has asked for other settings during the check, those have not been checked.
	status.Checked = want.sameSettings(k.want)
	changed := k.delayed != nil || !reflect.DeepEqual(status, k.status)
	k.status = status
	k.checkDue = false
	k.delayed = nil
	k.checkDuration = time.Since(started)
	return changed
}

// hasArrivals reports whether a prefix was still new at the last check, or has been announced since.
func (k *Keeper) hasArrivals() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.announcedAt) > 0
}

func (k *Keeper) lastCheckDuration() time.Duration {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.checkDuration
}

func (k *Keeper) knownAggregates() aggregates {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.aggregates
}
