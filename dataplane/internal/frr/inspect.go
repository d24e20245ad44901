package frr

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// Follow asks FRR now how far one announcement has come, and which peers have it.
func (k *Keeper) Follow(ctx context.Context, prefix netip.Prefix) (state.Advertised, []state.PeerTrace, error) {
	k.mu.Lock()
	want := k.want
	k.mu.Unlock()
	var stages map[netip.Prefix]state.Advertised
	var peers []state.FRRPeer
	var err error
	switch {
	case want.EVPN.claimed:
		var scoped map[Scoped]state.Advertised
		scoped, peers, err = traceEVPN(ctx, slices.DeleteFunc(slices.Clone(want.Tunnelled), func(s Scoped) bool { return s.Prefix != prefix }))
		stages = leastAdvanced(scoped)
	case want.Trace:
		stages, peers, err = trace(ctx, want.Config.Leak.VRF, []netip.Prefix{prefix})
	}
	traces := make([]state.PeerTrace, len(peers))
	for i, p := range peers {
		traces[i] = state.PeerTrace{Name: p.Name, State: strings.ToLower(p.State), Sent: p.Sent > 0}
	}
	return stages[prefix], traces, err
}

// Plan returns the lines of a leak that a Keeper would send, and sends none.
func Plan(ctx context.Context, want state.FRR) ([]state.Change, error) {
	if want.Leak.VRF == "" {
		return nil, nil
	}
	lines, err := missingLeak(ctx, want)
	if err != nil {
		return nil, err
	}
	return changes(lines), nil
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
