package agent

import (
	"context"
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/internal/wiring"
)

// amend is a pass that looks only at the addresses which have changed in OVN.
// Each layer takes part only if it is plain that nothing else is concerned, and
// nothing goes wrong. Otherwise amend returns nil, and a whole pass must follow.
func (a *Agent) amend(ctx context.Context) *outcome {
	change, ok := a.narrow()
	if !ok {
		return nil
	}
	last := a.last.Load()
	out := a.newOutcome("")
	out.amendment, out.faults = &change, slices.Clip(last.faults)
	out.rules = last.rules - len(change.State.Old.Rules) + len(change.State.New.Rules)

	old, now := prefixSet(change.State.Old.Announcements), prefixSet(change.State.New.Announcements)
	a.withdrawSpoken(ctx, out, func(p netip.Prefix) bool { return old[p] && !now[p] })
	result := a.host.Amend(change.State)
	a.wrote(out, result.Changes)
	arrivals := spoken(change.State.New.Announcements, func(p netip.Prefix) bool { return old[p] })
	if result.Done && len(arrivals) > 0 {
		a.speak(ctx, out, append(a.memory.spoken, arrivals...))
	}
	if !result.Done || out.failed {
		a.journal.recordWrites(result.Changes)
		return nil
	}
	a.passes++
	out.passes = a.passes
	out.exposed.amend(change)
	return out
}

// narrow amends the memory, and returns what that changes on the host.
func (a *Agent) narrow() (_ wiring.Amendment, ok bool) {
	m := &a.memory
	how, underlay := newWiring(a.cfg, false).(wiring.Underlay)
	if !underlay || !m.amendable {
		return wiring.Amendment{}, false
	}
	change, ok := a.driver.Amendment()
	if !ok || !m.departed.admit(change, a.cfg.WithdrawHoldTime) {
		return wiring.Amendment{}, false
	}
	defer m.intent.Amend(change)
	return how.Amend(m.intent, change, m.local, m.seen)
}
