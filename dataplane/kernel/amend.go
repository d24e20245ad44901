package kernel

import (
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// PlanAmendment is Plan for the objects of an amendment alone. Links are those
// of the State. It fails if the kernel has to be read, or has been since the
// latest Plan.
func (k *Kernel) PlanAmendment(links []state.Link, change state.Amendment) (Plan, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.stale || k.owner == nil || k.owner.have != k.have {
		return Plan{}, false
	}
	return makeAmendment(k.owner, links, change), true
}

// makeAmendment runs the planner on the part of the snapshot that is concerned.
func makeAmendment(whole *owner, links []state.Link, change state.Amendment) Plan {
	want := state.State{Links: links}.With(change.New)
	o := *whole
	o.have, o.steered = whole.have.excerpt(change), set[neighbourKey]{}
	o.findSteered(want)
	// A neighbour can go while its route, which proves it ours, stays.
	for _, n := range change.Old.Neighbours {
		o.steered[neighbourKey{n.Device, n.IP}] = true
	}
	p := newPlanner(&o, want)
	p.planAddresses()
	p.listVRFs()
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
		if carry(part.rules, s.rules, r); r.To.IsSingleIP() {
			continue
		}
		for other := range s.rules { // The Python agent's rule for a subnet has host bits.
			if masked(other) == r {
				carry(part.rules, s.rules, other)
			}
		}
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
