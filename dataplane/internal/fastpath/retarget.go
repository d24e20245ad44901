package fastpath

import (
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/internal/fastpath/internal/host"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/loader"
)

// maxTouched is the most addresses that are planned alone.
const maxTouched = 64

// addresses is a set of /32 and /128 prefixes.
type addresses map[netip.Prefix]bool

// retarget reports whether it has brought the plan and the maps up to date.
func (f *FastPath) retarget() bool {
	if f.stale&(partPlan|partPlanSoon) != 0 { // The mirror is ahead of the plan in more.
		return false
	}
	targets, ok := planTouched(f.want, &f.mirror, &f.plan, f.touched, f.capacity)
	if !ok {
		return false
	}
	for prefix := range f.touched {
		var err error
		if target, wanted := targets[prefix]; wanted {
			f.plan.targets[prefix], err = target, f.programs.SetTarget(prefix.Addr(), target)
		} else {
			delete(f.plan.targets, prefix)
			err = f.programs.RemoveTarget(prefix.Addr())
		}
		if err != nil {
			return false
		}
	}
	f.forgetTouched()
	return true
}

func (f *FastPath) forgetTouched() {
	f.stale &^= partTouched | partTouchedSoon
	clear(f.touched)
}

// planTouched returns the targets that makePlan would give the touched addresses,
// of which an entry, a rule or a route has changed since the plan before. It
// fails if anything else of that plan may change too.
//
// The target of an address depends only on its own objects and on those of
// subnets, so the planner runs on an excerpt that has no others.
func planTouched(want state.FastPath, m *mirror, before *plan, touched addresses, capacity int) (map[netip.Prefix]loader.Target, bool) {
	if len(touched) > maxTouched || len(before.blockers)+len(m.ipsec) > 0 || len(before.targets)+len(touched) > capacity {
		return nil, false
	}
	matters := func(p netip.Prefix) bool { return !p.IsSingleIP() || touched[p] }
	part := *m
	want.Entries = those(want.Entries, func(e *state.FastEntry) bool { return matters(e.Prefix) })
	part.local = those(m.local, func(r *host.Route) bool { return matters(r.To) })
	part.main = those(m.main, func(r *host.Route) bool { return touched[r.To] || r.Type != unix.RTN_UNICAST })
	part.rules = thoseKeys(m.rules, func(r host.Rule) bool { return matters(r.To) })
	part.tables = thoseKeys(m.tables, func(r tableRoute) bool { return matters(r.to) })
	p := newPlanner(Options{}, want, &part, nil)
	p.planBridges()
	p.planTargets()

	for prefix := range touched {
		// A route of the main table counts only without a target.
		_, counted := before.routes[prefix]
		_, shadowed := p.targets[prefix]
		if counted || !shadowed && slices.ContainsFunc(part.main, func(r host.Route) bool { return r.To == prefix }) {
			return nil, false
		}
	}
	return p.targets, len(p.blockers) == 0
}

// keepsDevices reports whether entries of addresses can join or leave the others
// without a change to the devices in use.
func keepsDevices(entries, others []state.FastEntry) bool {
	return !slices.ContainsFunc(entries, func(e state.FastEntry) bool {
		return !e.Prefix.IsSingleIP() || e.VLAN != 0 && !slices.ContainsFunc(others, func(o state.FastEntry) bool {
			return o.Bridge == e.Bridge && o.Device == e.Device && o.VLAN == e.VLAN
		})
	})
}

func those[T any](items []T, keep func(*T) bool) (kept []T) {
	for i := range items {
		if keep(&items[i]) {
			kept = append(kept, items[i])
		}
	}
	return kept
}

func thoseKeys[K comparable](set map[K]struct{}, keep func(K) bool) map[K]struct{} {
	kept := map[K]struct{}{}
	for key := range set {
		if keep(key) {
			kept[key] = struct{}{}
		}
	}
	return kept
}
