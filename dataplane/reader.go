package dataplane

import (
	"context"

	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/ovs"
	"ovn-bgp-agent/dataplane/state"
)

// reader is how a pass reads the host and compares it with a State. It is an interface so that
// tests can replace the host. The exported methods are those of kernel.Kernel.
type reader interface {
	Forget()
	Plan(*state.State) (kernel.Plan, error)
	PlanLinkRemoval(state.Device) (step kernel.Step, exists bool, err error)
	PlanWithdrawal(state.Announcement) (step kernel.Step, exists bool)
	VRFs(*state.State) ([]kernel.VRF, error)

	// planPorts compares the bridges and ports of Open vSwitch with a State.
	planPorts(context.Context, *state.State) (ovs.PortPlan, error)
}

// hostReader reads the real kernel and Open vSwitch.
type hostReader struct {
	*kernel.Kernel
	ovs *ovs.Switch
}

func (r hostReader) planPorts(ctx context.Context, want *state.State) (ovs.PortPlan, error) {
	if !usesSwitchDatabase(want) {
		return ovs.PortPlan{}, nil
	}
	layout, err := r.ovs.Layout(ctx)
	if err != nil {
		return ovs.PortPlan{}, err
	}
	prune := want.Claims.OVS && !want.Partial
	return layout.Plan(want.OVS, prune), nil
}

// usesSwitchDatabase reports whether a State may call for a change to the bridges or ports of
// Open vSwitch.
func usesSwitchDatabase(want *state.State) bool {
	return want.Claims.OVS || len(want.OVS.CreateBridges) > 0 || len(want.OVS.Ports) > 0
}
