package fastpath

import (
	"math"
	"net/netip"
)

// Route holds the facts about a prefix of the main table that the kernel's bpf_fib_lookup does
// not return. The programs need them for rp_filter and for a route's own MTU.
type Route struct {
	Unicast bool   // False for a route of another type, such as a blackhole.
	Uplinks uint32 // The UplinkBit of each [Device] that has a next hop.
	MTU     uint32 // Zero if the route sets none.
}

func (r Route) encode() any {
	value := &bpfRoute{Uplinks: r.Uplinks, Mtu: r.MTU}
	if r.Unicast {
		value.Unicast = 1
	}
	return value
}

// newRouteMaps has one trie for each family, which holds both its addresses and its subnets.
func (p *Programs) newRouteMaps() prefixMaps[Route] {
	return prefixMaps[Route]{
		addresses4:  p.objects.Routes4,
		addresses6:  p.objects.Routes6,
		subnets4:    p.objects.Routes4,
		subnets6:    p.objects.Routes6,
		have:        map[netip.Prefix]Route{},
		beforeWrite: p.countWrite,
		afterWrite:  func(netip.Prefix, *Route) error { return nil },
	}
}

// SetRoutes makes the routes equal to want, on the same terms as [Programs.SetTargets].
func (p *Programs) SetRoutes(want map[netip.Prefix]Route) error {
	if err := p.routes.set(want); err != nil {
		return err
	}

	// The programs look a route's MTU up only for a packet that exceeds the smallest one.
	p.settings.LeastRouteMtu = math.MaxUint32
	for _, route := range want {
		if route.MTU != 0 {
			p.settings.LeastRouteMtu = min(p.settings.LeastRouteMtu, route.MTU)
		}
	}
	return p.writeSettings()
}
