package kernel

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// This file plans the devices of EVPN. Each VNI has a VRF, a Linux bridge, a VXLAN device and perhaps
// a dummy device. Further devices, veths or internal ports, attach its VRF to Open vSwitch.

// addEVPNLink plans to create, adopt or correct a device of a VNI. It must be called for a master
// before its slaves.
func (p *planner) addEVPNLink(want state.Link) {
	got, exists := p.have.links[want.Name]
	step := Step{Op: state.Update, Object: want}
	if !exists {
		step.Op = state.Add
	}

	step.Refused = p.reasonToRefuse(want)
	if step.Refused != nil {
		p.refused[want.Name] = true
		p.plan.Links = append(p.plan.Links, step)
		return
	}
	p.evpnDevices[want.Name] = true

	// A VRF that the agent is never to delete is used as it is, without being adopted.
	step.skipAlias = !got.hasEVPNAlias && want.Kind == state.KindVRF && p.claims.KeepVRFs
	aliasIsRight := got.hasEVPNAlias || step.skipAlias
	if exists && aliasIsRight && p.isAsWanted(got, want) && !p.recreated[want.Master] {
		return
	}

	// The kernel drops the routes through a bridge that goes down or leaves its VRF. If the bridge is
	// soon back, zebra sees no change and does not restore them. With a new device it does.
	isOurBridge := want.Kind == state.KindBridge && got.hasEVPNAlias
	lostItsRoutes := isOurBridge && (!got.up || got.Master != want.Master)
	step.recreate = exists && (lostItsRoutes || !got.hasFixedAttributesOf(want))
	p.recreated[want.Name] = step.recreate
	p.plan.Links = append(p.plan.Links, step)
}

// hasFixedAttributesOf reports whether a device has those wanted attributes that cannot be changed
// once it exists.
func (got link) hasFixedAttributesOf(want state.Link) bool {
	switch want.Kind {
	case state.KindOVS:
		return got.isOVSInternalPort()
	case state.KindVXLAN:
		hasEndpoint := got.Local == want.Local || !want.Local.IsValid()
		return got.Kind == want.Kind && got.VNI == want.VNI && got.Port == want.Port && hasEndpoint
	}
	return got.Kind == want.Kind && got.Table == want.Table && got.Peer == want.Peer
}

// isOVSInternalPort reports whether a device is of the kind that Open vSwitch makes for an internal
// port. With the userspace datapath, that is a tap device.
func (got link) isOVSInternalPort() bool {
	return got.Kind == state.KindOVS || got.Kind == "tuntap"
}

// isAsWanted reports whether a device of a VNI needs no change, leaving its alias aside.
func (p *planner) isAsWanted(got link, want state.Link) bool {
	if !got.hasFixedAttributesOf(want) || !got.hasMTUAndMACOf(want) {
		return false
	}
	if !got.up || got.Master != want.Master {
		return false
	}
	if want.NeighSuppress && !p.have.suppressing[want.Name] {
		return false
	}
	if want.Peer == "" {
		return true
	}
	peer := p.have.links[want.Peer]
	return peer.up && peer.hasMTUAndMACOf(state.Link{MTU: want.MTU})
}

var errNoEndpoint = errors.New("there is no tunnel endpoint")

// reasonToRefuse returns why a wanted device can be neither created nor used, or nil. A device that
// is not the agent's is adopted only if it is what the agent would have made, and serves nothing else.
func (p *planner) reasonToRefuse(want state.Link) error {
	got, exists := p.have.links[want.Name]
	hasOtherMaster := got.Master != "" && got.Master != want.Master
	isBridgeOrDummy := want.Kind == state.KindBridge || want.Kind == state.KindDummy
	switch {
	case p.refused[want.Master]:
		return fmt.Errorf("%s cannot be used", want.Master)
	case !exists && want.Kind == state.KindVRF:
		return p.have.checkTableIsFree(want.Table)
	case !exists && want.Kind == state.KindVXLAN && !want.Local.IsValid():
		return errNoEndpoint
	case !exists || p.evpnDevices[want.Name]:
		return nil
	case !got.hasFixedAttributesOf(want) || hasOtherMaster:
		return fmt.Errorf("the name is taken by a %s device that is not the agent's", got.Kind)
	case isBridgeOrDummy && p.have.hasOtherUse(want):
		return fmt.Errorf("the name is taken by a %s device that has addresses or ports of its own", got.Kind)
	}
	return nil
}

// hasOtherUse reports whether the existing bridge or dummy device of a wanted name has ports or
// addresses that are not the VNI's. A bridge that is in the VNI's VRF already may have addresses.
func (s *snapshot) hasOtherUse(want state.Link) bool {
	for name, port := range s.links {
		if port.Master == want.Name && name != want.VNI.VXLAN() {
			return true
		}
	}
	isBridgeInVRF := want.Kind == state.KindBridge && s.links[want.Name].Master == want.Master
	return len(s.firstAddresses[want.Name]) > 0 && !isBridgeInVRF
}

