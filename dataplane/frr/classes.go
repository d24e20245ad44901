package frr

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// This file gives announcements their attributes. One that has any is carried by a
// kernel route with the metric of its class, and a route map on "redistribute kernel"
// has an entry for each class. So the map is loaded ahead, and announcing needs no change to FRR.

const (
	routeMap = "ovn-bgp-agent"
	// lastEntry decides on the routes that have no class.
	lastEntry = 65535

	redistributeConnected = "redistribute connected"
	redistributeKernel    = "redistribute kernel"
	redistributeClasses   = redistributeKernel + " route-map " + routeMap
)

// wellKnown has the names under which FRR shows these communities.
var wellKnown = map[uint32]string{
	0xffff0000: "graceful-shutdown", 0xffff0001: "accept-own", 0xffff0002: "route-filter-translated-v4", 0xffff0003: "route-filter-v4",
	0xffff0004: "route-filter-translated-v6", 0xffff0005: "route-filter-v6", 0xffff0006: "llgr-stale", 0xffff0007: "no-llgr",
	0xffff0008: "accept-own-nexthop", 0xffff029a: "blackhole",
	0xffffff01: "no-export", 0xffffff02: "no-advertise", 0xffffff03: "local-AS", 0xffffff04: "no-peer",
}

func entryNode(action string, number int) string {
	return fmt.Sprintf("route-map %s %s %d", routeMap, action, number)
}

// entryOf returns a class's lines as FRR shows them.
func entryOf(c state.Class) []line {
	node, a := entryNode("permit", int(c.ID)), state.Attributes{}.With(c.Attributes)
	lines := []line{{node, "", fmt.Sprint("match metric ", c.ID.Metric())}, {node, "", fmt.Sprint("set metric ", a.MED)}}
	var plain, large []string
	for _, n := range a.Communities {
		plain = append(plain, cmp.Or(wellKnown[n], fmt.Sprintf("%d:%d", n>>16, n&0xffff)))
	}
	for _, l := range a.LargeCommunities {
		large = append(large, fmt.Sprintf("%d:%d:%d", l[0], l[1], l[2]))
	}
	if plain != nil {
		lines = append(lines, line{node, "", "set community " + strings.Join(plain, " ")})
	}
	if large != nil {
		lines = append(lines, line{node, "", "set large-community " + strings.Join(large, " ")})
	}
	if a.LocalPreference != nil {
		lines = append(lines, line{node, "", fmt.Sprint("set local-preference ", *a.LocalPreference)})
	}
	return lines
}

// entries returns the nodes of the route map, by their numbers.
func (o outline) entries() map[int]string {
	entries := map[int]string{}
	for node := range o.nodes {
		if words := strings.Fields(node); len(words) == 4 && words[0] == "route-map" && words[1] == routeMap {
			if number, err := strconv.Atoi(words[3]); err == nil {
				entries[number] = node
			}
		}
	}
	return entries
}

// mendEntry is empty if the running entry is that of the class.
func (o outline) mendEntry(c state.Class) []line {
	want := entryOf(c)
	return append(o.surplus(want[0].node, want, "match ", "set "), o.absent(want...)...)
}

// mendRouteMap keeps the map while there are classes, or a redistribution names it.
// Other kernel routes pass it if plain is set. With keep, no entry is removed.
func (o outline) mendRouteMap(classes []state.Class, plain, keep bool) (lines []line) {
	entries := o.entries()
	switch {
	case len(classes) > 0:
	case keep || len(entries) == 0:
		return nil
	case !o.usesRouteMap():
		return []line{{node: "no route-map " + routeMap}}
	}
	for _, c := range classes {
		lines = append(lines, o.mendEntry(c)...)
		delete(entries, int(c.ID))
	}
	last := entryNode("deny", lastEntry)
	if plain {
		last = entryNode("permit", lastEntry)
	}
	if entries[lastEntry] != last {
		lines = append(lines, line{last, "", "description routes without a class"})
	}
	delete(entries, lastEntry)
	for _, number := range slices.Sorted(maps.Keys(entries)) {
		if !keep {
			lines = append(lines, o.drop(entries[number])...)
		}
	}
	return lines
}

func (o outline) usesRouteMap() bool {
	for l := range o.config {
		if l.command == redistributeClasses {
			return true
		}
	}
	return false
}

// extended returns the operator's own form of a redistribution, if there is one.
func (o outline) extended(node, family, command string) (line, bool) {
	for _, l := range o.nodes[node] {
		if l.family == family && strings.HasPrefix(l.command, command+" ") && l.command != redistributeClasses {
			return l, true
		}
	}
	return line{}, false
}

// obstacle returns the line, if any, that keeps an instance from using classes. Their
// routes would pass the operator's filter by.
func (o outline) obstacle(node string) (line, bool) {
	for _, family := range unicast {
		for _, command := range []string{redistributeConnected, redistributeKernel} {
			if l, found := o.extended(node, family, command); found {
				return l, true
			}
		}
	}
	return line{}, false
}

// attach returns the lines that an instance lacks for the classes of want.
func (o outline) attach(node string, want state.FRR) (lines []line) {
	if _, blocked := o.obstacle(node); blocked || len(want.Classes) == 0 {
		return nil
	}
	for _, family := range unicast {
		if want.NeedsAttributes || !o.config[line{node, family, redistributeKernel}] {
			lines = append(lines, o.absent(line{node, family, redistributeClasses})...)
		}
	}
	return lines
}

// withClasses amends the lines that an instance lacks. The route map stays on a
// redistribution that plain routes need too, since taking it off withdraws them.
func (o outline) withClasses(lines []line, node string, want state.FRR, plain, keep bool) []line {
	changes := o.attach(node, want)
	for _, family := range unicast {
		if len(want.Classes) == 0 && !plain && !keep && o.config[line{node, family, redistributeClasses}] {
			changes = append(changes, line{node, family, "no " + redistributeKernel})
		}
	}
	return append(slices.DeleteFunc(lines, func(l line) bool {
		return l.command == redistributeKernel && slices.Contains(changes, line{l.node, l.family, redistributeClasses})
	}), changes...)
}

// Loaded says which classes FRR is known to act on. It is never modified.
type Loaded struct {
	classes map[state.ClassID]bool
	// vnis has zero for the leak.
	vnis map[state.VNI]bool
}

// Has reports whether a route of a class would be announced as it should.
func (l Loaded) Has(vni state.VNI, id state.ClassID) bool { return l.vnis[vni] && l.classes[id] }

// loaded also returns why an instance cannot have the attributes that it needs.
func (o outline) loaded(want state.FRR) (l Loaded, err error) {
	l = Loaded{classes: map[state.ClassID]bool{}, vnis: map[state.VNI]bool{}}
	for _, c := range want.Classes {
		l.classes[c.ID] = len(o.mendEntry(c)) == 0
	}
	check := func(vni state.VNI, node string) {
		own, blocked := o.obstacle(node)
		if l.vnis[vni] = !blocked && len(o.attach(node, want)) == 0; blocked && want.NeedsAttributes {
			err = fmt.Errorf("communities and preference cannot be set beside the operator's line %q", own)
		}
	}
	if want.Leak.VRF != "" {
		check(0, instance(want.AS, want.Leak.VRF))
	}
	for _, v := range want.VNIs {
		check(v.VNI, instance(v.AS, v.VNI.VRF()))
	}
	return l, err
}
