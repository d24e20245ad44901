package dataplane

import (
	"context"
	"fmt"
	"net/netip"

	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/ovs"
	"ovn-bgp-agent/dataplane/state"
)

// pass is one walk through the phases.
type pass struct {
	ctx    context.Context
	reader reader
	writer writer
	want   *state.State
	// base is what a cleanup removes last.
	base *state.State
	// announced is replaced, never modified. It is nil before the first complete State.
	announced map[state.VPNPrefix]bool

	ports ovs.PortPlan
	plan  kernel.Plan
	paths *paths
	// closedVRFs is what the VRF filter was given at the start of the pass.
	closedVRFs []kernel.VRF
	// stuck holds the prefixes that could not be withdrawn, and so stay wired.
	stuck []netip.Prefix
	// leftovers is set if something is still there that was to go.
	leftovers bool
	// postponed is set if a carrier waits for FRR to know its class.
	postponed bool

	result state.Result
	// err ends the pass: the host could not be read.
	err error
}

func (p *pass) run(phases []phase) (state.Result, error) {
	p.paths = newPaths()
	p.result.Held = map[state.VPNPrefix]string{}
	for _, run := range phases {
		run(p)
		if p.err != nil {
			break
		}
	}
	p.result.WithdrawalFailed = len(p.stuck) > 0
	return p.result, p.err
}

func (p *pass) mayPrune() bool { return !p.want.Partial && len(p.stuck) == 0 }

func (p *pass) fail(f state.Fault) { p.result.Faults = append(p.result.Faults, f) }

// record returns a function that takes the results of work on an object.
func (p *pass) record(object string) func([]state.Change, error) {
	return func(changes []state.Change, err error) {
		if p.result.Changes = append(p.result.Changes, changes...); err != nil {
			p.fail(state.Fault{Object: object, Cause: err.Error()})
		}
	}
}

// write records a step as a change or as a fault.
func (p *pass) write(step kernel.Step) error {
	if err := p.writer.writeKernel(step); err != nil {
		p.fail(state.Fault{Object: step.Object.String(), Cause: fmt.Sprintf("%s: %v", step.Op, err), Minor: step.Minor()})
		return err
	}
	p.result.Changes = append(p.result.Changes, state.Change{Op: step.Op, Object: step.Object.String()})
	return nil
}

// writeEach reports whether every step went through.
func (p *pass) writeEach(steps []kernel.Step) bool {
	all := true
	for _, step := range steps {
		all = p.write(step) == nil && all
	}
	return all
}

// writePorts reports whether every step went through.
func (p *pass) writePorts(steps []ovs.Step) bool {
	all := true
	for _, step := range steps {
		if err := p.writer.writePort(p.ctx, step); err != nil {
			p.fail(state.Fault{Object: step.Object, Cause: fmt.Sprintf("%s: %v", step.Op, err)})
			p.paths.devices[step.Device], all = fmt.Errorf("%s: %w", step.Object, err), false
			continue
		}
		p.result.Changes = append(p.result.Changes, step.Change)
	}
	return all
}
