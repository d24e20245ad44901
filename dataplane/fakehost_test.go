package dataplane

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ovn-bgp-agent/dataplane/frr"
	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/ovs"
	"ovn-bgp-agent/dataplane/prereq"
	"ovn-bgp-agent/dataplane/state"
)

var errBroken = errors.New("broken")

// fakeHost has a fixed plan, records each write by name, and fails at one.
type fakeHost struct {
	plan   kernel.Plan
	ports  ovs.PortPlan
	failAt string
	// lacksClasses is set while FRR has no route map.
	lacksClasses bool
	// tried holds the writes in order, the failed one included.
	tried []string
}

func (h *fakeHost) dataplane() *Dataplane {
	return &Dataplane{reader: h, writer: h, stop: func() {}, prereq: prereq.NewMonitor(func() {})}
}

func (h *fakeHost) try(name string) error {
	if h.tried = append(h.tried, name); name == h.failAt {
		return errBroken
	}
	return nil
}

func (h *fakeHost) did(name string) bool { return slices.Contains(h.tried, name) }

func (*fakeHost) Forget() {}

func (h *fakeHost) Plan(*state.State) (kernel.Plan, error) {
	if h.failAt == "read" {
		return kernel.Plan{}, errBroken
	}
	return h.plan, nil
}

func (*fakeHost) PlanLinkRemoval(name state.Device) (kernel.Step, bool, error) {
	return kernel.Step{Op: state.Remove, Object: state.Link{Name: name}}, true, nil
}

func (*fakeHost) PlanWithdrawal(state.Announcement) (kernel.Step, bool) { return kernel.Step{}, false }

func (h *fakeHost) planPorts(context.Context, *state.State) (ovs.PortPlan, error) {
	return h.ports, nil
}

func (h *fakeHost) writeKernel(steps []kernel.Step) (errs []error) {
	for _, s := range steps {
		errs = append(errs, h.try(fmt.Sprint(s.Op, " ", s.Object)))
	}
	return errs
}

func (h *fakeHost) writePort(_ context.Context, s ovs.Step) error {
	return h.try(fmt.Sprint(s.Op, " ", s.Object))
}

func (h *fakeHost) syncFlows(_ context.Context, want ovs.Want) ([]state.Change, error) {
	if !want.Prune {
		return nil, h.try("add flows " + string(want.Bridge))
	}
	return nil, h.try("sync flows " + string(want.Bridge))
}

func (h *fakeHost) clearFlows(_ context.Context, bridge state.Device) ([]state.Change, error) {
	return nil, h.try("clear flows " + string(bridge))
}

func (h *fakeHost) syncFRR(context.Context, frr.Want) ([]state.Change, error) {
	return nil, h.try("FRR")
}

func (h *fakeHost) cleanUpFRR(context.Context, state.FRR, frr.EVPN) ([]state.Change, error) {
	return nil, h.try("clean FRR")
}

func (*fakeHost) watchOnly([]state.Device)                    {}
func (*fakeHost) pauseFRRPruning()                            {}
func (*fakeHost) takeMissed() map[state.VPNPrefix]bool        { return nil }
func (*fakeHost) stopAdverts(context.Context, []state.Device) {}
func (h *fakeHost) syncFastPath(state.FastPath, bool) error   { return h.try("fast path") }
func (h *fakeHost) detachFastPath() ([]state.Device, error)   { return nil, h.try("detach") }
func (h *fakeHost) removeTableNames() ([]state.Change, error) { return nil, h.try("rt_tables") }
func (h *fakeHost) removeDrainMark() ([]state.Change, error)  { return nil, h.try("drain mark") }

func (*fakeHost) giveBackSysctls() ([]state.Change, error) { return nil, nil }

func (*fakeHost) syncFlowCache(*state.State) ([]state.Change, error) { return nil, nil }

func (h *fakeHost) loadedClasses() classSet { return h }

func (h *fakeHost) Has(state.VNI, state.ClassID) bool { return !h.lacksClasses }

func (h *fakeHost) awaitZebra(context.Context, state.Device, state.VPNPrefix, bool) {
	_ = h.try("zebra")
}
