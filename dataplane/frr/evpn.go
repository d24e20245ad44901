package frr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/dataplane/vty"
)

// This file reads and writes FRR's configuration for EVPN. evpnlines.go works out the lines.

// EVPN is the part of a State that decides FRR's lines for VNIs and for router advertisements. The zero
// value leaves those lines alone.
type EVPN struct {
	// claimed is set if the agent manages these lines at all.
	claimed bool
	// prune is set if config is complete, so that the agent's lines that it lacks are to be removed.
	prune bool
	// keepClasses is a copy of Want.KeepClasses.
	keepClasses bool
	// drained stops the redistribution of connected routes. That withdraws the addresses of the VRFs' own
	// devices, such as a network's gateway address.
	drained bool
	config  state.FRR
	// withVRF lists the VNIs whose VRF exists in the kernel. Only these VNIs are configured, and only the
	// others can be removed.
	withVRF []state.VNI
}

// EVPNOf returns the EVPN part of want. withVRF lists the VNIs that have their VRF once want has been
// applied to the kernel.
func EVPNOf(want *state.State, withVRF []state.VNI) EVPN {
	if !want.Claims.EVPN {
		return EVPN{}
	}
	return EVPN{
		claimed: true,
		prune:   !want.Partial,
		drained: want.Drained,
		config:  want.FRR,
		withVRF: withVRF,
	}
}

var (
	errNoAdvertiseAll = errors.New(`FRR's default instance lacks "advertise-all-vni" in "address-family l2vpn evpn"`)
	errNoReason       = errors.New("it gave no reason")
)

// read returns the running configuration of all daemons. It also fails if the operator's default BGP
// instance is needed and is missing, or has another AS.
func (e EVPN) read(ctx context.Context, ask askFunc) (config, error) {
	running, err := readAllDaemons(ctx, ask)
	if err != nil {
		return nil, err
	}
	if e.config.AS == 0 && len(e.config.VNIs) == 0 {
		return running, nil
	}
	runningAS, _ := running.defaultAS()
	return running, running.checkAS(cmp.Or(e.config.AS, runningAS))
}

// routerID returns the router ID for new BGP instances. If none is configured, it asks FRR for that of
// the default instance, but only if an instance is to be created.
func (e EVPN) routerID(ctx context.Context, running config) (netip.Addr, error) {
	lacksInstance := func(v state.L3VNI) bool { return !running.hasNode(instanceNode(v.AS, v.VNI.VRF())) }
	if e.config.RouterID.IsValid() || !slices.ContainsFunc(e.config.VNIs, lacksInstance) {
		return e.config.RouterID, nil
	}
	return defaultRouterID(ctx)
}

// plan returns the lines that sync would send.
func (e EVPN) plan(ctx context.Context) ([]state.Change, error) {
	if !e.claimed {
		return nil, nil
	}
	running, err := e.read(ctx, vty.Ask)
	if err != nil {
		return nil, err
	}
	routerID, err := e.routerID(ctx, running)
	var lines []line
	for _, steps := range e.sequences(running, routerID) {
		lines = append(lines, slices.Concat(steps...)...)
	}
	return changes(lines), cmp.Or(err, e.checkOperatorLines(running))
}

// sync gives FRR the lines of e. It returns the lines that it sent, and the running configuration as
// it last read it.
//
// Each round sends the next step of every VNI and interface, so a line that FRR refuses holds up only
// its own VNI. The next round reads everything back, because FRR can lose a line without saying so.
func (e EVPN) sync(ctx context.Context, ask askFunc) ([]state.Change, config, error) {
	if !e.claimed {
		return nil, nil, nil
	}
	const (
		// maxRounds is far more than the steps of any sequence.
		maxRounds = 16
		// A round that had no effect is repeated, since one daemon may not yet have heard from another
		// daemon, or from the kernel.
		maxRepeats  = 2
		repeatDelay = 100 * time.Millisecond
	)
	var sent, previous []line
	var refusal error
	repeats := 0
	for round := 0; ; round++ {
		running, next, err := e.nextRound(ctx, ask)
		if err != nil {
			return changes(sent), running, err
		}
		if len(next) == 0 {
			return changes(sent), running, e.checkOperatorLines(running)
		}

		if slices.Equal(next, previous) {
			repeats++
		} else {
			repeats = 0
			sent = append(sent, next...)
			previous = next
		}
		if repeats > maxRepeats || round == maxRounds {
			return changes(sent), running, fmt.Errorf("%w: %w", lineNotTaken(next[0]), cmp.Or(refusal, errNoReason))
		}
		if repeats > 0 {
			time.Sleep(repeatDelay)
		}
		refusal = configure(ctx, allDaemons, next)
	}
}

// nextRound reads the running configuration, and returns it with the next step of every sequence.
func (e EVPN) nextRound(ctx context.Context, ask askFunc) (running config, next []line, err error) {
	running, err = e.read(ctx, ask)
	if err != nil {
		return running, nil, err
	}
	routerID, err := e.routerID(ctx, running)
	if err != nil {
		return running, nil, err
	}
	for _, steps := range e.sequences(running, routerID) {
		next = append(next, steps.next()...)
	}
	return running, next, nil
}

// checkOperatorLines fails if the operator's part of the configuration lacks a line that EVPN needs, or
// has one that defeats a drain.
func (e EVPN) checkOperatorLines(running config) error {
	as, _ := running.defaultAS()
	advertiseAll := line{instanceNode(as, ""), evpnFamily, "advertise-all-vni"}
	if len(e.config.VNIs) > 0 && !running[advertiseAll] {
		return errNoAdvertiseAll
	}
	if !e.drained {
		return nil
	}
	// A drain removes only the agent's own form of the line, and leaves one with further arguments.
	left := running.index().connectedRedistributions()
	if len(left) > 0 {
		return fmt.Errorf("the operator's line %q goes on announcing the gateway addresses of a drained node", left[0])
	}
	return nil
}
