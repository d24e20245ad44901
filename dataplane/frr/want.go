package frr

import (
	"context"
	"reflect"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

// Want is what a Keeper is to configure in FRR, and to check.
type Want struct {
	Config state.FRR
	// Interval is the time between two checks while all is well.
	Interval time.Duration
	// EVPN, unless it is the zero value, takes the place of the leak in Config.
	EVPN EVPN
	// Announced has the prefixes that FRR should be sending to its peers.
	Announced map[state.VPNPrefix]bool
	// Trace has each check ask FRR how far the prefixes in Announced have come. With EVPN, a check
	// always asks.
	Trace bool
	// KeepClasses keeps all entries of the route map. It is set while kernel routes may still have a
	// class that Config lacks.
	KeepClasses bool
}

func (w Want) usesFRR() bool {
	return w.Config.AS != 0 || w.EVPN.claimed
}

// sameLines reports whether two Wants ask for the same configuration, apart from the classes. Classes
// come and go as VMs migrate, which must not make FRR's status "not checked".
func (w Want) sameLines(other Want) bool {
	for _, config := range []*state.FRR{&w.Config, &w.EVPN.config, &other.Config, &other.EVPN.config} {
		config.Classes = nil
		config.NeedsAttributes = false
	}
	return reflect.DeepEqual(w.Config, other.Config) && reflect.DeepEqual(w.EVPN, other.EVPN)
}

func (w Want) sameClasses(other Want) bool {
	return reflect.DeepEqual(w.Config.Classes, other.Config.Classes) &&
		w.Config.NeedsAttributes == other.Config.NeedsAttributes
}

// trace asks FRR how far each of the prefixes has come, and for the state of its peers. It returns
// nothing if w asks for no tracing.
func (w Want) trace(
	ctx context.Context, prefixes []state.VPNPrefix,
) (map[state.VPNPrefix]state.FRRStage, []state.FRRPeer, error) {
	switch {
	case w.EVPN.claimed:
		return traceEVPN(ctx, prefixes)
	case w.Trace:
		return traceLeak(ctx, w.Config.Leak.VRF, prefixes)
	}
	return nil, nil, nil
}
