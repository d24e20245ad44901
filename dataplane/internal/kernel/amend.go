package kernel

import (
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// PlanAmendment is Plan for the objects of an amendment alone. It fails if the
// kernel has to be read, or has been since the latest Plan.
func (k *Kernel) PlanAmendment(change state.Amendment) (Plan, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.stale || k.owner == nil || k.owner.have != k.have {
		return Plan{}, false
	}
	return makeAmendment(k.owner, change), true
}

// makeAmendment runs the planner on the part of the snapshot that is concerned.
func makeAmendment(whole *owner, change state.Amendment) Plan {
	want := &state.State{
		Routes: change.New.Routes, Neighbours: change.New.Neighbours,
		Rules: change.New.Rules, Announcements: change.New.Announcements,
	}
	o := *whole
	o.have, o.steered = whole.have.excerpt(change), set[neighbourKey]{}
	o.findSteered(want)
	p := newPlanner(&o, want)
	p.addWiring()
	p.addAnnouncements()
	p.removeAnnouncements()
	p.removeWiring()
	return p.plan
}

// excerpt has the links, and whatever is in the place of an amendment's objects.
func (s *snapshot) excerpt(change state.Amendment) *snapshot {
	part := newSnapshot()
	part.links, part.shadowed = s.links, s.shadowed
	for _, r := range slices.Concat(change.Old.Routes, change.New.Routes) {
		carry(part.routes, s.routes, keyOf(r))
	}
	for _, n := range slices.Concat(change.Old.Neighbours, change.New.Neighbours) {
		carry(part.neighbours, s.neighbours, neighbourKey{n.Device, n.IP})
	}
	for _, r := range slices.Concat(change.Old.Rules, change.New.Rules) {
		carry(part.rules, s.rules, r)
	}
	for _, a := range slices.Concat(change.Old.Announcements, change.New.Announcements) {
		switch a.By {
		case state.ByAddress:
			carry(part.addresses, s.addresses, a.Address())
		case state.ByRoute:
			carry(part.routes, s.routes, keyOf(a.Route()))
		}
	}
	return part
}

func carry[K comparable, V any](to, from map[K]V, key K) {
	if value, ok := from[key]; ok {
		to[key] = value
	}
}
