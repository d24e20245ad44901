package frr

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

// Want is the work of a Keeper.
type Want struct {
	Config   state.FRR
	Interval time.Duration
	EVPN     EVPN
	// Announced is followed to the peers: always in a VNI, and else if Trace is set.
	Announced map[state.VPNPrefix]bool
	Trace     bool
}

func (w Want) sameLines(other Want) bool {
	return reflect.DeepEqual(w.Config, other.Config) && reflect.DeepEqual(w.EVPN, other.EVPN)
}

// follow finds out how far some announcements have come.
func (w Want) follow(ctx context.Context, announced []state.VPNPrefix) (map[state.VPNPrefix]state.Advertised, []state.FRRPeer, error) {
	switch {
	case w.EVPN.claimed:
		return traceEVPN(ctx, announced)
	case w.Trace:
		return trace(ctx, w.Config.Leak.VRF, announced)
	}
	return nil, nil, nil
}

// sync returns the lines that it has sent and, for a leak, the configuration that
// it found. It reads the lines back, because vtysh can lose one without saying so.
func (w Want) sync(ctx context.Context) (sent []state.Change, found config, err error) {
	if w.EVPN.claimed {
		sent, err = w.EVPN.sync(ctx)
		return sent, nil, err
	}
	found, lines, err := missingLeak(ctx, w.Config)
	if err != nil || len(lines) == 0 {
		return nil, found, err
	}
	if err := configure(ctx, lines); err != nil {
		return changes(lines), found, fmt.Errorf("configure FRR: %w", err)
	}
	running, err := runningConfig(ctx)
	if lost := running.missing(lines); err == nil && len(lost) > 0 {
		err = fmt.Errorf("FRR did not take the line %q", lost[0])
	}
	return changes(lines), found, err
}

// missingLeak returns the running configuration, and the lines of a leak that it lacks.
func missingLeak(ctx context.Context, want state.FRR) (config, []line, error) {
	running, err := runningConfig(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := running.checkAS(want.AS); err != nil {
		return running, nil, err
	}
	routerID := want.RouterID
	if !routerID.IsValid() {
		if routerID, err = defaultRouterID(ctx); err != nil {
			return running, nil, err
		}
	}
	return running, running.missing(render(want, routerID)), nil
}
