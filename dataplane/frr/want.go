package frr

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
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
	// Announced has the prefixes that FRR should be sending to its peers. It is nil until they are known.
	Announced map[state.VPNPrefix]bool
	// LeakHasVRF is unset if the device that the leak names is of another kind than a VRF.
	LeakHasVRF bool
	// KeepClasses keeps all entries of the route map. It is set while kernel routes may still have a
	// class that Config lacks.
	KeepClasses bool
}

func (w Want) usesFRR() bool {
	return w.Config.AS != 0 || w.EVPN.claimed
}

// sameLines reports whether two Wants ask for the same configuration, apart from the classes.
func (w Want) sameLines(other Want) bool {
	for _, config := range []*state.FRR{&w.Config, &w.EVPN.config, &other.Config, &other.EVPN.config} {
		config.Classes = nil
		config.NeedsAttributes = false
	}
	return reflect.DeepEqual(w.Config, other.Config) && reflect.DeepEqual(w.EVPN, other.EVPN)
}

// sameSettings reports whether a check of one Want also tells whether FRR is ready for the other. It
// ignores the VNIs, router advertisements and prefixes, because tenants make those come and go. But a
// check from before the prefixes were known tells nothing about them.
func (w Want) sameSettings(other Want) bool {
	for _, want := range []*Want{&w, &other} {
		want.EVPN.withVRF = nil
		for _, config := range []*state.FRR{&want.Config, &want.EVPN.config} {
			config.VNIs = nil
			config.Adverts = nil
			if want.EVPN.claimed {
				// These two come with the first VNI.
				config.AS = 0
				config.RouterID = netip.Addr{}
			}
		}
	}
	return w.sameLines(other) && (w.Announced == nil) == (other.Announced == nil)
}

func (w Want) sameClasses(other Want) bool {
	return reflect.DeepEqual(w.Config.Classes, other.Config.Classes) &&
		w.Config.NeedsAttributes == other.Config.NeedsAttributes
}

// trace asks FRR how far each of the prefixes has come, and for the state of its peers.
func (w Want) trace(ctx context.Context, prefixes []state.VPNPrefix, known aggregates) (*tracer, error) {
	t := newTracer(known)
	ribs := ribs{tables: map[ribName]routeTable{}}
	t.inRIB = func(p state.VPNPrefix) bool { return ribs.has(ctx, w.vrfOf(p), p.Prefix) }

	var err error
	if w.EVPN.claimed {
		err = t.addEVPN(ctx, prefixes)
	} else {
		err = t.addLeak(ctx, prefixes)
	}
	if !w.EVPN.claimed && !w.LeakHasVRF {
		// Which of such a device's routes bgpd should have is up to the operator's own lines.
		maps.DeleteFunc(t.stages, func(_ state.VPNPrefix, stage state.FRRStage) bool { return stage == state.NotInRIB })
	}
	return t, cmp.Or(err, ribs.err)
}

// vrfOf returns the VRF in which zebra finds an announced prefix.
func (w Want) vrfOf(p state.VPNPrefix) state.Device {
	switch {
	case w.EVPN.claimed:
		return p.VNI.VRF()
	case w.LeakHasVRF:
		return w.Config.Leak.VRF
	}
	return "default"
}
