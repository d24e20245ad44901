package frr

import (
	"context"
	"fmt"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// addLeak traces prefixes that are announced through a leak, to the peers of the default instance.
func (t *tracer) addLeak(ctx context.Context, announced []state.VPNPrefix) error {
	type summary struct {
		IPv4 familySummary `json:"ipv4Unicast"`
		IPv6 familySummary `json:"ipv6Unicast"`
	}
	reply, err := show[summary](ctx, "show bgp summary json")
	if err != nil {
		return err
	}
	if err := t.addUnicastFamily(ctx, state.IPv4, reply.IPv4, announced); err != nil {
		return err
	}
	return t.addUnicastFamily(ctx, state.IPv6, reply.IPv6, announced)
}

// addUnicastFamily traces those announced prefixes that are of one family.
func (t *tracer) addUnicastFamily(
	ctx context.Context, family state.Family, summary familySummary, announced []state.VPNPrefix,
) error {
	prefixes := slices.DeleteFunc(slices.Clone(announced), func(p state.VPNPrefix) bool {
		return state.FamilyOf(p.Prefix.Addr()) != family
	})
	return t.addFamily(summary, prefixes, func(peer string) (func(state.VPNPrefix) bool, error) {
		type advertised struct {
			Routes routeTable `json:"advertisedRoutes"`
		}
		command := fmt.Sprintf("show bgp %s unicast neighbors %s advertised-routes json", family, peer)
		reply, err := show[advertised](ctx, command)
		return func(p state.VPNPrefix) bool { return reply.Routes[p.Prefix] != nil }, err
	})
}
