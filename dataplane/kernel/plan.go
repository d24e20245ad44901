package kernel

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// Step is one write to the kernel.
type Step struct {
	Op state.Op
	// Object is one of the state package's objects, or a kind private to this
	// package.
	Object fmt.Stringer
	// Refused is set when the write is needed but would harm what is not ours.
	Refused error
	// VNI is set when the write must land in that VNI's VRF.
	VNI state.VNI

	// unmarked leaves a device that we use in the hands of its maker.
	unmarked bool
	// replace deletes a device and makes it anew.
	replace bool
}

// Minor reports whether traffic flows the same if the step fails.
func (s Step) Minor() bool {
	_, name := s.Object.(tableName)
	return name
}

// Prefix returns the destination that a step concerns, if it has one.
func (s Step) Prefix() netip.Prefix {
	switch o := s.Object.(type) {
	case state.Address:
		return o.Prefix
	case state.Route:
		return o.To
	case route:
		return o.To
	case state.Rule:
		return o.To.Masked()
	case state.Neighbour:
		return state.HostPrefix(o.IP)
	}
	return netip.Prefix{}
}

// Gateway returns the next hop of the route that a step concerns, if it has one.
func (s Step) Gateway() netip.Addr {
	switch o := s.Object.(type) {
	case state.Route:
		return o.Via
	case route:
		return o.Via
	}
	return netip.Addr{}
}

// Plan holds the writes that make the kernel equal to a State. Its fields are
// in the order in which they must run.
type Plan struct {
	Links    []Step
	Withdraw []Step
	Wire     []Step
	// Announce holds the missing addresses and routes that carry announcements.
	Announce []Step
	// Replaced holds the earlier carriers of the prefixes that get another, as when
	// their class changes. Removing them afterwards withdraws nothing.
	Replaced map[state.VPNPrefix][]Step
	Unwire   []Step
	// FormerBridges lists the bridges that have wiring of ours and are not mapped.
	FormerBridges []state.Device
	// Release removes what marks a device as wired. It runs last, so that an
	// interrupted clean-up is found and finished later.
	Release []Step
	// VRFs lists, in order, the VNIs that have their VRF after all this. It is
	// filled only under Claims.EVPN.
	VRFs []state.VNI
}

// planner compares a snapshot with a State. It does no I/O.
type planner struct {
	*owner
	want *state.State
	plan Plan
	// absentRules holds the wanted rules that the kernel does not have in exactly that form.
	absentRules set[state.Rule]
	// refused holds the devices of VNIs that cannot be had, and replaced those
	// that are made anew.
	refused, replaced set[state.Device]
}

func newPlanner(o *owner, want *state.State) *planner {
	return &planner{
		owner:       o,
		want:        want,
		absentRules: set[state.Rule]{},
		refused:     set[state.Device]{},
		replaced:    set[state.Device]{},
	}
}

// makePlan changes nothing in have but the marks on its wanted objects.
func makePlan(have *snapshot, want *state.State, earlier memory) (Plan, *owner) {
	have.addresses.clearMarks()
	have.routes.clearMarks()
	have.neighbours.clearMarks()
	have.rules.clearMarks()
	p := newPlanner(newOwner(have, want, earlier), want)
	p.addLinks()
	p.planAddresses()
	if !want.Partial {
		p.releaseDevices()
	}
	if want.Claims.EVPN {
		p.removeConnectedRoutes()
		if !want.Partial {
			p.releaseOverlay()
		}
	}
	p.listVRFs()
	return p.plan, p.owner
}

// planAddresses plans all that is on the devices, but not the devices themselves.
func (p *planner) planAddresses() {
	p.addWiring()
	p.addAnnouncements()
	if p.want.Drained || !p.want.Partial {
		p.removeAnnouncements()
	}
	if !p.want.Partial {
		p.removeWiring()
	} else if len(p.want.Protected) > 0 {
		p.evict()
	}
	p.plan.Wire, p.plan.Announce = p.confine(p.plan.Wire), p.confine(p.plan.Announce)
}

