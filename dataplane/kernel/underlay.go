package kernel

import (
	"cmp"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file finds the addresses, routes and gateways on which the host's own traffic depends.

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

// directRoute is a route without a gateway: a connected route, which leads onto a link, or a local
// route, which leads to the host itself.
type directRoute struct {
	state.Address
	local bool
}

// directRouteFrom also reports whether r is a direct route of the host. It leaves out those that say
// no more than an address of the host does.
func (s *snapshot) directRouteFrom(r nlsock.Route) (direct directRoute, isDirect bool) {
	hop := r.OnlyHop()
	direct = directRoute{
		Address: state.Address{Device: s.names[hop.Device], Prefix: r.To},
		local:   r.Type == unix.RTN_LOCAL,
	}
	ip := r.To.Addr()
	if r.To.Bits() == 0 || ip.Is4In6() || ip.IsLinkLocalUnicast() || s.addresses.has(direct.Address) {
		return directRoute{}, false
	}

	inMainTable := r.Table == unix.RT_TABLE_MAIN
	if direct.local {
		// The kernel's own local routes only repeat the host's addresses.
		inSystemTable := inMainTable || r.Table == unix.RT_TABLE_LOCAL
		return direct, inSystemTable && r.Protocol != unix.RTPROT_KERNEL
	}
	automatic := r.Protocol == unix.RTPROT_KERNEL || r.Protocol == unix.RTPROT_RA
	onLink := r.Type == unix.RTN_UNICAST && !r.Multipath && !hop.HasGateway()
	return direct, inMainTable && automatic && onLink
}

// underlay returns the host's own addresses and routes. The agent's writes do not change them, so the
// result is kept for as long as the snapshot.
func (s *snapshot) underlay(bgpNIC state.Device) state.Underlay {
	u, known := s.underlays[bgpNIC]
	if !known {
		u = s.findUnderlay(bgpNIC)
		s.underlays[bgpNIC] = u
	}
	return u
}

func (s *snapshot) findUnderlay(bgpNIC state.Device) state.Underlay {
	var u state.Underlay
	for a := range s.addresses.all() {
		switch {
		case a.Device == bgpNIC || isARPOrNDPAddress(a.Prefix) || s.isInVNI(a.Device):
			// The address is the agent's or a VNI's, and not the host's.
		case s.isInVRF(a.Device):
			u.VRFAddresses = append(u.VRFAddresses, a)
		default:
			u.Addresses = append(u.Addresses, a)
		}
	}
	for r := range s.directRoutes {
		if r.local {
			u.LocalRoutes = append(u.LocalRoutes, r.Address)
		} else {
			u.ConnectedRoutes = append(u.ConnectedRoutes, r.Address)
		}
	}

	slices.SortFunc(u.Addresses, compareAddresses)
	slices.SortFunc(u.VRFAddresses, compareAddresses)
	slices.SortFunc(u.LocalRoutes, compareAddresses)
	slices.SortFunc(u.ConnectedRoutes, compareAddresses)
	u.Gateways = slices.SortedFunc(maps.Keys(s.gateways), compareGateways)
	return u
}

func compareAddresses(a, b state.Address) int {
	return cmp.Or(a.Prefix.Addr().Compare(b.Prefix.Addr()), cmp.Compare(a.String(), b.String()))
}

func compareGateways(a, b state.Gateway) int {
	return cmp.Or(a.IP.Compare(b.IP), cmp.Compare(a.Device, b.Device))
}
