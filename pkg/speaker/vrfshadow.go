package speaker

import (
	"cmp"
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/pkg/config"
)

// vrfShadowsExposed reports whether a peer's VRF has a route of its own for the exposed addresses, even
// an unreachable one. For a packet that arrives in that VRF, the kernel then never gets to the rules that
// lead to the provider bridges.
func (s *Embedded) vrfShadowsExposed(peer config.Peer) bool {
	name := cmp.Or(peer.Interface, peer.VRF)
	if name == "" {
		return false
	}
	d, _ := s.host.deviceByName(name) // A device that is missing is in no VRF.
	vrf := s.host.vrfOf(d)
	if vrf.Index == 0 || !s.chooseSample() {
		return false
	}

	s.host.watchAddress(s.sample.Addr())
	routes, err := matchingRoutes(s.sample.Addr(), vrf.Index)
	if errors.Is(err, unix.EHOSTUNREACH) {
		return true
	}
	return len(routes) > 0 && routes[0].Table == int(vrf.VRFTable)
}

// chooseSample makes s.sample an exposed prefix whose route is via this host, and reports whether there
// is one. It searches for the lowest only when the last sample has gone.
func (s *Embedded) chooseSample() bool {
	if r, exposed := s.exposed[s.sample]; exposed && !r.nextHop.IsValid() {
		return true
	}
	s.sample = netip.Prefix{}
	for prefix, r := range s.exposed {
		isLower := !s.sample.IsValid() || prefix.Addr().Less(s.sample.Addr())
		if isLower && !r.nextHop.IsValid() {
			s.sample = prefix
		}
	}
	return s.sample.IsValid()
}
