package wiring

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// Underlay routes between the provider bridges and the host's own uplinks.
// Policy rules steer each exposed destination to its bridge's table, and what
// leaves OVN follows the main table.
type Underlay struct {
	Announcer
	Scope state.RuleScope
	// Subnets has FRR redistribute routes as well as addresses.
	Subnets bool
}

// Query implements Wiring.
func (u Underlay) Query(_ intent.Intent, local vswitch.Snapshot) state.Query {
	q := u.query()
	seen := distinct[state.Device]{}
	for _, m := range local.Chassis.Mappings {
		seen.add(&q.Bridges, m.Bridge)
	}
	return q
}

// Wire implements Wiring.
func (u Underlay) Wire(in intent.Intent, local vswitch.Snapshot, seen state.Observed) *Wired {
	w := &Wired{Exposed: make([]Exposed, 0, len(in.Addresses))}
	w.State.Claims = state.Claims{Underlay: true, HostAddresses: true}
	w.State.FastPath.Scope = u.Scope
	w.reserve(in)
	u.wire(w, seen, state.Leak{Connected: true, Kernel: u.Subnets})
	s := steering{
		Wired:    w,
		scope:    u.Scope,
		networks: wireProviders(w, in.Networks, local, seen, u.Scope),
		subnets:  make(map[netip.Prefix]steered, len(in.Subnets)),
		gateways: make(map[netip.Addr]state.MAC, len(in.Subnets)),
		proxies:  distinct[state.Proxy]{},
	}
	w.limitRates(in)
	// A subnet of one address gives way to that address.
	hosts := map[netip.Addr]bool{}
	for _, subnet := range in.Subnets {
		if s.gateways[subnet.Gateway.Addr()] = (state.MAC{}); subnet.Prefix.IsSingleIP() {
			hosts[subnet.Prefix.Addr()] = false
		}
	}
	for i := range in.Addresses {
		a := &in.Addresses[i]
		if _, isSubnet := hosts[a.IP]; isSubnet {
			hosts[a.IP] = true
			if !a.Behind.IsValid() {
				s.subnets[state.HostPrefix(a.IP)] = s.wayOfAddress(a)
			}
		}
		if !a.Behind.IsValid() {
			s.address(a)
		}
	}
	for i := range in.Subnets {
		s.subnet(&in.Subnets[i])
	}

	announce := func(e Exposed, by state.Carrier, way steered) {
		e.Device, e.Held = way.path.Route.Device, way.held
		u.announce(w, e, state.Announcement{By: by, Path: way.path})
	}
	for i := range in.Addresses {
		a := &in.Addresses[i]
		e := Exposed{Prefix: state.HostPrefix(a.IP), Kind: a.Kind, Origin: &a.Origin}
		if a.Kind == intent.KindFloatingIP {
			e.Responder = a.Responder
		}
		announce(e, state.ByAddress, s.wayOfAddress(a))
	}
	for i := range in.Subnets {
		// The route has no gateway: the kernel refuses an IPv6 one that is also
		// an address of the device, and traffic never follows this route.
		if subnet := &in.Subnets[i]; subnet.Announce && (!subnet.Prefix.IsSingleIP() || !hosts[subnet.Prefix.Addr()]) {
			announce(Exposed{Prefix: subnet.Prefix, Kind: intent.KindTenantSubnet, Origin: &subnet.Origin}, state.ByRoute, s.subnets[subnet.Prefix])
		}
	}
	return w
}

// reserve makes room for an Intent's objects, which would otherwise be most of
// the garbage of a pass.
func (w *Wired) reserve(in intent.Intent) {
	direct := len(in.Subnets)
	for i := range in.Addresses {
		if !in.Addresses[i].Behind.IsValid() {
			direct++
		}
	}
	if s := &w.State; direct > 0 {
		const base = 8 // For the bridges' own routes.
		s.Routes, s.Rules = slices.Grow(s.Routes, direct+base), slices.Grow(s.Rules, direct)
		s.Neighbours, s.FastPath.Entries = slices.Grow(s.Neighbours, direct), slices.Grow(s.FastPath.Entries, direct)
		s.Announcements = slices.Grow(s.Announcements, len(in.Addresses)+len(in.Subnets))
	}
}
