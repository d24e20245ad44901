package frr

import (
	"context"
	"maps"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// Follow asks FRR now how far one announcement has come, and which peers have it.
// Without a VNI, it follows the prefix in all of them.
func (k *Keeper) Follow(ctx context.Context, p state.VPNPrefix) (state.Advertised, []state.PeerTrace, error) {
	k.mu.Lock()
	want := k.want
	k.mu.Unlock()
	announced := []state.VPNPrefix{p}
	if want.EVPN.claimed {
		announced = slices.DeleteFunc(slices.Collect(maps.Keys(want.Announced)), func(other state.VPNPrefix) bool {
			return other.Prefix != p.Prefix || p.VNI != 0 && other.VNI != p.VNI
		})
	}
	stages, peers, err := want.follow(ctx, announced)
	traces := make([]state.PeerTrace, len(peers))
	for i, peer := range peers {
		traces[i] = state.PeerTrace{Name: peer.Name, State: strings.ToLower(peer.State), Sent: peer.Sent > 0}
	}
	return leastAdvanced(stages), traces, err
}

// leastAdvanced returns the earliest of the stages, or "" if there are none.
func leastAdvanced(stages map[state.VPNPrefix]state.Advertised) state.Advertised {
	reached := slices.Collect(maps.Values(stages))
	for _, stage := range []state.Advertised{state.NotInRIB, state.NoPeer, state.Filtered, state.Sent} {
		if slices.Contains(reached, stage) {
			return stage
		}
	}
	return ""
}

// Plan returns the lines that a Keeper would send, and sends none.
func Plan(ctx context.Context, want Want) ([]state.Change, error) {
	if want.Config.Leak.VRF == "" {
		return want.EVPN.plan(ctx)
	}
	_, steps, err := want.planLeak(ctx)
	return changes(slices.Concat(steps...)), err
}

// changes shows a negated command or node as its removal.
func changes(lines []line) []state.Change {
	list := make([]state.Change, len(lines))
	for i, l := range lines {
		plain := line{strings.TrimPrefix(l.node, "no "), l.family, strings.TrimPrefix(l.command, "no ")}
		list[i] = state.Change{Op: state.Add, Object: "FRR: " + plain.String()}
		if plain != l {
			list[i].Op = state.Remove
		}
	}
	return list
}
