package frr

import (
	"context"

	"ovn-bgp-agent/dataplane/state"
)

// This file keeps the removal of a device's lines from overlapping with the creation of that device.
//
// FRR checks that a VRF or an interface is gone from the kernel, and removes it a moment later. If a
// device of that name appears in between, zebra 10.3 removes it all the same, and can then crash.

// PausePruning must be called before a device is created. It waits for a removal that is under way.
// No further VRF or interface is removed from FRR until the next Set.
func (k *Keeper) PausePruning() {
	k.pruning.Lock()
	defer k.pruning.Unlock()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pruningPaused = true
}

// syncEVPN is EVPN.sync in two parts. The first configures what is wanted. Only the second removes VRFs
// and interfaces, so only the second can make PausePruning wait.
func (k *Keeper) syncEVPN(ctx context.Context, want Want) ([]state.Change, config, error) {
	evpn := want.EVPN
	evpn.keepClasses = want.KeepClasses

	withoutPruning := evpn
	withoutPruning.prune = false
	sent, running, err := withoutPruning.sync(ctx, k.client.Ask)
	if len(evpn.removals(running.index())) == 0 {
		return sent, running, err
	}

	k.pruning.Lock()
	defer k.pruning.Unlock()
	if !k.mayPrune(want) {
		k.checkSoon.Send()
		return sent, running, err
	}
	removed, running, err := evpn.sync(ctx, k.client.Ask)
	return append(sent, removed...), running, err
}

// mayPrune reports whether want still tells which devices exist.
func (k *Keeper) mayPrune(want Want) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return !k.pruningPaused && want.sameLines(k.want)
}
