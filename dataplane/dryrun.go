package dataplane

import (
	"context"
	"errors"

	"ovn-bgp-agent/dataplane/flowcache"
	"ovn-bgp-agent/dataplane/flowcache/conntrack"
	"ovn-bgp-agent/dataplane/frr"
	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/ovs"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/dataplane/vrffilter"
)

// dryRun is the writer of Plan, and changes nothing. It returns what hostWriter would return if the
// host accepted every write. So a step fails only if the planner has already refused it.
type dryRun struct {
	// writer is nil. It only stands in for the methods of a cleanup, which has no dry run.
	writer
}

func (dryRun) writeKernel(steps []kernel.Step) (errs []error) {
	for _, step := range steps {
		errs = append(errs, step.Refused)
	}
	return errs
}

func (dryRun) writePort(_ context.Context, step ovs.Step) error {
	return step.Refused
}

func (dryRun) syncFlows(ctx context.Context, want ovs.Want) ([]state.Change, error) {
	return ovs.Plan(ctx, want)
}

func (dryRun) clearFlows(ctx context.Context, bridge state.Device) ([]state.Change, error) {
	return ovs.Plan(ctx, ovs.Want{Bridge: bridge, Prune: true})
}

// syncFlowCache loads the programs only if the cache is required. Otherwise it is no fault if they do not load.
func (dryRun) syncFlowCache(want *state.State) ([]state.Change, error) {
	const isDryRun = true
	changes, err := conntrack.GiveBackSysctls(isDryRun)
	if want.FlowCache.Mode == state.FlowCacheOn {
		err = errors.Join(err, flowcache.TryLoad(want.FlowCache.Flows))
	}
	return changes, err
}

func (dryRun) syncVRFFilter(vrfs []kernel.VRF) ([]state.Change, error) {
	return vrffilter.Plan(vrfs)
}

func (dryRun) syncFRR(ctx context.Context, want frr.Want) ([]state.Change, error) {
	return frr.Plan(ctx, want)
}

// loadedClasses assumes that FRR has every class, so that the plan lists the routes which a real
// pass would add as soon as FRR has them.
func (dryRun) loadedClasses() classSet {
	return allClasses{}
}

type allClasses struct{}

func (allClasses) Has(state.VNI, state.ClassID) bool { return true }

// The remaining methods have nothing to show in a plan.

func (dryRun) watchOnly([]state.Device)                                        {}
func (dryRun) syncFastPath(state.FastPath, bool) error                         { return nil }
func (dryRun) pauseFRRPruning()                                                {}
func (dryRun) takeMissed() map[state.VPNPrefix]bool                            { return nil }
func (dryRun) awaitZebra(context.Context, state.Device, state.VPNPrefix, bool) {}
func (dryRun) stopAdverts(context.Context, []state.Device)                     {}
