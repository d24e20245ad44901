package dataplane

import (
	"context"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/ovs"
	"ovn-bgp-agent/dataplane/state"
)

// This file holds the dataplane's small part in the barrier: the OpenFlow flows that keep VMs from
// reaching the infrastructure. state.Barrier explains its gates and entrances, and package ovs makes
// the flows.

// dropsTimeout is short, so that a scrape still gets the other metrics while the switch hangs.
const dropsTimeout = 2 * time.Second

// barrierOf returns the barrier with only the gates, entrances and limits of one bridge.
// The lists of prefixes are the same for every bridge, and are shared with b.
func barrierOf(b state.Barrier, bridge state.Device) state.Barrier {
	b.Gates = slices.DeleteFunc(slices.Clone(b.Gates), func(g state.Gate) bool {
		return g.Bridge != bridge
	})
	b.Entrances = slices.DeleteFunc(slices.Clone(b.Entrances), func(e state.Entrance) bool {
		return e.Bridge != bridge
	})
	b.Limits = slices.DeleteFunc(slices.Clone(b.Limits), func(l state.RateLimit) bool {
		return l.Bridge != bridge
	})
	return b
}

// Drops counts the packets that were kept from the infrastructure: by the barrier on the given
// bridges, and by the VRF filter. It is safe for any goroutine.
func (d *Dataplane) Drops(ctx context.Context, bridges []state.Device) (state.Drops, error) {
	ctx, cancel := context.WithTimeout(ctx, dropsTimeout)
	defer cancel()

	fromVNIs, err := d.vrfFilter.Dropped()
	if err != nil {
		return nil, err
	}
	drops := state.Drops{state.DroppedFromVNI: fromVNIs}
	for _, bridge := range bridges {
		err = ovs.ReadDrops(ctx, bridge, drops)
		if err != nil {
			return nil, err
		}
	}
	return drops, nil
}

// removeBarriers removes the barrier from every bridge. It is for a rollback to the Python agent,
// which would not keep the barrier up to date.
func (p *pass) removeBarriers(vswitch *ovs.Switch) {
	layout, err := vswitch.ReadLayout(p.ctx)
	if err != nil {
		p.addFault(state.Fault{Object: "Open vSwitch", Cause: err.Error()})
		return
	}
	for _, bridge := range layout.Bridges() {
		changes, err := ovs.RemoveBarrier(p.ctx, bridge)
		p.addChanges(changes...)
		if err != nil {
			// The fault is minor, because the operator may have closed a bridge of their own to the agent.
			p.addFault(state.Fault{Object: "flows of " + string(bridge), Cause: err.Error(), Minor: true})
		}
	}
}
