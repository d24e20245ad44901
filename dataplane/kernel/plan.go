package kernel

import "ovn-bgp-agent/dataplane/state"

// Plan holds the writes that make the kernel equal to a State. Its lists of steps must be carried
// out in the order of the fields.
type Plan struct {
	// Links creates the wanted devices, or corrects them.
	Links []Step
	// Withdraw removes the addresses and routes that FRR should no longer announce.
	Withdraw []Step
	// Wire adds or corrects everything that leads traffic to OVN.
	Wire []Step
	// Announce adds the addresses and routes that FRR should announce.
	Announce []Step
	// Replaced removes the old address or route of each prefix that stays announced but gets a new
	// one, as when its class changes. So these removals withdraw nothing.
	Replaced map[state.VPNPrefix][]Step
	// Unwire removes the rules, neighbours, routes and the like that are no longer wanted.
	Unwire []Step
	// Release deletes devices, and removes the marks that show a device to be wired. It comes last,
	// so that a later pass can find and finish the work if this one is interrupted.
	Release []Step

	// FormerBridges lists the bridges that have the agent's wiring, but are no longer in the State.
	FormerBridges []state.Device
	// VRFs lists, sorted, the VNIs that have their VRF once the plan has been carried out. It is
	// filled only if the State claims EVPN.
	VRFs []state.VNI
}

// planner compares a snapshot with a State. It does no I/O.
//
// Its methods named add... plan what is missing, and mark each wanted object that they find in the
// snapshot. Those named remove... and release... then plan the removal of the objects that have no
// mark and are the agent's. So the additions of a kind of object must be planned before its removals.
type planner struct {
	*ownership
	want *state.State
	plan Plan

	// absentRules has the wanted rules that the kernel does not have in exactly that form.
	absentRules set[state.Rule]
	// refused has the wanted devices of VNIs that can be neither created nor adopted.
	refused set[state.Device]
	// recreated has the devices of VNIs that the plan deletes and makes anew.
	recreated set[state.Device]
}

func newPlanner(o *ownership, want *state.State) *planner {
	return &planner{
		ownership:   o,
		want:        want,
		absentRules: set[state.Rule]{},
		refused:     set[state.Device]{},
		recreated:   set[state.Device]{},
	}
}

// makePlan returns the writes that turn have into want, and which devices and tables it has found to
// be the agent's. It changes nothing in have but the marks on the wanted objects.
//
// It runs in every pass, before a new port can be announced. So its loops over all addresses, routes,
// neighbours and rules must stay cheap.
func makePlan(have *snapshot, want *state.State, earlier wantedEarlier) (Plan, *ownership) {
	have.addresses.clearMarks()
	have.routes.clearMarks()
	have.neighbours.clearMarks()
	have.rules.clearMarks()
	p := newPlanner(findOwnership(have, want, earlier), want)

	p.addLinks()
	p.addWiring()
	p.addAnnouncements()
	p.plan.Wire = p.assignVNIs(p.plan.Wire)
	p.plan.Announce = p.assignVNIs(p.plan.Announce)

	if want.Partial {
		p.removeDespitePartialState()
	} else {
		p.removeAnnouncements()
		p.removeWiring()
		p.releaseBridgeDevices()
	}

	if want.Claims.EVPN {
		p.removeConnectedRoutes()
		if !want.Partial {
			p.releaseEVPNDevices()
		}
		p.listVRFs()
	}
	return p.plan, p.ownership
}
