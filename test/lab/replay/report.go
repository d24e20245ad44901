package replay

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

func (k *take) problem(format string, args ...any) {
	k.problems = append(k.problems, fmt.Sprintf(format, args...))
}

// distinctSightings are in a fixed order. Those of a repeated frame count once.
func (p *probe) distinctSightings() []sighting {
	sorted := slices.SortedFunc(slices.Values(p.sightings), func(a, b sighting) int {
		return cmp.Or(cmp.Compare(a.at.name, b.at.name), cmp.Compare(a.bytes, b.bytes))
	})
	if p.repeated {
		return slices.Compact(sorted)
	}
	return sorted
}

// compareFrames reports the first difference of each connection. Its later frames may
// differ only because the sequence numbers then do.
func (k *take) compareFrames() {
	reported := map[string]bool{}
	for i, p := range k.sent {
		reference := k.reference.sent[i]
		got, want := p.distinctSightings(), reference.distinctSightings()
		if slices.Equal(got, want) || reported[p.String()] || (string(p.bytes) != string(reference.bytes) && reported[p.conn.String()]) {
			continue
		}
		reported[p.String()], reported[p.conn.String()] = true, true
		k.problem("%v, frame %d: %s", p, i, describeDifference(p, reference))
	}
}

func describeDifference(p, reference *probe) string {
	got, want := p.distinctSightings(), reference.distinctSightings()
	if p.route() != reference.route() {
		return fmt.Sprintf("with the cache %s, without %s", p.route(), reference.route())
	}
	for _, g := range got {
		if slices.Contains(want, g) {
			continue
		}
		w := want[slices.IndexFunc(want, func(w sighting) bool { return w.at == g.at })]
		var places []int
		for i := range min(len(g.bytes), len(w.bytes)) {
			if g.bytes[i] != w.bytes[i] {
				places = append(places, i)
			}
		}
		return fmt.Sprintf("at %s it has %d bytes for %d, and differs at %v\n\twith the cache %.150x\n\twithout        %.150x",
			g.at.name, len(g.bytes), len(w.bytes), places[:min(len(places), 12)], g.bytes, w.bytes)
	}
	return fmt.Sprintf("%d sightings with the cache, and %d without", len(got), len(want))
}

func countersSince(before, after state.FlowCacheStatus) string {
	var moved []string
	for _, name := range slices.Sorted(maps.Keys(after.Packets)) {
		if n := after.Packets[name] - before.Packets[name]; n > 0 {
			moved = append(moved, fmt.Sprintf("%s +%d", name, n))
		}
	}
	return fmt.Sprintf("%s, learned +%d, revoked +%d, not repeatable +%d, no room +%d", strings.Join(moved, ", "),
		after.Learned-before.Learned, after.Revoked-before.Revoked, after.NotRepeatable-before.NotRepeatable, after.NoRoom-before.NoRoom)
}

// report fails the test if the take had problems. The first few have their details, and the
// first few takes have the nodes' state.
func (k *take) report() {
	const detailed, listed, diagnosed = 5, 40, 2
	if len(k.problems) == 0 {
		return
	}
	lines := slices.Clone(k.problems[:min(len(k.problems), listed)])
	for i := detailed; i < len(lines); i++ {
		if !strings.HasPrefix(lines[i], "conntrack") {
			lines[i], _, _ = strings.Cut(lines[i], "\n")
		}
	}
	k.t.Errorf("%s (with the cache: %t) has %d problems:\n%s", k.name, k.cached(), len(k.problems), strings.Join(lines, "\n"))
	k.diagnoses++
	for _, n := range k.nodes {
		k.t.Logf("the cache of %s: %+v", n.Name, k.cache(n))
		if k.diagnoses <= diagnosed {
			k.t.Logf("the busiest datapath flows of %s:\n%s", n.Name, busiestFlows(n))
		}
	}
}

var (
	flowPackets = regexp.MustCompile(`packets:(\d+)`)
	flowNoise   = regexp.MustCompile(`(eth\([^)]*\)|eth_type\([^)]*\)|frag=no|bytes:\d+|used:[^,]*),? ?`)
)

func busiestFlows(n *node) string {
	const shown = 20
	flows := strings.Split(n.Run("ovs-appctl", "dpctl/dump-flows", "--names"), "\n")
	slices.SortFunc(flows, func(a, b string) int {
		x, y := flowPackets.FindString(a), flowPackets.FindString(b)
		return cmp.Or(cmp.Compare(len(y), len(x)), cmp.Compare(y, x))
	})
	return flowNoise.ReplaceAllString(strings.Join(flows[:min(len(flows), shown)], "\n"), "")
}
