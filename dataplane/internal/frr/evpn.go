package frr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// EVPN is the part of a State that concerns the lines of VNIs. The zero value
// leaves them alone.
type EVPN struct {
	claimed bool
	// prune is set when the VNIs and adverts are all that is wanted.
	prune  bool
	config state.FRR
	// vrfs lists the VNIs that have their VRF. Only those are configured, and
	// only the others can be removed.
	vrfs []state.VNI
}

// EVPNOf takes the VNIs that have their VRF once want is applied to the kernel.
func EVPNOf(want *state.State, vrfs []state.VNI) EVPN {
	if !want.Claims.EVPN {
		return EVPN{}
	}
	return EVPN{claimed: true, prune: !want.Partial, config: want.FRR, vrfs: vrfs}
}

var errNoAdvertiseAll = errors.New(`FRR's default instance lacks "advertise-all-vni" in "address-family l2vpn evpn"`)

// read fetches the configuration of all daemons, and checks the operator's part.
func (e EVPN) read(ctx context.Context) (config, error) {
	out, err := vtysh(ctx, "-c", "show running-config")
	if err != nil {
		return nil, fmt.Errorf("FRR does not answer: %w", err)
	}
	running := parseConfig(out)
	as, found := running.defaultAS()
	if !found {
		// The other daemons answer for a dead bgpd, which must not look empty.
		if _, err := runningConfig(ctx); err != nil {
			return nil, err
		}
	}
	if e.config.AS != 0 || len(e.config.VNIs) > 0 {
		err = running.checkAS(cmp.Or(e.config.AS, as))
	}
	return running, err
}

func (e EVPN) routerID(ctx context.Context, running config) (netip.Addr, error) {
	isNew := func(v state.L3VNI) bool { return !running[line{node: instance(v.AS, v.VNI.VRF())}] }
	if e.config.RouterID.IsValid() || !slices.ContainsFunc(e.config.VNIs, isNew) {
		return e.config.RouterID, nil
	}
	return defaultRouterID(ctx)
}

// Plan returns the lines that Sync would send, and sends none.
func (e EVPN) Plan(ctx context.Context) ([]state.Change, error) {
	if !e.claimed {
		return nil, nil
	}
	running, err := e.read(ctx)
	if err != nil {
		return nil, err
	}
	routerID, err := e.routerID(ctx, running)
	var lines []line
	for _, j := range e.jobs(running, routerID) {
		lines = append(lines, slices.Concat(j...)...)
	}
	return describe(lines), err
}

// Sync makes the running configuration equal to e, and returns what it sent. It
// reads everything back, because vtysh can lose a line without saying so. A
// line that FRR refuses holds up only its own VNI.
func (e EVPN) Sync(ctx context.Context) ([]state.Change, error) {
	if !e.claimed {
		return nil, nil
	}
	// No job has nearly this many steps.
	const maxRounds = 12
	var sent, last []line
	var refusal error
	for round := 0; ; round++ {
		running, err := e.read(ctx)
		if err != nil {
			return describe(sent), err
		}
		routerID, err := e.routerID(ctx, running)
		if err != nil {
			return describe(sent), err
		}
		var next []line
		for _, j := range e.jobs(running, routerID) {
			next = append(next, j.next()...)
		}
		if len(next) == 0 {
			return describe(sent), e.checkBase(running)
		}
		if slices.Equal(next, last) || round == maxRounds {
			return describe(sent), errors.Join(fmt.Errorf("FRR did not take the line %q", next[0]), refusal)
		}
		refusal = configure(ctx, next)
		sent, last = append(sent, next...), next
	}
}

func (e EVPN) checkBase(running config) error {
	if as, _ := running.defaultAS(); len(e.config.VNIs) > 0 && !running[line{instance(as, ""), evpnFamily, "advertise-all-vni"}] {
		return errNoAdvertiseAll
	}
	return nil
}

// describe shows a negated command or node as its removal.
func describe(lines []line) []state.Change {
	list := make([]state.Change, len(lines))
	for i, l := range lines {
		plain := line{strings.TrimPrefix(l.node, "no "), l.family, strings.TrimPrefix(l.command, "no ")}
		list[i] = state.Change{Op: state.Add, Object: "FRR: " + plain.String()}
		if plain != l {
			list[i].Op = state.Remove
		}
	}
	return list
}
