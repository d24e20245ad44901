package dataplane

import (
	"maps"
	"slices"

	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/state"
)

// This file takes away the old carrier of a prefix that gets a new one. Zebra learns
// of addresses and of routes by different ways, so between the two it must be awaited.

func carried(step kernel.Step) state.VPNPrefix {
	return state.VPNPrefix{VNI: step.VNI, Prefix: step.Prefix()}
}

func isAddress(step kernel.Step) bool {
	_, is := step.Object.(state.Address)
	return is
}

// vacateAddresses removes the addresses that routes are about to replace, since zebra
// 10.2 and later ignore a route to an address of the host. bgpd collects changes for
// 50 ms, so the peers see no withdrawal if the routes follow within that time.
func (p *pass) vacateAddresses(ready func(kernel.Step) bool) {
	var last state.VPNPrefix
	for _, step := range p.plan.Announce {
		prefix := carried(step)
		if old := p.plan.Replaced[prefix]; slices.ContainsFunc(old, isAddress) && !isAddress(step) && ready(step) {
			last, p.plan.Replaced[prefix] = prefix, slices.DeleteFunc(old, func(s kernel.Step) bool { return isAddress(s) && p.writeCarrier(s) == nil })
		}
	}
	if last.Prefix.IsValid() {
		p.writer.awaitZebra(p.ctx, p.want.FRR.Leak.VRF, last, false)
	}
}

// removeReplaced follows the new carriers. It spares the prefixes that did not get theirs.
func (p *pass) removeReplaced(spared map[state.VPNPrefix]bool) {
	for _, step := range slices.Backward(p.plan.Announce) {
		if prefix := carried(step); isAddress(step) && len(p.plan.Replaced[prefix]) > 0 && !spared[prefix] {
			p.writer.awaitZebra(p.ctx, p.want.FRR.Leak.VRF, prefix, true)
			break
		}
	}
	for _, prefix := range slices.SortedFunc(maps.Keys(p.plan.Replaced), state.VPNPrefix.Compare) {
		for _, step := range p.plan.Replaced[prefix] {
			if !spared[prefix] {
				_ = p.writeCarrier(step) // It is recorded as a fault.
			}
		}
	}
}
