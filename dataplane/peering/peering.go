// Package peering does the privileged work of the embedded speaker: it installs
// learned routes, and exchanges router advertisements with unnumbered peers.
// The routes survive a restart, and are known by their protocol number.
package peering

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// Host is for one goroutine.
type Host struct {
	changed     func()
	watcher     *watcher // nil until there is a route to watch.
	advertisers map[state.Device]*advertiser

	// have is the kernel's table as read and then written, or nil. The watcher
	// says when it is outdated.
	have *table
	// planned and sources are what the last Apply was given, and refusals are the faults
	// that it found in those routes. The next Apply plans only the routes that differ.
	planned  []state.LearnedRoute
	sources  []netip.Addr
	refusals []refusal
}

// New does nothing to the host. It has changed called, from any goroutine, when
// Apply may have something new to do or to say.
func New(changed func()) *Host {
	return &Host{changed: changed, advertisers: map[state.Device]*advertiser{}}
}

// Close stops the advertisements and leaves the routes.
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

// Routers returns the link-local address last heard on each unnumbered device.
func (h *Host) Routers() map[state.Device]netip.Addr {
	routers := map[state.Device]netip.Addr{}
	for device, a := range h.advertisers {
		if router := a.report().router; router.IsValid() {
			routers[device] = router
		}
	}
	return routers
}

// Plan returns what Apply would do to the routes.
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

// Apply makes the host equal to want. It reads the kernel only if that has
// drifted. An error means that the kernel could not be read.
func (h *Host) Apply(want state.Peering) (state.Result, error) {
	result := state.Result{Faults: h.advertise(want.Unnumbered)}
	if want.Partial {
		return result, nil
	}
	p, err := h.plan(want)
	if err != nil {
		return result, err
	}
	h.planned = want.Routes
	h.refusals = p.updateRefusals(h.refusals)

	changes, failures := h.have.write(p.steps)
	if len(failures) > 0 {
		h.Forget()
	}
	result.Changes = changes
	result.Faults = slices.Concat(result.Faults, faultsOf(h.refusals), failures)
	return result, nil
}

// plan returns the writes that install want. It reads the kernel if it has to.
func (h *Host) plan(want state.Peering) (plan, error) {
	if h.watcher == nil && len(want.Routes) > 0 {
		h.watcher = watch(h.changed)
	}
	if h.watcher != nil {
		h.watcher.sources.Store(&want.Sources)
	}
	drifted := h.watcher != nil && h.watcher.drifted.Swap(false)
	if drifted || !slices.Equal(h.sources, want.Sources) {
		h.Forget()
	}
	h.sources = want.Sources

	if h.have != nil {
		p := h.have.planSince(h.planned, want)
		// What the table says of a device that is not watched may be out of date.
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

// read replaces the table with the kernel's.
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

func (h *Host) advertise(devices []state.Device) (faults []state.Fault) {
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
		// Another uplink may still carry the traffic.
		if trouble := h.advertisers[device].report().trouble; trouble != "" {
			faults = append(faults, state.Fault{Object: object, Cause: trouble, Minor: true})
		}
	}
	return faults
}
