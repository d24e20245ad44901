package kernel

import (
	"errors"

	"ovn-bgp-agent/dataplane/state"
)

// This file holds what only the subcommand "cleanup" asks for.

// PlanRollback plans to replace the rules that send all destinations to a bridge's table with one rule
// for each route in that table, as the Python agent and earlier releases write them. The caller must
// carry out add before remove, so that no packet is lost.
func (k *Kernel) PlanRollback() (add, remove []Step, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	err = k.refresh()
	if err != nil {
		return nil, nil, err
	}
	owned := findOwnership(k.have, &state.State{Claims: state.Claims{Underlay: true}}, k.earlier)

	for _, r := range k.have.routes.all() {
		bridgeRule := state.Rule{To: state.FamilyOf(r.To.Addr()).Default(), Table: r.Table}
		ownRule := state.Rule{To: r.To, Table: r.Table}
		needsRule := r.To.Bits() > 0 && k.have.hasBridgeRule(bridgeRule) && !k.have.rules.has(ownRule)
		if needsRule && owned.ownsBridgeRoute(r) {
			add = append(add, Step{Op: state.Add, Object: ownRule})
		}
	}
	for rule := range k.have.rules.all() {
		if rule.IsForBridge() && owned.ownsRule(rule) {
			remove = append(remove, removal(rule))
		}
	}
	for rule := range k.have.oldBridgeRules {
		if owned.ownsRule(rule) {
			remove = append(remove, removal(oldBridgeRule{rule}))
		}
	}
	return sortByText(add), sortByText(remove), nil
}

var (
	errNotMarked = errors.New("it stays, since this agent did not create it")
	errInUse     = errors.New("it stays, since something else uses it")
)

// PlanLinkRemoval returns the step that deletes a device which no pass ever deletes, such as bgp_nic.
// The step is refused unless the agent has created the device, and nothing uses it any more.
func (k *Kernel) PlanLinkRemoval(name state.Device) (step Step, exists bool, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	err = k.refresh()
	if err != nil {
		return Step{}, false, err
	}

	got, exists := k.have.links[name]
	step = removal(got.Link)
	if !got.hasAgentAlias {
		step.Refused = errNotMarked
	} else if k.have.isDeviceUsed(name) {
		step.Refused = errInUse
	}
	return step, exists, nil
}

// isDeviceUsed reports whether a device has an address, a route, a slave or a VLAN device.
func (s *snapshot) isDeviceUsed(device state.Device) bool {
	for a := range s.addresses.all() {
		if a.Device == device {
			return true
		}
	}
	for _, r := range s.routes.all() {
		if r.plain && r.Device == device {
			return true
		}
	}
	for _, l := range s.links {
		if l.Master == device || l.Parent == device {
			return true
		}
	}
	return false
}

// RemoveTableNames takes the agent's lines out of rt_tables.
func (k *Kernel) RemoveTableNames() ([]state.Change, error) {
	k.Forget()
	removed, err := k.files.removeMarked()
	var changes []state.Change
	for _, entry := range removed {
		changes = append(changes, state.Change{Op: state.Remove, Object: entry.String()})
	}
	return changes, err
}
