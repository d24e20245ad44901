package dataplane

import (
	"maps"
	"slices"

	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/state"
)

// When the class of a prefix changes, the prefix stays announced, but FRR needs another object for
// it in the kernel: an address if there is no class, and else a route with the class's metric.
// This file removes the old object in such a way that the peers see no withdrawal.
//
// Zebra learns of addresses and of routes separately, and so not always in the order of the writes.
// Between a write to an address and one to a route, the pass must therefore wait for zebra.

// removeAddressesBeforeRoutes removes the addresses that routes are about to replace. These must
// go first, because zebra 10.2 and later ignore a route to an address of the host. bgpd collects
// changes for 50 ms, so the peers see no withdrawal if the routes follow within that time.
func (p *pass) removeAddressesBeforeRoutes(ready map[state.VPNPrefix]bool, classes classSet) {
	var last state.VPNPrefix
	for _, step := range p.plan.Announce {
		prefix := prefixOf(step)
		old := p.plan.Replaced[prefix]
		routeReplacesAddress := !isAddress(step) && slices.ContainsFunc(old, isAddress)
		if routeReplacesAddress && ready[prefix] && isClassLoaded(step, classes) {
			p.plan.Replaced[prefix] = p.removeAddresses(old)
			last = prefix
		}
	}
	// Once zebra has noticed the last address, it has noticed the earlier ones too.
	if last.Prefix.IsValid() {
		p.writer.awaitZebra(p.ctx, p.want.FRR.Leak.VRF, last, false)
	}
}

// removeAddresses carries out those of the removals that concern addresses. It returns the
// removals that remain to be done.
func (p *pass) removeAddresses(removals []kernel.Step) (remaining []kernel.Step) {
	for _, step := range removals {
		if isAddress(step) {
			err := p.writeForFRR(step)[0]
			if err == nil {
				continue
			}
		}
		remaining = append(remaining, step)
	}
	return remaining
}

// removeReplaced removes the old objects, now that the new ones have been added. It keeps those of
// the prefixes in failed, which did not get their new object.
func (p *pass) removeReplaced(failed map[state.VPNPrefix]bool) {
	// Wait for the last address that replaces a route, and thereby for all of them.
	for _, step := range slices.Backward(p.plan.Announce) {
		prefix := prefixOf(step)
		if isAddress(step) && len(p.plan.Replaced[prefix]) > 0 && !failed[prefix] {
			p.writer.awaitZebra(p.ctx, p.want.FRR.Leak.VRF, prefix, true)
			break
		}
	}

	prefixes := slices.SortedFunc(maps.Keys(p.plan.Replaced), state.VPNPrefix.Compare)
	for _, prefix := range prefixes {
		if failed[prefix] {
			continue
		}
		for _, step := range p.plan.Replaced[prefix] {
			_ = p.writeForFRR(step) // A failure is in the result.
		}
	}
}

func isAddress(step kernel.Step) bool {
	_, is := step.Object.(state.Address)
	return is
}
