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

// This file has FRR give routes their BGP attributes, such as communities.
//
// A class is one set of attributes. A prefix with a class is announced through a kernel route whose
// metric identifies the class. The agent's route map, on "redistribute kernel", has an entry for each
// class that matches the metric and sets the attributes. The route map is loaded ahead of the routes,
// so announcing a prefix needs no change to FRR.

const (
	routeMap = "ovn-bgp-agent"
	// lastEntry is the number of the entry that permits or denies the routes that have no class. The
	// entry of a class has the class's ID as its number.
	lastEntry = 65535

	redistributeWithRouteMap = redistributeKernel + " route-map " + routeMap
)

// routeMapUse says which kernel routes need the route map, besides those of the wanted classes.
type routeMapUse struct {
	// plainRoutes is set if kernel routes without a class are announced too.
	plainRoutes bool
	// keepClasses is set if kernel routes may still have a class that is no longer wanted.
	keepClasses bool
}

// wellKnownCommunities has the communities that FRR shows by name, and not by number.
var wellKnownCommunities = map[uint32]string{
	0xffff0000: "graceful-shutdown",
	0xffff0001: "accept-own",
	0xffff0002: "route-filter-translated-v4",
	0xffff0003: "route-filter-v4",
	0xffff0004: "route-filter-translated-v6",
	0xffff0005: "route-filter-v6",
	0xffff0006: "llgr-stale",
	0xffff0007: "no-llgr",
	0xffff0008: "accept-own-nexthop",
	0xffff029a: "blackhole",
	0xffffff01: "no-export",
	0xffffff02: "no-advertise",
	0xffffff03: "local-AS",
	0xffffff04: "no-peer",
}

func entryNode(action string, number int) string {
	return fmt.Sprintf("route-map %s %s %d", routeMap, action, number)
}

// entryOf returns the lines of a class's entry, spelled as FRR shows them.
func entryOf(class state.Class) []line {
	// With sorts the communities and drops duplicates, as FRR does.
	attributes := state.Attributes{}.With(class.Attributes)

	var communities, largeCommunities []string
	for _, community := range attributes.Communities {
		numeric := fmt.Sprintf("%d:%d", community>>16, community&0xffff)
		communities = append(communities, cmp.Or(wellKnownCommunities[community], numeric))
	}
	for _, large := range attributes.LargeCommunities {
		largeCommunities = append(largeCommunities, fmt.Sprintf("%d:%d:%d", large[0], large[1], large[2]))
	}

	node := entryNode("permit", int(class.ID))
	lines := []line{
		{node, "", fmt.Sprint("match metric ", class.ID.Metric())},
		// The MED is always set, since FRR would otherwise send the kernel route's metric as the MED.
		{node, "", fmt.Sprint("set metric ", attributes.MED)},
	}
	if communities != nil {
		lines = append(lines, line{node, "", "set community " + strings.Join(communities, " ")})
	}
	if largeCommunities != nil {
		lines = append(lines, line{node, "", "set large-community " + strings.Join(largeCommunities, " ")})
	}
	if attributes.LocalPreference != nil {
		lines = append(lines, line{node, "", fmt.Sprint("set local-preference ", *attributes.LocalPreference)})
	}
	return lines
}

// entries returns the node of each entry that the route map has, by the entry's number.
func (c indexedConfig) entries() map[int]string {
	entries := map[int]string{}
	for node := range c.byNode {
		if agentRouteMap(node) != routeMap {
			continue
		}
		words := strings.Fields(node) // route-map NAME ACTION NUMBER
		if number, err := strconv.Atoi(words[3]); err == nil {
			entries[number] = node
		}
	}
	return entries
}

// entryChanges returns the lines that make a class's entry right, or none if it is right already.
func (c indexedConfig) entryChanges(class state.Class) []line {
	want := entryOf(class)
	removals := c.removeUnwanted(want[0].node, want, "match ", "set ")
	return append(removals, c.missingExactly(want...)...)
}

// routeMapChanges returns the lines that give the route map an entry for each class, and a last entry
// for the routes without one. The route map is removed once there are no classes and no
// redistribution names it.
func (c indexedConfig) routeMapChanges(classes []state.Class, use routeMapUse) []line {
	unwanted := c.entries()
	if len(classes) == 0 {
		if use.keepClasses || len(unwanted) == 0 {
			return nil
		}
		if !c.redistributesWithRouteMap() {
			return []line{{node: "no route-map " + routeMap}}
		}
	}

	var lines []line
	for _, class := range classes {
		lines = append(lines, c.entryChanges(class)...)
		delete(unwanted, int(class.ID))
	}

	last := entryNode("deny", lastEntry)
	if use.plainRoutes {
		last = entryNode("permit", lastEntry)
	}
	if unwanted[lastEntry] != last {
		lines = append(lines, line{last, "", "description routes without a class"})
	}
	delete(unwanted, lastEntry)

	if !use.keepClasses {
		for _, number := range slices.Sorted(maps.Keys(unwanted)) {
			lines = append(lines, c.removeNode(unwanted[number])...)
		}
	}
	return lines
}

