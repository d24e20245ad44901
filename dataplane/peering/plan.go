package peering

import (
	"errors"
	"fmt"
	"iter"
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

type plan struct {
	steps  []step
	faults []state.Fault
	// devices are those whose state decides what is installed.
	devices map[state.Device]bool
}

func describe(to netip.Prefix) string { return "learned route " + to.String() }

func (t *table) learned() []state.LearnedRoute {
	var routes []state.LearnedRoute
	for _, to := range slices.SortedFunc(maps.Keys(t.ours), netip.Prefix.Compare) {
		routes = append(routes, state.LearnedRoute{To: to, Hops: t.ours[to].hops})
	}
	return routes
}

func (t *table) plan(want state.Peering) plan {
	return t.planFor(want.Routes, want.Sources, maps.Keys(t.ours))
}

// planAmendment also has the faults of the routes that go.
func (t *table) planAmendment(gone, come []state.LearnedRoute, sources []netip.Addr) plan {
	var former []netip.Prefix
	for _, r := range slices.Concat(gone, come) {
		former = append(former, r.To)
	}
	p := t.planFor(come, sources, slices.Values(former))
	p.faults = append(p.faults, t.planFor(gone, sources, slices.Values(former)).faults...)
	return p
}

// planFor installs want, and removes those of the former prefixes that it lacks.
// Removals come last, so that a covering route is there before they go. What a
// peer got wrong is a minor fault, and costs only that hop.
func (t *table) planFor(want []state.LearnedRoute, sources []netip.Addr, former iter.Seq[netip.Prefix]) plan {
	p := plan{devices: map[state.Device]bool{}}
	kept := map[netip.Prefix]bool{}
	for _, r := range want {
		refuse := func(cause string) {
			p.faults = append(p.faults, state.Fault{Object: describe(r.To), Cause: cause, Minor: true})
		}
		if !r.To.IsValid() || r.To != r.To.Masked() || r.To.Addr().Is4In6() {
			refuse("it is not a prefix")
			continue
		}
		if t.taken[r.To] {
			refuse(fmt.Sprintf("another route to it has the metric %d", state.LearnedMetric))
			kept[r.To] = true
			continue
		}
		var hops []state.Hop
		for _, hop := range r.Hops {
			via, err := t.deviceOf(r.To, hop)
			if err != nil {
				refuse(fmt.Sprintf("next hop %s %v", hop, err))
				continue
			}
			// The kernel would go on sending into a link that has no carrier.
			if p.devices[via] = true; t.devices[via].carrier {
				hops = append(hops, state.Hop{Gateway: hop.Gateway, Device: via})
			}
		}
		if len(hops) == 0 {
			continue
		}
		slices.SortFunc(hops, state.Hop.Compare)
		next := installed{hops: slices.Compact(hops)}
		if i := slices.IndexFunc(sources, func(a netip.Addr) bool { return a.Is4() == r.To.Addr().Is4() }); i >= 0 {
			next.source = sources[i]
		}
		kept[r.To] = true
		if have, exists := t.ours[r.To]; !exists {
			p.steps = append(p.steps, step{state.Add, r.To, next})
		} else if !have.equal(next) {
			p.steps = append(p.steps, step{state.Update, r.To, next})
		}
	}
	var unwanted []netip.Prefix
	for to := range former {
		if !kept[to] && t.ours[to].hops != nil {
			unwanted = append(unwanted, to)
		}
	}
	slices.SortFunc(unwanted, netip.Prefix.Compare)
	for _, to := range slices.Compact(unwanted) {
		p.steps = append(p.steps, step{op: state.Remove, to: to})
	}
	return p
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
