package frr

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

// firstNeighboursTimeout is how long a bgpd that hangs may hold up the first pass.
const firstNeighboursTimeout = 5 * time.Second

// Neighbours returns the sorted addresses of the BGP peers of FRR's default instance, as of the last
// check that reached FRR. Only the first call asks FRR itself, since no check has run by then.
func (k *Keeper) Neighbours() []netip.Addr {
	k.firstNeighbours.Do(k.readNeighbours)
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.neighbours
}

func (k *Keeper) readNeighbours() {
	ctx, cancel := context.WithTimeout(context.Background(), firstNeighboursTimeout)
	defer cancel()
	running, err := readConfig(ctx, onlyBGPd)
	if err == nil {
		k.updateNeighbours(running, nil)
	}
}

// updateNeighbours stores the addresses of the peers, and reports whether they have changed. A peer
// that came in through "bgp listen range" is not in the configuration, only in connected.
func (k *Keeper) updateNeighbours(running config, connected []state.FRRPeer) bool {
	names := running.neighbourNames()
	for _, peer := range connected {
		names = append(names, peer.Name)
	}

	var addresses []netip.Addr
	for _, name := range names {
		// A name that is no address is that of an interface or of a peer group.
		if addr, err := netip.ParseAddr(name); err == nil {
			addresses = append(addresses, addr.WithZone(""))
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	addresses = slices.Compact(addresses)

	k.mu.Lock()
	defer k.mu.Unlock()
	changed := !slices.Equal(addresses, k.neighbours)
	k.neighbours = addresses
	return changed
}

// neighbourNames returns the name in each "neighbor" line of the default instance.
func (c config) neighbourNames() []string {
	as, _ := c.defaultAS()
	instance := instanceNode(as, "")
	var names []string
	for l := range c {
		words := strings.Fields(l.command)
		if l.node == instance && len(words) > 1 && words[0] == "neighbor" {
			names = append(names, words[1])
		}
	}
	return names
}
