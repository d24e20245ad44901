package dataplane

import (
	"cmp"
	"errors"
	"fmt"

	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/state"
)

// paths tracks which failed writes of a pass cut the way to which destination.
type paths struct {
	devices map[state.Device]error
	// destinations is keyed by a steered prefix and its table. A prefix that
	// covers a whole family stands for the table's one rule.
	destinations map[state.Rule]error
	// neighbours is keyed without the MAC.
	neighbours map[state.Neighbour]error
	flows      map[state.Device]error
	// added holds the routes that did not exist before the pass.
	added map[state.Route]bool
	// vrfFilter says why the host may be open to its VNIs.
	vrfFilter error
}

func newPaths() *paths {
	return &paths{
		devices:      map[state.Device]error{},
		destinations: map[state.Rule]error{},
		neighbours:   map[state.Neighbour]error{},
		flows:        map[state.Device]error{},
		added:        map[state.Route]bool{},
	}
}

// note takes the outcome of a write.
func (p *paths) note(step kernel.Step, err error) {
	if r, ok := step.Object.(state.Route); ok && step.Op == state.Add {
		p.added[r] = true
	}
	if err == nil {
		return
	}
	err = fmt.Errorf("%s: %w", step.Object, err)
	switch o := step.Object.(type) {
	case state.Link:
		p.devices[o.Name] = err
	case state.Route:
		if o.To.Bits() > 0 { // No steered destination uses the default route.
			p.destinations[state.Rule{To: o.To, Table: o.Table}] = err
		}
	case state.Rule:
		p.destinations[o] = err
	case state.Neighbour:
		p.neighbours[state.Neighbour{Device: o.Device, IP: o.IP}] = err
	}
}

// broken returns why traffic cannot follow r, or nil.
func (p *paths) broken(r state.Route) error {
	if !r.To.IsValid() {
		return nil
	}
	nextHop := cmp.Or(r.Via, r.To.Addr())
	return cmp.Or(
		p.devices[r.Device],
		p.destinations[state.Rule{To: r.To, Table: r.Table}],
		p.destinations[state.Rule{To: state.FamilyOf(nextHop).Default(), Table: r.Table}],
		p.neighbours[state.Neighbour{Device: r.Device, IP: nextHop}])
}

var errUnconfirmed = errors.New("its wiring could not be checked")

// doubt returns why a path may not be whole, or nil.
func (p *paths) doubt(path state.Path, routerUnconfirmed bool) error {
	if err := p.flows[path.Bridge]; err != nil {
		return fmt.Errorf("flows of %s: %w", path.Bridge, err)
	}
	if routerUnconfirmed {
		return errUnconfirmed
	}
	return p.vrfFilter
}
