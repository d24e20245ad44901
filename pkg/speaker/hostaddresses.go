package speaker

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/speaker/bgp"
)

// This file handles the node's own addresses, those of Options.HostDevices. They are announced, and
// they provide the router ID and the source addresses of the learned routes.

// hostAddresses returns the global addresses of the host devices. They are in the configured order of
// the devices, and each device's lowest address comes first.
func (s *Embedded) hostAddresses() []netip.Addr {
	var list []netip.Addr
	for _, device := range s.opts.HostDevices {
		for _, a := range s.addresses {
			if a.Device == device && a.Prefix.Addr().IsGlobalUnicast() {
				list = append(list, a.Prefix.Addr())
			}
		}
	}
	return list
}

// updateHostRoutes is called when the host's addresses or the options have changed.
func (s *Embedded) updateHostRoutes() {
	hostRoutes := routeSet{}
	for _, addr := range s.hostAddresses() {
		hostRoutes[state.HostPrefix(addr)] = route{}
		if addr.Is4() && !s.derivedRouterID.IsValid() {
			s.derivedRouterID = addr
		}
	}
	s.hostRoutes = hostRoutes
	s.wakeSenders()
	s.locateSoon()
}

// routeSources returns the preferred source addresses for the learned routes: at most one of each
// family. It skips an address that the host does not have, since the kernel would refuse the route.
func (s *Embedded) routeSources() []netip.Addr {
	candidates := s.opts.RouteSource.Addresses
	if !s.opts.RouteSource.Given {
		candidates = s.hostAddresses()
	}
	var sources []netip.Addr
	for _, family := range bgp.Families {
		i := slices.IndexFunc(candidates, func(addr netip.Addr) bool {
			return addr.Is4() == family.Is4() && s.hasAddress(addr)
		})
		if i >= 0 {
			sources = append(sources, candidates[i])
		}
	}
	return sources
}

func (s *Embedded) hasAddress(addr netip.Addr) bool {
	return slices.ContainsFunc(s.addresses, func(a state.Address) bool { return a.Prefix.Addr() == addr })
}
