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
	// sources are those of the last Apply.
	sources []netip.Addr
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
	result := state.Result{Faults: p.faults}
	for _, s := range p.steps {
		result.Changes = append(result.Changes, state.Change{Op: s.op, Object: describe(s.to)})
	}
	return result, nil
}

// Apply makes the host equal to want. It reads the kernel only if that has
// drifted. An error means that the kernel could not be read.
func (h *Host) Apply(want state.Peering) (result state.Result, err error) {
	if result.Faults = h.advertise(want.Unnumbered); !want.Partial {
		err = h.route(want, &result)
	}
	return result, err
}

func (h *Host) route(want state.Peering, result *state.Result) (err error) {
	if h.watcher == nil && len(want.Routes) > 0 {
		h.watcher = watch(h.changed)
	}
	if h.sources = want.Sources; h.watcher != nil {
		h.watcher.sources.Store(&want.Sources)
	}
	p, current := h.planFromMemory(func(t *table) plan { return t.plan(want) })
	if !current {
		if h.watcher != nil {
			h.watcher.compareWith(nil)
		}
		if h.have, err = readTable(); err != nil {
			h.have = nil
			return err
		}
		if p = h.have.plan(want); h.watcher != nil {
			h.watcher.compareWith(h.have)
			h.watcher.follow(p.devices)
		}
	}
	h.carryOut(p, result)
	return nil
}

// Amend is Apply for the routes that go and come. It reports false, and writes
// nothing, if only Apply can tell what to write or which faults remain.
func (h *Host) Amend(gone, come []state.LearnedRoute) (result state.Result, done bool) {
	if len(gone)+len(come) == 0 {
		return result, true
	}
	p, current := h.planFromMemory(func(t *table) plan { return t.planAmendment(gone, come, h.sources) })
	if done = current && h.watcher != nil && len(p.faults) == 0; done {
		h.carryOut(p, &result)
	}
	return result, done
}

// planFromMemory reports false if the plan needs a fresh table. That is also so
// if it uses a device that has not been watched.
func (h *Host) planFromMemory(planner func(*table) plan) (p plan, current bool) {
	if h.watcher != nil && h.watcher.drifted.Swap(false) {
		h.Forget()
	}
	if h.have == nil {
		return plan{}, false
	}
	p = planner(h.have)
	return p, h.watcher == nil || h.watcher.follows(p.devices)
}

func (h *Host) carryOut(p plan, result *state.Result) {
	changes, failures := h.have.write(p.steps)
	if len(failures) > 0 {
		h.Forget()
	}
	result.Changes, result.Faults = changes, slices.Concat(result.Faults, p.faults, failures)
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