func (p *planner) addLinks() {
	for _, b := range p.want.Bridges {
		if got, ok := p.have.links[b.Name]; ok && !got.up {
			p.plan.Links = append(p.plan.Links, Step{Op: state.Update, Object: state.Link{Name: b.Name}})
		}
	}
	for _, l := range p.want.Links {
		if l.VNI != 0 {
			p.addOverlayLink(l)
			continue
		}
		got, ok := p.have.links[l.Name]
		// A VLAN device that an operator has made and uses keeps its settings.
		ownVLAN := ok && l.Kind == state.KindVLAN && got.Kind == l.Kind && (got.marked || !p.isUsedByOthers(l.Name))
		if parent := p.have.links[l.Parent]; ownVLAN {
			l.MTU, l.MAC = parent.MTU, parent.mac
		}
		step := Step{Op: state.Update, Object: l}
		switch {
		case !ok:
			step.Op = state.Add
		case !l.AnyKind && (got.Kind != l.Kind || got.Parent != l.Parent || got.VLAN != l.VLAN):
			step.Refused = fmt.Errorf("the name is taken by a device that is not VLAN %d of %s", l.VLAN, l.Parent)
		case got.QinQ != l.QinQ && !ownVLAN:
			step.Refused = errors.New("the name is taken by a VLAN device with another tag protocol")
		case got.QinQ != l.QinQ:
			step.replace = true
		case got.up && (l.Master == "" || got.Master == l.Master) && got.fits(l):
			continue
		}
		p.plan.Links = append(p.plan.Links, step)
	}
}

// fits reports whether a device has the MTU and the MAC of l, where l names them.
func (got link) fits(l state.Link) bool {
	return (l.MTU == 0 || got.MTU == l.MTU) && (l.MAC.IsZero() || got.mac == l.MAC)
}

// addWiring orders the writes so that a rule only ever leads to a finished path.
func (p *planner) addWiring() {
	add := func(op state.Op, object fmt.Stringer) {
		p.plan.Wire = append(p.plan.Wire, Step{Op: op, Object: object})
	}
	for _, b := range p.want.Bridges {
		if b.Table != 0 && !p.have.tables.has(b.Table, b.Name) {
			add(state.Add, tableName{table: b.Table, name: b.Name, marked: true})
		}
	}
	for _, a := range p.want.Addresses {
		if _, exists := p.have.addresses.markWanted(a); !exists {
			add(state.Add, a)
		}
	}
	for _, s := range p.want.Sysctls {
		if !p.have.sysctls[s] {
			add(state.Add, s)
		}
	}
	p.plan.Wire = append(p.plan.Wire, p.addRoutes(p.want.Routes, func(r route) bool { return p.ownsSteering(r) || p.ownsOverlayRoute(r) })...)
	for _, n := range p.want.Neighbours {
		if mac, ok := p.have.neighbours.markWanted(neighbourKey{n.Device, n.IP}); !ok {
			add(state.Add, n)
		} else if mac != n.MAC {
			add(state.Update, n)
		}
	}
	for _, n := range p.want.Moved {
		if _, permanent := p.have.neighbours.lookup(neighbourKey{n.Device, n.IP}); !permanent {
			add(state.Update, dynamicNeighbour{n})
		}
	}
	for _, r := range p.missingRules() {
		add(state.Add, r)
	}
	for _, proxy := range p.want.Proxies {
		if !p.have.proxies[proxy] {
			add(state.Add, proxy)
		}
	}
}

// missingRules returns the wanted rules that the kernel lacks. A rule of the Python agent
// that has host bits does the work of the masked one.
func (p *planner) missingRules() []state.Rule {
	var absent []state.Rule
	for _, r := range p.want.Rules {
		if _, exists := p.have.rules.markWanted(r); !exists {
			absent = append(absent, r)
			p.absentRules[r] = true
		}
	}
	standsIn := set[state.Rule]{}
	for r := range p.have.rules.unwanted() {
		standsIn[masked(r)] = true
	}
	return slices.DeleteFunc(absent, func(r state.Rule) bool { return standsIn[r] })
}

