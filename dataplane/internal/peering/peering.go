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

	// While settled is set and the watcher is quiet, applying routes again
	// would write nothing and give the same faults.
	settled bool
	routes  []state.LearnedRoute
	faults  []state.Fault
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
func (h *Host) Forget() { h.settled = false }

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
	p := have.plan(want.Routes)
	result := state.Result{Faults: p.faults}
	for _, s := range p.steps {
		result.Changes = append(result.Changes, state.Change{Op: s.op, Object: describe(s.To)})
	}
	return result, nil
}

// Apply makes the host equal to want. Repeating it costs nothing until the host
// drifts. An error means that the kernel could not be read.
func (h *Host) Apply(want state.Peering) (result state.Result, err error) {
	if result.Faults = h.advertise(want.Unnumbered); !want.Partial {
		err = h.route(want.Routes, &result)
	}
	return result, err
}

func (h *Host) route(want []state.LearnedRoute, result *state.Result) error {
	if h.watcher == nil && len(want) > 0 {
		h.watcher = watch(h.changed)
	}
	drifted := h.watcher != nil && h.watcher.drifted.Swap(false)
	if drifted || !h.settled || !slices.EqualFunc(want, h.routes, state.LearnedRoute.Equal) {
		h.settled = false
		have, err := readTable()
		if err != nil {
			return err
		}
		p := have.plan(want)
		if h.watcher != nil {
			h.watcher.follow(p.devices)
		}
		var failures []state.Fault
		result.Changes, failures = have.write(p.steps)
		h.settled, h.routes, h.faults = len(failures) == 0, want, append(p.faults, failures...)
	}
	result.Faults = append(result.Faults, h.faults...)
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
