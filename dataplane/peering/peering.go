// Package peering does the work for which the embedded BGP speaker would need privileges. It installs
// the learned routes in the main table, and exchanges router advertisements with unnumbered peers.
//
// The routes outlive the process. The next agent recognises them by their protocol number.
package peering

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// Host writes the learned routes, and keeps the router advertisements as the speaker wants them. It holds
// no copy of the routes. Read and Write are safe for any goroutine, but the other methods must not be
// called concurrently.
type Host struct {
	changed     func()
	watcher     *watcher
	advertisers map[state.Device]*advertiser
	// hasNoRoutes is set while the kernel is known to have no learned routes.
	hasNoRoutes bool
}

// New returns a Host, and does nothing yet. The Host calls changed, from any goroutine, when Drift has
// grown, or when another Apply may have something to report.
func New(changed func()) *Host {
	return &Host{changed: changed, watcher: newWatcher(changed), advertisers: map[state.Device]*advertiser{}}
}

// Close stops the router advertisements. The routes stay in the kernel.
func (h *Host) Close() {
	for _, a := range h.advertisers {
		a.stop()
	}
	h.watcher.close()
}

// Forget has the learned routes read again, by the next Apply or by whoever follows Drift.
func (h *Host) Forget() {
	h.hasNoRoutes = false
	h.watcher.drift.Add(1)
}

// Drift returns a number that grows whenever the result of the last Read may have gone out of date, by
// other means than Write.
func (h *Host) Drift() int64 { return h.watcher.drift.Load() }

// Read returns the learned routes that are in the kernel, and watches them from then on.
func (h *Host) Read() (state.LearnedTable, error) {
	if err := h.watcher.start(); err != nil {
		return state.LearnedTable{}, err
	}
	drift := h.Drift()
	table, err := readTable(h.watcher.follow)
	table.Drift = drift
	return table, err
}

// Write carries out the writes, in their order.
func (h *Host) Write(writes []state.LearnedWrite) (state.LearnedResult, error) {
	return write(writes, h.watcher.follow)
}

// Routers returns, for each unnumbered device, the address from which the last router advertisement
// came.
func (h *Host) Routers() map[state.Device]netip.Addr {
	routers := map[state.Device]netip.Addr{}
	for device, a := range h.advertisers {
		router, _ := a.status()
		if router.IsValid() {
			routers[device] = router
		}
	}
	return routers
}

// Plan returns what Apply would do to the routes. It writes nothing.
func Plan(want state.Peering) (state.Result, error) {
	if want.KeepRoutes {
		return state.Result{}, nil
	}
	removals, err := planRemovals()
	return state.Result{Changes: changesOf(removals)}, err
}

// Apply makes the host equal to want. An error means that the kernel's routes could not be read.
func (h *Host) Apply(want state.Peering) (state.Result, error) {
	result := state.Result{Faults: h.syncAdvertisers(want.Unnumbered)}
	if want.KeepRoutes || h.hasNoRoutes {
		return result, nil
	}
	removals, err := planRemovals()
	if err != nil {
		return result, err
	}
	written, err := h.Write(removals)
	if err != nil {
		return result, err
	}
	if written.Fault != (state.Fault{}) {
		result.Faults = append(result.Faults, written.Fault)
		return result, nil
	}
	h.hasNoRoutes = true
	result.Changes = changesOf(removals)
	return result, nil
}

// planRemovals returns the writes that remove every learned route.
func planRemovals() ([]state.LearnedWrite, error) {
	table, err := readTable(func(int, netip.Addr) {})
	var removals []state.LearnedWrite
	for _, routes := range table.Routes {
		removals = append(removals, state.LearnedWrite{Op: state.Remove, Routes: state.LearnedRoutes{To: routes.To}})
	}
	return removals, err
}

func changesOf(writes []state.LearnedWrite) (changes []state.Change) {
	for _, w := range writes {
		for to := range w.Routes.To.All {
			changes = append(changes, state.Change{Op: w.Op, Object: state.DescribeLearned(to)})
		}
	}
	return changes
}

// syncAdvertisers runs an advertiser on each of the devices, and on no other. It returns their faults.
func (h *Host) syncAdvertisers(devices []state.Device) (faults []state.Fault) {
	for device, a := range h.advertisers {
		if !slices.Contains(devices, device) {
			a.stop()
			delete(h.advertisers, device)
		}
	}
	for _, device := range devices {
		object := "router advertisements on " + string(device)
		if _, err := state.ParseDevice(string(device)); err != nil {
			faults = append(faults, state.Fault{Object: object, Cause: err.Error()})
			continue
		}
		if h.advertisers[device] == nil {
			h.advertisers[device] = startAdvertiser(device, h.changed)
		}
		_, failure := h.advertisers[device].status()
		if failure != "" {
			// The fault is minor, because another uplink may still carry the traffic.
			faults = append(faults, state.Fault{Object: object, Cause: failure, Minor: true})
		}
	}
	return faults
}
