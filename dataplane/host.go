package dataplane

import (
	"context"

	"ovn-bgp-agent/dataplane/fastpath"
	"ovn-bgp-agent/dataplane/flowcache"
	"ovn-bgp-agent/dataplane/frr"
	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/ovs"
	"ovn-bgp-agent/dataplane/state"
)

// reader compares the host with a State. The exported methods are kernel.Kernel's.
type reader interface {
	Forget()
	Forwards(state.Family, state.Device) (bool, error)
	Plan(*state.State) (kernel.Plan, error)
	PlanRemoval(state.Device) (kernel.Step, bool, error)
	VRFs(*state.State) ([]kernel.VRF, error)
	Withdrawal(state.Announcement) (kernel.Step, bool)
	planPorts(context.Context, *state.State) (ovs.PortPlan, error)
}

type hostReader struct {
	*kernel.Kernel
	ovs *ovs.Switch
}

func usesSwitchDatabase(want *state.State) bool {
	return want.Claims.OVS || len(want.OVS.Create)+len(want.OVS.Ports) > 0
}

func (r hostReader) planPorts(ctx context.Context, want *state.State) (ovs.PortPlan, error) {
	if !usesSwitchDatabase(want) {
		return ovs.PortPlan{}, nil
	}
	layout, err := r.ovs.Layout(ctx)
	if err != nil {
		return ovs.PortPlan{}, err
	}
	return layout.Plan(want.OVS, want.Claims.OVS && !want.Partial), nil
}

// writer is every way in which a pass changes the host.
type writer interface {
	writeKernel(kernel.Step) error
	writePort(context.Context, ovs.Step) error
	syncFlows(context.Context, ovs.Want) ([]state.Change, error)
	clearFlows(context.Context, state.Device) ([]state.Change, error)
	keepWatching(bridges []state.Device)
	syncFastPath(want state.FastPath, partial bool) error
	syncFlowCache(want *state.State) ([]state.Change, error)
	syncVRFFilter([]kernel.VRF) ([]state.Change, error)
	takeMissed() map[state.VPNPrefix]bool
	stopAdverts(context.Context, []state.Device)
	loadedClasses() func(state.VNI, state.ClassID) bool
	awaitZebra(_ context.Context, leak state.Device, address state.VPNPrefix, present bool)
	syncFRR(context.Context, frr.Want) ([]state.Change, error)

	// These are for a cleanup.
	detachFastPath() ([]state.Device, error)
	retireFRR(context.Context, state.FRR, frr.EVPN) ([]state.Change, error)
	removeTableNames() ([]state.Change, error)
	removeDrainMark() ([]state.Change, error)
}

// hostWriter writes to the host.
type hostWriter struct{ *Dataplane }

func (w hostWriter) writeKernel(s kernel.Step) error                 { return w.kernel.Write(s) }
func (w hostWriter) writePort(ctx context.Context, s ovs.Step) error { return w.ovs.Write(ctx, s) }
func (w hostWriter) keepWatching(bridges []state.Device)             { w.ovs.Keep(bridges) }

func (w hostWriter) syncFastPath(f state.FastPath, partial bool) error {
	return w.fast.sync(f, partial)
}

func (hostWriter) detachFastPath() ([]state.Device, error)     { return fastpath.Detach() }
func (w hostWriter) removeTableNames() ([]state.Change, error) { return w.kernel.RemoveTableNames() }

func (w hostWriter) syncFlowCache(want *state.State) ([]state.Change, error) {
	return w.cache.sync(want, w.fast)
}

func (w hostWriter) syncFlows(ctx context.Context, want ovs.Want) ([]state.Change, error) {
	return w.ovs.Sync(ctx, want)
}

func (w hostWriter) clearFlows(ctx context.Context, bridge state.Device) ([]state.Change, error) {
	return w.ovs.Clear(ctx, bridge)
}

func (w hostWriter) takeMissed() map[state.VPNPrefix]bool {
	missed := w.frr.Missed()
	for p := range missed {
		w.log.Warn("FRR has not picked up an announcement; adding it again", "prefix", p.String())
	}
	return missed
}

// stopAdverts lets the deletions go ahead if FRR cannot be asked: it is most
// likely not running.
func (w hostWriter) stopAdverts(ctx context.Context, devices []state.Device) {
	if err := w.frr.StopAdverts(ctx, devices); err != nil {
		w.log.Warn("cannot stop FRR's router advertisements before deleting their devices", "error", err)
	}
}

// syncFRR only hands the work over. Health tells what comes of it.
func (w hostWriter) syncFRR(_ context.Context, want frr.Want) ([]state.Change, error) {
	want.Interval, want.Trace = w.frrInterval, w.kernel.IsVRF(want.Config.Leak.VRF)
	w.frr.Set(want)
	return nil, nil
}

func (w hostWriter) loadedClasses() func(state.VNI, state.ClassID) bool { return w.frr.Loaded().Has }

// awaitZebra goes on without an answer. If zebra then misses a route, that is added again.
func (w hostWriter) awaitZebra(ctx context.Context, leak state.Device, address state.VPNPrefix, present bool) {
	vrf := state.Device("default")
	if address.VNI != 0 {
		vrf = address.VNI.VRF()
	} else if w.kernel.IsVRF(leak) {
		vrf = leak
	}
	if err := frr.AwaitAddress(ctx, vrf, address.Prefix, present); err != nil {
		w.log.Warn("cannot tell whether zebra has noticed an address", "prefix", address.String(), "error", err)
	}
}

func (hostWriter) retireFRR(ctx context.Context, was state.FRR, left frr.EVPN) ([]state.Change, error) {
	return frr.Retire(ctx, was, left)
}

func (w hostWriter) removeDrainMark() ([]state.Change, error) {
	if _, drained, err := readDrainMark(); !drained {
		return nil, err
	}
	return []state.Change{{Op: state.Remove, Object: "drain mark"}}, w.SetDrained(false)
}

// dryRun is the writer of Plan. It returns what hostWriter would if the host
// refused nothing. There is no dry run of a cleanup.
type dryRun struct{ writer }

func (dryRun) writeKernel(s kernel.Step) error               { return s.Refused }
func (dryRun) writePort(_ context.Context, s ovs.Step) error { return s.Refused }
func (dryRun) keepWatching([]state.Device)                   {}

func (dryRun) syncFastPath(state.FastPath, bool) error     { return nil }
func (dryRun) takeMissed() map[state.VPNPrefix]bool        { return nil }
func (dryRun) stopAdverts(context.Context, []state.Device) {}

func (dryRun) syncFlowCache(want *state.State) ([]state.Change, error) {
	if !want.FlowCache {
		return nil, nil
	}
	return flowcache.Plan()
}

func (dryRun) syncFlows(ctx context.Context, want ovs.Want) ([]state.Change, error) {
	return ovs.Plan(ctx, want)
}

func (dryRun) clearFlows(ctx context.Context, bridge state.Device) ([]state.Change, error) {
	return ovs.Plan(ctx, ovs.Want{Bridge: bridge, Prune: true})
}

func (dryRun) awaitZebra(context.Context, state.Device, state.VPNPrefix, bool) {}

func (dryRun) loadedClasses() func(state.VNI, state.ClassID) bool {
	return func(state.VNI, state.ClassID) bool { return true }
}

func (dryRun) syncFRR(ctx context.Context, want frr.Want) ([]state.Change, error) {
	return frr.Plan(ctx, want)
}