// checkTableIsFree returns an error if a new VRF must not be given a routing table.
func (s *snapshot) checkTableIsFree(table state.Table) error {
	for _, name := range slices.Sorted(maps.Keys(s.links)) {
		if s.links[name].Table == table {
			return fmt.Errorf("routing table %d belongs to %s", table, name)
		}
	}
	if s.isTableUsed(table) {
		return fmt.Errorf("routing table %d is in use for something else", table)
	}
	return nil
}

// isTableUsed reports whether a rule leads to a table, or the table has routes. It ignores the routes
// that an earlier VRF may have left there: the unreachable default and those from BGP.
func (s *snapshot) isTableUsed(table state.Table) bool {
	for rule := range s.rules.all() {
		if rule.Table == table {
			return true
		}
	}
	for rule := range s.foreignRules {
		if rule.Table == table {
			return true
		}
	}
	for _, r := range s.routes.all() {
		if r.Table == table && !r.Unreachable && r.protocol != unix.RTPROT_BGP {
			return true
		}
	}
	return false
}

// assignVNIs gives each step on a VNI's device that VNI, so that Write can make sure that the device
// is in its VRF. It drops the steps on the devices that were refused.
func (p *planner) assignVNIs(steps []Step) []Step {
	vniOf := map[state.Device]state.VNI{}
	for _, l := range p.want.Links {
		if l.VNI != 0 {
			vniOf[l.Name] = l.VNI
		}
	}
	if len(vniOf) == 0 {
		return steps
	}
	steps = slices.DeleteFunc(steps, func(s Step) bool { return p.refused[s.device()] })
	for i := range steps {
		steps[i].VNI = vniOf[steps[i].device()]
	}
	return steps
}

// removeConnectedRoutes plans to remove the routes that the kernel adds along with an address on a
// VNI's dummy device. The address is a VM's, and those routes would keep its packets on this host.
func (p *planner) removeConnectedRoutes() {
	var steps []Step
	for _, r := range p.have.routes.all() {
		if r.protocol != unix.RTPROT_KERNEL {
			continue
		}
		if p.have.addresses.isWanted(state.Address{Device: r.Device, Prefix: r.To}) {
			steps = append(steps, removal(r))
		}
	}
	p.plan.Wire = append(p.plan.Wire, sortByText(steps)...)
}

// releaseEVPNDevices plans to delete the devices of VNIs that are no longer wanted, and to take
// surplus addresses off those that stay. A VRF goes last, and only if no device remains in it.
func (p *planner) releaseEVPNDevices() {
	surplus := maps.Clone(p.evpnDevices)
	for _, l := range p.want.Links {
		delete(surplus, l.Name)
	}

	isOursOnKeptDevice := func(a state.Address) bool {
		return a.Prefix.IsSingleIP() && p.isOVSAttachment(a.Device) && !surplus[a.Device]
	}
	p.plan.Unwire = append(p.plan.Unwire, p.removeAddresses(isOursOnKeptDevice)...)

	keepsSlave := set[state.Device]{}
	for name, l := range p.have.links {
		if !surplus[name] {
			keepsSlave[l.Master] = true
		}
	}

	var devices, vrfs []Step
	deletedTables := set[state.Table]{}
	for name := range surplus {
		l := p.have.links[name]
		switch {
		case l.isOVSInternalPort():
			// Open vSwitch deletes the device along with its port.
		case l.Kind != state.KindVRF:
			devices = append(devices, removal(l.Link))
		case !keepsSlave[name] && !p.claims.KeepVRFs:
			vrfs = append(vrfs, removal(l.Link))
			deletedTables[l.Table] = true
		}
	}

	routes := p.removeUnreachableRoutes(deletedTables)
	p.plan.Release = slices.Concat(p.plan.Release, sortByText(devices), routes, sortByText(vrfs))
}

// removeUnreachableRoutes returns the steps that remove the unreachable default routes of former
// VNIs. Such a route has no device, so the kernel would keep it when its VRF is deleted.
func (p *planner) removeUnreachableRoutes(deletedTables set[state.Table]) []Step {
	return p.removeRoutes(func(r route) bool {
		if !r.Unreachable {
			return false
		}
		if deletedTables[r.Table] {
			return true
		}
		_, hasVRF := p.have.links[state.VNI(r.Table).VRF()]
		isInKeptVRF := hasVRF && p.claims.KeepVRFs
		return r.protocol == unreachableProtocol && !isInKeptVRF
	})
}

// listVRFs finds the VNIs that have a VRF once the plan has been carried out. Any VRF counts that has
// the name and the table of a VNI, whoever has made it.
func (p *planner) listVRFs() {
	vnis := set[state.VNI]{}
	for name, l := range p.have.links {
		vni := state.VNI(l.Table)
		if name == vni.VRF() {
			vnis[vni] = true
		}
	}
	for _, step := range slices.Concat(p.plan.Links, p.plan.Release) {
		l, isLink := step.Object.(state.Link)
		if !isLink || l.Kind != state.KindVRF || step.Refused != nil {
			continue
		}
		if step.Op == state.Remove {
			delete(vnis, state.VNI(l.Table))
		} else {
			vnis[state.VNI(l.Table)] = true
		}
	}
	p.plan.VRFs = slices.Sorted(maps.Keys(vnis))
}
