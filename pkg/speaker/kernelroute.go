package speaker

import (
	"net/netip"
	"slices"
	"unique"

	"ovn-bgp-agent/dataplane/state"
)

// kernelRoute is the hops and the source address of a route in the kernel. It takes one pointer, and equal
// routes are ==. The zero value stands for no route.
type kernelRoute struct{ unique.Handle[routeLink] }

// routeLink is one hop of a kernelRoute, followed by the rest. The last link has the source in place of a hop.
type routeLink struct {
	hop    state.Hop
	rest   kernelRoute
	source netip.Addr
}

var noRoute kernelRoute

func makeKernelRoute(hops []state.Hop, source netip.Addr) kernelRoute {
	r := kernelRoute{unique.Make(routeLink{source: source})}
	for _, hop := range slices.Backward(hops) {
		r = kernelRoute{unique.Make(routeLink{hop: hop, rest: r})}
	}
	return r
}

// hops yields the hops in their order.
func (r kernelRoute) hops(yield func(state.Hop) bool) {
	for r != noRoute {
		link := r.Value()
		if link.rest == noRoute || !yield(link.hop) {
			return
		}
		r = link.rest
	}
}
