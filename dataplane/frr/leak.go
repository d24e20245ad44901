package frr

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// This file configures a leak. The BGP instance of the agent's VRF redistributes the addresses and
// routes in that VRF, and the operator's default instance imports them from there.

// syncLeak is sync for a leak. After each step it reads bgpd's configuration back, because FRR can lose
// a line without saying so.
//
// Only bgpd needs these lines, so no other daemon gets them. A leak can therefore be restored while the
// operator's frr-reload.py still runs, which would fail if it found mgmtd locked.
func (w Want) syncLeak(ctx context.Context, ask askFunc) ([]state.Change, config, error) {
	var sent []line
	for {
		running, steps, err := w.planLeak(ctx, ask)
		next := steps.next()
		if err != nil || len(next) == 0 {
			return changes(sent), running, err
		}
		if slices.Contains(sent, next[0]) {
			return changes(sent), running, lineNotTaken(next[0])
		}

		sent = append(sent, next...)
		if err := configure(ctx, onlyBGPd, next); err != nil {
			return changes(sent), running, fmt.Errorf("configure FRR: %w", err)
		}
	}
}

// planLeak returns bgpd's running configuration, and the steps that it needs to have the wanted leak.
// If w has no router ID, planLeak stores that of FRR's default instance in w.
func (w *Want) planLeak(ctx context.Context, ask askFunc) (config, sequence, error) {
	running, err := readConfig(ctx, ask, onlyBGPd)
	if err != nil {
		return nil, nil, err
	}
	if err := running.checkAS(w.Config.AS); err != nil {
		return running, nil, err
	}
	if !w.Config.RouterID.IsValid() {
		w.Config.RouterID, err = defaultRouterID(ctx)
		if err != nil {
			return running, nil, err
		}
	}

	want := w.Config
	indexed := running.index()
	use := routeMapUse{plainRoutes: want.Leak.RedistributeKernel, keepClasses: w.KeepClasses}
	missing := running.missing(linesOfLeak(want, want.RouterID))
	return running, sequence{
		// The route map comes first, so that bgpd has it before a redistribution names it.
		indexed.routeMapChanges(want.Classes, use),
		indexed.withRouteMap(missing, instanceNode(want.AS, want.Leak.VRF), want, use),
		indexed.shutdownChanges(want),
	}, nil
}

// linesOfLeak returns the lines that make up the leak of want. They cannot hold foreign text: each
// value in them is printed from a type, or is a device name that has been checked.
func linesOfLeak(want state.FRR, routerID netip.Addr) []line {
	leak := want.Leak
	if leak.VRF == "" {
		return nil
	}
	vrfInstance := instanceNode(want.AS, leak.VRF)
	defaultInstance := instanceNode(want.AS, "")

	lines := []line{{vrfInstance, "", "bgp router-id " + routerID.String()}}
	for _, family := range unicastFamilies {
		if leak.RedistributeConnected {
			lines = append(lines, line{vrfInstance, family, redistributeConnected})
		}
		if leak.RedistributeKernel {
			lines = append(lines, line{vrfInstance, family, redistributeKernel})
		}
	}
	for _, family := range unicastFamilies {
		lines = append(lines, line{defaultInstance, family, "import vrf " + string(leak.VRF)})
	}
	return lines
}

// defaultRouterID returns the router ID of FRR's default instance.
func defaultRouterID(ctx context.Context) (netip.Addr, error) {
	type instances struct {
		VRFs map[string]struct {
			RouterID netip.Addr `json:"routerId"`
		} `json:"vrfs"`
	}
	// Unlike "show bgp summary", this command shows the ID even if no peer is active in any family.
	reply, err := show[instances](ctx, "show bgp vrfs json")
	if err != nil {
		return netip.Addr{}, err
	}
	id := reply.VRFs["default"].RouterID
	if !id.Is4() || id.IsUnspecified() {
		return netip.Addr{}, errors.New("FRR has no router ID; set bgp_router_id, or bgp router-id in FRR")
	}
	return id, nil
}
