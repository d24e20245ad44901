package speaker

import (
	"net/netip"

	api "github.com/osrg/gobgp/v3/api"
	"github.com/osrg/gobgp/v3/pkg/apiutil"
	"github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// perFamily holds one value for IPv4 and one for IPv6.
type perFamily[T any] struct{ v4, v6 T }

var (
	// eachFamily has an address to stand for each family.
	eachFamily = []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()}

	families = perFamily[*api.Family]{
		v4: &api.Family{Afi: api.Family_AFI_IP, Safi: api.Family_SAFI_UNICAST},
		v6: &api.Family{Afi: api.Family_AFI_IP6, Safi: api.Family_SAFI_UNICAST},
	}
)

func (f *perFamily[T]) of(addr netip.Addr) *T {
	if addr.Is4() {
		return &f.v4
	}
	return &f.v6
}

// ofFamily returns nil for a family that is neither of ours.
func (f *perFamily[T]) ofFamily(family *api.Family) *T {
	switch apiutil.ToRouteFamily(family) {
	case bgp.RF_IPv4_UC:
		return &f.v4
	case bgp.RF_IPv6_UC:
		return &f.v6
	}
	return nil
}
