package dataplane

import (
	"context"
	"slices"

	"ovn-bgp-agent/dataplane/frr"
	"ovn-bgp-agent/dataplane/state"
)

// retirePhases are the phases of applyPhases that take something away, in the same
// order. They are followed by what no pass of a running agent removes.
var retirePhases = []phase{
	(*pass).detachFastPath,
	(*pass).createPorts,
	(*pass).writeLinks,
	(*pass).withdraw,
	(*pass).unwire,
	(*pass).release,
	(*pass).retireVRFFilter,
	(*pass).removeBase,
}

// Retire removes all that a mode has put on the host. It takes the State that
// the mode wants when there is nothing to expose, and needs no Configure.
// Only Close may follow.
func (d *Dataplane) Retire(ctx context.Context, base *state.State) (state.Result, error) {
	d.stop() // Nothing else is to write to FRR meanwhile.
	nothing := &state.State{Claims: base.Claims}
	nothing.Claims.KeepVRFs = false
	p := d.newPass(ctx, nothing)
	p.base = base
	return p.run(retirePhases)
}

// PrepareRollback leaves the host as the Python agent expects it: with a rule
// for each address, and without the fast path, the barrier or the VRF filter. No packet
// is lost on the way.
func (d *Dataplane) PrepareRollback() (state.Result, error) {
	add, remove, err := d.kernel.PlanRollback()
	if err != nil {
		return state.Result{}, err
	}
	p := &pass{ctx: context.Background(), writer: d.writer}
	if p.writeEach(add) {
		p.writeEach(remove)
	}
	p.detachFastPath()
	p.removeBarriers(d.ovs)
	p.removeVRFFilter()
	return p.result, nil
}

func (p *pass) detachFastPath() {
	devices, err := p.writer.detachFastPath()
	var changes []state.Change
	for _, device := range devices {
		changes = append(changes, state.Change{Op: state.Remove, Object: "fast path on " + string(device)})
	}
	p.record("fast path")(changes, err)
}

// removeBase takes what no other pass removes. After a fault it leaves all that,
// since the names and devices are how another try finds the rest.
func (p *pass) removeBase() {
	if len(p.result.Faults) > 0 {
		return
	}
	p.record("FRR")(p.writer.retireFRR(p.ctx, p.base.FRR, frr.EVPNOf(p.want, p.plan.VRFs)))
	for _, l := range slices.Backward(p.base.Links) {
		switch step, exists, err := p.reader.PlanRemoval(l.Name); {
		case err != nil:
			p.err = err
			return
		case !exists:
		case step.Refused != nil:
			p.fail(state.Fault{Object: l.String(), Cause: step.Refused.Error(), Minor: true})
		default:
			_ = p.write(step) // It is recorded as a fault.
		}
	}
	p.record("rt_tables")(p.writer.removeTableNames())
	p.record("drain mark")(p.writer.removeDrainMark())
}
