package fastpath

import (
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
	loader "ovn-bgp-agent/loader/fastpath"
)

func TestAThinnedMainTableGivesTheSamePlan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	thinned := 0
	for round := range 2000 {
		var table []nlsock.Route
		for range random.IntN(30) {
			route := nlsock.Route{
				To:   netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(random.IntN(256)), 0, 0}), 8+random.IntN(5)).Masked(),
				Type: unix.RTN_UNICAST, Protocol: state.LearnedProtocol,
			}
			for _, device := range [][]int{{1}, {1, 2}, {1, 2}, {1, 2}, {3}}[random.IntN(5)] {
				route.Hops = append(route.Hops, nlsock.Hop{Device: device, Gateway: netip.IPv6Loopback(), Dead: random.IntN(30) == 0})
			}
			switch random.IntN(40) {
			case 0:
				route.MTU = 1400
			case 1:
				route.Type = unix.RTN_BLACKHOLE
			case 2:
				route.Selective = true
			case 3, 4, 5:
				route.Protocol = unix.RTPROT_STATIC
			}
			table = append(table, route)
		}
		slices.SortStableFunc(table, func(a, b nlsock.Route) int { return a.To.Compare(b.To) })

		checksSource := random.IntN(2) == 0
		var thin thinner
		for _, route := range table {
			thin.add(route)
		}
		thin.finishPrefix()
		reading := thin.result(checksSource)
		if reading.thinned {
			thinned++
		}

		routesOf := func(table []nlsock.Route) map[netip.Prefix]loader.Route {
			devices := map[int]loader.Device{1: {UplinkBit: 1, LooseRP: checksSource}, 2: {UplinkBit: 2}, 3: {UplinkBit: 4}}
			p := &planner{host: &snapshot{mainTable: table}, plan: plan{devices: devices}}
			p.planRoutes(&plan{})
			return p.routes
		}
		uplinksOf := func(table []nlsock.Route) []int { return slices.Sorted(slices.Values(devicesWithGateways(table))) }
		if !maps.Equal(routesOf(reading.routes), routesOf(table)) || !slices.Equal(uplinksOf(reading.routes), uplinksOf(table)) {
			t.Fatalf("round %d: %v was thinned to %v", round, table, reading.routes)
		}
	}
	if thinned < 1000 {
		t.Errorf("only %d tables were thinned", thinned)
	}
}