// masked drops the host bits that the Python agent leaves in a subnet's rule.
func masked(r state.Rule) state.Rule { return state.Rule{To: r.To.Masked(), Table: r.Table} }

// addRoutes puts routes on the link first: the kernel accepts a gateway only
// once it has a route to it.
func (p *planner) addRoutes(routes []state.Route, ours func(route) bool) []Step {
	var direct, indirect []Step
	for _, r := range routes {
		got, exists := p.have.routes.markWanted(keyOf(r))
		if exists && (got == plainRoute(r) || got.Unreachable) {
			continue
		}
		step := Step{Op: state.Update, Object: r}
		switch {
		case !exists:
			step.Op = state.Add
		case !ours(got):
			step.Refused = fmt.Errorf("%s of protocol %d is in its place and is not the agent's", got, got.protocol)
		}
		if r.Via.IsValid() {
			indirect = append(indirect, step)
		} else {
			direct = append(direct, step)
		}
	}
	return append(direct, indirect...)
}

func (p *planner) addAnnouncements() {
	var routes []state.Route
	for i := range p.want.Announcements {
		a := &p.want.Announcements[i]
		switch a.By {
		case state.ByAddress:
			if _, exists := p.have.addresses.markWanted(a.Address()); !exists {
				p.plan.Announce = append(p.plan.Announce, Step{Op: state.Add, Object: a.Address()})
			}
		case state.ByRoute:
			routes = append(routes, a.Route())
		}
	}
	p.plan.Announce = append(p.plan.Announce, p.addRoutes(routes, p.ownsAnnouncing)...)
}

func (p *planner) removeAnnouncements() {
	p.plan.Withdraw = append(p.removeAddresses(p.ownsAnnounced), p.removeRoutes(p.ownsAnnouncing)...)
	if len(p.plan.Withdraw) == 0 {
		return
	}
	prefixOf := func(s Step) state.VPNPrefix {
		return state.VPNPrefix{VNI: p.have.vniOf(s.device()), Prefix: s.Prefix()}
	}
	// carried has the prefixes of these steps, and is true for those that FRR still announces.
	carried := set[state.VPNPrefix]{}
	for _, s := range p.plan.Withdraw {
		carried[prefixOf(s)] = false
	}
	for i := range p.want.Announcements {
		a := &p.want.Announcements[i]
		if _, concerned := carried[a.VPNPrefix()]; concerned {
			carried[a.VPNPrefix()] = a.By != state.BySpeaker
		}
	}
	p.plan.Replaced = map[state.VPNPrefix][]Step{}
	p.plan.Withdraw = slices.DeleteFunc(p.plan.Withdraw, func(s Step) bool {
		prefix := prefixOf(s)
		if carried[prefix] {
			p.plan.Replaced[prefix] = append(p.plan.Replaced[prefix], s)
		}
		return carried[prefix]
	})
}

// removeAddresses returns a step for each address that is ours and is not wanted.
func (p *planner) removeAddresses(ours func(state.Address) bool) []Step {
	var steps []Step
	for a := range p.have.addresses.unwanted() {
		if ours(a) {
			steps = append(steps, Step{Op: state.Remove, Object: a})
		}
	}
	return sorted(steps)
}

func (p *planner) removeRoutes(ours func(route) bool) []Step {
	surplus := set[route]{}
	for _, r := range p.have.routes.unwanted() {
		if ours(r) {
			surplus[r] = true
		}
	}
	// A table's default route is how it is recognised, so it goes last.
	return append(
		removals(surplus, func(r route) bool { return r.To.Bits() > 0 }),
		removals(surplus, func(r route) bool { return r.To.Bits() == 0 })...)
}