// redistributesWithRouteMap reports whether any BGP instance names the agent's route map.
func (c config) redistributesWithRouteMap() bool {
	for l := range c {
		if l.command == redistributeWithRouteMap {
			return true
		}
	}
	return false
}

// operatorRedistribution returns a redistribution in an instance to which the operator has added
// arguments, such as a filter. That instance cannot use classes, because their routes would bypass the
// operator's filter.
func (c indexedConfig) operatorRedistribution(instance string) (line, bool) {
	for _, family := range unicastFamilies {
		for _, plain := range []string{redistributeConnected, redistributeKernel} {
			for _, l := range c.byNode[instance] {
				hasArguments := l.family == family && strings.HasPrefix(l.command, plain+" ")
				if hasArguments && l.command != redistributeWithRouteMap {
					return l, true
				}
			}
		}
	}
	return line{}, false
}

// attachRouteMap returns the lines that an instance lacks to send kernel routes through the route map.
func (c indexedConfig) attachRouteMap(instance string, want state.FRR) []line {
	_, blocked := c.operatorRedistribution(instance)
	if blocked || len(want.Classes) == 0 {
		return nil
	}
	var lines []line
	for _, family := range unicastFamilies {
		// FRR reads all routes anew when a running redistribution gets a route map. That is worth it only
		// if attributes are needed: without a route map, a class still shows as a high MED.
		runsWithoutRouteMap := c.config[line{instance, family, redistributeKernel}]
		if want.NeedsAttributes || !runsWithoutRouteMap {
			lines = append(lines, c.missingExactly(line{instance, family, redistributeWithRouteMap})...)
		}
	}
	return lines
}

// withRouteMap takes the lines that an instance lacks, and adds those that attach the route map, or
// that end a redistribution which served only classes. The route map stays on a redistribution that
// plain routes need too, since FRR withdraws those routes when the route map is taken off.
func (c indexedConfig) withRouteMap(missing []line, instance string, want state.FRR, use routeMapUse) []line {
	added := c.attachRouteMap(instance, want)

	kernelRoutesUnused := len(want.Classes) == 0 && !use.plainRoutes && !use.keepClasses
	for _, family := range unicastFamilies {
		if kernelRoutesUnused && c.config[line{instance, family, redistributeWithRouteMap}] {
			added = append(added, line{instance, family, "no " + redistributeKernel})
		}
	}

	// A redistribution that is added with the route map must not be added without it first.
	missing = slices.DeleteFunc(missing, func(l line) bool {
		withMap := line{l.node, l.family, redistributeWithRouteMap}
		return l.command == redistributeKernel && slices.Contains(added, withMap)
	})
	return append(missing, added...)
}

// LoadedClasses says which classes FRR's route map is known to have, and which BGP instances use the route
// map. A LoadedClasses is never modified.
type LoadedClasses struct {
	classes map[state.ClassID]bool
	// vnis has the instances by their VNI. The instance of a leak has VNI zero.
	vnis map[state.VNI]bool
}

// Has reports whether FRR would announce a route of a class, in a VNI, as it should.
func (l LoadedClasses) Has(vni state.VNI, id state.ClassID) bool { return l.vnis[vni] && l.classes[id] }

// loadedClasses returns which of the wanted classes and instances are ready. The error says why an
// instance cannot be given the attributes that it needs.
func (c indexedConfig) loadedClasses(want state.FRR) (LoadedClasses, error) {
	loaded := LoadedClasses{classes: map[state.ClassID]bool{}, vnis: map[state.VNI]bool{}}
	for _, class := range want.Classes {
		loaded.classes[class.ID] = len(c.entryChanges(class)) == 0
	}

	var err error
	checkInstance := func(vni state.VNI, instance string) {
		operatorLine, blocked := c.operatorRedistribution(instance)
		loaded.vnis[vni] = !blocked && len(c.attachRouteMap(instance, want)) == 0
		if blocked && want.NeedsAttributes {
			err = fmt.Errorf("communities and preference cannot be set beside the operator's line %q", operatorLine)
		}
	}
	if want.Leak.VRF != "" {
		checkInstance(0, instanceNode(want.AS, want.Leak.VRF))
	}
	for _, v := range want.VNIs {
		checkInstance(v.VNI, instanceNode(v.AS, v.VNI.VRF()))
	}
	return loaded, err
}
