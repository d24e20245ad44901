package dataplane

import (
	"context"
	"fmt"
	"slices"

	"ovn-bgp-agent/dataplane/internal/ovs"
	"ovn-bgp-agent/dataplane/state"
)

// readPorts asks the switch's database only for a State that has to do with it.
// The layout is otherwise nil.
func readPorts(ctx context.Context, want *state.State) (*ovs.Layout, ovs.PortPlan, error) {
	if !want.Claims.OVS && len(want.OVS.Create)+len(want.OVS.Ports) == 0 {
		return nil, ovs.PortPlan{}, nil
	}
	layout, err := ovs.ReadLayout(ctx)
	if err != nil {
		return nil, ovs.PortPlan{}, err
	}
	return layout, layout.Plan(want.OVS, want.Claims.OVS && !want.Partial), nil
}

func bridgeWant(want *state.State, name state.Device) ovs.Want {
	return ovs.Want{
		Bridge: name,
		Flows:  slices.DeleteFunc(slices.Clone(want.Flows), func(f state.Flow) bool { return f.Bridge != name }),
		Pins:   slices.DeleteFunc(slices.Clone(want.OVS.Pins), func(p state.Pin) bool { return p.Bridge != name }),
		Prune:  !want.Partial,
	}
}

// bridgesToClear adds to the former provider bridges all others that are claimed.
func bridgesToClear(want *state.State, layout *ovs.Layout, former []state.Device) []state.Device {
	if layout == nil || !want.Claims.OVS || want.Partial {
		return former
	}
	return append(slices.DeleteFunc(layout.Bridges(), func(name state.Device) bool {
		return slices.Contains(former, name) || slices.ContainsFunc(want.Bridges, func(b state.Bridge) bool { return b.Name == name })
	}), former...)
}

func (p *pass) planPorts(ctx context.Context) ovs.PortPlan {
	layout, plan, err := readPorts(ctx, p.want)
	if p.layout = layout; err != nil {
		p.fail(state.Fault{Object: "ports of Open vSwitch", Cause: "read: " + err.Error()})
	}
	return plan
}

// writePorts reports whether every step went through.
func (p *pass) writePorts(ctx context.Context, steps []ovs.Step) bool {
	all := true
	for _, step := range steps {
		if err := step.Write(ctx); err != nil {
			p.fail(state.Fault{Object: step.Object, Cause: fmt.Sprintf("%s: %v", step.Op, err)})
			p.paths.devices[step.Device], all = fmt.Errorf("%s: %w", step.Object, err), false
			continue
		}
		p.result.Changes = append(p.result.Changes, step.Change)
	}
	return all
}

func (p *pass) syncFlows(ctx context.Context) {
	var names []state.Device
	for _, b := range p.want.Bridges {
		names = append(names, b.Name)
		changes, err := p.ovs.Sync(ctx, bridgeWant(p.want, b.Name))
		p.result.Changes = append(p.result.Changes, changes...)
		if err != nil {
			p.fail(state.Fault{Object: "flows of " + string(b.Name), Cause: err.Error()})
			p.paths.flows[b.Name] = err
		}
	}
	p.ovs.Keep(names)
}

// clearFlows reports whether the former bridges are free of our flows. Another
// bridge may be closed to us for reasons of the operator's own.
func (p *pass) clearFlows(ctx context.Context, former []state.Device) bool {
	cleared := true
	for _, name := range bridgesToClear(p.want, p.layout, former) {
		changes, err := p.ovs.Clear(ctx, name)
		p.result.Changes = append(p.result.Changes, changes...)
		if err != nil {
			wired := slices.Contains(former, name)
			p.fail(state.Fault{Object: "flows of " + string(name), Cause: err.Error(), Minor: !wired})
			cleared = cleared && !wired
		}
	}
	return cleared
}
