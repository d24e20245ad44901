package dataplane

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/state"
)

// This file holds the phases that remove the parts of the classic path that are no longer wanted.

// unwire removes the rules, neighbours and routes that the State does not list. It keeps those that
// traffic still needs, because the withdrawal of a prefix has failed.
func (p *pass) unwire() {
	needed := p.stillNeeded()
	var steps []kernel.Step
	for _, step := range p.plan.Unwire {
		if !mayServe(step, needed) {
			steps = append(steps, step)
		}
	}
	allRemoved := p.writeAll(steps)
	if !allRemoved || len(steps) < len(p.plan.Unwire) {
		p.unwiringIncomplete = true
	}
}

// stillNeeded returns the destinations that must stay wired although the State does not list them:
// the prefixes that could not be withdrawn, and the gateways of the routes that lead to those.
func (p *pass) stillNeeded() []netip.Prefix {
	needed := slices.Clone(p.notWithdrawn)
	for _, step := range p.plan.Unwire {
		gateway := step.Gateway()
		if gateway.IsValid() && slices.ContainsFunc(p.notWithdrawn, step.Prefix().Overlaps) {
			needed = append(needed, state.HostPrefix(gateway))
		}
	}
	return needed
}

// mayServe reports whether traffic to any of the destinations may depend on the object of a step.
// An object without a prefix of its own may serve any destination.
func mayServe(step kernel.Step, destinations []netip.Prefix) bool {
	if len(destinations) == 0 {
		return false
	}
	prefix := step.Prefix()
	return !prefix.IsValid() || slices.ContainsFunc(destinations, prefix.Overlaps)
}

// release gives up the bridges and devices that are no longer in use: first the flows, then the
// ports, and last the devices and their marks. A later pass finds the agent's objects by those
// marks, so they go only when everything else has gone.
func (p *pass) release() {
	if !p.mayPrune() {
		return
	}
	p.clearFlows()
	portsRemoved := p.writePorts(p.ports.Remove)
	if !portsRemoved || p.unwiringIncomplete {
		return
	}
	p.writer.stopAdverts(p.ctx, vethsRemovedBy(p.plan.Release))
	p.writeAll(p.plan.Release)
}

// vethsRemovedBy returns both ends of each veth that the steps delete.
func vethsRemovedBy(steps []kernel.Step) []state.Device {
	var ends []state.Device
	for _, step := range steps {
		link, isLink := step.Object.(state.Link)
		if isLink && step.Op == state.Remove && link.Kind == state.KindVeth {
			ends = append(ends, link.Name, link.Peer)
		}
	}
	return ends
}

// clearFlows removes the agent's flows from the former provider bridges. If the State claims all
// of Open vSwitch, it removes them from every other bridge that the State does not list, too.
func (p *pass) clearFlows() {
	for _, bridge := range p.otherClaimedBridges() {
		changes, err := p.writer.clearFlows(p.ctx, bridge)
		p.addChanges(changes...)
		if err != nil {
			// The fault is minor, because the operator may have closed a bridge of their own to the agent.
			p.addFault(state.Fault{Object: "flows of " + string(bridge), Cause: err.Error(), Minor: true})
		}
	}
	for _, bridge := range p.plan.FormerBridges {
		changes, err := p.writer.clearFlows(p.ctx, bridge)
		p.record("flows of "+string(bridge), changes, err)
		if err != nil {
			p.unwiringIncomplete = true
		}
	}
}

// otherClaimedBridges returns the claimed bridges that are neither present nor former provider bridges.
func (p *pass) otherClaimedBridges() []state.Device {
	if !p.want.Claims.OVS {
		return nil
	}
	var others []state.Device
	for _, name := range p.ports.Bridges {
		isWanted := slices.ContainsFunc(p.want.Bridges, func(b state.Bridge) bool { return b.Name == name })
		isFormer := slices.Contains(p.plan.FormerBridges, name)
		if !isWanted && !isFormer {
			others = append(others, name)
		}
	}
	return others
}
