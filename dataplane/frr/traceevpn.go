package frr

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// type5Route identifies an EVPN IP prefix route (type 5, RFC 9136), in the text that FRR prints.
type type5Route struct {
	rd   string // The route distinguisher.
	nlri string
}

// traceEVPN returns the stage of each prefix that is announced in a VNI, and the EVPN peers.
func traceEVPN(
	ctx context.Context, announced []state.VPNPrefix,
) (map[state.VPNPrefix]state.FRRStage, []state.FRRPeer, error) {
	summary, err := show[familySummary](ctx, "show bgp l2vpn evpn summary json")
	if err != nil {
		return nil, nil, err
	}
	prefixOf, err := type5RoutesOf(ctx, announced)
	if err != nil {
		return nil, nil, err
	}

	stages := make(map[state.VPNPrefix]state.FRRStage, len(announced))
	// unsentStage is the stage of a prefix that is in the RIB, but was sent to no peer.
	unsentStage := state.NoPeer
	var peers []state.FRRPeer
	for _, name := range slices.Sorted(maps.Keys(summary.Peers)) {
		peer := state.FRRPeer{Name: name, State: summary.Peers[name].State}
		if len(prefixOf) > 0 && canAskAbout(peer) {
			unsentStage = state.Filtered
			sent, err := advertisedType5Routes(ctx, name)
			if err != nil {
				return nil, nil, err
			}
			for _, route := range sent {
				if p, ours := prefixOf[route]; ours {
					stages[p] = state.Sent
					peer.Sent++
				}
			}
		}
		peers = append(peers, peer)
	}

	ribs := vniRIBs{}
	for _, p := range announced {
		switch {
		case stages[p] == state.Sent:
		case ribs.has(ctx, p):
			stages[p] = unsentStage
		default:
			stages[p] = state.NotInRIB
		}
	}
	return stages, peers, nil
}

// vniRIBs caches the RIBs of the VNIs' BGP instances during one trace.
type vniRIBs map[vniFamily]routeTable

type vniFamily struct {
	vni    state.VNI
	family state.Family
}

// has reports whether the RIB of a prefix's VNI has the prefix. It reads each RIB on first use.
func (r vniRIBs) has(ctx context.Context, p state.VPNPrefix) bool {
	key := vniFamily{p.VNI, state.FamilyOf(p.Prefix.Addr())}
	if _, read := r[key]; !read {
		// The error is ignored: a VRF for which FRR has no instance yet has no routes either.
		r[key], _ = readRIB(ctx, p.VNI.VRF(), key.family)
	}
	return r[key][p.Prefix] != nil
}

// type5RoutesOf maps the route that FRR makes of each prefix to that prefix. It fails if a VNI is not
// up, since FRR then announces nothing in that VNI.
func type5RoutesOf(ctx context.Context, announced []state.VPNPrefix) (map[type5Route]state.VPNPrefix, error) {
	if len(announced) == 0 {
		return nil, nil
	}
	vnis, err := show[map[string]json.RawMessage](ctx, "show bgp l2vpn evpn vni json")
	if err != nil {
		return nil, err
	}

	routes := make(map[type5Route]state.VPNPrefix, len(announced))
	rds := map[state.VNI]string{}
	for _, p := range announced {
		if rds[p.VNI] == "" {
			var vni struct{ Type, RD string }
			err := json.Unmarshal(vnis[p.VNI.String()], &vni)
			if err != nil || vni.Type != "L3" {
				return nil, fmt.Errorf("VNI %d is not up in bgpd", p.VNI)
			}
			rds[p.VNI] = vni.RD
		}
		nlri := fmt.Sprintf("[5]:[0]:[%d]:[%s]", p.Prefix.Bits(), p.Prefix.Addr())
		routes[type5Route{rd: rds[p.VNI], nlri: nlri}] = p
	}
	return routes, nil
}

// advertisedType5Routes returns the EVPN routes that were sent to a peer. The list also has other keys
// of bgpd's reply, which match no route of the agent's.
func advertisedType5Routes(ctx context.Context, peer string) ([]type5Route, error) {
	command := fmt.Sprintf("show bgp l2vpn evpn neighbors %s advertised-routes json", peer)
	reply, err := show[map[string]json.RawMessage](ctx, command)
	if err != nil {
		return nil, err
	}
	// Some versions of FRR put the route distinguishers in an object of their own. Others put them at the
	// top level, beside the totals.
	if nested := reply["advertisedRoutes"]; nested != nil {
		if err := json.Unmarshal(nested, &reply); err != nil {
			return nil, fmt.Errorf("read the routes sent to %s: %w", peer, err)
		}
	}

	var sent []type5Route
	for rd, value := range reply {
		var routes map[string]json.RawMessage
		if err := json.Unmarshal(value, &routes); err != nil {
			continue // The value is a total, not an object of routes.
		}
		for nlri := range routes {
			sent = append(sent, type5Route{rd: rd, nlri: nlri})
		}
	}
	return sent, nil
}
