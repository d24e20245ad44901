package ovs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// This file makes the static MAC entries, the meters and the flows of one bridge equal to a Want.

// bridgeFlows is the flows of one bridge that concern the agent.
type bridgeFlows struct {
	// table holds the flows of table 0 that forward traffic.
	table flowTable
	// barrier holds the flows of the barrier and of the responder.
	barrier installedBarrier
}

// sync writes what differs from want, and updates f to match. It calls beforeWrite before it
// changes any flow. It returns what it has changed, even with an error.
func (f *bridgeFlows) sync(ctx context.Context, want Want, beforeWrite func()) ([]state.Change, error) {
	done, macErr := f.table.syncStaticMACs(ctx, want)
	if macErr != nil {
		macErr = fmt.Errorf("static MACs: %w", macErr)
		// Only the flows say which static entries are the agent's, so they must stay until those are gone.
		want.Prune = false
	}

	meters, meterChanges, meterErr := f.barrier.syncMeters(ctx, want)
	done = append(done, meterChanges...)

	d := f.diff(want, meters)
	if len(d.commands) > 0 {
		beforeWrite()
		err := writeFlows(ctx, want.Bridge, d.commands)
		if err != nil {
			return done, fmt.Errorf("write: %w", err)
		}
		f.table.apply(d.edits)
		f.barrier = d.barrier
	}
	done = append(done, d.changes...)
	return done, worstError(macErr, d.refused, meterErr)
}

// plan returns what sync would, if no write failed. It writes nothing.
func (f *bridgeFlows) plan(ctx context.Context, want Want) ([]state.Change, error) {
	var planned []state.Change
	macEdits, macErr := f.table.diffStaticMACs(ctx, want)
	for _, e := range macEdits {
		planned = append(planned, e.change())
	}

	meters := numberMeters(want.Barrier.Limits)
	meterEdits, meterErr := f.barrier.diffMeters(ctx, want.Bridge, meters, want.Prune)
	for _, e := range meterEdits {
		planned = append(planned, e.change(want.Bridge))
	}

	d := f.diff(want, meters)
	planned = append(planned, d.changes...)
	return planned, worstError(macErr, d.refused, meterErr)
}

// worstError returns the meters' error only if there is no other, because callers take
// ErrRateLimit to mean that all else is in place.
func worstError(macErr, flowErr, meterErr error) error {
	return cmp.Or(errors.Join(macErr, flowErr), meterErr)
}

// flowDiff is what makes a bridge's flows equal to a Want.
type flowDiff struct {
	// commands are lines for "ovs-ofctl add-flows", and changes describes them for the log.
	commands []string
	changes  []state.Change
	// edits is what the commands do to the flowTable.
	edits []flowEdit
	// barrier is the installed barrier after the commands.
	barrier installedBarrier
	// refused names the wanted flows that are left out.
	refused error
}

// diff does no I/O. The barrier's flows use only the given meters.
func (f *bridgeFlows) diff(want Want, meters []meter) flowDiff {
	barrier := barrierFlows(want.Barrier, meters)
	responder := responderFlows(want.Responder)
	if want.PatchPortsUnknown {
		// A guessed responder could answer on a network that is not served.
		if f.barrier.hasResponder() || f.table.hasOwn(isMACRewrite) {
			responder = nil
		}
		// A guessed gate would treat the packets that go to a VRF as packets to the host.
		if f.barrier.hasGates() || f.table.hasOwn(leadsToVRF) {
			barrier = slices.DeleteFunc(barrier, func(flow barrierFlow) bool { return flow.cookie.table() == 0 })
		}
		if f.table.hasOwn(isMACRewrite) {
			want.Flows = slices.DeleteFunc(slices.Clone(want.Flows), isMACRewrite)
		}
	}

	var d flowDiff
	d.commands, d.barrier = f.barrier.diff(append(barrier, responder...), want.Prune)
	if len(d.commands) > 0 {
		d.changes = f.barrier.changes(want.Bridge, d.barrier)
	}

	d.edits, d.refused = f.table.diff(want.Flows, want.Prune)
	for _, e := range d.edits {
		d.commands = append(d.commands, e.command())
		d.changes = append(d.changes, e.change())
	}
	return d
}
