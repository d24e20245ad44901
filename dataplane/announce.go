package dataplane

import (
	"errors"
	"fmt"

	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/state"
)

// This file holds the phases that change what peers are told.

// withdrawMissed takes away what zebra has failed to notice, as it can while a
// device joins a VRF, so that this pass adds it anew.
func (p *pass) withdrawMissed() {
	missed := p.writer.takeMissed()
	for i := 0; len(missed) > 0 && i < len(p.want.Announcements); i++ {
		if a := p.want.Announcements[i]; missed[a.VPNPrefix()] {
			p.takeBack(a)
		}
	}
}

func (p *pass) withdraw() {
	for _, step := range p.plan.Withdraw {
		if p.writeCarrier(step) != nil {
			p.stuck = append(p.stuck, step.Prefix())
		}
	}
}

// takeBack withdraws a prefix whose wiring stays.
func (p *pass) takeBack(a state.Announcement) {
	if step, exists := p.reader.Withdrawal(a); exists {
		_ = p.writeCarrier(step) // It is recorded as a fault.
	}
}

// writeCarrier is write for the address or the route that carries an announcement.
func (p *pass) writeCarrier(step kernel.Step) error {
	err := p.write(step)
	if err != nil {
		p.result.Faults[len(p.result.Faults)-1].Announcement = true
	}
	return err
}

// announce makes the announcements whose path is whole, and withdraws the rest.
func (p *pass) announce() {
	if !p.want.Partial {
		p.announced = p.announceInKernel()
	}
}

// announceInKernel writes the carriers, and returns all that is announced then.
func (p *pass) announceInKernel() map[state.VPNPrefix]bool {
	announced := make(map[state.VPNPrefix]bool, len(p.want.Announcements))
	absent := make(map[state.VPNPrefix]bool, len(p.plan.Announce))
	for _, step := range p.plan.Announce {
		absent[carried(step)] = step.Op == state.Add
	}
	for _, a := range p.want.Announcements {
		if err := p.obstacle(a, absent[a.VPNPrefix()] && p.plan.Replaced[a.VPNPrefix()] == nil); err != nil {
			p.hold(a.VPNPrefix(), err)
			delete(announced, a.VPNPrefix())
			p.takeBack(a)
		} else {
			announced[a.VPNPrefix()] = true
		}
	}
	classes := p.writer.loadedClasses()
	ready := func(step kernel.Step) bool {
		r, isRoute := step.Object.(state.Route)
		return announced[carried(step)] && (!isRoute || r.Class == 0 || classes(step.VNI, r.Class))
	}
	p.vacateAddresses(ready)
	// A prefix whose new carrier cannot be had goes on with the old one.
	spared := map[state.VPNPrefix]bool{}
	for _, step := range p.plan.Announce {
		prefix := carried(step)
		if !announced[prefix] {
			continue
		}
		var err error
		if !ready(step) {
			p.postponed, err = true, errNoClass
		} else if err = p.writeCarrier(step); err != nil {
			err = fmt.Errorf("%s: %w", step.Object, err)
		}
		if spared[prefix] = err != nil; err != nil && len(p.plan.Replaced[prefix]) == 0 {
			p.hold(prefix, err)
			delete(announced, prefix)
		}
	}
	p.removeReplaced(spared)
	return announced
}

var errNoClass = errors.New("FRR does not have the route map with its communities and preference yet")

func (p *pass) hold(prefix state.VPNPrefix, why error) {
	p.result.Held[prefix] = why.Error()
}

// obstacle returns why a prefix must not be announced, or nil. A switch or a
// router that cannot be asked most likely still has what it was given. That is
// enough to keep an announcement, but not to make one.
func (p *pass) obstacle(a state.Announcement, carrierAbsent bool) error {
	if err := p.paths.broken(a.Path.Route); err != nil {
		return err
	}
	if doubt := p.paths.doubt(a.Path, p.want.RouterUnconfirmed); doubt != nil && !p.wasAnnounced(a, carrierAbsent) {
		return doubt
	}
	return nil
}

// wasAnnounced goes by the kernel where it can. Of a predecessor's embedded
// speaker, the only trace is the route that it had wired.
func (p *pass) wasAnnounced(a state.Announcement, carrierAbsent bool) bool {
	switch {
	case a.By != state.BySpeaker:
		return !carrierAbsent
	case p.announced != nil:
		return p.announced[a.VPNPrefix()]
	}
	return !p.paths.added[a.Path.Route]
}
