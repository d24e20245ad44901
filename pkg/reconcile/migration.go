package reconcile

import (
	"maps"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// settleTime is how long OVN gets to show a port as up again after its migration.
const settleTime = 5 * time.Second

// settling keeps the addresses of a port that has just migrated. When its binding
// moves, OVN marks it down until the destination has checked its flows, and the source
// may even clear the destination's claim. It delivers all the while.
type settling struct {
	addresses map[state.VPNPrefix]departure[intent.Address]
	// next is when the result of extend changes by itself, if ever.
	next time.Time
}

// extend adds to an Intent what was unsteady a moment ago, and is missing now.
func (s *settling) extend(in intent.Intent, now time.Time) intent.Intent {
	for p, d := range s.addresses {
		if d.left.IsZero() {
			s.addresses[p] = departure[intent.Address]{d.item, now}
		} else if now.Sub(d.left) >= settleTime {
			delete(s.addresses, p)
		}
	}
	missing := maps.Clone(s.addresses)
	for i := range in.Addresses {
		a := &in.Addresses[i]
		if !a.Unsteady && len(s.addresses) == 0 {
			continue
		}
		p := a.VPNPrefix()
		switch d, kept := s.addresses[p]; {
		case a.Unsteady && s.addresses == nil:
			s.addresses = map[state.VPNPrefix]departure[intent.Address]{p: {item: *a}}
		case a.Unsteady:
			s.addresses[p] = departure[intent.Address]{item: *a}
		case a.Move != intent.Staying: // It is on its way again.
			delete(s.addresses, p)
		case kept:
			s.addresses[p] = departure[intent.Address]{*a, d.left}
		}
		delete(missing, p)
	}
	s.next, in.Addresses = time.Time{}, slices.Clip(in.Addresses)
	for _, p := range slices.SortedFunc(maps.Keys(missing), state.VPNPrefix.Compare) {
		d := missing[p]
		d.item.Unsteady = false
		in.Addresses, s.next = append(in.Addresses, d.item), earliest(s.next, d.left.Add(settleTime))
	}
	return in
}

// earliest leaves out the times that are zero.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

// awaited lists what is migrating here, and is not to be announced yet. A floating IP
// cannot be a backup path by then, since OVN does not translate it here.
func awaited(in intent.Intent, backupPaths bool) map[state.VPNPrefix]bool {
	quiet := map[state.VPNPrefix]bool{}
	for i := range in.Addresses {
		if a := &in.Addresses[i]; a.Move == intent.Arriving && (!backupPaths || a.Kind == intent.KindFloatingIP) {
			quiet[a.VPNPrefix()] = true
		}
	}
	return quiet
}
