package wiring

import (
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/internal/intent"
	"ovn-bgp-agent/pkg/internal/vswitch"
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
	direct := w.reserve(in)
	u.wire(w, seen, state.Leak{Connected: true, Kernel: u.Subnets})
	s := steering{
		Wired:    w,
		scope:    u.Scope,
		networks: wireProviders(w, in.Networks, local, seen, u.Scope),
		pinned:   make(map[netip.Addr]state.MAC, direct),
		steered:  make(map[netip.Prefix]steered, direct),
		proxies:  distinct[state.Proxy]{},
	}
	for _, a := range in.Addresses {
		if !a.Behind.IsValid() {
			s.address(a)
		}
	}
	for _, subnet := range in.Subnets {
		s.steer(subnet.Network, subnet.Prefix, subnet.Gateway.Addr())
	}

	announce := func(e Exposed, by state.Carrier, way steered) {
		e.Device, e.Held = way.path.Route.Device, way.held
		u.announce(w, e, state.Announcement{By: by, Path: way.path})
	}
	for _, a := range in.Addresses {
		host := state.HostPrefix(a.IP)
		way := s.steered[host]
		if a.Behind.IsValid() {
			way = s.way(a.Behind)
		}
		announce(Exposed{Prefix: host, Kind: a.Kind, Origin: a.Origin}, state.ByAddress, way)
	}
	for _, subnet := range in.Subnets {
		// The route has no gateway: the kernel refuses an IPv6 one that is also
		// an address of the device, and traffic never follows this route.
		isHost := subnet.Prefix.IsSingleIP() && slices.ContainsFunc(in.Addresses, func(a intent.Address) bool { return a.IP == subnet.Prefix.Addr() })
		if subnet.Announce && !isHost {
			announce(Exposed{Prefix: subnet.Prefix, Kind: intent.KindTenantSubnet, Origin: subnet.Origin}, state.ByRoute, s.way(subnet.Prefix))
		}
	}
	return w
}

// reserve makes room for an Intent's objects, which would otherwise be most of
// the garbage of a pass. It returns the number of prefixes to steer.
func (w *Wired) reserve(in intent.Intent) (direct int) {
	direct = len(in.Subnets)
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
	return direct
}

// steering builds the objects that bring traffic to a provider network.
type steering struct {
	*Wired
	scope    state.RuleScope
	networks map[intent.NetworkID]provider
	pinned   map[netip.Addr]state.MAC
	steered  map[netip.Prefix]steered
	proxies  distinct[state.Proxy]
}

// steered is the way to a prefix.
type steered struct {
	path state.Path
	// held says why the prefix must not be announced.
	held string
}

func (s *steering) way(to netip.Prefix) steered {
	if way, ok := s.steered[to]; ok {
		return way
	}
	return steered{held: fmt.Sprintf("subnet %s is not exposed", to)}
}

func (s *steering) address(a intent.Address) {
	s.pinned[a.IP] = a.MAC
	device := s.steer(a.Network, state.HostPrefix(a.IP), netip.Addr{})
	if device == "" {
		return
	}
	if !a.MAC.IsZero() {
		s.State.Neighbours = append(s.State.Neighbours, state.Neighbour{Device: device, IP: a.IP, MAC: a.MAC})
	}
	for _, ip := range a.Proxies {
		s.proxies.add(&s.State.Proxies, state.Proxy{Device: device, IP: ip})
	}
}

// steer adds the rule, the route and the fast-path entry of a prefix, and
// returns their device, or "" if it added nothing.
func (s *steering) steer(id intent.NetworkID, to netip.Prefix, via netip.Addr) state.Device {
	if _, taken := s.steered[to]; taken {
		return ""
	}
	network, known := s.networks[id]
	switch {
	case !known:
		network.unusable = fmt.Sprintf("provider network %s is not mapped here", id)
	case network.unusable != "":
	case network.noIPv6 && to.Addr().Is6():
		network.unusable = fmt.Sprintf("IPv6 is disabled on %s", network.bridge)
	case to.Bits() == 0:
		network.unusable = "a default route would capture all the traffic of the host"
	}
	if network.unusable != "" {
		s.steered[to] = steered{held: network.unusable}
		return ""
	}

	route := state.Route{Table: network.table, To: to, Via: via, Device: network.device}
	s.steered[to] = steered{path: state.Path{Bridge: network.bridge, Route: route}, held: network.waiting}
	s.State.Routes = append(s.State.Routes, route)
	if s.scope == state.ScopeAddress {
		s.State.Rules = append(s.State.Rules, state.Rule{To: to, Table: network.table})
	}
	nextHop := to.Addr()
	if via.IsValid() {
		nextHop = via
	}
	s.State.FastPath.Entries = append(s.State.FastPath.Entries, state.FastEntry{
		Prefix: to, Bridge: network.bridge, VLAN: network.vlan, Device: network.device, Via: via, MAC: s.pinned[nextHop],
	})
	return network.device
}
