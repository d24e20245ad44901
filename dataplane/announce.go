package dataplane

import (
	"errors"
	"fmt"

	"ovn-bgp-agent/dataplane/frr"
	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/state"
)

// This file holds the phases that change what the BGP peers are told.
//
// FRR announces what it finds in the kernel. So to announce a prefix is to add an address or a
// route for it, and to withdraw the prefix is to remove that object. The embedded speaker needs no
// such object. For it, these phases only decide which prefixes are held back.

var (
	errNoClass           = errors.New("FRR does not have the route map with its communities and preference yet")
	errRouterUnconfirmed = errors.New("its wiring could not be checked")
)

// withdrawMissed removes the addresses and routes that zebra has failed to notice, which can happen
// while a device joins a VRF. The rest of the pass then finds them missing, and adds them again.
func (p *pass) withdrawMissed() {
	missed := p.writer.takeMissed()
	if len(missed) == 0 {
		return
	}
	for _, a := range p.want.Announcements {
		if missed[a.VPNPrefix()] {
			p.withdrawWanted(a)
		}
	}
}

// withdraw withdraws the prefixes that the State no longer announces.
func (p *pass) withdraw() {
	for i, err := range p.writeForFRR(p.plan.Withdraw...) {
		if err != nil {
			p.notWithdrawn = append(p.notWithdrawn, p.plan.Withdraw[i].Prefix())
		}
	}
}

// withdrawWanted withdraws a prefix that the State still lists, and whose wiring therefore stays.
func (p *pass) withdrawWanted(a state.Announcement) {
	step, exists := p.reader.PlanWithdrawal(a)
	if exists {
		_ = p.writeForFRR(step) // A failure is in the result.
	}
}

// writeForFRR is like write, for addresses and routes that FRR announces. It marks each fault as one
// of an announcement.
func (p *pass) writeForFRR(steps ...kernel.Step) []error {
	earlierFaults := len(p.result.Faults)
	errs := p.write(steps...)
	for i := earlierFaults; i < len(p.result.Faults); i++ {
		p.result.Faults[i].Announcement = true
	}
	return errs
}

// announce announces the prefixes that are fully wired, and holds back the others.
func (p *pass) announce() {
	if p.want.Partial {
		return
	}
	ready := p.holdBackUnwired()

	classes := p.writer.loadedClasses()
	p.removeAddressesBeforeRoutes(ready, classes)

	failed := map[state.VPNPrefix]bool{}
	fail := func(step kernel.Step, err error) {
		prefix := prefixOf(step)
		failed[prefix] = true
		// If the step was to replace an address or a route, FRR goes on announcing the old one.
		hasOldObject := len(p.plan.Replaced[prefix]) > 0
		if !hasOldObject {
			p.result.Held[prefix] = err.Error()
		}
	}

	var steps []kernel.Step
	for _, step := range p.plan.Announce {
		switch {
		case !ready[prefixOf(step)]:
		case isClassLoaded(step, classes):
			steps = append(steps, step)
		default:
			p.awaitingClass = true
			fail(step, errNoClass)
		}
	}
	for i, err := range p.writeForFRR(steps...) {
		if err != nil {
			fail(steps[i], fmt.Errorf("%s: %w", steps[i].Object, err))
		}
	}

	p.removeReplaced(failed)
	p.announced = p.notHeldBack()
}

// notHeldBack returns the prefixes that are announced after this pass.
func (p *pass) notHeldBack() map[state.VPNPrefix]bool {
	announced := make(map[state.VPNPrefix]bool, len(p.want.Announcements))
	for i := range p.want.Announcements {
		announced[p.want.Announcements[i].VPNPrefix()] = true
	}
	for prefix := range p.result.Held {
		delete(announced, prefix)
	}
	return announced
}

// holdBackUnwired holds back each prefix whose wiring is faulty, and withdraws it if it is announced.
// Of the prefixes that the plan announces, it returns those that are not held back.
func (p *pass) holdBackUnwired() map[state.VPNPrefix]bool {
	// isNew has the prefixes for which the kernel has no address or route that FRR announces.
	isNew := make(map[state.VPNPrefix]bool, len(p.plan.Announce))
	for _, step := range p.plan.Announce {
		prefix := prefixOf(step)
		isNew[prefix] = step.Op == state.Add && p.plan.Replaced[prefix] == nil
	}

	ready := make(map[state.VPNPrefix]bool, len(isNew))
	for i := range p.want.Announcements {
		a := &p.want.Announcements[i]
		prefix := a.VPNPrefix()
		reason := p.reasonToHold(a, isNew)
		if _, planned := isNew[prefix]; planned {
			ready[prefix] = reason == nil
		}
		if reason == nil {
			continue
		}
		p.result.Held[prefix] = reason.Error()
		p.withdrawWanted(*a)
	}
	return ready
}

// reasonToHold returns why a prefix must not be announced, or nil.
func (p *pass) reasonToHold(a *state.Announcement, isNew map[state.VPNPrefix]bool) error {
	err := p.wiring.ofRoute(a.Path.Route)
	if err != nil {
		return err
	}
	// A switch, a router or a filter that could not be written most likely still has what it was
	// given earlier. That is enough to keep an announcement, but not to make a new one.
	err = p.unconfirmedWiring(a.Path.Bridge)
	if err != nil && !p.wasAnnounced(a, isNew) {
		return err
	}
	return nil
}

// unconfirmedWiring returns an error if this pass could not make sure of a bridge's flows, of the
// node-local router or of the VRF filter.
func (p *pass) unconfirmedWiring(bridge state.Device) error {
	err := p.wiring.flows[bridge]
	if err != nil {
		return fmt.Errorf("flows of %s: %w", bridge, err)
	}
	if p.want.RouterUnconfirmed {
		return errRouterUnconfirmed
	}
	return p.wiring.vrfFilter
}

// wasAnnounced reports whether a prefix was announced before this pass.
func (p *pass) wasAnnounced(a *state.Announcement, isNew map[state.VPNPrefix]bool) bool {
	if a.By != state.BySpeaker {
		return !isNew[a.VPNPrefix()]
	}
	if p.announced != nil {
		return p.announced[a.VPNPrefix()]
	}
	// This is the first complete pass. The embedded speaker of the previous agent has left nothing
	// in the kernel, so the only sign of its announcement is that the prefix was wired.
	return !p.newRoutes[a.Path.Route]
}

// isClassLoaded reports whether FRR would announce the object of a step with the right attributes.
// That is always so for an address, and for a route without a class.
func isClassLoaded(step kernel.Step, classes classSet) bool {
	route, isRoute := step.Object.(state.Route)
	return !isRoute || route.Class == 0 || classes.Has(step.VNI, route.Class)
}

// prefixOf returns the prefix that a step announces.
func prefixOf(step kernel.Step) state.VPNPrefix {
	return state.VPNPrefix{VNI: step.VNI, Prefix: step.Prefix()}
}

// syncFRR brings FRR's configuration up to date, and has FRR checked for the announced prefixes.
func (p *pass) syncFRR() {
	want := frr.Want{
		Config:    p.want.FRR,
		EVPN:      frr.EVPNOf(p.want, p.plan.VRFs),
		Announced: p.announced,
		// In either case the kernel may still have routes of a class that the State does not list.
		KeepClasses: p.want.Partial || p.awaitingClass,
	}
	changes, err := p.writer.syncFRR(p.ctx, want)
	p.record("FRR", changes, err)
}
