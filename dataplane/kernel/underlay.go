package kernel

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file reads what the host's own traffic depends on, and plans the removal
// of what stands in its way.

// gatewaysOf returns the gateways of a route of the main table, except the link-local ones.
func (s *snapshot) gatewaysOf(r nlsock.Route) (gateways []state.Gateway) {
	if r.Table != unix.RT_TABLE_MAIN {
		return nil
	}
	for _, hop := range r.Hops {
		ip := hop.Gateway.Unmap()
		if ip.IsValid() && !ip.IsLinkLocalUnicast() {
			gateways = append(gateways, state.Gateway{IP: ip, Device: s.names[hop.Device], Default: r.To.Bits() == 0})
		}
	}
	return gateways
}

// directRoute leads to a link or, if it is local, to the host itself.
type directRoute struct {
	state.Address
	local bool
}

// directRouteFrom leaves out the routes that only repeat an address of the host.
func (s *snapshot) directRouteFrom(r nlsock.Route) (directRoute, bool) {
	hop := r.OnlyHop()
	route := directRoute{
		Address: state.Address{Device: s.names[hop.Device], Prefix: r.To},
		local:   r.Type == unix.RTN_LOCAL,
	}
	if r.To.Bits() == 0 || r.To.Addr().Is4In6() || r.To.Addr().IsLinkLocalUnicast() || s.addresses.has(route.Address) {
		return directRoute{}, false
	}
	if route.local {
		return route, (r.Table == unix.RT_TABLE_LOCAL || r.Table == unix.RT_TABLE_MAIN) && r.Protocol != unix.RTPROT_KERNEL
	}
	automatic := r.Protocol == unix.RTPROT_KERNEL || r.Protocol == unix.RTPROT_RA
	onLink := !r.Multipath && !hop.HasGateway()
	return route, r.Table == unix.RT_TABLE_MAIN && r.Type == unix.RTN_UNICAST && automatic && onLink
}

func (s *snapshot) inVRF(device state.Device) bool {
	l := s.links[device]
	return l.Kind == state.KindVRF || s.links[l.Master].Kind == state.KindVRF
}

func isARPOrNDPAddress(p netip.Prefix) bool {
	return p.IsSingleIP() && (state.ARPRange.Contains(p.Addr()) || state.NDPRange.Contains(p.Addr()))
}

// underlay is worked out once for each read: the agent's own writes do not change it.
func (s *snapshot) underlay(announcer state.Device) state.Underlay {
	u, known := s.underlays[announcer]
	if known {
		return u
	}
	for a := range s.addresses.all() {
		switch {
		case a.Device == announcer || isARPOrNDPAddress(a.Prefix) || s.isInVNI(a.Device):
		case s.inVRF(a.Device):
			u.InVRFs = append(u.InVRFs, a)
		default:
			u.Addresses = append(u.Addresses, a)
		}
	}
	for route := range s.directRoutes {
		if route.local {
			u.LocalRoutes = append(u.LocalRoutes, route.Address)
		} else {
			u.ConnectedRoutes = append(u.ConnectedRoutes, route.Address)
		}
	}
	for _, addresses := range [][]state.Address{u.Addresses, u.InVRFs, u.LocalRoutes, u.ConnectedRoutes} {
		slices.SortFunc(addresses, func(a, b state.Address) int {
			return cmp.Or(a.Prefix.Addr().Compare(b.Prefix.Addr()), cmp.Compare(a.String(), b.String()))
		})
	}
	u.Gateways = slices.SortedFunc(maps.Keys(s.gateways), func(a, b state.Gateway) int {
		return cmp.Or(a.IP.Compare(b.IP), cmp.Compare(a.Device, b.Device))
	})
	s.underlays[announcer] = u
	return u
}

// vniOf is zero for a device that is not one of a VNI's.
func (s *snapshot) vniOf(device state.Device) state.VNI {
	if l := s.links[device]; l.overlay {
		return state.VNI(s.links[l.Master].Table)
	}
	return 0
}

func (s *snapshot) inherited(announcer state.Device) (found state.Inherited) {
	for a := range s.addresses.all() {
		if l := s.links[a.Device]; a.Prefix.IsSingleIP() && (a.Device == announcer || l.overlay && l.Kind == state.KindDummy) {
			found.Announced = append(found.Announced, state.VPNPrefix{VNI: s.vniOf(a.Device), Prefix: a.Prefix})
		}
	}
	for _, r := range s.routes.all() {
		switch p := (state.VPNPrefix{VNI: s.vniOf(r.Device), Prefix: r.To}); {
		case !r.plain || r.To.Bits() == 0:
		case r.Device == announcer || r.Class != 0 || p.VNI != 0:
			found.Announced = append(found.Announced, p)
		default:
			found.Steered = append(found.Steered, p)
		}
	}
	found.Segments = s.segments()
	return found
}

// segments lists the provider networks that an agent has wired.
func (s *snapshot) segments() (found []state.Segment) {
	wired, inUse := set[state.Device]{}, set[state.Device]{}
	for a := range s.addresses.all() {
		if isARPOrNDPAddress(a.Prefix) && !s.isInVNI(a.Device) {
			wired[a.Device] = true
		}
	}
	for _, r := range s.routes.all() {
		if r.plain && r.To.Bits() > 0 {
			inUse[r.Device] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.links)) {
		switch l := s.links[name]; {
		case s.isAgentsVLAN(l, wired[name], wired[l.Parent]):
			found = append(found, state.Segment{Bridge: l.Parent, VLAN: l.VLAN, QinQ: l.QinQ, InUse: inUse[name]})
		case l.Kind != state.KindVLAN && wired[name] && s.sysctls[state.Sysctl{Device: name, Switch: state.ProxyARP}]:
			found = append(found, state.Segment{Bridge: name, InUse: inUse[name]})
		}
	}
	return found
}

// evict keeps, of all that a complete State would remove, only what covers a
// protected address, and the announcements that depend on that.
func (p *planner) evict() {
	spared := func(s Step) bool {
		to := s.Prefix()
		return to.Bits() <= 0 || p.have.inOverlay(s) || !slices.ContainsFunc(p.want.Protected, to.Contains)
	}
	p.removeWiring()
	steered := set[netip.Prefix]{}
	for _, step := range p.plan.Unwire {
		steered[step.Prefix()] = true
	}
	p.plan.Unwire = slices.DeleteFunc(p.plan.Unwire, spared)
	if p.want.Drained {
		return // Every announcement goes anyway.
	}
	p.removeAnnouncements()
	p.plan.Withdraw = slices.DeleteFunc(p.plan.Withdraw, func(s Step) bool {
		behind := !steered[s.Prefix()] && slices.ContainsFunc(p.plan.Unwire, func(gone Step) bool { return gone.Prefix().Contains(s.Prefix().Addr()) })
		return spared(s) && (!behind || p.have.inOverlay(s))
	})
}

// inOverlay reports whether a step concerns a VNI, which has addresses of its own.
func (s *snapshot) inOverlay(step Step) bool { return s.isInVNI(step.device()) }

// isInVNI also knows the devices of the Python agent, by the name of their VRF.
func (s *snapshot) isInVNI(device state.Device) bool {
	l := s.links[device]
	return l.overlay || l.Master != "" && l.Master == state.VNI(s.links[l.Master].Table).VRF()
}
