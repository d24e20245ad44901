package bgp

import (
	"encoding/binary"
	"net/netip"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// Families lists the two address families. A family is represented by any address in it, here the
// unspecified one, so that the address of a prefix or of a next hop can be used as a family directly.
var Families = []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()}

// PerFamily holds one value for IPv4 and one for IPv6.
type PerFamily[T any] struct{ V4, V6 T }

// Of returns a pointer to the value for an address's family.
func (f *PerFamily[T]) Of(addr netip.Addr) *T {
	if addr.Is4() {
		return &f.V4
	}
	return &f.V6
}

// routeFamilies has GoBGP's name for each family.
var routeFamilies = PerFamily[wire.RouteFamily]{V4: wire.RF_IPv4_UC, V6: wire.RF_IPv6_UC}

// familyOf returns the member of Families for an AFI of two bytes and a SAFI. It returns the zero Addr
// for any other family than IPv4 and IPv6 unicast.
func familyOf(afi []byte, safi uint8) netip.Addr {
	routeFamily := wire.AfiSafiToRouteFamily(binary.BigEndian.Uint16(afi), safi)
	for _, family := range Families {
		if *routeFamilies.Of(family) == routeFamily {
			return family
		}
	}
	return netip.Addr{}
}

// carries reports whether both ends have offered a family. It is false for the zero Addr.
func (p *Peer) carries(family netip.Addr) bool { return family.IsValid() && *p.Accepts.Of(family) }
