//go:build lab

package fastpath

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"ovn-bgp-agent/dataplane/state"
)

// waitWholePlan waits until the plan and the maps are what a new agent's would be.
func (r *rig) waitWholePlan(after string, addrs []netip.Addr) {
	r.t.Helper()
	r.Eventually("the plan of a new agent, after "+after, func() (err error) {
		r.node.Do(func() {
			var m snapshot
			m.read(allParts, Options{}, r.want.Bridges)
			f := r.fast
			f.mu.Lock()
			defer f.mu.Unlock()
			want := makePlan(Options{}, r.want, &m, plan{devices: f.plan.devices}, mapCapacity)
			if !maps.Equal(want.targets, f.plan.targets) || !maps.Equal(want.routes, f.plan.routes) ||
				!maps.Equal(want.devices, f.plan.devices) || !slices.Equal(want.blockers, f.plan.blockers) {
				err = fmt.Errorf("the plan is\n%v\nand not\n%v", f.plan, want)
			}
			for _, addr := range addrs {
				prefix, got, failed := f.programs.Target(addr)
				target, wanted := want.targets[state.HostPrefix(addr)]
				if failed != nil || prefix.IsSingleIP() != wanted || wanted && got != target {
					err = errors.Join(err, failed, fmt.Errorf("the maps have %v %+v for %v, and not %+v", prefix, got, addr, target))
				}
			}
		})
		return err
	})
}

// toggleEntry adds an entry without its rule and route, or takes it back.
func (r *rig) toggleEntry(e state.FastEntry) {
	r.t.Helper()
	if at := slices.IndexFunc(r.want.Entries, func(o state.FastEntry) bool { return o.Prefix == e.Prefix }); at >= 0 {
		r.want.Entries = slices.Delete(r.want.Entries, at, at+1)
	} else {
		r.want.Entries = append(r.want.Entries, e)
	}
	r.sync()
}

func TestPlanFollowsSingleAddresses(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.node.Sysctl("net.ipv4.conf.all.rp_filter", "2") // So that the main table counts.
	r.start(Options{})
	// The last two are inside a subnet of br-ex.
	addrs := slices.Concat(pair{netip.MustParseAddr("192.0.2.77"), netip.MustParseAddr("2001:db8:1::77")}.both(), tenantVM.both())
	objects := []string{
		"rule %s to %s lookup 10 priority 32000", "rule %s to %s lookup 20 priority 32000",
		"route %s %s dev br-ex table 10", "route %s %s dev br-two table 20", "route %s %s dev up0 table 10",
		"route %s %s dev lo", "route %s %s dev up1 metric 7 mtu 1400", "route %s blackhole %s metric 3",
		"route %s local %s dev lo table main metric 9", "address %s %s dev lo", "address %s %s dev up1",
	}
	random := rand.New(rand.NewPCG(1, 1))
	var present []string
	for range 200 {
		addr := addrs[random.IntN(len(addrs))]
		family := fmt.Sprint("ip -", int(state.FamilyOf(addr)), " ")
		var step string
		switch choice := random.IntN(6); {
		case choice < 2:
			e := entry(addr, []wire{brEx, brTwo}[choice], brEx.peer)
			r.toggleEntry(e)
			step = fmt.Sprint("a change of ", e)
		case choice < 4 && len(present) > 0:
			at := random.IntN(len(present))
			step, present = present[at], slices.Delete(present, at, at+1)
			_, _ = r.node.Try("sh", "-c", step) // It may never have come.
		default:
			object, prefix := family+objects[random.IntN(len(objects))], state.HostPrefix(addr)
			step, present = fmt.Sprintf(object, "add", prefix), append(present, fmt.Sprintf(object, "del", prefix))
			_, _ = r.node.Try("sh", "-c", step) // Its place may be taken.
		}
		r.waitWholePlan(step, addrs)
	}
}

func TestPlanFollowsTheRoutesOfTheFabric(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.node.Sysctl("net.ipv4.conf.all.rp_filter", "1")
	r.start(Options{})
	families := []struct{ prefixes, ways []string }{{
		[]string{"10.0.0.0/8", "10.1.0.0/16", "10.1.1.0/24", "10.1.1.1/32"},
		[]string{"via 203.0.113.2", "via 203.0.113.6", "nexthop via 203.0.113.2 nexthop via 203.0.113.6", "via 203.0.113.2 mtu 1400", "dev up1"},
	}, {
		[]string{"fd00::/8", "fd00:1::/32", "fd00:1:1::/48"},
		[]string{"via 2001:db8:f0::2", "nexthop via 2001:db8:f0::2 nexthop via 2001:db8:f1::2", "via 2001:db8:f0::2 mtu 1400"},
	}}
	random := rand.New(rand.NewPCG(2, 2))
	for range 250 {
		f := families[random.IntN(3)/2]
		route := fmt.Sprint(f.prefixes[random.IntN(len(f.prefixes))], " metric ", 5+random.IntN(4)/3)
		step := "ip route del " + route
		if verb := random.IntN(4); verb < 2 {
			step = fmt.Sprintf("ip route %s %s %s", []string{"add", "replace"}[verb], route, f.ways[random.IntN(len(f.ways))])
		}
		if _, err := r.node.Try("sh", "-c", step); err == nil { // Its place may be taken, or empty.
			r.waitWholePlan(step, nil)
		}
	}
}
