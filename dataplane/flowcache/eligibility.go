package flowcache

import (
	"cmp"
	"fmt"
	"slices"

	"ovn-bgp-agent/dataplane/flowcache/datapath"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/loader/fastpath"
	cacheloader "ovn-bgp-agent/loader/flowcache"
)

// This file decides which devices the guard (guard.go) leaves out of the cache. A device is left out if
// its packets would skip a tc filter, another eBPF program, or a side effect of OVS such as a meter or
// a mirror.

// updateCaching decides for each tap and uplink whether its flows may be cached, tells the
// programs, and returns the devices for the status. If active is false, no device is cached.
func (g *guard) updateCaching(active bool) ([]state.CachedDevice, error) {
	effects := g.tapSideEffects()

	list := make([]state.CachedDevice, 0, len(g.devices))
	for ifindex, d := range g.devices {
		if d.role == state.RoleBridge {
			continue
		}
		if effects[d.port] == datapath.UsesALG {
			d.usesALG = true
		}

		reason := d.reasonToLeaveOut(ifindex, effects[d.port])
		if err := g.setCaching(ifindex, active && reason == ""); err != nil {
			return nil, err
		}
		list = append(list, state.CachedDevice{Device: d.name, Role: d.role, LeftOut: reason})
	}

	slices.SortFunc(list, func(a, b state.CachedDevice) int { return cmp.Compare(a.Device, b.Device) })
	return list, nil
}

// tapSideEffects returns what OVS does to each tap's packets besides rewriting and forwarding them.
func (g *guard) tapSideEffects() map[datapath.Port]datapath.SideEffect {
	taps := make(map[datapath.Port]bool, len(g.devices))
	for _, d := range g.devices {
		if d.role == state.RoleTap {
			taps[d.port] = true
		}
	}
	return g.datapath.SideEffects(func(port datapath.Port) bool { return taps[port] })
}

// setCaching starts or stops the caching of a device's flows. A failure to start only leaves
// that device out, so only a failure to stop is returned.
func (g *guard) setCaching(ifindex int, wanted bool) error {
	d := g.devices[ifindex]
	if d.caching == wanted {
		return nil
	}

	if !wanted {
		if err := g.programs.StopCaching(ifindex); err != nil {
			return err
		}
		d.caching = false
		return nil
	}

	role := cacheloader.Uplink
	if d.role == state.RoleTap {
		role = cacheloader.Tap
	}
	d.attachErr = g.programs.StartCaching(ifindex, role)
	d.caching = d.attachErr == nil
	return nil
}

// reasonToLeaveOut says why a device's flows must not be cached. It is empty if they may be.
func (d *device) reasonToLeaveOut(ifindex int, effect datapath.SideEffect) string {
	switch {
	case d.attachErr != nil:
		return "the programs cannot be attached: " + d.attachErr.Error()
	case d.attachment == nil:
		return "the programs are not attached yet"
	case d.skipsOtherProgram:
		return "cached packets would skip another tcx program"
	}

	if problem := d.checkFilters(ifindex); problem != "" {
		return problem
	}
	if d.usesALG {
		return datapath.UsesALG.String()
	}
	return effect.String()
}

// bridgeFilterProblem describes a tc filter on one of the bridges, or is empty if they have none.
// Any tap's packets may cross that bridge, so such a filter stops the whole cache.
func (g *guard) bridgeFilterProblem() string {
	var reason string
	for ifindex, d := range g.devices {
		if d.role == state.RoleBridge {
			// Of several reasons, max picks the same one in any order of the map.
			reason = max(reason, d.checkFilters(ifindex))
		}
	}
	return reason
}

// checkFilters describes a tc filter on the device that cached packets would skip, or is empty
// if there is none. It asks the kernel only if the filters may have changed.
func (d *device) checkFilters(ifindex int) string {
	if !d.filtersStale {
		return d.filterProblem
	}

	priorities, err := fastpath.OtherFilters(ifindex)
	d.filtersStale = err != nil
	switch {
	case err != nil:
		d.filterProblem = fmt.Sprintf("the tc filters of %s cannot be read: %v", d.name, err)
	case len(priorities) > 0:
		d.filterProblem = fmt.Sprintf("%s has a tc ingress filter or policer, with priority %d", d.name, priorities[0])
	default:
		d.filterProblem = ""
	}
	return d.filterProblem
}
