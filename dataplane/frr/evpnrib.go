package frr

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// typeFive is a route as FRR prints it, with its distinguisher.
type typeFive struct{ rd, route string }

// traceEVPN is trace for the prefixes of VNIs.
func traceEVPN(ctx context.Context, announced []state.VPNPrefix) (map[state.VPNPrefix]state.Advertised, []state.FRRPeer, error) {
	sum, err := show[familySummary](ctx, "show bgp l2vpn evpn summary json")
	if err != nil {
		return nil, nil, err
	}
	ours, err := typeFives(ctx, announced)
	if err != nil {
		return nil, nil, err
	}
	stages, unsent := make(map[state.VPNPrefix]state.Advertised, len(announced)), state.NoPeer
	var peers []state.FRRPeer
	for _, name := range slices.Sorted(maps.Keys(sum.Peers)) {
		peer := state.FRRPeer{Name: name, State: sum.Peers[name].State}
		if len(ours) > 0 && peer.State == established && peerName.MatchString(name) {
			unsent = state.Filtered
			sent, err := sentTypeFives(ctx, name)
			if err != nil {
				return nil, nil, err
			}
			for _, route := range sent {
				if s, ok := ours[route]; ok {
					stages[s] = state.Sent
					peer.Sent++
				}
			}
		}
		peers = append(peers, peer)
	}
	ribs := map[string]prefixes{}
	for _, s := range announced {
		if stages[s] == state.Sent {
			continue
		}
		query := fmt.Sprintf("show bgp vrf %s %s unicast json", s.VNI.VRF(), state.FamilyOf(s.Prefix.Addr()))
		if _, asked := ribs[query]; !asked {
			// A VRF that FRR has no instance for yet has no routes either.
			rib, _ := show[struct {
				Routes prefixes `json:"routes"`
			}](ctx, query)
			ribs[query] = rib.Routes
		}
		if stages[s] = unsent; ribs[query][s.Prefix] == nil {
			stages[s] = state.NotInRIB
		}
	}
	return stages, peers, nil
}

// typeFives finds the routes that stand for the prefixes. It fails if a VNI is
// not up, since FRR then announces nothing in it.
func typeFives(ctx context.Context, announced []state.VPNPrefix) (map[typeFive]state.VPNPrefix, error) {
	if len(announced) == 0 {
		return nil, nil
	}
	vnis, err := show[map[string]json.RawMessage](ctx, "show bgp l2vpn evpn vni json")
	if err != nil {
		return nil, err
	}
	routes := make(map[typeFive]state.VPNPrefix, len(announced))
	rds := map[state.VNI]string{}
	for _, s := range announced {
		if rds[s.VNI] == "" {
			var vni struct{ Type, RD string }
			if json.Unmarshal(vnis[s.VNI.String()], &vni) != nil || vni.Type != "L3" {
				return nil, fmt.Errorf("VNI %d is not up in bgpd", s.VNI)
			}
			rds[s.VNI] = vni.RD
		}
		routes[typeFive{rds[s.VNI], fmt.Sprintf("[5]:[0]:[%d]:[%s]", s.Prefix.Bits(), s.Prefix.Addr())}] = s
	}
	return routes, nil
}

// sentTypeFives lists what a peer was sent, and some keys that are no routes.
func sentTypeFives(ctx context.Context, peer string) ([]typeFive, error) {
	reply, err := show[map[string]json.RawMessage](ctx, fmt.Sprintf("show bgp l2vpn evpn neighbors %s advertised-routes json", peer))
	if err != nil {
		return nil, err
	}
	// Some releases nest the distinguishers, and others mix them with totals.
	if nested := reply["advertisedRoutes"]; nested != nil {
		if err := json.Unmarshal(nested, &reply); err != nil {
			return nil, fmt.Errorf("read the routes sent to %s: %w", peer, err)
		}
	}
	var sent []typeFive
	for rd, value := range reply {
		var routes map[string]json.RawMessage
		if json.Unmarshal(value, &routes) == nil {
			for route := range routes {
				sent = append(sent, typeFive{rd, route})
			}
		}
	}
	return sent, nil
}
