package fastpath

import (
	"maps"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	loader "ovn-bgp-agent/loader/fastpath"
)

func TestPlannedRoutesFollowEachOfTheirInputs(t *testing.T) {
	subnet, vm := netip.MustParsePrefix("198.18.0.0/24"), netip.MustParsePrefix("192.0.2.10/32")
	viaUplink := func(to netip.Prefix) nlsock.Route {
		return nlsock.Route{To: to, Type: unix.RTN_UNICAST, Hops: []nlsock.Hop{{Device: 1}}}
	}
	host := &snapshot{mainTable: []nlsock.Route{viaUplink(vm)}}
	targets := map[netip.Prefix]loader.Target{}
	uplinkBit := uint32(1)
	planAfter := func(previous *plan) *plan {
		devices := map[int]loader.Device{1: {Uplink: true, UplinkBit: uplinkBit, LooseRP: true}}
		p := &planner{host: host, plan: plan{targets: targets, devices: devices}}
		p.planRoutes(previous)
		return &p.plan
	}

	last := planAfter(&plan{})
	for _, step := range []struct {
		name   string
		change func()
		routes int
	}{
		{"nothing", func() {}, 1},
		{"a new route", func() {
			host.mainTable = append(host.mainTable, viaUplink(subnet))
			host.mainTableVersion++
		}, 2},
		{"a target for a route", func() { targets[vm] = loader.Target{} }, 1},
		{"another bit for the uplink", func() { uplinkBit = 2 }, 1},
		{"the end of the target", func() { clear(targets) }, 2},
	} {
		step.change()
		last = planAfter(last)
		if fresh := planAfter(&plan{}); len(last.routes) != step.routes || !maps.Equal(last.routes, fresh.routes) {
			t.Errorf("after %s the routes are %v, want these %d: %v", step.name, last.routes, step.routes, fresh.routes)
		}
	}
}
