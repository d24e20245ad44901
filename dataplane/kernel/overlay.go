package kernel

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// This file plans the devices of EVPN. Operators name their own VNIs in the
// same way, so a name proves nothing.

// overlayAlias marks the devices of a VNI, whether created or adopted.
const overlayAlias = alias + " evpn"

// vethOfNetwork is how the Northbound driver names a veth after a localnet port.
var vethOfNetwork = regexp.MustCompile(`^vrf[0-9a-f]{8}-[0-9a-f]{2}$`)

// findOverlay takes the marked devices, and the VNIs of the Python agent. Those
// have no mark, and are known by their way into OVS.
func (o *owner) findOverlay() {
	links := o.have.links
	for name, l := range links {
		if l.overlay {
			o.overlay[name] = true
			continue
		}
		vni := state.VNI(links[l.Master].Table)
		if vni == 0 || l.Master != vni.VRF() || !isWayIntoOVS(l, vni) {
			continue
		}
		o.overlay[name], o.overlay[vni.VRF()] = true, true
		if links[vni.Bridge()].Master == vni.VRF() && links[vni.VXLAN()].Master == vni.Bridge() {
			o.overlay[vni.Bridge()], o.overlay[vni.VXLAN()] = true, true
		}
		if dummy := links[vni.Dummy()]; dummy.Kind == state.KindDummy && dummy.Master == vni.VRF() {
			o.overlay[vni.Dummy()] = true
		}
	}
}

func isWayIntoOVS(l link, vni state.VNI) bool {
	if l.Kind == state.KindVeth {
		return vethOfNetwork.MatchString(string(l.Name)) || string(l.Name) == fmt.Sprint("veth-vrf-", vni)
	}
	return l.Kind == state.KindOVS && string(l.Name) == fmt.Sprint("vlan-", vni)
}

// isAccess reports whether a device is ours and joins a VRF to OVS. Its
// addresses, routes and neighbours are then ours too.
func (o *owner) isAccess(device state.Device) bool {
	core := []state.LinkKind{state.KindVRF, state.KindBridge, state.KindVXLAN, state.KindDummy}
	return o.overlay[device] && !slices.Contains(core, o.have.links[device].Kind)
}

func (o *owner) ownsOverlayRoute(r route) bool {
	return r.plain && r.To.Bits() > 0 && o.isAccess(r.Device)
}

func (o *owner) ownsOverlayAnnounced(a state.Address) bool {
	return o.overlay[a.Device] && o.have.links[a.Device].Kind == state.KindDummy && a.Prefix.IsSingleIP()
}

// isA reports whether got has those attributes of l that cannot be changed.
func (got link) isA(l state.Link) bool {
	switch l.Kind {
	case state.KindOVS: // The kind of device depends on the datapath.
		return got.Kind == l.Kind || got.Kind == "tuntap"
	case state.KindVXLAN:
		return got.Kind == l.Kind && got.VNI == l.VNI && got.Port == l.Port && (got.Local == l.Local || !l.Local.IsValid())
	}
	return got.Kind == l.Kind && got.Table == l.Table && got.Peer == l.Peer
}

// addOverlayLink needs a master to come before its slaves.
func (p *planner) addOverlayLink(l state.Link) {
	step := Step{Op: state.Update, Object: l, Refused: p.overlayRefusal(l)}
	got, exists := p.have.links[l.Name]
	if !exists {
		step.Op = state.Add
	}
	if step.Refused != nil {
		p.refused[l.Name] = true
	} else {
		p.overlay[l.Name] = true
		marked := got.overlay || l.Kind == state.KindVRF && p.claims.KeepVRFs
		if exists && marked && p.isFinished(got, l) && !p.replaced[l.Master] {
			return
		}
		// The kernel drops the routes through a bridge that has been down or out
		// of its VRF. If it is back soon, zebra sees no change and restores none,
		// unless the device is a new one.
		displaced := l.Kind == state.KindBridge && got.overlay && (!got.up || got.Master != l.Master)
		step.replace = exists && (displaced || !got.isA(l))
		p.replaced[l.Name] = step.replace
		step.unmarked = marked && !got.overlay
	}
	p.plan.Links = append(p.plan.Links, step)
}

func (p *planner) isFinished(got link, l state.Link) bool {
	return got.isA(l) && got.up && got.Master == l.Master &&
		got.fits(l) &&
		(l.Peer == "" || p.have.links[l.Peer].up && p.have.links[l.Peer].fits(state.Link{MTU: l.MTU})) &&
		(!l.Suppress || p.have.suppressing[l.Name])
}

var errNoEndpoint = errors.New("there is no tunnel endpoint")

// overlayRefusal lets a device without our mark be adopted only if it is what we
// would have made, and serves nothing else.
func (p *planner) overlayRefusal(l state.Link) error {
	got, exists := p.have.links[l.Name]
	switch {
	case p.refused[l.Master]:
		return fmt.Errorf("%s cannot be used", l.Master)
	case !exists && l.Kind == state.KindVRF:
		return p.have.tableRefusal(l.Table)
	case !exists && l.Kind == state.KindVXLAN && !l.Local.IsValid():
		return errNoEndpoint
	case !exists || p.overlay[l.Name]:
		return nil
	case !got.isA(l) || got.Master != "" && got.Master != l.Master:
		return fmt.Errorf("the name is taken by a %s device that is not the agent's", got.Kind)
	case l.Kind == state.KindBridge || l.Kind == state.KindDummy:
		if p.have.hasOtherUse(l) {
			return fmt.Errorf("the name is taken by a %s device that has addresses or ports of its own", got.Kind)
		}
	}
	return nil
}

