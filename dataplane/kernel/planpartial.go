package kernel

import (
	"net/netip"
	"slices"
)

// This file plans for a partial State, which the agent makes before it has read the databases. Such a
// State may lack objects that are still needed, so almost nothing is removed. A protected address is
// one that the node must be able to reach, such as a database's.

// removeDespitePartialState plans the only removals that a partial State allows. A drained node
// withdraws everything. And whatever covers a protected address goes, since it may be what keeps the
// agent from reaching the databases.
//
// It plans the removals as for a complete State, and then drops the others from the plan.
func (p *planner) removeDespitePartialState() {
	if p.want.Drained {
		p.removeAnnouncements()
	}
	if len(p.want.ProtectedAddresses) == 0 {
		return
	}

	p.removeWiring()
	hasOwnWiring := set[netip.Prefix]{}
	for _, step := range p.plan.Unwire {
		hasOwnWiring[step.Prefix()] = true
	}
	p.plan.Unwire = slices.DeleteFunc(p.plan.Unwire, func(step Step) bool { return !p.coversProtected(step) })
	if p.want.Drained {
		return // Every announcement goes anyway.
	}

	p.removeAnnouncements()
	p.plan.Withdraw = slices.DeleteFunc(p.plan.Withdraw, func(step Step) bool {
		// A prefix without wiring of its own is reached through its subnet's route, and must be
		// withdrawn if that route goes.
		losesItsRoute := !hasOwnWiring[step.Prefix()] && p.isInUnwiredPrefix(step)
		mustGo := p.coversProtected(step) || losesItsRoute
		return !mustGo
	})
}

// coversProtected reports whether the object of a step could divert the host's traffic to a
// protected address. Default routes and rules do not count. Nor do the objects of a VNI, which has
// an address space of its own.
func (p *planner) coversProtected(step Step) bool {
	prefix := step.Prefix()
	if prefix.Bits() <= 0 || p.have.isInVNI(step.device()) {
		return false
	}
	return slices.ContainsFunc(p.want.ProtectedAddresses, prefix.Contains)
}

// isInUnwiredPrefix reports whether the object of a step lies within a prefix that the plan unwires,
// in the host's own address space.
func (p *planner) isInUnwiredPrefix(step Step) bool {
	if p.have.isInVNI(step.device()) {
		return false
	}
	ip := step.Prefix().Addr()
	return slices.ContainsFunc(p.plan.Unwire, func(unwire Step) bool { return unwire.Prefix().Contains(ip) })
}
