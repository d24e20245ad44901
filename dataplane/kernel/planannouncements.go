package kernel

import "ovn-bgp-agent/dataplane/state"

// This file plans the addresses and routes that FRR announces.

// addAnnouncements plans to add those that are missing.
func (p *planner) addAnnouncements() {
	var routes []state.Route
	for i := range p.want.Announcements {
		a := &p.want.Announcements[i]
		switch a.By {
		case state.ByAddress:
			_, exists := p.have.addresses.markWanted(a.Address())
			if !exists {
				p.plan.Announce = append(p.plan.Announce, Step{Op: state.Add, Object: a.Address()})
			}
		case state.ByRoute:
			routes = append(routes, a.Route())
		}
	}
	p.plan.Announce = append(p.plan.Announce, p.addRoutes(routes, p.ownsAnnouncedRoute)...)
}

// removeAnnouncements plans to remove those that are not wanted. A removal is a withdrawal, unless
// FRR is to go on announcing the same prefix from another address or route.
func (p *planner) removeAnnouncements() {
	removals := p.removeAddresses(p.ownsAnnouncedAddress)
	removals = append(removals, p.removeRoutes(p.ownsAnnouncedRoute)...)
	if len(removals) == 0 {
		return
	}

	// staysWithFRR has only the prefixes of the removals, which are few, and not all that are wanted.
	staysWithFRR := map[state.VPNPrefix]bool{}
	for _, step := range removals {
		staysWithFRR[p.have.prefixOf(step)] = false
	}
	for i := range p.want.Announcements {
		a := &p.want.Announcements[i]
		_, hasRemoval := staysWithFRR[a.VPNPrefix()]
		if hasRemoval {
			staysWithFRR[a.VPNPrefix()] = a.By != state.BySpeaker
		}
	}

	p.plan.Replaced = map[state.VPNPrefix][]Step{}
	p.plan.Withdraw = removals[:0] // The withdrawals are filtered in place.
	for _, step := range removals {
		prefix := p.have.prefixOf(step)
		if staysWithFRR[prefix] {
			p.plan.Replaced[prefix] = append(p.plan.Replaced[prefix], step)
		} else {
			p.plan.Withdraw = append(p.plan.Withdraw, step)
		}
	}
}

// prefixOf returns the prefix of a step's object, in the VNI in which the object's device is now.
func (s *snapshot) prefixOf(step Step) state.VPNPrefix {
	return state.VPNPrefix{VNI: s.vniOf(step.device()), Prefix: step.Prefix()}
}
