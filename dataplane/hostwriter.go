package dataplane

import (
	"context"

	"ovn-bgp-agent/dataplane/fastpath"
	"ovn-bgp-agent/dataplane/flowcache/conntrack"
	"ovn-bgp-agent/dataplane/frr"
	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/ovs"
	"ovn-bgp-agent/dataplane/state"
)

// hostWriter is the writer that changes the real host. It passes each call on to the part of the
// Dataplane that owns the object.
type hostWriter struct{ *Dataplane }

func (w hostWriter) writeKernel(steps []kernel.Step) []error {
	return w.kernel.Write(steps...)
}

func (w hostWriter) writePort(ctx context.Context, step ovs.Step) error {
	return w.ovs.Write(ctx, step)
}

func (w hostWriter) syncFlows(ctx context.Context, want ovs.Want) ([]state.Change, error) {
	return w.ovs.Sync(ctx, want)
}

func (w hostWriter) clearFlows(ctx context.Context, bridge state.Device) ([]state.Change, error) {
	return w.ovs.Clear(ctx, bridge)
}

func (w hostWriter) watchOnly(bridges []state.Device) {
	w.ovs.WatchOnly(bridges)
}

func (w hostWriter) syncFastPath(want state.FastPath, partial bool) error {
	return w.fast.sync(want, partial)
}

func (w hostWriter) syncFlowCache(want *state.State) ([]state.Change, error) {
	w.cache.sync(want, w.fast)
	return nil, nil // The cache works beside the passes, and Health reports on it.
}

func (hostWriter) giveBackSysctls() ([]state.Change, error) {
	const dryRun = false
	return conntrack.GiveBackSysctls(dryRun)
}

func (w hostWriter) syncVRFFilter(vrfs []kernel.VRF) ([]state.Change, error) {
	return w.vrfFilter.Sync(vrfs)
}

// syncFRR hands the work to the goroutine that talks to FRR, so that a slow FRR does not delay the
// pass. It therefore returns no changes. Health reports the outcome later.
func (w hostWriter) syncFRR(_ context.Context, want frr.Want) ([]state.Change, error) {
	want.Interval = w.frrInterval
	want.LeakHasVRF = w.kernel.IsVRF(want.Config.Leak.VRF)
	w.frr.Set(want)
	return nil, nil
}

func (w hostWriter) pauseFRRPruning() {
	w.frr.PausePruning()
}

func (w hostWriter) takeMissed() map[state.VPNPrefix]bool {
	missed := w.frr.TakeMissed()
	for prefix := range missed {
		w.log.Warn("FRR has not picked up an announcement; adding it again", "prefix", prefix.String())
	}
	return missed
}

func (w hostWriter) loadedClasses() classSet {
	return w.frr.LoadedClasses()
}

// awaitZebra only logs a failure, and lets the pass go on. If zebra then misses a route, a later
// pass adds that route again.
func (w hostWriter) awaitZebra(ctx context.Context, leakVRF state.Device, address state.VPNPrefix, present bool) {
	vrf := state.Device("default")
	if address.VNI != 0 {
		vrf = address.VNI.VRF()
	} else if w.kernel.IsVRF(leakVRF) {
		vrf = leakVRF
	}
	err := frr.AwaitAddress(ctx, vrf, address.Prefix, present)
	if err != nil {
		w.log.Warn("cannot tell whether zebra has noticed an address", "prefix", address.String(), "error", err)
	}
}

// stopAdverts only logs a failure, so that the devices are deleted all the same. If FRR cannot be
// reached, it is most likely not running.
func (w hostWriter) stopAdverts(ctx context.Context, devices []state.Device) {
	err := w.frr.StopAdverts(ctx, devices)
	if err != nil {
		w.log.Warn("cannot stop FRR's router advertisements before deleting their devices", "error", err)
	}
}

func (hostWriter) detachFastPath() ([]state.Device, error) {
	return fastpath.Detach()
}

func (hostWriter) cleanUpFRR(ctx context.Context, was state.FRR, remaining frr.EVPN) ([]state.Change, error) {
	return frr.Cleanup(ctx, was, remaining)
}

func (w hostWriter) removeTableNames() ([]state.Change, error) {
	return w.kernel.RemoveTableNames()
}

func (w hostWriter) removeDrainMark() ([]state.Change, error) {
	removed, err := w.kernel.SetDrained(false)
	if !removed {
		return nil, err
	}
	return []state.Change{{Op: state.Remove, Object: "drain mark"}}, nil
}
