package frr

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

// firstLook is how long a bgpd that hangs may hold up the first pass.
const firstLook = 5 * time.Second

// Neighbours returns, in order, the addresses of the default instance's peers as
// of the last check that reached FRR. Only the first call asks FRR itself.
func (k *Keeper) Neighbours() []netip.Addr {
	k.looked.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), firstLook)
		defer cancel()
		if running, err := runningConfig(ctx); err == nil {
			k.noteNeighbours(running, nil)
		}
	})
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.neighbours
}

// noteNeighbours adds to the configured peers those that a listen range has let
// in, and reports whether the list has changed.
func (k *Keeper) noteNeighbours(running config, connected []state.FRRPeer) bool {
	var found []netip.Addr
	add := func(name string) {
		if ip, err := netip.ParseAddr(name); err == nil {
			found = append(found, ip.WithZone(""))
		}
	}
	as, _ := running.defaultAS()
	for l := range running {
		if words := strings.Fields(l.command); l.node == instance(as, "") && len(words) > 1 && words[0] == "neighbor" {
			add(words[1])
		}
	}
	for _, peer := range connected {
		add(peer.Name)
	}
	slices.SortFunc(found, netip.Addr.Compare)
	found = slices.Compact(found)
	k.mu.Lock()
	defer k.mu.Unlock()
	changed := !slices.Equal(found, k.neighbours)
	k.neighbours = found
	return changed
}
