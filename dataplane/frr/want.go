package frr

import (
	"context"
	"fmt"
	"reflect"
	"slices"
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
	// KeepClasses is set while routes may still have a class that Config lacks.
	KeepClasses bool
}

// sameLines leaves out the classes, which come and go with migrations.
func (w Want) sameLines(other Want) bool {
	for _, config := range []*state.FRR{&w.Config, &w.EVPN.config, &other.Config, &other.EVPN.config} {
		config.Classes, config.NeedsAttributes = nil, false
	}
	return reflect.DeepEqual(w.Config, other.Config) && reflect.DeepEqual(w.EVPN, other.EVPN)
}

func (w Want) sameClasses(other Want) bool {
	return reflect.DeepEqual(w.Config.Classes, other.Config.Classes) && w.Config.NeedsAttributes == other.Config.NeedsAttributes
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

// sync returns the lines that it has sent, and the configuration as last read. It
// reads the lines back, because FRR can lose one without saying so.
func (w Want) sync(ctx context.Context) (sent []state.Change, running config, err error) {
	if w.EVPN.claimed {
		w.EVPN.keepClasses = w.KeepClasses
		return w.EVPN.sync(ctx)
	}
	var last []line
	for {
		var steps job
		running, steps, err = w.planLeak(ctx)
		next := steps.next()
		switch {
		case err != nil || len(next) == 0:
			return sent, running, err
		case slices.Contains(last, next[0]):
			return sent, running, fmt.Errorf("FRR did not take the line %q", next[0])
		}
		sent, last = append(sent, changes(next)...), append(last, next...)
		if err := configure(ctx, daemons, next); err != nil {
			return sent, running, fmt.Errorf("configure FRR: %w", err)
		}
	}
}

// planLeak returns the running configuration, and the steps that bring a leak in order.
func (w *Want) planLeak(ctx context.Context) (config, job, error) {
	running, err := runningConfig(ctx)
	if err != nil {
		return nil, nil, err
	}
	want := &w.Config
	if err := running.checkAS(want.AS); err != nil {
		return running, nil, err
	}
	if !want.RouterID.IsValid() {
		if want.RouterID, err = defaultRouterID(ctx); err != nil {
			return running, nil, err
		}
	}
	o, plain := running.outline(), want.Leak.Kernel
	return running, job{
		o.mendRouteMap(want.Classes, plain, w.KeepClasses),
		o.withClasses(running.missing(render(*want, want.RouterID)), instance(want.AS, want.Leak.VRF), *want, plain, w.KeepClasses),
		o.mendShutdown(*want),
	}, nil
}
