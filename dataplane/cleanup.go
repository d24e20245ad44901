package dataplane

import (
	"context"
	"slices"

	"ovn-bgp-agent/dataplane/frr"
	"ovn-bgp-agent/dataplane/state"
)

// This file holds what only the subcommand "cleanup" asks for.

// Cleanup removes everything that the agent has put on the host. base is the State that the
// configuration calls for when there is nothing to expose.
//
// It needs no Configure. Afterwards, only Close may be called.
func (d *Dataplane) Cleanup(ctx context.Context, base *state.State) (state.Result, error) {
	d.stop() // The goroutine that maintains FRR's configuration must not put the lines back.

	nothing := &state.State{Claims: base.Claims}
	nothing.Claims.KeepVRFs = false
	p := d.newPass(ctx, nothing)
	p.base = base
	return p.run(cleanupPhases)
}

// PrepareRollback leaves the host as the Python agent expects it: with a policy rule for each
// address, and without the fast path, the barrier or the VRF filter. No packet is lost meanwhile.
func (d *Dataplane) PrepareRollback() (state.Result, error) {
	addRules, removeRules, err := d.kernel.PlanRollback()
	if err != nil {
		return state.Result{}, err
	}
	p := &pass{ctx: context.Background(), writer: d.writer}

	// The rules for whole bridges may go only when every address has a rule of its own.
	allAdded := p.writeAll(addRules)
	if allAdded {
		p.writeAll(removeRules)
	}
	p.detachFastPath()
	p.giveBackSysctls()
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
	p.record("fast path", changes, err)
}

// removeBase removes what a running agent never does: its lines in FRR, bgp_nic and its VRF, the
// names of the routing tables, and the drain mark. After any fault it leaves all of them, because
// the next cleanup needs the names and devices to find what remains.
func (p *pass) removeBase() {
	if len(p.result.Faults) > 0 {
		return
	}
	remainingVNIs := frr.EVPNOf(p.want, p.plan.VRFs)
	changes, err := p.writer.cleanUpFRR(p.ctx, p.base.FRR, remainingVNIs)
	p.record("FRR", changes, err)

	// A State lists a master before its slaves, and the slaves must go first.
	for _, link := range slices.Backward(p.base.Links) {
		p.err = p.removeBaseLink(link)
		if p.err != nil {
			return
		}
	}

	changes, err = p.writer.removeTableNames()
	p.record("rt_tables", changes, err)

	changes, err = p.writer.removeDrainMark()
	p.record("drain mark", changes, err)
}

// removeBaseLink deletes a device if it is the agent's alone. It returns an error only if the kernel
// cannot be read.
func (p *pass) removeBaseLink(link state.Link) error {
	step, exists, err := p.reader.PlanLinkRemoval(link.Name)
	if err != nil || !exists {
		return err
	}
	if step.Refused == nil {
		_ = p.write(step) // A failure is in the result.
	} else {
		p.addFault(state.Fault{Object: link.String(), Cause: step.Refused.Error(), Minor: true})
	}
	return nil
}
