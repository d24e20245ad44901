package peering

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"ovn-bgp-agent/dataplane/state"
)

// table is what matters here of the main table and its devices.
type table struct {
	devices map[state.Device]device
	names   map[int]state.Device
	// mu is held to change ours, and by the watcher to read it.
	mu sync.Mutex
	// ours holds the learned routes, each with its hops in order.
	ours map[netip.Prefix]installed
	// taken holds the prefixes for which someone else uses our metric.
	taken     map[netip.Prefix]bool
	connected []network
}

// installed is a learned route as the kernel has it. Its source may be unset.
type installed struct {
	hops   []state.Hop
	source netip.Addr
}

func (r installed) equal(o installed) bool {
	return r.source == o.source && slices.Equal(r.hops, o.hops)
}

type device struct {
	index   int
	carrier bool
}

type network struct {
	prefix netip.Prefix
	device state.Device
}

// step is one write. A removal has no hops.
type step struct {
	op state.Op
	to netip.Prefix
	installed
}

// plan holds the writes for the routes that have changed.
type plan struct {
	// prefixes are those that were looked at.
	prefixes map[netip.Prefix]bool
	steps    []step
	refusals []refusal
	// devices are those whose state decides what is installed.
	devices map[state.Device]bool
}

// refusal says why a route, or one of its hops, is not installed.
type refusal struct {
	to    netip.Prefix
	cause string
}

// updateRefusals replaces the earlier refusals of the prefixes that p has looked at.
func (p *plan) updateRefusals(earlier []refusal) []refusal {
	standing := slices.DeleteFunc(earlier, func(r refusal) bool { return p.prefixes[r.to] })
	return append(standing, p.refusals...)
}

// faultsOf makes each refusal a minor fault: what a peer got wrong costs only that route.
func faultsOf(refusals []refusal) []state.Fault {
	var faults []state.Fault
	for _, r := range refusals {
		faults = append(faults, state.Fault{Object: describe(r.to), Cause: r.cause, Minor: true})
	}
	return faults
}

func describe(to netip.Prefix) string { return "learned route " + to.String() }

func (t *table) learned() []state.LearnedRoute {
	var routes []state.LearnedRoute
	for _, to := range slices.SortedFunc(maps.Keys(t.ours), netip.Prefix.Compare) {
		routes = append(routes, state.LearnedRoute{To: to, Hops: t.ours[to].hops})
	}
	return routes
}

// plan looks at every route, wanted or installed.
func (t *table) plan(want state.Peering) plan {
	// A route without hops equals no wanted one, so planSince skips nothing.
	var unchecked []state.LearnedRoute
	for _, to := range slices.SortedFunc(maps.Keys(t.ours), netip.Prefix.Compare) {
		unchecked = append(unchecked, state.LearnedRoute{To: to})
	}
	return t.planSince(unchecked, want)
}

// planSince looks at the routes in which want differs from the last list. Removals
// come last, so that a covering route is there before they go.
func (t *table) planSince(last []state.LearnedRoute, want state.Peering) plan {
	p := plan{prefixes: map[netip.Prefix]bool{}, devices: map[state.Device]bool{}}
	gone, come := difference(last, want.Routes)
	stays := map[netip.Prefix]bool{}
	for _, r := range come {
		p.prefixes[r.To] = true
		stays[r.To] = t.planRoute(&p, r, want.Sources)
	}
	for _, r := range gone {
		p.prefixes[r.To] = true
		if _, exists := t.ours[r.To]; exists && !stays[r.To] {
			p.steps = append(p.steps, step{op: state.Remove, to: r.To})
		}
	}
	return p
}

// difference walks two lists that are sorted by prefix. A route whose hops have changed
// is in both results. So may an unchanged one be if a list is not sorted, which does no harm.
func difference(last, next []state.LearnedRoute) (gone, come []state.LearnedRoute) {
	for len(last) > 0 && len(next) > 0 {
		switch {
		case last[0].Equal(next[0]):
			last = last[1:]
			next = next[1:]
		case last[0].To.Compare(next[0].To) <= 0:
			gone = append(gone, last[0])
			last = last[1:]
		default:
			come = append(come, next[0])
			next = next[1:]
		}
	}
	return append(gone, last...), append(come, next...)
}

// planRoute adds the write for a wanted route to p, if it needs one. It reports
// false if the route cannot be used, so that an installed one has to go.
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

func (t *table) deviceOf(to netip.Prefix, hop state.Hop) (state.Device, error) {
	gateway := hop.Gateway
	switch {
	case !gateway.IsGlobalUnicast() && !gateway.IsLinkLocalUnicast(), gateway.Zone() != "", gateway.Is4In6(), gateway.Is4() && !to.Addr().Is4():
		return "", errors.New("cannot be its gateway")
	case hop.Device != "":
		return hop.Device, nil
	case gateway.Is6() && gateway.IsLinkLocalUnicast():
		return "", errors.New("is link-local and has no device")
	}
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
