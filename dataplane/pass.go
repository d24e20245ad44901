package dataplane

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"

	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/ovs"
	"ovn-bgp-agent/dataplane/state"
)

// This file holds what the phases of a pass share. A phase is a method of pass that does one kind of
// writing, and phases.go gives their order.

// pass is one run through a list of phases. It holds what earlier phases leave for later ones.
type pass struct {
	ctx    context.Context
	reader reader
	writer writer
	want   *state.State
	// base is set only in a cleanup. It has what a running agent never removes, such as bgp_nic.
	base *state.State

	// announced has the prefixes that are announced. It starts as the previous pass left it, and
	// is nil until a complete State has been applied. Other goroutines read the map, so it is
	// replaced and never modified.
	announced map[state.VPNPrefix]bool

	// ports and plan are the writes that Open vSwitch's database and the kernel need.
	ports ovs.PortPlan
	plan  kernel.Plan
	// filteredVRFs is what the VRF filter was given at the start of the pass.
	filteredVRFs []kernel.VRF

	// wiring has the failed writes, by which announcements are held back.
	wiring *wiringFaults
	// newRoutes has the routes that were missing when the pass began.
	newRoutes map[state.Route]bool
	// notWithdrawn lists the prefixes whose withdrawal failed. They must stay wired.
	notWithdrawn []netip.Prefix
	// unwiringIncomplete is set if a route, rule, flow or the like should have been removed, and
	// is still there.
	unwiringIncomplete bool
	// awaitingClass is set if a route is delayed until FRR's route map has its class.
	awaitingClass bool

	result state.Result
	// err is set if the host could not be read, which ends the pass. A failed write does not end
	// the pass, and is a fault in the result instead.
	err error
}

func (p *pass) run(phases []phase) (state.Result, error) {
	p.wiring = newWiringFaults()
	p.newRoutes = map[state.Route]bool{}
	p.result.Held = map[state.VPNPrefix]string{}

	for _, run := range phases {
		run(p)
		if p.err != nil {
			break
		}
	}
	p.result.WithdrawalFailed = len(p.notWithdrawn) > 0
	return p.result, p.err
}

// mayPrune reports whether the flows, ports and devices that the State does not list may be
// removed. A partial State may lack some that are needed, and so may any State while a former
// prefix is still announced.
func (p *pass) mayPrune() bool {
	return !p.want.Partial && len(p.notWithdrawn) == 0
}

func (p *pass) addChanges(changes ...state.Change) {
	p.result.Changes = append(p.result.Changes, changes...)
}

func (p *pass) addFault(fault state.Fault) {
	p.result.Faults = append(p.result.Faults, fault)
}

// record adds the outcome of work on an object to the result: the changes, and a fault if err is set.
func (p *pass) record(object string, changes []state.Change, err error) {
	p.addChanges(changes...)
	if err != nil {
		p.addFault(state.Fault{Object: object, Cause: err.Error()})
	}
}

// write carries out steps in the kernel, and returns the error of each. It adds each step to the result, as a
// change or as a fault. So a caller that has no use for the errors may drop them.
func (p *pass) write(steps ...kernel.Step) []error {
	errs := p.writer.writeKernel(steps)
	for i, step := range steps {
		if errs[i] == nil {
			p.addChanges(state.Change{Op: step.Op, Object: step.Object.String()})
			continue
		}
		p.addFault(state.Fault{
			Object: step.Object.String(),
			Cause:  fmt.Sprintf("%s: %v", step.Op, errs[i]),
			Minor:  step.Minor(),
		})
	}
	return errs
}

// writeAll tries every step, and reports whether all of them succeeded.
func (p *pass) writeAll(steps []kernel.Step) bool {
	return cmp.Or(p.write(steps...)...) == nil
}

// writeWiring tries every step, and notes those that fail, so that the announcements which depend
// on them are held back.
func (p *pass) writeWiring(steps []kernel.Step) {
	for i, err := range p.write(steps...) {
		step := steps[i]
		route, isRoute := step.Object.(state.Route)
		if isRoute && step.Op == state.Add {
			p.newRoutes[route] = true
		}
		if err != nil {
			p.wiring.add(step, err)
		}
	}
}

// writePorts tries every step in Open vSwitch's database, and reports whether all of them succeeded.
func (p *pass) writePorts(steps []ovs.Step) bool {
	succeeded := true
	for _, step := range steps {
		err := p.writer.writePort(p.ctx, step)
		if err != nil {
			succeeded = false
			p.addFault(state.Fault{Object: step.Object, Cause: fmt.Sprintf("%s: %v", step.Op, err)})
			p.wiring.devices[step.Device] = fmt.Errorf("%s: %w", step.Object, err)
			continue
		}
		p.addChanges(step.Change)
	}
	return succeeded
}
