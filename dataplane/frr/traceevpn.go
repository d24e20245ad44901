package frr

import (
	"context"
	"encoding/json"
	"fmt"

	"ovn-bgp-agent/dataplane/state"
)

// type5Route identifies an EVPN IP prefix route (type 5, RFC 9136), in the text that FRR prints.
type type5Route struct {
	rd   string // The route distinguisher.
	nlri string
}

// addEVPN traces prefixes that are announced in VNIs, to the EVPN peers.
func (t *tracer) addEVPN(ctx context.Context, announced []state.VPNPrefix) error {
	summary, err := show[familySummary](ctx, "show bgp l2vpn evpn summary json")
	if err != nil {
		return err
	}
	rds, err := distinguishersOf(ctx, announced)
	if err != nil {
		return err
	}

	var prefixes []state.VPNPrefix
	for _, p := range announced {
		if rds[p.VNI] == "" {
			t.stages[p] = state.VNIDown
		} else {
			prefixes = append(prefixes, p)
		}
	}
	return t.addFamily(summary, prefixes, func(peer string) (func(state.VPNPrefix) bool, error) {
		sent, err := advertisedType5Routes(ctx, peer)
		isSent := func(p state.VPNPrefix) bool {
			nlri := fmt.Sprintf("[5]:[0]:[%d]:[%s]", p.Prefix.Bits(), p.Prefix.Addr())
			return sent[type5Route{rd: rds[p.VNI], nlri: nlri}]
		}
		return isSent, err
	})
}

// distinguishersOf returns the route distinguisher of each prefix's VNI. It is "" for a VNI that is not
// up, in which FRR announces nothing.
func distinguishersOf(ctx context.Context, announced []state.VPNPrefix) (map[state.VNI]string, error) {
	if len(announced) == 0 {
		return nil, nil
	}
	vnis, err := show[map[string]json.RawMessage](ctx, "show bgp l2vpn evpn vni json")
	if err != nil {
		return nil, err
	}

	rds := map[state.VNI]string{}
	for _, p := range announced {
		if _, known := rds[p.VNI]; known {
			continue
		}
		rds[p.VNI] = ""
		var vni struct{ Type, RD string }
		if err := json.Unmarshal(vnis[p.VNI.String()], &vni); err == nil && vni.Type == "L3" {
			rds[p.VNI] = vni.RD
		}
	}
	return rds, nil
}

// advertisedType5Routes returns the EVPN routes that were sent to a peer. The set also has other keys
// of bgpd's reply, which match no route of the agent's.
func advertisedType5Routes(ctx context.Context, peer string) (map[type5Route]bool, error) {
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

	sent := map[type5Route]bool{}
	for rd, value := range reply {
		var routes map[string]json.RawMessage
		if err := json.Unmarshal(value, &routes); err != nil {
			continue // The value is a total, not an object of routes.
		}
		for nlri := range routes {
			sent[type5Route{rd: rd, nlri: nlri}] = true
		}
	}
	return sent, nil
}
