// Package fabric does the privileged work of the embedded speaker: it installs
// learned routes, and exchanges router advertisements with unnumbered peers.
// The routes survive a restart, and are known by their protocol number.
package fabric

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// Fabric is for one goroutine.
type Fabric struct {
	changed func()
	watcher *watcher // nil until there is a route to watch.
	beacons map[state.Device]*beacon

	// While settled is set and the watcher is quiet, applying routes again
	// would write nothing and give the same faults.
	settled bool
	routes  []state.LearnedRoute
	faults  []state.Fault
}

// New does nothing to the host. It has changed called, from any goroutine, when
// Apply may have something new to do or to say.
func New(changed func()) *Fabric {
	return &Fabric{changed: changed, beacons: map[state.Device]*beacon{}}
}

// Close stops the advertisements and leaves the routes.
func (f *Fabric) Close() {
	for _, b := range f.beacons {
		b.stop()
	}
	if f.watcher != nil {
		f.watcher.stop()
	}
}

// Forget makes the next Apply read the kernel.
func (f *Fabric) Forget() { f.settled = false }

// Apply makes the host equal to want.
func (f *Fabric) Apply(want state.Fabric) (state.FabricResult, error) {
	result := f.advertise(want.Unnumbered)
	if !want.Partial {
		err := f.route(want.Routes, &result)
		return result, err
	}
	have, err := readTable()
	if err == nil {
		result.Found = have.learned()
	}
	return result, err
}

func (f *Fabric) route(want []state.LearnedRoute, result *state.FabricResult) error {
	if f.watcher == nil && len(want) > 0 {
		f.watcher = watch(f.changed)
	}
	drifted := f.watcher != nil && f.watcher.drifted.Swap(false)
	if drifted || !f.settled || !slices.EqualFunc(want, f.routes, state.LearnedRoute.Equal) {
		f.settled = false
		have, err := readTable()
		if err != nil {
			return err
		}
		p := have.plan(want)
		if f.watcher != nil {
			f.watcher.follow(p.devices)
		}
		var failures []state.Fault
		result.Changes, failures = have.write(p.steps)
		f.settled, f.routes, f.faults = len(failures) == 0, want, append(p.faults, failures...)
	}
	result.Faults = append(result.Faults, f.faults...)
	return nil
}

func (f *Fabric) advertise(devices []state.Device) state.FabricResult {
	for device, b := range f.beacons {
		if !slices.Contains(devices, device) {
			b.stop()
			delete(f.beacons, device)
		}
	}
	result := state.FabricResult{Routers: map[state.Device]netip.Addr{}}
	for _, device := range devices {
		object := "router advertisements on " + string(device)
		if _, err := state.ParseDevice(string(device)); err != nil {
			result.Faults = append(result.Faults, state.Fault{Object: object, Cause: err.Error()})
			continue
		}
		if f.beacons[device] == nil {
			f.beacons[device] = startBeacon(device, f.changed)
		}
		heard := f.beacons[device].report()
		if heard.router.IsValid() {
			result.Routers[device] = heard.router
		}
		// Another uplink may still carry the traffic.
		if heard.trouble != "" {
			result.Faults = append(result.Faults, state.Fault{Object: object, Cause: heard.trouble, Minor: true})
		}
	}
	return result
}
