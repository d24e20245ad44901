package frr

import (
	"context"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/dataplane/vty"
)

// Plan returns the lines that a Keeper would send for want, and sends none. It leaves out the removal
// of stale copies of route maps, which affects no route.
func Plan(ctx context.Context, want Want) ([]state.Change, error) {
	if want.Config.Leak.VRF == "" {
		return want.EVPN.plan(ctx)
	}
	_, steps, err := want.planLeak(ctx, vty.Ask)
	return changes(slices.Concat(steps...)), err
}

// changes describes lines for the operator. A line that begins with "no" is shown as a removal.
func changes(lines []line) []state.Change {
	list := make([]state.Change, len(lines))
	for i, l := range lines {
		positive := line{
			node:    strings.TrimPrefix(l.node, "no "),
			family:  l.family,
			command: strings.TrimPrefix(l.command, "no "),
		}
		list[i] = state.Change{Op: state.Add, Object: "FRR: " + positive.String()}
		if positive != l {
			list[i].Op = state.Remove
		}
	}
	return list
}
