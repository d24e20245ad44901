package frr

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// summary is the answer to "show bgp summary json".
type summary struct {
	IPv4 familySummary `json:"ipv4Unicast"`
	IPv6 familySummary `json:"ipv6Unicast"`
}

type familySummary struct {
	Peers map[string]struct {
		State string `json:"state"`
	} `json:"peers"`
}

const established = "Established"

// peerName matches an address or an interface, and so cannot start a command.
var peerName = regexp.MustCompile(`^[\w.:%-]+$`)

// prefixes is a JSON object whose keys are prefixes.
type prefixes map[netip.Prefix]json.RawMessage

func defaultRouterID(ctx context.Context) (netip.Addr, error) {
	// Unlike the summary, this has the ID when no peer is active in a family.
	reply, err := show[struct {
		VRFs map[string]struct {
			RouterID netip.Addr `json:"routerId"`
		} `json:"vrfs"`
	}](ctx, "show bgp vrfs json")
	if err != nil {
		return netip.Addr{}, err
	}
	id := reply.VRFs["default"].RouterID
	if !id.Is4() || id.IsUnspecified() {
		return netip.Addr{}, errors.New("FRR has no router ID; set bgp_router_id, or bgp router-id in FRR")
	}
	return id, nil
}

// trace finds out how far each announced prefix has come, from the VRF's RIB to
// the peers.
func trace(ctx context.Context, vrf state.Device, announced []state.VPNPrefix) (map[state.VPNPrefix]state.Advertised, []state.FRRPeer, error) {
	sum, err := show[summary](ctx, "show bgp summary json")
	if err != nil {
		return nil, nil, err
	}
	stages := make(map[state.VPNPrefix]state.Advertised, len(announced))
	peers := map[string]state.FRRPeer{}
	for family, neighbours := range map[state.Family]familySummary{state.IPv4: sum.IPv4, state.IPv6: sum.IPv6} {
		ours := slices.DeleteFunc(slices.Clone(announced), func(p state.VPNPrefix) bool { return state.FamilyOf(p.Prefix.Addr()) != family })
		unsent := state.NoPeer
		for name, neighbour := range neighbours.Peers {
			peer := state.FRRPeer{Name: name, State: neighbour.State, Sent: peers[name].Sent}
			if len(ours) > 0 && peer.State == established && peerName.MatchString(name) {
				unsent = state.Filtered
				sent, err := sentTo(ctx, name, family, ours)
				if err != nil {
					return nil, nil, err
				}
				for _, p := range sent {
					stages[p] = state.Sent
				}
				peer.Sent += len(sent)
			}
			peers[name] = peer
		}
		ours = slices.DeleteFunc(ours, func(p state.VPNPrefix) bool { return stages[p] == state.Sent })
		if len(ours) == 0 {
			continue
		}
		rib, err := show[struct {
			Routes prefixes `json:"routes"`
		}](ctx, fmt.Sprintf("show bgp vrf %s %s unicast json", vrf, family))
		if err != nil {
			return nil, nil, err
		}
		for _, p := range ours {
			if stages[p] = unsent; rib.Routes[p.Prefix] == nil {
				stages[p] = state.NotInRIB
			}
		}
	}
	var list []state.FRRPeer
	for _, name := range slices.Sorted(maps.Keys(peers)) {
		list = append(list, peers[name])
	}
	return stages, list, nil
}

// sentTo returns those of ours that passed a peer's export filter.
func sentTo(ctx context.Context, peer string, family state.Family, ours []state.VPNPrefix) ([]state.VPNPrefix, error) {
	reply, err := show[struct {
		Routes prefixes `json:"advertisedRoutes"`
	}](ctx, fmt.Sprintf("show bgp %s unicast neighbors %s advertised-routes json", family, peer))
	return slices.DeleteFunc(slices.Clone(ours), func(p state.VPNPrefix) bool { return reply.Routes[p.Prefix] == nil }), err
}
