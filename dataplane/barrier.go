package dataplane

import (
	"context"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/ovs"
	"ovn-bgp-agent/dataplane/state"
)

// barrierOf returns the part of a barrier that is on one bridge.
func barrierOf(b state.Barrier, bridge state.Device) state.Barrier {
	b.Gates = slices.DeleteFunc(slices.Clone(b.Gates), func(g state.Gate) bool { return g.Bridge != bridge })
	b.Entrances = slices.DeleteFunc(slices.Clone(b.Entrances), func(e state.Entrance) bool { return e.Bridge != bridge })
	b.Limits = slices.DeleteFunc(slices.Clone(b.Limits), func(l state.RateLimit) bool { return l.Bridge != bridge })
	return b
}

// Drops asks for the count of packets that were kept from the infrastructure, on some
// bridges and in the VNIs. It is safe for any goroutine.
func (d *Dataplane) Drops(ctx context.Context, bridges []state.Device) (state.Drops, error) {
	// A switch that hangs must not cost a scrape its other metrics.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	fromVNIs, err := d.vrfFilter.Dropped()
	if err != nil {
		return nil, err
	}
	drops := state.Drops{state.DroppedFromVNI: fromVNIs}
	for _, bridge := range bridges {
		if err := ovs.ReadDrops(ctx, bridge, drops); err != nil {
			return nil, err
		}
	}
	return drops, nil
}

// removeBarriers is for a rollback. The Python agent would not keep them up to date.
func (p *pass) removeBarriers() {
	layout, err := ovs.ReadLayout(p.ctx)
	if err != nil {
		p.record("Open vSwitch")(nil, err)
		return
	}
	for _, bridge := range layout.Plan(state.OVS{}, false).Bridges {
		changes, err := ovs.RemoveBarrier(p.ctx, bridge)
		p.result.Changes = append(p.result.Changes, changes...)
		if err != nil { // A bridge may be closed to us for reasons of the operator's own.
			p.fail(state.Fault{Object: "flows of " + string(bridge), Cause: err.Error(), Minor: true})
		}
	}
}
