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
	if was.Leak.VRF == "" {
		sent, _, err := left.sync(ctx)
		return sent, err
	}
	running, err := runningConfig(ctx)
	if err != nil {
		return nil, err
	}
	undo, emptied := running.undoLeak(was)
	if len(undo) > 0 {
		if err := configure(ctx, undo); err != nil {
			return nil, fmt.Errorf("configure FRR: %w", err)
		}
	}
	done := changes(undo)
	if vrf := instance(was.AS, was.Leak.VRF); emptied {
		if err := configure(ctx, []line{{node: "no " + vrf}}); err != nil {
			return done, fmt.Errorf("remove %q: %w", vrf, err)
		}
		done = append(done, state.Change{Op: state.Remove, Object: "FRR: " + vrf})
	}
	return done, nil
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
