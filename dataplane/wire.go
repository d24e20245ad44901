package dataplane

import (
	"errors"
	"slices"

	"ovn-bgp-agent/dataplane/ovs"
	"ovn-bgp-agent/dataplane/state"
)

// This file holds the phases that build the classic path: devices, routes, rules and flows.

// createPorts plans all changes to Open vSwitch's bridges and ports. It carries out those for which
// Open vSwitch creates a device, because the kernel's objects may need that device.
func (p *pass) createPorts() {
	var err error
	p.ports, err = p.reader.planPorts(p.ctx, p.want)
	if err != nil {
		p.addFault(state.Fault{Object: "ports of Open vSwitch", Cause: "read: " + err.Error()})
	}
	if len(p.ports.Create) > 0 {
		p.writePorts(p.ports.Create)
		p.reader.Forget() // The kernel has new devices now.
	}
}

// writeLinks plans all changes to the kernel, and carries out those to devices. The kernel adds and
// flushes addresses and routes when a device changes, so the rest is then planned again.
func (p *pass) writeLinks() {
	p.plan, p.err = p.reader.Plan(p.want)
	if p.err != nil || len(p.plan.Links) == 0 {
		return
	}
	p.writer.pauseFRRPruning()
	p.writeWiring(p.plan.Links)
	p.plan, p.err = p.reader.Plan(p.want)
}

// attachPorts adds the devices that writeLinks has made to their Open vSwitch bridges.
func (p *pass) attachPorts() {
	p.writePorts(p.ports.Attach)
}

// wire writes the addresses, sysctls, routes, neighbours and rules that lead traffic to OVN.
func (p *pass) wire() {
	p.writeWiring(p.plan.Wire)
}

// syncFlows writes the flows of each provider bridge, with its barrier, its responder and its static MACs.
func (p *pass) syncFlows() {
	var bridges []state.Device
	for _, bridge := range p.want.Bridges {
		bridges = append(bridges, bridge.Name)

		want := flowsOf(p.want, bridge.Name, p.mayPrune())
		changes, err := p.writer.syncFlows(p.ctx, want)
		if errors.Is(err, ovs.ErrRateLimit) {
			// Only a rate limit is missing. One tenant's QoS policy must not hold back the others.
			p.addFault(state.Fault{Object: "meters of " + string(bridge.Name), Cause: err.Error(), Minor: true})
			err = nil
		}
		p.record("flows of "+string(bridge.Name), changes, err)
		p.wiring.flows[bridge.Name] = err
	}
	p.writer.watchOnly(bridges)
}

// flowsOf returns the part of a State that goes into the tables of one bridge. With prune, the
// agent's other flows on that bridge are to be removed.
func flowsOf(want *state.State, bridge state.Device, prune bool) ovs.Want {
	flows := slices.DeleteFunc(slices.Clone(want.Flows), func(f state.Flow) bool {
		return f.Bridge != bridge
	})
	staticMACs := slices.DeleteFunc(slices.Clone(want.OVS.StaticMACs), func(m state.StaticMAC) bool {
		return m.Bridge != bridge
	})
	var responder state.Responder
	for _, r := range want.Responders {
		if r.Bridge == bridge {
			responder = r
		}
	}
	return ovs.Want{
		Bridge:            bridge,
		Flows:             flows,
		StaticMACs:        staticMACs,
		Barrier:           barrierOf(want.Barrier, bridge),
		Responder:         responder,
		PatchPortsUnknown: want.Partial,
		Prune:             prune,
	}
}
