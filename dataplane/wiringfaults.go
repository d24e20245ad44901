package dataplane

import (
	"cmp"
	"fmt"

	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/state"
)

// wiringFaults holds the failed writes of a pass by their object, so that the pass can tell which
// prefixes traffic would not reach.
type wiringFaults struct {
	devices map[state.Device]error
	// destinations has both rules and routes, by their prefix and table. A default prefix stands
	// for the rule that sends all destinations to a table.
	destinations map[state.Rule]error
	// neighbours has keys without a MAC.
	neighbours map[state.Neighbour]error
	// flows is keyed by the bridge.
	flows map[state.Device]error
	// vrfFilter is set if the VRF filter could not be written, so that the VNIs may reach the host.
	vrfFilter error
}

func newWiringFaults() *wiringFaults {
	return &wiringFaults{
		devices:      map[state.Device]error{},
		destinations: map[state.Rule]error{},
		neighbours:   map[state.Neighbour]error{},
		flows:        map[state.Device]error{},
	}
}

// add notes that a step has failed.
func (w *wiringFaults) add(step kernel.Step, err error) {
	err = fmt.Errorf("%s: %w", step.Object, err)
	switch object := step.Object.(type) {
	case state.Link:
		w.devices[object.Name] = err
	case state.Route:
		// No announced prefix depends on a table's default route.
		if object.To.Bits() > 0 {
			w.destinations[state.Rule{To: object.To, Table: object.Table}] = err
		}
	case state.Rule:
		w.destinations[object] = err
	case state.Neighbour:
		w.neighbours[state.Neighbour{Device: object.Device, IP: object.IP}] = err
	}
}

// ofRoute returns the fault that keeps traffic from following a route, or nil. That is a fault of
// the route itself, its device, the rule that leads to its table, or its next hop's neighbour entry.
func (w *wiringFaults) ofRoute(r state.Route) error {
	if !r.To.IsValid() {
		return nil // The announcement depends on no route.
	}
	nextHop := cmp.Or(r.Via, r.To.Addr())
	allDestinations := state.FamilyOf(nextHop).Default()
	return cmp.Or(
		w.devices[r.Device],
		w.destinations[state.Rule{To: r.To, Table: r.Table}],
		w.destinations[state.Rule{To: allDestinations, Table: r.Table}],
		w.neighbours[state.Neighbour{Device: r.Device, IP: nextHop}],
	)
}
