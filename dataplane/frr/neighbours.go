package frr

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/dataplane/vty"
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

// NeighbourDevices is like Neighbours, for the devices of the peers that have no address.
func (k *Keeper) NeighbourDevices() []state.Device {
	k.firstNeighbours.Do(k.readNeighbours)
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.neighbourDevices
}

func (k *Keeper) readNeighbours() {
	ctx, cancel := context.WithTimeout(context.Background(), firstNeighboursTimeout)
	defer cancel()
	running, err := readConfig(ctx, vty.Ask, onlyBGPd)
	if err == nil {
		k.updateNeighbours(running, nil)
	}
}

// updateNeighbours stores the addresses and devices of the peers, and reports whether they have changed.
// A peer that came in through "bgp listen range" is not in the configuration, only in connected.
func (k *Keeper) updateNeighbours(running config, connected []state.FRRPeer) bool {
	names, devices := running.neighbours()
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
	changed := !slices.Equal(addresses, k.neighbours) || !slices.Equal(devices, k.neighbourDevices)
	k.neighbours = addresses
	k.neighbourDevices = devices
	return changed
}

// neighbours returns the name in each "neighbor" line of the default instance. It also returns, sorted,
// those of the names that are devices.
func (c config) neighbours() (names []string, devices []state.Device) {
	as, _ := c.defaultAS()
	instance := instanceNode(as, "")
	for l := range c {
		words := strings.Fields(l.command)
		if l.node != instance || len(words) < 3 || words[0] != "neighbor" {
			continue
		}
		names = append(names, words[1])
		if _, err := netip.ParseAddr(words[1]); err != nil && words[2] == "interface" {
			devices = append(devices, state.Device(words[1]))
		}
	}
	slices.Sort(devices)
	return names, slices.Compact(devices)
}
