package frr

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// This file asks bgpd which stage an announced prefix has reached: whether it is in the RIB of its
// VRF, whether there is a peer to send it to, and whether it has passed a peer's export filter.

// summary is the answer to "show bgp summary json".
type summary struct {
	IPv4 familySummary `json:"ipv4Unicast"`
	IPv6 familySummary `json:"ipv6Unicast"`
}

// familySummary has the peers of one address family, by name.
type familySummary struct {
	Peers map[string]struct {
		State string `json:"state"`
	} `json:"peers"`
}

// routeTable is a JSON object whose keys are prefixes.
type routeTable map[netip.Prefix]json.RawMessage

// safePeerName matches an address or the name of an interface. Such a name is safe to put in a command.
var safePeerName = regexp.MustCompile(`^[\w.:%-]+$`)

// canAskAbout reports whether bgpd can be asked which routes it has sent to a peer.
func canAskAbout(peer state.FRRPeer) bool {
	return peer.State == "Established" && safePeerName.MatchString(peer.Name)
}

// Trace asks FRR now which stage one announced prefix has reached, and which peers were sent it. With
// EVPN, a prefix without a VNI is looked for in all VNIs.
func (k *Keeper) Trace(ctx context.Context, p state.VPNPrefix) (state.FRRStage, []state.PeerTrace, error) {
	want := k.currentWant()
	prefixes := []state.VPNPrefix{p}
	if want.EVPN.claimed {
		prefixes = nil
		for announced := range want.Announced {
			if announced.Prefix == p.Prefix && (p.VNI == 0 || announced.VNI == p.VNI) {
				prefixes = append(prefixes, announced)
			}
		}
	}

	stages, peers, err := want.trace(ctx, prefixes)
	traces := make([]state.PeerTrace, len(peers))
	for i, peer := range peers {
		traces[i] = state.PeerTrace{
			Name:  peer.Name,
			State: strings.ToLower(peer.State),
			Sent:  peer.Sent > 0,
		}
	}
	return leastAdvanced(stages), traces, err
}

// leastAdvanced returns the earliest of the stages, or "" if there are none.
func leastAdvanced(stages map[state.VPNPrefix]state.FRRStage) state.FRRStage {
	reached := slices.Collect(maps.Values(stages))
	for _, stage := range []state.FRRStage{state.NotInRIB, state.NoPeer, state.Filtered, state.Sent} {
		if slices.Contains(reached, stage) {
			return stage
		}
	}
	return ""
}

// traceLeak returns the stage of each prefix that is announced through a leak from vrf, and the peers
// of the default instance.
func traceLeak(
	ctx context.Context, vrf state.Device, announced []state.VPNPrefix,
) (map[state.VPNPrefix]state.FRRStage, []state.FRRPeer, error) {
	reply, err := show[summary](ctx, "show bgp summary json")
	if err != nil {
		return nil, nil, err
	}
	t := leakTrace{
		vrf:    vrf,
		stages: make(map[state.VPNPrefix]state.FRRStage, len(announced)),
		peers:  map[string]state.FRRPeer{},
	}
	if err := t.addFamily(ctx, state.IPv4, reply.IPv4, announced); err != nil {
		return nil, nil, err
	}
	if err := t.addFamily(ctx, state.IPv6, reply.IPv6, announced); err != nil {
		return nil, nil, err
	}

	var peers []state.FRRPeer
	for _, name := range slices.Sorted(maps.Keys(t.peers)) {
		peers = append(peers, t.peers[name])
	}
	return t.stages, peers, nil
}

// leakTrace collects the results of traceLeak over both address families.
type leakTrace struct {
	vrf    state.Device
	stages map[state.VPNPrefix]state.FRRStage
	peers  map[string]state.FRRPeer
}

// addFamily traces those announced prefixes that are of one family.
func (t leakTrace) addFamily(
	ctx context.Context, family state.Family, summary familySummary, announced []state.VPNPrefix,
) error {
	prefixes := slices.DeleteFunc(slices.Clone(announced), func(p state.VPNPrefix) bool {
		return state.FamilyOf(p.Prefix.Addr()) != family
	})

	// unsentStage is the stage of a prefix that is in the RIB, but was sent to no peer.
	unsentStage := state.NoPeer
	for name, session := range summary.Peers {
		peer := state.FRRPeer{Name: name, State: session.State, Sent: t.peers[name].Sent}
		if len(prefixes) > 0 && canAskAbout(peer) {
			unsentStage = state.Filtered
			sent, err := advertisedRoutes(ctx, name, family)
			if err != nil {
				return err
			}
			for _, p := range prefixes {
				if sent[p.Prefix] != nil {
					t.stages[p] = state.Sent
					peer.Sent++
				}
			}
		}
		t.peers[name] = peer
	}

	unsent := slices.DeleteFunc(prefixes, func(p state.VPNPrefix) bool { return t.stages[p] == state.Sent })
	if len(unsent) == 0 {
		return nil
	}
	rib, err := readRIB(ctx, t.vrf, family)
	if err != nil {
		return err
	}
	for _, p := range unsent {
		t.stages[p] = unsentStage
		if rib[p.Prefix] == nil {
			t.stages[p] = state.NotInRIB
		}
	}
	return nil
}

// advertisedRoutes returns the routes of a family that have passed a peer's export filter.
func advertisedRoutes(ctx context.Context, peer string, family state.Family) (routeTable, error) {
	type advertised struct {
		Routes routeTable `json:"advertisedRoutes"`
	}
	command := fmt.Sprintf("show bgp %s unicast neighbors %s advertised-routes json", family, peer)
	reply, err := show[advertised](ctx, command)
	return reply.Routes, err
}

// readRIB returns the routes of a family in the BGP instance of a VRF.
func readRIB(ctx context.Context, vrf state.Device, family state.Family) (routeTable, error) {
	type rib struct {
		Routes routeTable `json:"routes"`
	}
	reply, err := show[rib](ctx, fmt.Sprintf("show bgp vrf %s %s unicast json", vrf, family))
	return reply.Routes, err
}
