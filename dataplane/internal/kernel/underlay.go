package kernel

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// This file reads what the host's own traffic depends on, and plans the removal
// of what stands in its way.

// gatewaysOf returns the next hops of a route of the main table.
func (s *snapshot) gatewaysOf(r netlink.Route) (gateways []state.Gateway) {
	if r.Table != unix.RT_TABLE_MAIN {
		return nil
	}
	add := func(hop *netlink.NexthopInfo) {
		ip := addrFrom(hop.Gw)
		if via, ok := hop.Via.(*netlink.Via); ok {
			ip = addrFrom(via.Addr)
		}
		if ip.IsValid() && !ip.IsLinkLocalUnicast() {
			gateways = append(gateways, state.Gateway{IP: ip, Device: s.names[hop.LinkIndex], Default: prefixFrom(r.Dst).Bits() <= 0})
		}
	}
	add(&netlink.NexthopInfo{LinkIndex: r.LinkIndex, Gw: r.Gw, Via: r.Via})
	for _, hop := range r.MultiPath {
		add(hop)
	}
	return gateways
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
	for a := range s.addresses {
		if a.Device != announcer && !s.inVRF(a.Device) && !isARPOrNDPAddress(a.Prefix) {
			u.Addresses = append(u.Addresses, a)
		}
	}
	slices.SortFunc(u.Addresses, func(a, b state.Address) int {
		return cmp.Or(a.Prefix.Addr().Compare(b.Prefix.Addr()), cmp.Compare(a.String(), b.String()))
	})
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
	for a := range s.addresses {
		if l := s.links[a.Device]; a.Prefix.IsSingleIP() && (a.Device == announcer || l.overlay && l.Kind == state.KindDummy) {
			found.Announced = append(found.Announced, state.VPNPrefix{VNI: s.vniOf(a.Device), Prefix: a.Prefix})
		}
	}
	for _, r := range s.routes {
		switch p := (state.VPNPrefix{VNI: s.vniOf(r.Device), Prefix: r.To}); {
		case !r.plain || r.To.Bits() == 0:
		case r.Device == announcer || r.Class != 0 || p.VNI != 0:
			found.Announced = append(found.Announced, p)
		default:
			found.Steered = append(found.Steered, p)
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
func (s *snapshot) inOverlay(step Step) bool {
	l := s.links[step.device()]
	return l.overlay || l.Master != "" && l.Master == state.VNI(s.links[l.Master].Table).VRF()
}
