package frr

import (
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// aggregates has the prefixes of the operator's "aggregate-address" lines, by the VNI whose routes they
// can cover, longest first. Those that can cover the routes of a leak have VNI zero.
//
// A peer that is sent an aggregate sends the node the packets of all routes inside it. So such a route
// is advertised, whether "summary-only", a suppress map or an export filter keeps the route itself back.
type aggregates map[state.VNI][]netip.Prefix

// aggregates returns the aggregates in the BGP instances through which the routes of want pass.
func (c config) aggregates(want state.FRR) aggregates {
	vniOf := map[string]state.VNI{}
	if want.Leak.VRF != "" {
		vniOf[instanceNode(want.AS, "")] = 0
		vniOf[instanceNode(want.AS, want.Leak.VRF)] = 0
	}
	for _, v := range want.VNIs {
		vniOf[instanceNode(v.AS, v.VNI.VRF())] = v.VNI
	}

	found := aggregates{}
	for l := range c {
		arguments, isAggregate := strings.CutPrefix(l.command, "aggregate-address ")
		vni, isOurs := vniOf[l.node]
		if !isAggregate || !isOurs || !slices.Contains(unicastFamilies, l.family) {
			continue
		}
		text, _, _ := strings.Cut(arguments, " ")
		if prefix, err := netip.ParsePrefix(text); err == nil {
			found[vni] = append(found[vni], prefix.Masked())
		}
	}
	for _, prefixes := range found {
		slices.SortFunc(prefixes, func(a, b netip.Prefix) int { return b.Bits() - a.Bits() })
	}
	return found
}

// around returns the longest aggregate that covers a prefix and for which isSent is true, if any.
func (a aggregates) around(p state.VPNPrefix, isSent func(state.VPNPrefix) bool) (netip.Prefix, bool) {
	for _, aggregate := range a[p.VNI] {
		covers := aggregate.Bits() < p.Prefix.Bits() && aggregate.Contains(p.Prefix.Addr())
		if covers && isSent(state.VPNPrefix{VNI: p.VNI, Prefix: aggregate}) {
			return aggregate, true
		}
	}
	return netip.Prefix{}, false
}
