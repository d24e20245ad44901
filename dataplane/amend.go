package dataplane

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/internal/kernel"
	"ovn-bgp-agent/dataplane/state"
)

// Amend is Apply for a State that differs from the last one in a few addresses,
// and looks only at those. It does only what is plain: the last Apply must have
// gone through, the host must not have drifted since the Observe before it, and
// every write must succeed. Otherwise it stops where it is safe to, and leaves
// the rest and the reporting of faults to Apply.
//
// An empty amendment tells whether a signal of Changed was only about Health.
func (d *Dataplane) Amend(change state.Amendment) state.Amended {
	if d.settled = d.settled && !d.drifted.Load() && !d.frr.Overdue(); !d.settled {
		return state.Amended{}
	}
	p := &pass{Dataplane: d}
	d.settled = p.amend(change)
	return state.Amended{Done: d.settled, Changes: p.result.Changes}
}

// amend keeps the order of Apply.
func (p *pass) amend(change state.Amendment) bool {
	plan, ok := p.kernel.PlanAmendment(change)
	if !ok || !p.writeAll(plan.Withdraw) || !p.writeAll(plan.Wire) || !p.writeAll(plan.Announce) {
		return false
	}
	old, now := prefixes(change.Old.Announcements), prefixes(change.New.Announcements)
	for _, prefix := range old {
		delete(p.announced, prefix)
	}
	for _, prefix := range now {
		p.announced[prefix] = true
	}
	p.frr.Amend(old, now)
	return p.fast.amend(change.Old.FastEntries, change.New.FastEntries) == nil && p.writeAll(plan.Unwire)
}

// writeAll stops at the first failure.
func (p *pass) writeAll(steps []kernel.Step) bool {
	return !slices.ContainsFunc(steps, func(step kernel.Step) bool { return p.write(step) != nil })
}

func prefixes(announcements []state.Announcement) []netip.Prefix {
	list := make([]netip.Prefix, len(announcements))
	for i, a := range announcements {
		list[i] = a.Prefix
	}
	return list
}
