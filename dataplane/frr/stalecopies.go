package frr

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// This file removes stale copies of the agent's route maps.
//
// Only bgpd uses these route maps, but mgmtd (or zebra, in older versions of FRR) keeps a copy of
// every route map, and "show running-config" merges all copies. A copy goes stale when bgpd restarts
// alone, or when mgmtd loses a removal (see configureAndVerify).

// agentRouteMap returns the name of the route map of which node is an entry, if the agent owns that
// route map. Otherwise it returns "".
func agentRouteMap(node string) string {
	words := strings.Fields(node)
	if len(words) != 4 || words[0] != "route-map" {
		return ""
	}
	name := words[1]
	if name != routeMap && !strings.HasPrefix(name, drainMarkPrefix) {
		return ""
	}
	return name
}

// removeStaleCopies removes from mgmtd and zebra whatever they have of the agent's route maps and
// bgpd does not. It returns the lines that it sent. It never writes to bgpd, so it changes no route.
func removeStaleCopies(ctx context.Context, ask askFunc) ([]line, error) {
	return configureAndVerify(ctx, daemonsBesideBGPd, func() ([]line, error) {
		original, err := readConfig(ctx, ask, onlyBGPd)
		if err != nil {
			return nil, err
		}
		copies, err := readConfig(ctx, ask, daemonsBesideBGPd)
		if err != nil {
			return nil, err
		}
		return staleCopyRemovals(original, copies), nil
	})
}

// staleCopyRemovals returns the lines that remove each entry of the agent's route maps that has a
// line in copies which original lacks. A route map that original lacks altogether is removed by name.
func staleCopyRemovals(original, copies config) []line {
	inOriginal := map[string]bool{}
	for l := range original {
		inOriginal[agentRouteMap(l.node)] = true
	}

	stale := map[string]bool{}
	for l := range copies {
		name := agentRouteMap(l.node)
		if name == "" || original[l] {
			continue
		}
		if inOriginal[name] {
			stale[l.node] = true
		} else {
			stale["route-map "+name] = true
		}
	}

	var removals []line
	for _, node := range slices.Sorted(maps.Keys(stale)) {
		removals = append(removals, line{node: "no " + node})
	}
	return removals
}
