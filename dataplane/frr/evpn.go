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
)

// EVPN is the part of a State that concerns the lines of VNIs. The zero value
// leaves them alone.
type EVPN struct {
	claimed bool
	// prune is set when the VNIs and adverts are all that is wanted.
	prune bool
	// keepClasses is that of a Want.
	keepClasses bool
	// drained takes back the addresses of the VRFs' own devices, such as a network's gateway.
	drained bool
	config  state.FRR
	// vrfs lists the VNIs that have their VRF. Only those are configured, and
	// only the others can be removed.
	vrfs []state.VNI
}

// EVPNOf takes the VNIs that have their VRF once want is applied to the kernel.
func EVPNOf(want *state.State, vrfs []state.VNI) EVPN {
	if !want.Claims.EVPN {
		return EVPN{}
	}
	return EVPN{claimed: true, prune: !want.Partial, drained: want.Drained, config: want.FRR, vrfs: vrfs}
}

var (
	errNoAdvertiseAll = errors.New(`FRR's default instance lacks "advertise-all-vni" in "address-family l2vpn evpn"`)
	errSilent         = errors.New("it gave no reason")
)

// read fetches the configuration of all daemons, and checks the operator's part.
func (e EVPN) read(ctx context.Context) (config, error) {
	running, err := readAllDaemons(ctx)
	if err != nil {
		return nil, err
	}
	as, _ := running.defaultAS()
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

// plan returns the lines that sync would send.
func (e EVPN) plan(ctx context.Context) ([]state.Change, error) {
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
	return changes(lines), cmp.Or(err, e.checkBase(running))
}

// sync makes the running configuration equal to e, and returns what it sent and
// what it last read. It reads everything back, because FRR can lose a line without
// saying so. A line that FRR refuses holds up only its own VNI.
func (e EVPN) sync(ctx context.Context) ([]state.Change, config, error) {
	if !e.claimed {
		return nil, nil, nil
	}
	// No job has nearly as many steps as maxRounds. A refused step is repeated,
	// since one daemon may not have heard from another, or from the kernel, yet.
	const maxRounds, maxRepeats, pause = 16, 2, 100 * time.Millisecond
	var sent, last []line
	var refusal error
	for round, repeats := 0, 0; ; round++ {
		running, err := e.read(ctx)
		if err != nil {
			return changes(sent), running, err
		}
		routerID, err := e.routerID(ctx, running)
		if err != nil {
			return changes(sent), running, err
		}
		var next []line
		for _, j := range e.jobs(running, routerID) {
			next = append(next, j.next()...)
		}
		if len(next) == 0 {
			return changes(sent), running, e.checkBase(running)
		}
		if !slices.Equal(next, last) {
			sent, last, repeats = append(sent, next...), next, 0
		} else if repeats++; repeats <= maxRepeats {
			time.Sleep(pause)
		}
		if repeats > maxRepeats || round == maxRounds {
			return changes(sent), running, fmt.Errorf("FRR did not take the line %q: %w", next[0], cmp.Or(refusal, errSilent))
		}
		refusal = configure(ctx, daemons, next)
	}
}

func (e EVPN) checkBase(running config) error {
	if as, _ := running.defaultAS(); len(e.config.VNIs) > 0 && !running[line{instance(as, ""), evpnFamily, "advertise-all-vni"}] {
		return errNoAdvertiseAll
	}
	if e.drained {
		for _, l := range running.outline().connected() {
			return fmt.Errorf("the operator's line %q goes on announcing the gateway addresses of a drained node", l)
		}
	}
	return nil
}
