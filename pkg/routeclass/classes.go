// Package routeclass gives announcements their communities and preference. It does no I/O.
package routeclass

import (
	"cmp"
	"encoding/json"
	"hash/crc32"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/wiring"
)

// lowered makes a route the last choice: by RFC 8326 in any AS, by its local preference
// within ours, and by its MED where every route has that community already.
func lowered(a state.Attributes) state.Attributes {
	const penalty = 1_000_000
	return a.With(state.Attributes{Communities: []uint32{uint32(config.GracefulShutdown)}, LocalPreference: new(uint32), MED: a.MED + penalty})
}

// selector is all that decides a route's class. Its network is empty unless a rule names it.
type selector struct {
	kind    config.RouteKind
	network intent.NeutronNetwork
	lowered bool
}

// Table has every class that a configuration can call for, so that FRR can be given
// them before any route needs one. It is never modified.
type Table struct {
	// ruled is set if there are rules. Every route then has a class: a mixture would
	// lose the plain routes on bgp_nic whenever its last IPv4 address got one.
	ruled      bool
	classes    []state.Class
	ids        map[selector]state.ClassID
	attributes map[state.ClassID]*state.Attributes
}

// New names each class after its attributes, so that a later process finds the same.
func New(bgp config.BGP) *Table {
	t := &Table{ruled: len(bgp.Routes) > 0, ids: map[selector]state.ClassID{}, attributes: map[state.ClassID]*state.Attributes{}}
	known := map[string]state.ClassID{}
	idOf := func(a state.Attributes) state.ClassID {
		text, _ := json.Marshal(a) // It holds only numbers.
		if id := known[string(text)]; id != 0 {
			return id
		}
		id := state.ClassID(crc32.ChecksumIEEE(text)%uint32(state.MaxClassID)) + 1
		for t.attributes[id] != nil {
			id = id%state.MaxClassID + 1
		}
		known[string(text)], t.attributes[id], t.classes = id, &a, append(t.classes, state.Class{ID: id, Attributes: a})
		return id
	}
	for _, network := range bgp.RouteNetworks() {
		for _, kind := range config.RouteKinds() {
			a := bgp.RouteAttributes(kind, network)
			if t.ruled {
				t.ids[selector{kind, intent.NeutronNetwork(network), false}] = idOf(a)
			}
			t.ids[selector{kind, intent.NeutronNetwork(network), true}] = idOf(lowered(a))
		}
	}
	return t
}

// Attributes is nil for a route without a class.
func (t *Table) Attributes(id state.ClassID) *state.Attributes { return t.attributes[id] }

// Assign gives the announcements of an Intent their classes. It lowers the preference
// of all, or else of the backup paths in a migration.
func (t *Table) Assign(w *wiring.Wired, in intent.Intent, lowerAll bool) {
	migrating := false
	for i := range in.Addresses {
		migrating = migrating || in.Addresses[i].Move != intent.Staying
	}
	want := &w.State
	usesFRR := want.FRR.Leak.VRF != "" || want.Claims.EVPN
	if usesFRR { // It has its own way to lower all, for which no carrier has to change.
		want.FRR.Lowered, lowerAll = lowerAll, false
	}
	if !t.ruled && !lowerAll && !migrating {
		return
	}
	if usesFRR {
		want.FRR.Classes, want.FRR.NeedsAttributes = t.classes, t.ruled
	}
	selectors := selectorsOf(in)
	for i := range want.Announcements {
		a := &want.Announcements[i]
		s := selectors[a.VPNPrefix()]
		// Only the provider subnet that the stretched driver gives FRR is in no Intent.
		s.kind, s.lowered = cmp.Or(s.kind, config.RouteGateway), s.lowered || lowerAll
		if _, named := t.ids[s]; !named {
			s.network = ""
		}
		if a.Class = t.ids[s]; a.Class != 0 {
			carryByRoute(a, want)
		}
	}
}

func selectorsOf(in intent.Intent) map[state.VPNPrefix]selector {
	networks := map[intent.NetworkID]intent.NeutronNetwork{}
	for _, n := range in.Networks {
		networks[n.ID] = n.Neutron
	}
	selectors := make(map[state.VPNPrefix]selector, len(in.Addresses)+len(in.Subnets))
	for _, s := range in.Subnets {
		selectors[state.VPNPrefix{VNI: s.VPN.VNI, Prefix: s.Prefix}] = selector{kind: config.RouteTenant, network: s.Neutron}
	}
	for i := range in.Addresses {
		a := &in.Addresses[i]
		selectors[a.VPNPrefix()] = selector{
			kind: kindOf(a), network: cmp.Or(a.Neutron, networks[a.Network]), lowered: a.IsBackup(),
		}
	}
	return selectors
}

func kindOf(a *intent.Address) config.RouteKind {
	switch {
	case a.Behind.IsValid():
		return config.RouteTenant
	case a.Kind == intent.KindGateway:
		return config.RouteGateway
	case a.Kind == intent.KindFloatingIP || a.Kind == intent.KindPortForwarding:
		return config.RouteFloating
	}
	return config.RouteProvider
}

// carryByRoute is for FRR, since only a route's metric can change without a withdrawal.
func carryByRoute(a *state.Announcement, want *state.State) {
	switch {
	case a.By == state.BySpeaker:
	case a.VNI != 0: // Traffic follows a route in a VNI's table.
		way := a.Path.Route
		a.By, a.Device, a.Table, a.NextHop = state.ByRoute, way.Device, way.Table, way.Via
	case want.Claims.HostAddresses: // With its last IPv4 address, bgp_nic would lose its routes.
		a.By, a.Device, a.Table = state.ByRoute, want.FRR.Leak.VRF, want.Claims.Table
	}
}
