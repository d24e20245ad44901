package frr

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/dataplane/vty"
)

// Cleanup removes the agent's lines from the running configuration, and returns what it removed.
//
// If was has a leak, the lines of that leak go. The BGP instance of its VRF goes too, unless the
// operator has lines in it. Otherwise FRR is made to match left, which removes the VNIs whose VRF is
// gone.
func Cleanup(ctx context.Context, was state.FRR, left EVPN) ([]state.Change, error) {
	var done []state.Change
	var err error
	switch {
	case was.Leak.VRF != "":
		done, err = removeLeak(ctx, was)
	case left.claimed:
		done, _, err = left.sync(ctx, vty.Ask)
	default:
		return nil, nil
	}
	if err != nil {
		return done, err
	}
	removed, err := removeStaleCopies(ctx, vty.Ask)
	return append(done, changes(removed)...), err
}

func removeLeak(ctx context.Context, was state.FRR) ([]state.Change, error) {
	var running config
	sent, err := configureAndVerify(ctx, allDaemons, func() ([]line, error) {
		var err error
		running, err = readConfig(ctx, vty.Ask, onlyBGPd)
		return running.leakRemovals(was), err
	})
	instance := instanceNode(was.AS, was.Leak.VRF)
	if err != nil || !running.isEmptyInstance(instance) {
		return changes(sent), err
	}

	removal := running.removeNode(instance)
	if err := configure(ctx, allDaemons, removal); err != nil {
		return changes(sent), fmt.Errorf("remove %q: %w", instance, err)
	}
	return changes(append(sent, removal...)), nil
}

// leakRemovals returns the lines that remove a leak, with its route map and its graceful shutdown. A
// line to which the operator has added arguments stays, and so does the router ID.
func (c config) leakRemovals(was state.FRR) []line {
	// An earlier configuration of the agent may have asked for either redistribution.
	was.Leak.RedistributeConnected = true
	was.Leak.RedistributeKernel = true

	var removals []line
	remaining := maps.Clone(c)
	for _, l := range slices.Backward(linesOfLeak(was, was.RouterID)) {
		if l.family != "" && c[l] {
			removals = append(removals, l.negated())
			delete(remaining, l)
		}
	}
	instance := instanceNode(was.AS, was.Leak.VRF)
	for _, family := range unicastFamilies {
		withMap := line{instance, family, redistributeWithRouteMap}
		if c[withMap] {
			removals = append(removals, line{instance, family, "no " + redistributeKernel})
			delete(remaining, withMap)
		}
	}

	indexed := remaining.index()
	routeMapRemovals := indexed.routeMapChanges(nil, routeMapUse{plainRoutes: true})
	return slices.Concat(removals, routeMapRemovals, indexed.endShutdown())
}

// isEmptyInstance reports whether a BGP instance exists, and has no command but its router ID.
func (c config) isEmptyInstance(instance string) bool {
	for l := range c {
		if l.node == instance && l.command != "" && !strings.HasPrefix(l.command, "bgp router-id ") {
			return false
		}
	}
	return c.hasNode(instance)
}
