package dataplane

import (
	"context"

	"ovn-bgp-agent/dataplane/frr"
	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/ovs"
	"ovn-bgp-agent/dataplane/state"
)

// writer has every way in which a pass changes the host. Apply uses hostWriter, and Plan runs the
// same phases with dryRun.
//
// A method named write... carries out steps that a reader has planned. A method named sync...
// does the comparing itself, and returns what it has changed.
type writer interface {
	writeKernel([]kernel.Step) []error
	writePort(context.Context, ovs.Step) error

	syncFlows(context.Context, ovs.Want) ([]state.Change, error)
	// clearFlows removes all of the agent's flows from a bridge.
	clearFlows(context.Context, state.Device) ([]state.Change, error)
	// watchOnly stops watching the flows of all bridges but these.
	watchOnly(bridges []state.Device)

	syncFastPath(want state.FastPath, partial bool) error
	syncFlowCache(*state.State) ([]state.Change, error)
	syncVRFFilter([]kernel.VRF) ([]state.Change, error)

	syncFRR(context.Context, frr.Want) ([]state.Change, error)
	// pauseFRRPruning keeps FRR's VRFs and interfaces from being removed until the next syncFRR.
	pauseFRRPruning()
	// takeMissed returns the prefixes that are in the kernel, but that FRR has failed to pick up.
	takeMissed() map[state.VPNPrefix]bool
	// loadedClasses returns the classes that FRR's route map has.
	loadedClasses() classSet
	// awaitZebra waits until zebra has noticed that an address is present, or that it is not.
	// leakVRF is the VRF whose routes FRR imports into its default instance.
	awaitZebra(ctx context.Context, leakVRF state.Device, address state.VPNPrefix, present bool)
	// stopAdverts stops FRR's router advertisements on devices that are about to be deleted.
	stopAdverts(context.Context, []state.Device)

	// Only a cleanup or a rollback uses the rest.
	detachFastPath() ([]state.Device, error)
	giveBackSysctls() ([]state.Change, error)
	cleanUpFRR(ctx context.Context, was state.FRR, remaining frr.EVPN) ([]state.Change, error)
	removeTableNames() ([]state.Change, error)
	removeDrainMark() ([]state.Change, error)
}

// classSet says which classes FRR can give their attributes to.
type classSet interface {
	Has(state.VNI, state.ClassID) bool
}
