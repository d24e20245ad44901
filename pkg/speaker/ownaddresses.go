package speaker

import (
	"maps"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/speaker/bgp"
)

// hostAddresses lists the global addresses of the host devices, by device and then
// the lowest first.
func (s *Embedded) hostAddresses() (list []netip.Addr) {
	for _, device := range s.opts.HostDevices {
		for _, a := range s.addresses {
			if a.Device == device && a.Prefix.Addr().IsGlobalUnicast() {
				list = append(list, a.Prefix.Addr())
			}
		}
	}
	return list
}

// followAddresses acts on new addresses of the host, or on new options.
func (s *Embedded) followAddresses() {
	own := routes{}
	for _, addr := range s.hostAddresses() {
		if own[state.HostPrefix(addr)] = (route{}); addr.Is4() && !s.derived.IsValid() {
			s.derived = addr
		}
	}
	if !maps.Equal(own, s.own) {
		s.own = own
	}
	s.offerAnew()
	s.relocate()
}

// sources returns at most one address of each family, and only such as the host has.
func (s *Embedded) sources() (list []netip.Addr) {
	candidates := s.opts.RouteSource.Addresses
	if !s.opts.RouteSource.Given {
		candidates = s.hostAddresses()
	}
	for _, family := range bgp.Families {
		i := slices.IndexFunc(candidates, func(addr netip.Addr) bool {
			return addr.Is4() == family.Is4() && slices.ContainsFunc(s.addresses, func(a state.Address) bool { return a.Prefix.Addr() == addr })
		})
		if i >= 0 {
			list = append(list, candidates[i])
		}
	}
	return list
}
