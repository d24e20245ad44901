package driver

import (
	"cmp"
	"net/netip"
	"reflect"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file makes an Intent safe to use while rows are still on their way (missing.go).
//
// Decide gives a draft, from the rows that are there. Each entry in which the draft differs from the last Intent
// is a change. A change that a missing row could undo is held back: that one entry stays as it was.
// holdrules.go says what each kind of entry waits for.

// holds remembers the changes that are being held back.
type holds struct {
	changes map[changeKey]heldChange
	// rowsChanged is the last moment at which the rows or the configuration had changed. A change to the
	// Southbound bindings does not count, since the Tables then still have all rows that the last Intent was
	// derived from. So a port that leaves is withdrawn even while the Northbound database is unreachable.
	rowsChanged moment

	// firstDraft is the moment of the first draft, and backlogEnd the moment at which all clauses of that age
	// had been answered. Each is zero until then.
	firstDraft, backlogEnd moment
}

// changeKey identifies an entry of an Intent, by the name of its list and its key in that list.
type changeKey struct {
	list string
	key  any
}

// heldChange is a change to one entry.
type heldChange struct {
	// value points to the entry in the draft. It is nil for a removal.
	value any
	// since is the moment from which the draft has had that value. The change waits for the clauses of that age.
	since moment
	// absentSince is the first moment at which the entry was held back, if the last Intent lacks it. It is never
	// otherwise.
	absentSince moment
}

// apply returns the Intent that follows last: the draft, without the changes that have to wait. The function
// departed is that of Departures.
func (h *holds) apply(
	missing *missingRows, last *intent.Intent, draft intent.Intent, departed func(*intent.Address) bool,
) intent.Intent {
	h.firstDraft = cmp.Or(h.firstDraft, missing.now)
	if h.backlogEnd == 0 && missing.oldest > h.firstDraft {
		h.backlogEnd = missing.now
	}

	earlier := h.changes
	h.changes = nil
	if missing.oldestRequired == never && missing.oldest > h.rowsChanged {
		return draft
	}

	h.changes = map[changeKey]heldChange{}
	m := merger{holds: h, earlier: earlier, missing: missing, last: last, draft: &draft, out: draft, departed: departed}
	m.merge()
	return m.out
}

// caughtUp reports whether the Intent has everything that was already there at the first draft.
func (h *holds) caughtUp() bool {
	if h.backlogEnd == 0 {
		return false
	}
	for _, change := range h.changes {
		if change.absentSince <= h.backlogEnd {
			return false
		}
	}
	return true
}

// holdsAddress reports whether the change of an address is held back, in any VPN.
func (h *holds) holdsAddress(ip netip.Addr) bool {
	for change := range h.changes {
		if key, isPrefix := change.key.(state.VPNPrefix); isPrefix && key.Prefix == state.HostPrefix(ip) {
			return true
		}
	}
	return false
}

// merger holds the state of one call of holds.apply.
type merger struct {
	*holds
	// earlier holds the changes that the previous call has held back.
	earlier     map[changeKey]heldChange
	missing     *missingRows
	last, draft *intent.Intent
	out         intent.Intent
	departed    func(*intent.Address) bool

	// heldAddresses holds the addresses of the draft and of the last Intent whose change is held back.
	heldAddresses []*intent.Address
}

// list describes one list of an Intent.
type list[K comparable, V any] struct {
	name  string
	keyOf func(*V) K
	// toSet returns the obstacle to a new value of an entry. The old value is nil if the entry is new.
	toSet func(old, next *V) obstacle
	// toRemove returns the obstacle to the removal of an entry.
	toRemove func(old *V) obstacle
	// compare gives the order of the list. It is nil if entries that are held may go last.
	compare func(a, b V) int
	// onHold, if set, is given each value, old or new, of an entry whose change is held back.
	onHold func(*V)
}

// merge returns the entries of draft, except that those whose change must wait are as in last. If no change
// must, which is the usual case, it returns draft itself.
func (l list[K, V]) merge(m *merger, last, draft []V) []V {
	unmatched := make(map[K]*V, len(last))
	for i := range last {
		unmatched[l.keyOf(&last[i])] = &last[i]
	}

	// standIns holds, by position in draft, the old value of each entry that is held back, or nil if it is new.
	standIns := map[int]*V{}
	for i := range draft {
		next := &draft[i]
		key := l.keyOf(next)
		old := unmatched[key]
		delete(unmatched, key)
		if l.hold(m, old, next, l.toSet(old, next)) {
			standIns[i] = old
		}
	}
	kept := l.heldRemovals(m, last, unmatched)
	if len(standIns) == 0 && len(kept) == 0 {
		return draft
	}

	merged := make([]V, 0, len(draft)+len(kept))
	for i := range draft {
		old, isHeld := standIns[i]
		if !isHeld {
			merged = append(merged, draft[i])
		} else if old != nil {
			merged = append(merged, *old)
		}
	}
	merged = append(merged, kept...)
	if len(kept) > 0 && l.compare != nil {
		slices.SortStableFunc(merged, l.compare)
	}
	return merged
}

// heldRemovals returns those entries of last that the draft lacks, and whose removal must wait.
func (l list[K, V]) heldRemovals(m *merger, last []V, lacking map[K]*V) (kept []V) {
	if len(lacking) == 0 {
		return nil
	}
	for i := range last {
		old := &last[i]
		if lacking[l.keyOf(old)] == old && l.hold(m, old, nil, l.toRemove(old)) {
			kept = append(kept, *old)
		}
	}
	return kept
}

// hold reports whether a change has to wait for an obstacle, and records it if so. The old value is nil for an
// addition, and the next one for a removal.
func (l list[K, V]) hold(m *merger, old, next *V, o obstacle) bool {
	if o.oldest == never || reflect.DeepEqual(old, next) {
		return false
	}

	key := changeKey{l.name, l.keyOf(cmp.Or(next, old))}
	change := heldChange{since: m.rowsChanged, absentSince: never}
	if next != nil {
		change.value = next
		change.since = m.missing.now
	}
	if old == nil {
		change.absentSince = m.missing.now
	}
	if earlier, wasHeld := m.earlier[key]; wasHeld {
		change.absentSince = min(change.absentSince, earlier.absentSince)
		if earlier.since >= o.restarted && reflect.DeepEqual(earlier.value, change.value) {
			change.since = earlier.since
		}
	}
	if o.oldest > change.since {
		return false
	}

	m.changes[key] = change
	for _, value := range []*V{old, next} {
		if value != nil && l.onHold != nil {
			l.onHold(value)
		}
	}
	return true
}
