package dataplane

import (
	"context"

	"ovn-bgp-agent/dataplane/internal/frr"
	"ovn-bgp-agent/dataplane/internal/kernel"
	"ovn-bgp-agent/dataplane/internal/ovs"
	"ovn-bgp-agent/dataplane/state"
)

// Plan returns the writes to the kernel, rt_tables, Open vSwitch and FRR that
// Apply would make if all of them succeeded, in their order. It writes nothing.
// The faults are what could not be read, and what Apply would refuse to write.
func (d *Dataplane) Plan(ctx context.Context, want *state.State) (state.Result, error) {
	plan, err := d.kernel.Plan(want)
	if err != nil {
		return state.Result{}, err
	}
	var r dryRun
	layout, ports, err := readPorts(ctx, want)
	r.note("ports of Open vSwitch", err)

	r.ports(ports.Create)
	r.kernel(plan.Links)
	r.kernel(plan.Withdraw)
	r.ports(ports.Attach)
	r.kernel(plan.Wire)
	for _, b := range want.Bridges {
		r.flows(ctx, bridgeWant(want, b.Name))
	}
	if !want.Partial {
		r.kernel(plan.Announce)
	}
	r.kernel(plan.Unwire)
	for _, name := range bridgesToClear(want, layout, plan.Former) {
		r.flows(ctx, ovs.Want{Bridge: name, Prune: true})
	}
	r.ports(ports.Remove)
	r.kernel(plan.Release)
	lines, err := frr.Plan(ctx, want.FRR)
	r.Changes = append(r.Changes, lines...)
	r.note("FRR", err)
	lines, err = frr.EVPNOf(want, plan.VRFs).Plan(ctx)
	r.Changes = append(r.Changes, lines...)
	r.note("FRR", err)
	return r.Result, nil
}

// dryRun collects the result of Plan.
type dryRun struct{ state.Result }

func (r *dryRun) note(object string, err error) {
	if err != nil {
		r.Faults = append(r.Faults, state.Fault{Object: object, Cause: err.Error()})
	}
}

func (r *dryRun) add(change state.Change, refused error) {
	if r.note(change.Object, refused); refused == nil {
		r.Changes = append(r.Changes, change)
	}
}

func (r *dryRun) kernel(steps []kernel.Step) {
	for _, step := range steps {
		r.add(state.Change{Op: step.Op, Object: step.Object.String()}, step.Refused)
	}
}

func (r *dryRun) ports(steps []ovs.Step) {
	for _, step := range steps {
		r.add(step.Change, step.Refused)
	}
}

func (r *dryRun) flows(ctx context.Context, want ovs.Want) {
	changes, err := ovs.Plan(ctx, want)
	r.Changes = append(r.Changes, changes...)
	r.note("flows of "+string(want.Bridge), err)
}
