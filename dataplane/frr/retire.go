package frr

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// Retire takes the agent's lines out of the running configuration: those of a
// leak, or else those of the VNIs whose VRF is gone. The instance of a leak's
// VRF goes too, unless the operator has lines in it.
func Retire(ctx context.Context, was state.FRR, left EVPN) ([]state.Change, error) {
	var done []state.Change
	var err error
	switch {
	case was.Leak.VRF != "":
		done, err = retireLeak(ctx, was)
	case left.claimed:
		done, _, err = left.sync(ctx)
	default:
		return nil, nil
	}
	if err != nil {
		return done, err
	}
	removed, err := removeStaleCopies(ctx)
	return append(done, changes(removed)...), err
}

func retireLeak(ctx context.Context, was state.FRR) ([]state.Change, error) {
	var emptied bool
	sent, err := configureAndVerify(ctx, daemons, func() (undo []line, err error) {
		running, err := runningConfig(ctx)
		if err == nil {
			undo, emptied = running.undoLeak(was)
		}
		return undo, err
	})
	if err != nil || !emptied {
		return changes(sent), err
	}
	vrf := instance(was.AS, was.Leak.VRF)
	removal := line{node: "no " + vrf}
	if err := configure(ctx, daemons, []line{removal}); err != nil {
		return changes(sent), fmt.Errorf("remove %q: %w", vrf, err)
	}
	return changes(append(sent, removal)), nil
}

// undoLeak negates the lines of a leak that c has in their exact form. It also
// reports whether the VRF's instance exists, and holds nothing else.
func (c config) undoLeak(was state.FRR) (undo []line, emptied bool) {
	was.Leak.Connected, was.Leak.Kernel = true, true // An earlier configuration may have asked for either.
	rest := maps.Clone(c)
	for _, l := range slices.Backward(render(was, was.RouterID)) {
		if l.family != "" && c[l] {
			delete(rest, l)
			undo = append(undo, line{l.node, l.family, "no " + l.command})
		}
	}
	vrf := instance(was.AS, was.Leak.VRF)
	for _, family := range unicast {
		if l := (line{vrf, family, redistributeClasses}); c[l] {
			delete(rest, l)
			undo = append(undo, line{vrf, family, "no " + redistributeKernel})
		}
	}
	undo = slices.Concat(undo, rest.outline().mendRouteMap(nil, true, false), rest.outline().endShutdown())
	if slices.Contains(undo, line{vrf, "", "no " + gracefulShutdown}) {
		delete(rest, line{vrf, "", gracefulShutdown})
	}
	for l := range rest {
		if l.node == vrf && l.command != "" && !strings.HasPrefix(l.command, "bgp router-id ") {
			return undo, false
		}
	}
	return undo, c[line{node: vrf}]
}
