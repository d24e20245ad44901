package reconcile

import (
	"reflect"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/routeclass"
	"ovn-bgp-agent/pkg/wiring"
)

// This file is the first half of a pass, which derives the State from a View.

// prefixSet is a set of prefixes, each with its VNI.
type prefixSet = map[state.VPNPrefix]bool

// Desired returns the State that a View asks for, with what explains it. It reads the host
// and writes nothing there, but it does start and end hold times. An error means that the
// host could not be read.
func (r *Reconciler) Desired(cfg config.Config, view databases.View) (*wiring.Wired, error) {
	// Put back what has only just left the Intent.
	now := time.Now()
	in := r.migrationGrace.extend(view.Intent, now)
	in, holdExpired := r.holdDown.extend(in, cfg.WithdrawHoldTime, now)

	// Read what admission and the wiring must know of the host.
	method := mode.Wiring(cfg, !r.tookOver)
	query := method.Query(in, view.Local)
	query.SwitchChanged = r.switchChanged(view)
	query.Controllers = Controllers(cfg, view)
	observed, err := r.observe(query)
	if err != nil {
		return nil, err
	}

	// Take out what admission refuses. The rest may need devices that were not read above.
	node := r.admissionNode(cfg, view, observed)
	admitted := r.admit(cfg, view, in, node, observed.Inherited)
	admittedQuery := method.Query(admitted.Intent, view.Local)
	admittedQuery.Controllers = query.Controllers
	if asksForMoreDevices(admittedQuery, query) {
		observed, err = r.observe(admittedQuery)
		if err != nil {
			return nil, err
		}
	}

	// Turn the admitted Intent into a State.
	wired := method.Wire(admitted.Intent, view.Local, observed)
	recordAdmission(wired, cfg, admitted, in.PrivateNetworks)
	r.barrier.fill(wired, cfg, view, admitted.Intent, observed)

	// Some prefixes are wired, but must not be announced.
	dropAnnouncements(wired, holdExpired)
	dropAnnouncements(wired, admitted.UnannouncedGateways)
	dropAnnouncements(wired, notYetArrived(admitted.Intent, cfg.BGP.BackupPaths))

	// Add what is the same for every wiring.
	r.speaker.SetServers(slices.Concat(view.Servers.Databases, view.Servers.NameServers))
	wired.Peering = r.speaker.Peering(observed)
	wired.State.FlowCache = mode.FlowCache(cfg)
	wired.State.TunnelPeers = state.SampleTunnelPeers(view.Local.Tunnels)
	wired.State.MovedNeighbours = changedMACs(r.last.Wired.Exposed, wired.Exposed)
	r.followDrain(&wired.State, observed.Drained)
	r.assignClasses(wired, cfg, admitted.Intent)

	// While the agent is starting, protect what the node already has.
	if !view.Loaded {
		wired.State.Partial = true
		wired.State.ProtectedAddresses = node.Protected()
	}
	if !r.tookOver {
		wired.UnlistedVLANs = checkInheritedVLANs(cfg, view, observed.Inherited)
	}
	return wired, nil
}

// switchChanged reports whether the local switch has other bridges or ports than in the
// last pass.
func (r *Reconciler) switchChanged(view databases.View) bool {
	return !reflect.DeepEqual(r.last.View.Local.Bridges, view.Local.Bridges)
}

// observe sends a wiring's query to the host. At the start, it also asks for what
// an earlier agent has left.
func (r *Reconciler) observe(query state.Query) (state.Observed, error) {
	query.Inherited = !r.tookOver
	return r.host.Observe(query)
}

// asksForMoreDevices reports whether query names a device that earlier does not.
func asksForMoreDevices(query, earlier state.Query) bool {
	for _, device := range query.Devices {
		if !slices.Contains(earlier.Devices, device) {
			return true
		}
	}
	return false
}

// dropAnnouncements takes away the announcements of some prefixes, and leaves them wired.
func dropAnnouncements(wired *wiring.Wired, prefixes prefixSet) {
	if len(prefixes) == 0 {
		return
	}
	wired.State.Announcements = slices.DeleteFunc(wired.State.Announcements, func(a state.Announcement) bool {
		return prefixes[a.VPNPrefix()]
	})
	wired.Exposed = slices.DeleteFunc(wired.Exposed, func(e wiring.Exposed) bool {
		return prefixes[e.VPNPrefix()]
	})
}

// followDrain acts on the host's drain mark. Until r.withdrawAt the node is only draining,
// and assignClasses lowers the preference of its routes. After that it announces nothing.
func (r *Reconciler) followDrain(want *state.State, marked bool) {
	r.draining = marked && time.Now().Before(r.withdrawAt)
	if marked && !r.draining {
		want.Drained = true
		want.Announcements = nil
	}
}

// assignClasses gives each announcement its class of BGP communities and preferences.
func (r *Reconciler) assignClasses(wired *wiring.Wired, cfg config.Config, in intent.Intent) {
	if r.classes == nil || !reflect.DeepEqual(r.classRules, cfg.BGP.Routes) {
		r.classes = routeclass.New(cfg.BGP)
		r.classRules = cfg.BGP.Routes
	}
	r.classes.Assign(wired, in, r.draining)
}
