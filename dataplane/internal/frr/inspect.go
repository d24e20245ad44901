package frr

import (
	"context"
	"net/netip"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// Follow asks FRR now how far one announcement has come, and which peers have it.
func (k *Keeper) Follow(ctx context.Context, prefix netip.Prefix) (state.Advertised, []state.PeerTrace, error) {
	k.mu.Lock()
	want := k.want
	k.mu.Unlock()
	if !want.Trace {
		return "", nil, nil
	}
	stages, peers, err := trace(ctx, want.Config.Leak.VRF, []netip.Prefix{prefix})
	traces := make([]state.PeerTrace, len(peers))
	for i, p := range peers {
		traces[i] = state.PeerTrace{Name: p.Name, State: strings.ToLower(p.State), Sent: p.Sent > 0}
	}
	return stages[prefix], traces, err
}

// Plan returns the lines that a Keeper would send, and sends none.
func Plan(ctx context.Context, want state.FRR) ([]state.Change, error) {
	if want.AS == 0 {
		return nil, nil
	}
	running, err := runningConfig(ctx)
	if err != nil {
		return nil, err
	}
	if err := running.checkAS(want.AS); err != nil {
		return nil, err
	}
	routerID := want.RouterID
	if !routerID.IsValid() {
		if routerID, err = defaultRouterID(ctx); err != nil {
			return nil, err
		}
	}
	return changes(running.missing(render(want, routerID))), nil
}

func changes(lines []line) []state.Change {
	list := make([]state.Change, len(lines))
	for i, l := range lines {
		op := state.Add
		if command, negated := strings.CutPrefix(l.command, "no "); negated {
			op, l.command = state.Remove, command
		}
		list[i] = state.Change{Op: op, Object: "FRR: " + l.String()}
	}
	return list
}
