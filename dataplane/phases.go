package dataplane

import (
	"errors"
	"slices"

	"ovn-bgp-agent/dataplane/frr"
	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/ovs"
	"ovn-bgp-agent/dataplane/state"
)

// A phase is one step of a pass.
type phase func(*pass)

// applyPhases is the order of writes. A path is wired before its prefix is announced,
// and a prefix is withdrawn before its path is unwired.
var applyPhases = []phase{
	(*pass).withdrawMissed,
	(*pass).closeVRFs,
	(*pass).createPorts,
	(*pass).writeLinks,
	(*pass).withdraw,
	(*pass).attachPorts,
	(*pass).wire,
	(*pass).syncFlows,
	(*pass).announce,
	(*pass).syncFastPath,
	(*pass).syncFlowCache,
	(*pass).unwire,
	(*pass).release,
	(*pass).trimVRFFilter,
	(*pass).syncFRR,
	(*pass).checkForwarding,
}

func (p *pass) createPorts() {
	var err error
	if p.ports, err = p.reader.planPorts(p.ctx, p.want); err != nil {
		p.fail(state.Fault{Object: "ports of Open vSwitch", Cause: "read: " + err.Error()})
	}
	if p.writePorts(p.ports.Create); len(p.ports.Create) > 0 {
		p.reader.Forget()
	}
}

// writeLinks leaves a plan for all else, made afterwards: the kernel adds and
// flushes other objects as links change.
func (p *pass) writeLinks() {
	if p.plan, p.err = p.reader.Plan(p.want); p.err == nil && len(p.plan.Links) > 0 {
		p.writePath(p.plan.Links)
		p.plan, p.err = p.reader.Plan(p.want)
	}
}

func (p *pass) attachPorts() { p.writePorts(p.ports.Attach) }

func (p *pass) wire() { p.writePath(p.plan.Wire) }

func (p *pass) syncFlows() {
	var names []state.Device
	for _, b := range p.want.Bridges {
		names = append(names, b.Name)
		changes, err := p.writer.syncFlows(p.ctx, flowsOf(p.want, b.Name, p.mayPrune()))
		if errors.Is(err, ovs.ErrUnlimited) { // A tenant's QoS policy must not hold back others.
			p.fail(state.Fault{Object: "meters of " + string(b.Name), Cause: err.Error(), Minor: true})
			err = nil
		}
		p.record("flows of "+string(b.Name))(changes, err)
		p.paths.flows[b.Name] = err
	}
	p.writer.keepWatching(names)
}

func flowsOf(want *state.State, bridge state.Device, prune bool) ovs.Want {
	return ovs.Want{
		Bridge:     bridge,
		Flows:      slices.DeleteFunc(slices.Clone(want.Flows), func(f state.Flow) bool { return f.Bridge != bridge }),
		StaticMACs: slices.DeleteFunc(slices.Clone(want.OVS.Pins), func(m state.StaticMAC) bool { return m.Bridge != bridge }),
		Barrier:    barrierOf(want.Barrier, bridge),
		Guessing:   want.Partial,
		Prune:      prune,
	}
}

// syncFastPath mirrors the classic path, less what could not be wired.
func (p *pass) syncFastPath() {
	want := p.want.FastPath
	if len(p.result.Faults) > 0 {
		tables := map[state.Device]state.Table{}
		for _, b := range want.Bridges {
			tables[b.Name] = b.Table
		}
		want.Entries = slices.DeleteFunc(slices.Clone(want.Entries), func(e state.FastEntry) bool {
			return p.paths.broken(state.Route{Table: tables[e.Bridge], To: e.Prefix, Via: e.Via, Device: e.Device}) != nil
		})
	}
	if err := p.writer.syncFastPath(want, p.want.Partial); err != nil {
		p.fail(state.Fault{Object: "fast path", Cause: err.Error(), Minor: true})
	}
}

// unwire spares the way to each prefix that could not be withdrawn: whatever
// covers it, and the gateway of that.
func (p *pass) unwire() {
	needed := slices.Clone(p.stuck)
	for _, step := range p.plan.Unwire {
		if via := step.Gateway(); via.IsValid() && slices.ContainsFunc(p.stuck, step.Prefix().Overlaps) {
			needed = append(needed, state.HostPrefix(via))
		}
	}
	for _, step := range p.plan.Unwire {
		to := step.Prefix()
		if spared := len(needed) > 0 && (!to.IsValid() || slices.ContainsFunc(needed, to.Overlaps)); spared || p.write(step) != nil {
			p.leftovers = true
		}
	}
}

// release takes the agent's flows, ports and devices off what is no longer in
// use. The marks by which they are found go only after all else has.
func (p *pass) release() {
	if !p.mayPrune() {
		return
	}
	p.clearFlows()
	if !p.writePorts(p.ports.Remove) || p.leftovers {
		return
	}
	var veths []state.Device
	for _, step := range p.plan.Release {
		if l, ok := step.Object.(state.Link); ok && step.Op == state.Remove && l.Kind == state.KindVeth {
			veths = append(veths, l.Name, l.Peer)
		}
	}
	p.writer.stopAdverts(p.ctx, veths)
	p.writeEach(p.plan.Release)
}

// clearFlows cleans the former provider bridges, and all others that are claimed.
// One of those others may be closed to us for reasons of the operator's own.
func (p *pass) clearFlows() {
	var others []state.Device
	if p.want.Claims.OVS {
		others = slices.DeleteFunc(p.ports.Bridges, func(name state.Device) bool {
			return slices.Contains(p.plan.Former, name) || slices.ContainsFunc(p.want.Bridges, func(b state.Bridge) bool { return b.Name == name })
		})
	}
	for _, name := range slices.Concat(others, p.plan.Former) {
		changes, err := p.writer.clearFlows(p.ctx, name)
		if p.result.Changes = append(p.result.Changes, changes...); err != nil {
			former := slices.Contains(p.plan.Former, name)
			p.fail(state.Fault{Object: "flows of " + string(name), Cause: err.Error(), Minor: !former})
			p.leftovers = p.leftovers || former
		}
	}
}

func (p *pass) syncFRR() {
	p.record("FRR")(p.writer.syncFRR(p.ctx, frr.Want{
		Config: p.want.FRR, EVPN: frr.EVPNOf(p.want, p.plan.VRFs), Announced: p.announced, KeepClasses: p.want.Partial || p.postponed,
	}))
}

// writePath notes each write that fails, so that what depends on it is held back.
func (p *pass) writePath(steps []kernel.Step) {
	for _, step := range steps {
		p.paths.note(step, p.write(step))
	}
}
