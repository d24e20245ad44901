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

// Host keeps the host's learned routes and router advertisements as the speaker wants them. Its
// methods must not be called concurrently.
type Host struct {
	changed func()
	// watcher is nil until the first route is wanted.
	watcher     *watcher
	advertisers map[state.Device]*advertiser

	// have is a copy of the kernel's main table, which each write updates. It is nil if the kernel
	// must be read again. The watcher tells when someone else has made the copy out of date.
	have *table
	// lastRoutes and lastSources are what the last Apply was given. The next Apply plans only the
	// routes that differ from those, since there can be tens of thousands.
	lastRoutes  []state.LearnedRoute
	lastSources []netip.Addr
	// refusals says which of lastRoutes could not be installed in full, and why.
	refusals []refusal
}

// New returns a Host, and does nothing yet. The Host calls changed, from any goroutine, when another
// Apply may have something to repair or to report.
func New(changed func()) *Host {
	return &Host{changed: changed, advertisers: map[state.Device]*advertiser{}}
}

// Close stops the router advertisements. The routes stay in the kernel.
func (h *Host) Close() {
	for _, a := range h.advertisers {
		a.stop()
	}
	if h.watcher != nil {
		h.watcher.stop()
	}
}

// Forget makes the next Apply read the kernel.
func (h *Host) Forget() { h.have = nil }

// Learned reads the learned routes that are in the kernel.
func Learned() ([]state.LearnedRoute, error) {
	have, err := readTable()
	if err != nil {
		return nil, err
	}
	return have.learned(), nil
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
	have, err := readTable()
	if err != nil || want.Partial {
		return state.Result{}, err
	}
	p := have.plan(want)
	result := state.Result{Faults: faultsOf(p.refusals)}
	for _, s := range p.steps {
		result.Changes = append(result.Changes, state.Change{Op: s.op, Object: describe(s.to)})
	}
	return result, nil
}

// Apply makes the host equal to want. It reads the kernel's routes only if they may have changed since
// the last call. An error means that they could not be read.
func (h *Host) Apply(want state.Peering) (state.Result, error) {
	result := state.Result{Faults: h.syncAdvertisers(want.Unnumbered)}
	if want.Partial {
		return result, nil
	}
	p, err := h.plan(want)
	if err != nil {
		return result, err
	}
	h.lastRoutes = want.Routes
	h.refusals = p.updateRefusals(h.refusals)

	changes, failures := h.have.write(p.steps)
	if len(failures) > 0 {
		h.Forget()
	}
	result.Changes = changes
	result.Faults = slices.Concat(result.Faults, faultsOf(h.refusals), failures)
	return result, nil
}

// plan returns the writes that install want. If the copy of the table is up to date, it looks only at
// the routes that have changed. Otherwise it reads the kernel, and looks at all of them.
func (h *Host) plan(want state.Peering) (plan, error) {
	if h.watcher == nil && len(want.Routes) > 0 {
		h.watcher = watch(h.changed)
	}
	if h.watcher != nil {
		h.watcher.sources.Store(&want.Sources)
	}
	drifted := h.watcher != nil && h.watcher.drifted.Swap(false)
	if drifted || !slices.Equal(h.lastSources, want.Sources) {
		h.Forget()
	}
	h.lastSources = want.Sources

	if h.have != nil {
		p := h.have.planSince(h.lastRoutes, want)
		// The copy may be out of date on a device that has not been watched so far.
		if h.watcher == nil || h.watcher.follows(p.devices) {
			return p, nil
		}
	}
	if err := h.read(); err != nil {
		return plan{}, err
	}
	p := h.have.plan(want)
	if h.watcher != nil {
		h.watcher.follow(p.devices)
	}
	return p, nil
}

// read replaces the copy of the table with a new one from the kernel.
func (h *Host) read() error {
	h.have = nil
	h.refusals = nil
	if h.watcher != nil {
		h.watcher.compareWith(nil)
	}
	have, err := readTable()
	if err != nil {
		return err
	}
	h.have = have
	if h.watcher != nil {
		h.watcher.compareWith(have)
	}
	return nil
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