func (s *snapshot) hasOtherUse(l state.Link) bool {
	for name, slave := range s.links {
		if slave.Master == l.Name && name != l.VNI.VXLAN() {
			return true
		}
	}
	inVRF := l.Kind == state.KindBridge && s.links[l.Name].Master == l.Master
	return len(s.firstAddresses[l.Name]) > 0 && !inVRF
}

// tableRefusal says why a new VRF must not have a table, or nil.
func (s *snapshot) tableRefusal(t state.Table) error {
	for _, name := range slices.Sorted(maps.Keys(s.links)) {
		if s.links[name].Table == t {
			return fmt.Errorf("routing table %d belongs to %s", t, name)
		}
	}
	used := false
	for r := range s.rules.all() {
		used = used || r.Table == t
	}
	for r := range s.foreignRules {
		used = used || r.Table == t
	}
	for _, r := range s.routes.all() {
		used = used || r.Table == t && !r.Unreachable && r.protocol != unix.RTPROT_BGP
	}
	if used {
		return fmt.Errorf("routing table %d is in use for something else", t)
	}
	return nil
}

// confine ties each write to the VRF that it is meant for. On a device that is
// not there, an address would be the host's own.
func (p *planner) confine(steps []Step) []Step {
	vrfs := map[state.Device]state.VNI{}
	for _, l := range p.want.Links {
		if l.VNI != 0 {
			vrfs[l.Name] = l.VNI
		}
	}
	if len(vrfs) == 0 {
		return steps
	}
	steps = slices.DeleteFunc(steps, func(s Step) bool { return p.refused[s.device()] })
	for i := range steps {
		steps[i].VNI = vrfs[steps[i].device()]
	}
	return steps
}

// device returns the device that a step writes to, or the VRF if it has none.
func (s Step) device() state.Device {
	switch o := s.Object.(type) {
	case state.Address:
		return o.Device
	case state.Sysctl:
		return o.Device
	case state.Neighbour:
		return o.Device
	case state.Proxy:
		return o.Device
	case route:
		return o.Device
	case state.Route:
		if o.Unreachable {
			return state.VNI(o.Table).VRF()
		}
		return o.Device
	}
	return ""
}

func (s *snapshot) checkConfined(step Step) error {
	vrf, device := step.VNI.VRF(), step.device()
	if step.VNI != 0 && (s.links[vrf].Table != step.VNI.Table() || device != vrf && s.links[device].Master != vrf) {
		return fmt.Errorf("%s is not in place", device)
	}
	return nil
}

// removeConnectedRoutes takes the routes that the kernel adds with an announced address.
// They would keep its packets on this host.
func (p *planner) removeConnectedRoutes() {
	connected := set[route]{}
	for _, r := range p.have.routes.all() {
		if r.protocol == unix.RTPROT_KERNEL && p.have.addresses.isWanted(state.Address{Device: r.Device, Prefix: r.To}) {
			connected[r] = true
		}
	}
	p.plan.Wire = append(p.plan.Wire, removals(connected, nil)...)
}

// releaseOverlay deletes the devices that are not wanted. A VRF goes last, and
// stays while it has a device that is not ours.
func (p *planner) releaseOverlay() {
	surplus := maps.Clone(p.overlay)
	for _, l := range p.want.Links {
		delete(surplus, l.Name)
	}
	p.plan.Unwire = append(p.plan.Unwire, p.removeAddresses(func(a state.Address) bool {
		return a.Prefix.IsSingleIP() && p.isAccess(a.Device) && !surplus[a.Device]
	})...)

	kept := set[state.Device]{}
	for name, l := range p.have.links {
		if !surplus[name] {
			kept[l.Master] = true
		}
	}
	devices, vrfs, tables := set[state.Link]{}, set[state.Link]{}, set[state.Table]{}
	for name := range surplus {
		switch l := p.have.links[name]; {
		case l.isA(state.Link{Kind: state.KindOVS}): // It goes with its port.
		case l.Kind != state.KindVRF:
			devices[l.Link] = true
		case !kept[name] && !p.claims.KeepVRFs:
			vrfs[l.Link], tables[l.Table] = true, true
		}
	}
	// A route without a device would outlive its VRF.
	defaults := p.removeRoutes(func(r route) bool {
		_, inService := p.have.links[state.VNI(r.Table).VRF()]
		return r.Unreachable && (tables[r.Table] || r.protocol == unreachableProtocol && (!inService || !p.claims.KeepVRFs))
	})
	p.plan.Release = slices.Concat(p.plan.Release, removals(devices, nil), defaults, removals(vrfs, nil))
}

// listVRFs finds the VRFs that exist once the plan is carried out, and have the
// name and the table of a VNI.
func (p *planner) listVRFs() {
	if !p.claims.EVPN {
		return
	}
	vnis := set[state.VNI]{}
	for name, l := range p.have.links {
		if vni := state.VNI(l.Table); name == vni.VRF() {
			vnis[vni] = true
		}
	}
	for _, step := range slices.Concat(p.plan.Links, p.plan.Release) {
		if l, ok := step.Object.(state.Link); ok && l.Kind == state.KindVRF && step.Refused == nil {
			vnis[state.VNI(l.Table)] = step.Op != state.Remove
		}
	}
	maps.DeleteFunc(vnis, func(_ state.VNI, stays bool) bool { return !stays })
	p.plan.VRFs = slices.Sorted(maps.Keys(vnis))
}
