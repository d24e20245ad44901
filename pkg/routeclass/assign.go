package routeclass

import (
	"cmp"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/wiring"
)

// This file picks the class of each route, which is its set of BGP attributes. A selector
// (routeclass.go) holds the facts about a route that decide its class.

// Assign gives each announcement in wired its class. in is the Intent that was wired.
//
// With lowerAll, as during a drain, every route gets a low preference. Otherwise only the
// backup paths of a live migration do.
func (t *Table) Assign(wired *wiring.Wired, in intent.Intent, lowerAll bool) {
	want := &wired.State
	usesFRR := want.FRR.Leak.VRF != "" || want.Claims.EVPN
	if usesFRR {
		// FRR lowers all routes by its own graceful shutdown, so the addresses and routes
		// that it announces can stay as they are.
		want.FRR.GracefulShutdown = lowerAll
		lowerAll = false
	}

	needsClasses := t.hasRules || lowerAll || hasMigration(in)
	if !needsClasses {
		return
	}
	if usesFRR {
		want.FRR.Classes = t.classes
		want.FRR.NeedsAttributes = t.hasRules
	}

	selectors := selectorsOf(in)
	for i := range want.Announcements {
		announcement := &want.Announcements[i]
		s, inIntent := selectors[announcement.VPNPrefix()]
		if !inIntent {
			// This is the provider subnet that the stretched L2 driver has FRR announce.
			s.kind = config.RouteGateway
		}
		s.lowered = s.lowered || lowerAll

		announcement.Class = t.lookUp(s)
		if announcement.Class != 0 {
			announceAsRoute(announcement, want)
		}
	}
}

// lookUp returns the class for a selector, or zero if such a route needs no class.
func (t *Table) lookUp(s selector) state.ClassID {
	if id, found := t.ids[s]; found {
		return id
	}
	s.network = "" // No rule names this network.
	return t.ids[s]
}

// hasMigration reports whether the VM of any address is in a live migration.
func hasMigration(in intent.Intent) bool {
	for i := range in.Addresses {
		if in.Addresses[i].Move != intent.Staying {
			return true
		}
	}
	return false
}

// selectorsOf returns the selector of each subnet and address of an Intent.
func selectorsOf(in intent.Intent) map[state.VPNPrefix]selector {
	neutronNetworks := map[intent.NetworkID]intent.NeutronNetwork{}
	for _, network := range in.Networks {
		neutronNetworks[network.ID] = network.Neutron
	}

	selectors := make(map[state.VPNPrefix]selector, len(in.Addresses)+len(in.Subnets))
	for _, subnet := range in.Subnets {
		key := state.VPNPrefix{VNI: subnet.VPN.VNI, Prefix: subnet.Prefix}
		selectors[key] = selector{kind: config.RouteTenant, network: subnet.Neutron}
	}
	for i := range in.Addresses {
		address := &in.Addresses[i]
		selectors[address.VPNPrefix()] = selector{
			kind:    kindOf(address),
			network: cmp.Or(address.Neutron, neutronNetworks[address.Network]),
			lowered: address.IsBackup(),
		}
	}
	return selectors
}

// kindOf returns the kind by which a [routes:NAME] section matches an address.
func kindOf(address *intent.Address) config.RouteKind {
	switch {
	case address.TenantSubnet.IsValid():
		return config.RouteTenant
	case address.Kind == intent.KindGateway:
		return config.RouteGateway
	case address.Kind == intent.KindFloatingIP || address.Kind == intent.KindPortForwarding:
		return config.RouteFloating
	}
	return config.RouteProvider
}

// announceAsRoute has FRR announce a prefix from a kernel route instead of an address. FRR tells
// the class by the metric, and only a route's metric can change without a withdrawal.
func announceAsRoute(announcement *state.Announcement, want *state.State) {
	switch {
	case announcement.By == state.BySpeaker:
		// The embedded speaker needs nothing in the kernel.
	case announcement.VNI != 0:
		// Traffic follows the routes in a VNI's table, so this one must lead to the prefix.
		path := announcement.Path.Route
		announcement.By = state.ByRoute
		announcement.Device = path.Device
		announcement.Table = path.Table
		announcement.NextHop = path.Via
	case want.Claims.HostAddresses:
		// The route goes through the VRF device. The kernel would delete a route through
		// bgp_nic when that device loses its last IPv4 address.
		announcement.By = state.ByRoute
		announcement.Device = want.FRR.Leak.VRF
		announcement.Table = want.Claims.Table
	}
}
