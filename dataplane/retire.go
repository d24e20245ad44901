package dataplane

import (
	"context"
	"slices"

	"ovn-bgp-agent/dataplane/internal/fastpath"
	"ovn-bgp-agent/dataplane/internal/frr"
	"ovn-bgp-agent/dataplane/state"
)

// Retire removes all that a mode has put on the host. It takes the State that
// the mode wants when there is nothing to expose, and needs no Configure.
// Only Close may follow.
func (d *Dataplane) Retire(ctx context.Context, base *state.State) (state.Result, error) {
	p := &pass{Dataplane: d}
	d.stop() // Nothing else is to write to FRR meanwhile.
	p.detachFastPath()
	nothing := &state.State{Claims: base.Claims}
	nothing.Claims.KeepVRFs = false
	wiring, err := d.Apply(ctx, nothing)
	if err != nil {
		return p.result, err
	}
	p.result.Changes = append(p.result.Changes, wiring.Changes...)
	p.result.Faults = append(p.result.Faults, wiring.Faults...)
	if len(wiring.Faults) > 0 {
		return p.result, nil // The names and devices are how another try finds the rest.
	}
	learned, err := d.Fabric(state.Fabric{})
	p.record("learned routes")(learned.Changes, err)
	p.result.Faults = append(p.result.Faults, learned.Faults...)
	p.record("FRR")(frr.Retire(ctx, base.FRR))
	rest, err := d.kernel.Plan(nothing)
	if err != nil {
		return p.result, err
	}
	p.record("FRR")(frr.EVPNOf(nothing, rest.VRFs).Sync(ctx))
	for _, l := range slices.Backward(base.Links) {
		switch step, exists, err := d.kernel.PlanRemoval(l.Name); {
		case err != nil:
			return p.result, err
		case !exists:
		case step.Refused != nil:
			p.fail(state.Fault{Object: l.String(), Cause: step.Refused.Error(), Minor: true})
		default:
			_ = p.write(step) // It is recorded as a fault.
		}
	}
	p.record("rt_tables")(d.kernel.RemoveTableNames())
	if _, drained, _ := readDrainMark(); drained {
		p.record("drain mark")([]state.Change{{Op: state.Remove, Object: "drain mark"}}, d.SetDrained(false))
	}
	return p.result, nil
}

// PrepareRollback leaves the host as the Python agent expects it: with a rule
// for each address, and without the fast path. No packet is lost on the way.
func (d *Dataplane) PrepareRollback() (state.Result, error) {
	add, remove, err := d.kernel.PlanRollback()
	if err != nil {
		return state.Result{}, err
	}
	p := &pass{Dataplane: d}
	if p.unwire(add) {
		p.unwire(remove)
	}
	p.detachFastPath()
	return p.result, nil
}

func (p *pass) detachFastPath() {
	devices, err := fastpath.Detach()
	var changes []state.Change
	for _, device := range devices {
		changes = append(changes, state.Change{Op: state.Remove, Object: "fast path on " + string(device)})
	}
	p.record("fast path")(changes, err)
}

// record returns a function that takes the results of work on an object.
func (p *pass) record(object string) func([]state.Change, error) {
	return func(changes []state.Change, err error) {
		p.result.Changes = append(p.result.Changes, changes...)
		if err != nil {
			p.fail(state.Fault{Object: object, Cause: err.Error()})
		}
	}
}
