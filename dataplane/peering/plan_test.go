package peering

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/dataplane/state"
)

// route reads a prefix and hops such as "fe80::1@eth0".
func route(text string) state.LearnedRoute {
	words := strings.Fields(text)
	r := state.LearnedRoute{To: netip.MustParsePrefix(words[0])}
	for _, word := range words[1:] {
		gateway, device, _ := strings.Cut(word, "@")
		r.Hops = append(r.Hops, state.Hop{Gateway: netip.MustParseAddr(gateway), Device: state.Device(device)})
	}
	return r
}

func TestPlan(t *testing.T) {
	present := route("0.0.0.0/0 192.0.2.1@eth0 fe80::1@eth1")
	host := &table{
		devices: map[state.Device]device{"eth0": {1, true}, "eth1": {2, true}, "cut": {3, false}},
		ours:    map[netip.Prefix]installed{present.To: {hops: present.Hops}},
		taken:   map[netip.Prefix]bool{netip.MustParsePrefix("203.0.113.0/24"): true},
		connected: []network{
			{netip.MustParsePrefix("192.0.2.0/24"), "eth0"},
			{netip.MustParsePrefix("192.0.2.128/25"), "eth1"},
		},
	}
	const same = "0.0.0.0/0 fe80::1@eth1 192.0.2.1 192.0.2.1@eth0"
	for name, tt := range map[string]struct{ want, plan []string }{
		"nothing wanted":      {nil, []string{"remove 0.0.0.0/0 []"}},
		"the same, reordered": {[]string{same}, nil},
		"the longest network": {[]string{"0.0.0.0/0 192.0.2.129"}, []string{"update 0.0.0.0/0 [192.0.2.129 dev eth1]"}},
		"no carrier":          {[]string{same + " fe80::1@cut fe80::1@gone"}, nil},
		"removals last":       {[]string{"0.0.0.0/0 fe80::1@cut", "::/0 fe80::1@eth0"}, []string{"add ::/0 [fe80::1 dev eth0]", "remove 0.0.0.0/0 []"}},
		"bad hops": {[]string{same + " 198.51.100.1 fe80::2", "::/0 192.0.2.1 ::"}, []string{
			"learned route 0.0.0.0/0: next hop 198.51.100.1 is not on a connected network",
			"learned route 0.0.0.0/0: next hop fe80::2 is link-local and has no device",
			"learned route ::/0: next hop 192.0.2.1 cannot be its gateway",
			"learned route ::/0: next hop :: cannot be its gateway",
		}},
		"another's route": {[]string{same, "203.0.113.0/24 192.0.2.1"}, []string{"learned route 203.0.113.0/24: another route to it has the metric 1790"}},
	} {
		var want []state.LearnedRoute
		for _, text := range tt.want {
			want = append(want, route(text))
		}
		p := host.plan(state.Peering{Routes: want})
		var got []string
		for _, s := range p.steps {
			got = append(got, fmt.Sprintf("%s %s %v", s.op, s.to, s.hops))
		}
		for _, f := range faultsOf(p.refusals) {
			got = append(got, f.Object+": "+f.Cause)
		}
		if diff := cmp.Diff(tt.plan, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestPlanFollowsTheSources(t *testing.T) {
	v4, v6 := route("0.0.0.0/0 fe80::1@eth0"), route("::/0 fe80::1@eth0")
	own4, own6 := netip.MustParseAddr("192.0.2.9"), netip.MustParseAddr("2001:db8::9")
	host := &table{
		devices: map[state.Device]device{"eth0": {1, true}},
		ours:    map[netip.Prefix]installed{v4.To: {v4.Hops, own4}, v6.To: {hops: v6.Hops}},
	}
	for want, sources := range map[string][]netip.Addr{
		"":                             {own4},
		"update ::/0 2001:db8::9;":     {own6, own4},
		"update 0.0.0.0/0 invalid IP;": nil,
	} {
		got := ""
		for _, s := range host.plan(state.Peering{Routes: []state.LearnedRoute{v4, v6}, Sources: sources}).steps {
			got += fmt.Sprintf("%s %s %s;", s.op, s.to, s.source)
		}
		if got != want {
			t.Errorf("with the sources %v: %q, want %q", sources, got, want)
		}
	}
}

// Planning only the routes that have changed must give the writes and the faults of
// planning all of them.
func TestPlanSinceEqualsPlan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	hops := []string{"", "", "192.0.2.1", "192.0.2.2", "192.0.2.1 192.0.2.2", "198.51.100.1", "fe80::1@cut"}
	host := &table{
		devices:   map[state.Device]device{"eth0": {1, true}, "cut": {2, false}},
		ours:      map[netip.Prefix]installed{},
		connected: []network{{netip.MustParsePrefix("192.0.2.0/24"), "eth0"}},
	}
	var last []state.LearnedRoute
	var refusals []refusal
	for round := range 500 {
		var want state.Peering
		for i := range 6 {
			if via := hops[random.IntN(len(hops))]; via != "" {
				want.Routes = append(want.Routes, route(fmt.Sprintf("198.18.%d.0/24 %s", i, via)))
			}
		}
		all, changed := host.plan(want), host.planSince(last, want)
		refusals = changed.updateRefusals(refusals)
		slices.SortStableFunc(refusals, func(a, b refusal) int { return a.to.Compare(b.to) })
		if !reflect.DeepEqual(changed.steps, all.steps) || !slices.Equal(refusals, all.refusals) {
			t.Fatalf("round %d: got %v with %v, want %v with %v", round, changed.steps, refusals, all.steps, all.refusals)
		}
		for _, s := range changed.steps {
			host.record(s)
		}
		last = want.Routes
	}
}
