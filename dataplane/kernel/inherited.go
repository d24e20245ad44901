package kernel

import (
	"maps"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// inherited describes what an earlier agent has left in the kernel.
func (s *snapshot) inherited(bgpNIC state.Device) state.Inherited {
	found := state.Inherited{Segments: s.segments()}

	for a := range s.addresses.all() {
		isOnAnnouncingDevice := a.Device == bgpNIC || s.links[a.Device].isEVPNDummy()
		if isOnAnnouncingDevice && a.Prefix.IsSingleIP() {
			found.Announced = append(found.Announced, state.VPNPrefix{VNI: s.vniOf(a.Device), Prefix: a.Prefix})
		}
	}

	for _, r := range s.routes.all() {
		if !r.plain || r.To.Bits() == 0 {
			continue
		}
		prefix := state.VPNPrefix{VNI: s.vniOf(r.Device), Prefix: r.To}
		isAnnounced := r.Device == bgpNIC || r.Class != 0 || prefix.VNI != 0
		if isAnnounced {
			found.Announced = append(found.Announced, prefix)
		} else {
			found.Routed = append(found.Routed, prefix)
		}
	}
	return found
}

// segments lists the provider networks that an agent has wired.
func (s *snapshot) segments() []state.Segment {
	wired := set[state.Device]{}
	for a := range s.addresses.all() {
		if isARPOrNDPAddress(a.Prefix) && !s.isInVNI(a.Device) {
			wired[a.Device] = true
		}
	}
	inUse := set[state.Device]{}
	for _, r := range s.routes.all() {
		if r.plain && r.To.Bits() > 0 {
			inUse[r.Device] = true
		}
	}

	var segments []state.Segment
	for _, name := range slices.Sorted(maps.Keys(s.links)) {
		l := s.links[name]
		proxiesARP := s.sysctls[state.Sysctl{Device: name, Name: state.ProxyARP}]
		hasFlatNetwork := l.Kind != state.KindVLAN && wired[name] && proxiesARP
		switch {
		case s.isAgentsVLAN(l, wired[name], wired[l.Parent]):
			segments = append(segments, state.Segment{Bridge: l.Parent, VLAN: l.VLAN, QinQ: l.QinQ, InUse: inUse[name]})
		case hasFlatNetwork:
			segments = append(segments, state.Segment{Bridge: name, InUse: inUse[name]})
		}
	}
	return segments
}