// removeWiring takes a neighbour before its route, which proves it ours.
func (p *planner) removeWiring() {
	neighbours := set[state.Neighbour]{}
	for key, mac := range p.have.neighbours.unwanted() {
		if p.ownsNeighbour(key, mac) {
			neighbours[state.Neighbour{Device: key.device, IP: key.ip, MAC: mac}] = true
		}
	}
	proxies := setOf(p.want.Proxies)
	p.plan.Unwire = slices.Concat(
		p.removeRules(),
		removals(neighbours, nil),
		removals(p.have.proxies, func(x state.Proxy) bool { return !proxies[x] && p.ownsProxy(x) }),
		p.removeRoutes(p.ownsSteering))
}

var errShadowed = errors.New("the kernel would delete an operator's rule with the same priority, destination and table instead")

// removeRules keeps one rule for each wanted one, the masked form if it exists.
func (p *planner) removeRules() []Step {
	surplus := map[state.Rule]int{}
	for r, count := range p.have.rules.all() {
		if count > 1 {
			surplus[r] = count - 1
		}
	}
	for r := range p.have.rules.unwanted() {
		if !p.absentRules[masked(r)] {
			surplus[r]++
		}
	}

	var steps []Step
	for r, count := range surplus {
		if !p.ownsRule(r) {
			continue
		}
		for range count {
			step := Step{Op: state.Remove, Object: r}
			if p.have.shadowed[r] {
				step.Refused = errShadowed
			}
			steps = append(steps, step)
		}
	}
	return sorted(steps)
}

// releaseDevices deletes surplus VLAN devices, and strips those that must stay,
// and former bridges, of their settings.
func (p *planner) releaseDevices() {
	wanted := set[state.Device]{}
	for _, b := range p.want.Bridges {
		wanted[b.Name] = true
	}
	for _, l := range p.want.Links {
		wanted[l.Name] = true
	}
	deleted, sysctls := set[state.Device]{}, setOf(p.want.Sysctls)
	for _, device := range slices.Sorted(maps.Keys(p.devices)) {
		got, exists := p.have.links[device]
		switch {
		case !exists:
			continue
		case wanted[device]: // A bridge may stay for its VLANs, and lose its flat network.
		case got.Kind != state.KindVLAN:
			p.plan.FormerBridges = append(p.plan.FormerBridges, device)
		case !p.isUsedByOthers(device):
			deleted[device] = true
			p.plan.Release = append(p.plan.Release, Step{Op: state.Remove, Object: got.Link})
			continue
		}
		for _, name := range []state.SysctlName{state.ProxyARP, state.ProxyNDP} {
			s := state.Sysctl{Device: device, Switch: name}
			if p.have.sysctls[s] && !sysctls[s] && p.have.hasARPOrNDPAddress(device) {
				p.plan.Release = append(p.plan.Release, Step{Op: state.Remove, Object: s})
			}
		}
	}
	// Sorting puts each ARP address before the IPv6 twin that proves it ours.
	p.plan.Release = append(p.plan.Release, removals(p.arpAndNDP, func(a state.Address) bool {
		stale := p.arpAndNDP[a] || !wanted[a.Device]
		return stale && p.have.addresses.has(a) && !p.have.addresses.isWanted(a) && p.devices[a.Device] != "" && !deleted[a.Device]
	})...)
}

type object interface {
	comparable
	fmt.Stringer
}

// removals returns a step for each key that is surplus, or for all if surplus
// is nil.
func removals[T object](objects map[T]bool, surplus func(T) bool) []Step {
	var steps []Step
	for o := range objects {
		if surplus == nil || surplus(o) {
			steps = append(steps, Step{Op: state.Remove, Object: o})
		}
	}
	return sorted(steps)
}

func sorted(steps []Step) []Step {
	text := make(map[fmt.Stringer]string, len(steps))
	for _, s := range steps {
		text[s.Object] = s.Object.String()
	}
	slices.SortFunc(steps, func(a, b Step) int { return cmp.Compare(text[a.Object], text[b.Object]) })
	return steps
}
