package peering

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// This file compares the learned routes, which the embedded BGP speaker has received from its peers,
// with the copy of the kernel's main table (table.go). A hop is one next hop of a route.

// step is one write to the kernel. A removal has no hops.
type step struct {
	op state.Op
	to netip.Prefix
	installed
}

// plan holds the writes for the routes that were compared.
type plan struct {
	// prefixes has the prefix of each route that was compared.
	prefixes map[netip.Prefix]bool
	steps    []step
	refusals []refusal
	// devices has the devices of those routes' hops. A change to one of them may call for a new plan.
	devices map[state.Device]bool
}

// refusal says why a route, or one of its hops, is not installed.
type refusal struct {
	to    netip.Prefix
	cause string
}

// updateRefusals returns the refusals of p, and the earlier ones of the prefixes that p has not
// compared.
func (p *plan) updateRefusals(earlier []refusal) []refusal {
	kept := slices.DeleteFunc(earlier, func(r refusal) bool { return p.prefixes[r.to] })
	return append(kept, p.refusals...)
}

// faultsOf turns the refusals into faults. They are minor, because a bad route from a peer affects
// only that route.
func faultsOf(refusals []refusal) []state.Fault {
	var faults []state.Fault
	for _, r := range refusals {
		faults = append(faults, state.Fault{Object: describe(r.to), Cause: r.cause, Minor: true})
	}
	return faults
}

func describe(to netip.Prefix) string { return "learned route " + to.String() }

// plan compares every route, whether wanted or installed.
func (t *table) plan(want state.Peering) plan {
	// Pretend that the last list had each installed route without hops. No wanted route equals such a
	// one, so planSince skips none, and removes those that are not wanted.
	var unchecked []state.LearnedRoute
	for _, to := range slices.SortedFunc(maps.Keys(t.ours), netip.Prefix.Compare) {
		unchecked = append(unchecked, state.LearnedRoute{To: to})
	}
	return t.planSince(unchecked, want)
}

// planSince compares only the routes in which want differs from the last list. The removals come last,
// so that a new route which covers their prefixes is there before they go.
func (t *table) planSince(last []state.LearnedRoute, want state.Peering) plan {
	p := plan{prefixes: map[netip.Prefix]bool{}, devices: map[state.Device]bool{}}
	removed, added := difference(last, want.Routes)
	stays := map[netip.Prefix]bool{}
	for _, r := range added {
		p.prefixes[r.To] = true
		stays[r.To] = t.planRoute(&p, r, want.Sources)
	}
	for _, r := range removed {
		p.prefixes[r.To] = true
		if _, exists := t.ours[r.To]; exists && !stays[r.To] {
			p.steps = append(p.steps, step{op: state.Remove, to: r.To})
		}
	}
	return p
}

// difference compares two lists that are sorted by prefix. A route whose hops have changed is in both
// results. If a list is not sorted, an unchanged route may be in both too, which does no harm.
func difference(last, next []state.LearnedRoute) (removed, added []state.LearnedRoute) {
	for len(last) > 0 && len(next) > 0 {
		switch {
		case last[0].Equal(next[0]):
			last = last[1:]
			next = next[1:]
		case last[0].To.Compare(next[0].To) <= 0:
			removed = append(removed, last[0])
			last = last[1:]
		default:
			added = append(added, next[0])
			next = next[1:]
		}
	}
	return append(removed, last...), append(added, next...)
}

// planRoute adds the write for a wanted route to p, if it needs one. It returns false if the route
// cannot be used, in which case an installed route to that prefix has to go.
func (t *table) planRoute(p *plan, r state.LearnedRoute, sources []netip.Addr) bool {
	if !r.To.IsValid() || r.To != r.To.Masked() || r.To.Addr().Is4In6() {
		p.refusals = append(p.refusals, refusal{r.To, "it is not a prefix"})
		return false
	}
	if t.taken[r.To] {
		cause := fmt.Sprintf("another route to it has the metric %d", state.LearnedMetric)
		p.refusals = append(p.refusals, refusal{r.To, cause})
		return true
	}

	next := installed{hops: t.usableHops(p, r)}
	if len(next.hops) == 0 {
		return false
	}
	for _, source := range sources {
		if source.Is4() == r.To.Addr().Is4() {
			next.source = source
		}
	}

	have, exists := t.ours[r.To]
	switch {
	case !exists:
		p.steps = append(p.steps, step{state.Add, r.To, next})
	case !have.equal(next):
		p.steps = append(p.steps, step{state.Update, r.To, next})
	}
	return true
}

// usableHops returns the hops of r that can carry packets, sorted and each with its device.
func (t *table) usableHops(p *plan, r state.LearnedRoute) []state.Hop {
	var hops []state.Hop
	for _, hop := range r.Hops {
		via, err := t.deviceOf(r.To, hop)
		if err != nil {
			p.refusals = append(p.refusals, refusal{r.To, fmt.Sprintf("next hop %s %v", hop, err)})
			continue
		}
		p.devices[via] = true
		// The kernel would go on sending into a link that has no carrier.
		if t.devices[via].carrier {
			hops = append(hops, state.Hop{Gateway: hop.Gateway, Device: via})
		}
	}
	slices.SortFunc(hops, state.Hop.Compare)
	return slices.Compact(hops)
}

// deviceOf returns the device through which a hop is reached. Its errors continue the words "next hop
// X".
func (t *table) deviceOf(to netip.Prefix, hop state.Hop) (state.Device, error) {
	gateway := hop.Gateway
	switch {
	case !canBeGateway(gateway, to):
		return "", errors.New("cannot be its gateway")
	case hop.Device != "":
		return hop.Device, nil
	case gateway.Is6() && gateway.IsLinkLocalUnicast():
		return "", errors.New("is link-local and has no device")
	}

	// The gateway is on the device of the most specific network that contains it.
	var best network
	for _, n := range t.connected {
		if n.prefix.Contains(gateway) && n.prefix.Bits() > best.prefix.Bits() {
			best = n
		}
	}
	if best.device == "" {
		return "", errors.New("is not on a connected network")
	}
	return best.device, nil
}

// canBeGateway reports whether the kernel can use an address as the gateway to a prefix. An IPv4
// route may have an IPv6 gateway, but not the other way round.
func canBeGateway(gateway netip.Addr, to netip.Prefix) bool {
	isUnicast := gateway.IsGlobalUnicast() || gateway.IsLinkLocalUnicast()
	isPlain := gateway.Zone() == "" && !gateway.Is4In6()
	suitsFamily := !gateway.Is4() || to.Addr().Is4()
	return isUnicast && isPlain && suitsFamily
}
