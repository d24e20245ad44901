package ovs

import (
	"context"
	"errors"
	"slices"

	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"

	"ovn-bgp-agent/dataplane/state"
)

var errForeignPort = errors.New("the name is taken by a port that is not the agent's")

// Step adds, changes or removes one bridge or port, in one transaction on the switch's database.
type Step struct {
	state.Change
	// Device is the bridge or the port.
	Device state.Device
	// Refused is set if the step is needed, but would harm a port that is not the agent's.
	Refused error

	transaction transaction
}

// Write carries a step out, and returns once ovs-vswitchd has acted on it.
func (s *Switch) Write(ctx context.Context, step Step) error {
	if step.Refused != nil {
		return step.Refused
	}
	s.ForgetLayout() // A write that fails may still have changed the database.
	return step.transaction.commit(ctx, *s.database.Load())
}

// PortPlan holds the steps that make a Layout equal to a state.OVS.
type PortPlan struct {
	// Create holds the steps for which OVS creates a kernel device: bridges and internal ports.
	Create []Step
	// Attach holds the steps for ports whose devices the agent must create first.
	Attach []Step
	// Remove holds the steps for the agent's ports that are no longer wanted.
	Remove []Step
	// Bridges lists the existing bridges that have a name which the agent could have used.
	Bridges []state.Device
}

// Plan compares the layout with want, without any I/O. Unless prune is set, it removes nothing.
// The caller owns the result.
func (l *Layout) Plan(want state.OVS, prune bool) PortPlan {
	plan := PortPlan{Bridges: l.Bridges()}
	for _, name := range want.CreateBridges {
		if !slices.Contains(l.bridges, name) {
			plan.Create = append(plan.Create, bridgeStep(name))
		}
	}

	wanted := make(map[state.Device]bool, len(want.Ports))
	for _, p := range want.Ports {
		wanted[p.Name] = true
		step, needed := l.planPort(p)
		if !needed {
			continue
		}
		if p.Internal {
			plan.Create = append(plan.Create, step)
		} else {
			plan.Attach = append(plan.Attach, step)
		}
	}

	for _, p := range l.ownPorts {
		if prune && !wanted[p.Name] {
			plan.Remove = append(plan.Remove, portStep(state.Remove, p.Port, removePort(p)))
		}
	}
	return plan
}

// planPort returns the step that gives the switch a wanted port, if one is needed.
func (l *Layout) planPort(want state.Port) (_ Step, needed bool) {
	have, exists := l.ports[want.Name]
	if !exists {
		return portStep(state.Add, want, addPort(want)), true
	}

	canStay := have.Bridge == want.Bridge && have.Internal == want.Internal && !have.special
	sameShape := canStay && have.Tag == want.Tag
	sameMTU := want.MTU == 0 || have.MTU == want.MTU
	switch {
	case sameShape && sameMTU && have.marked:
		return Step{}, false
	case !sameShape && !have.ours():
		step := portStep(state.Add, want, transaction{})
		step.Refused = errForeignPort
		return step, true
	case canStay: // This also adopts a port of the wanted shape that has no mark.
		return portStep(state.Update, want, updatePort(want)), true
	}

	replace := addPort(want)
	replace.ops = slices.Concat(removePort(have).ops, replace.ops)
	return portStep(state.Update, want, replace), true
}

func portStep(op state.Op, p state.Port, t transaction) Step {
	return Step{
		Change:      state.Change{Op: op, Object: p.String()},
		Device:      p.Name,
		transaction: t,
	}
}

func bridgeStep(name state.Device) Step {
	return Step{
		Change:      state.Change{Op: state.Add, Object: "bridge " + string(name)},
		Device:      name,
		transaction: addBridge(name),
	}
}

// addBridge is "ovs-vsctl --may-exist add-br". A bridge has an internal port of its own name.
func addBridge(name state.Device) transaction {
	newInterface, interfaceID := insert("Interface", wire.Row{"name": string(name), "type": "internal"})
	newPort, portID := insert("Port", wire.Row{"name": string(name), "interfaces": interfaceID})
	newBridge, bridgeID := insert("Bridge", wire.Row{"name": string(name), "ports": portID})
	return transaction{
		newInterface: name,
		ops: []wire.Operation{
			requireNoRow("Bridge", name),
			newInterface,
			newPort,
			newBridge,
			mutate(rootTable, anyRow(), "bridges", wire.MutateOperationInsert, bridgeID),
		},
	}
}

// addPort is "ovs-vsctl add-port", with the agent's mark. The schema's indexes refuse a name that is taken.
func addPort(p state.Port) transaction {
	iface := wire.Row{"name": string(p.Name)}
	if p.Internal {
		iface["type"] = "internal"
	}
	if p.MTU != 0 {
		iface["mtu_request"] = p.MTU
	}
	newInterface, interfaceID := insert("Interface", iface)
	newPort, portID := insert("Port", wire.Row{
		"name":         string(p.Name),
		"interfaces":   interfaceID,
		"tag":          tagOf(p),
		"external_ids": mark(),
	})
	return transaction{
		newInterface: p.Name,
		ops: []wire.Operation{
			requireRow("Bridge", p.Bridge),
			newInterface,
			newPort,
			mutate("Bridge", named(p.Bridge), "ports", wire.MutateOperationInsert, portID),
		},
	}
}

// updatePort sets the tag, the mark and the MTU of an existing port. Other keys of external_ids stay.
func updatePort(p state.Port) transaction {
	ops := []wire.Operation{
		requireRow("Port", p.Name),
		update("Port", named(p.Name), wire.Row{"tag": tagOf(p)}),
		// Inserting into a map does not overwrite a key, so the key is deleted first.
		mutate("Port", named(p.Name), "external_ids", wire.MutateOperationDelete, markKey),
		mutate("Port", named(p.Name), "external_ids", wire.MutateOperationInsert, mark()),
	}
	if p.MTU != 0 {
		ops = append(ops, update("Interface", named(p.Name), wire.Row{"mtu_request": p.MTU}))
	}
	return transaction{ops: ops}
}

// removePort is "ovs-vsctl --if-exists del-port". It takes the port off its bridge, and the
// server then deletes the rows of the port and its interfaces.
func removePort(p port) transaction {
	id := wire.UUID{GoUUID: p.uuid}
	hasPort := wire.NewCondition("ports", wire.ConditionIncludes, id)
	detach := mutate("Bridge", hasPort, "ports", wire.MutateOperationDelete, id)
	return transaction{ops: []wire.Operation{detach}}
}

// tagOf returns the value of the column tag, which is an empty set for a trunk port.
func tagOf(p state.Port) any {
	if p.Tag == 0 {
		return wire.OvsSet{}
	}
	return int(p.Tag)
}

func mark() wire.OvsMap { return wire.OvsMap{GoMap: map[any]any{markKey: markValue}} }
