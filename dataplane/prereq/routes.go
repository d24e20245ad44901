package prereq

import (
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// routeSummary is what is kept of the routing tables, which may be huge, while they stream by. It is given the
// addresses first, then the rules, and then the routes. Devices are known by their ifindex.
type routeSummary struct {
	peers []netip.Addr
	// endpoints holds the ends of the VXLAN tunnels, the node's own included.
	endpoints map[netip.Addr]bool
	// ownEndpoint is the node's end of those tunnels.
	ownEndpoint netip.Addr

	// tables holds the tables that the policy rules of each family lead to.
	tables map[state.Family][]state.Table
	// dropRules holds the priority of a rule that drops all packets of a family that get as far.
	dropRules map[state.Family]uint32
	// hasGoto is set for a family with a rule that lets packets jump over others.
	hasGoto map[state.Family]bool

	// exits holds one route for each family and device by which the kernel sends packets to the fabric.
	exits map[exit]netip.Prefix
	// unusedExits holds those that have a route which another route to the same prefix takes precedence over.
	unusedExits map[exit]bool
	// defaults holds the default route that the kernel uses for each family.
	defaults map[state.Family]nlsock.Route

	// learning holds the devices of the routes that were learned over BGP.
	learning map[int]bool
	// adjacent holds the devices that have a peer on their link.
	adjacent map[int]bool
	// toPeers holds the most specific route to each peer.
	toPeers map[netip.Addr]nlsock.Route

	// decided is the destination of the last route that the kernel would use.
	decided destination
}

// exit is a way out of the node for one family.
type exit struct {
	family state.Family
	device int
}

type destination struct {
	table state.Table
	to    netip.Prefix
}

func newRouteSummary(path *Path) *routeSummary {
	return &routeSummary{
		peers:       path.peerAddresses(),
		endpoints:   map[netip.Addr]bool{path.Endpoint: true},
		ownEndpoint: path.Endpoint,
		tables:      map[state.Family][]state.Table{},
		dropRules:   map[state.Family]uint32{},
		hasGoto:     map[state.Family]bool{},
		exits:       map[exit]netip.Prefix{},
		unusedExits: map[exit]bool{},
		defaults:    map[state.Family]nlsock.Route{},
		learning:    map[int]bool{},
		adjacent:    map[int]bool{},
		toPeers:     map[netip.Addr]nlsock.Route{},
	}
}

// addAddress takes an address of the host. Unlike its connected route, an IPv4 address stays while its device is
// down, and so still tells where a peer belongs.
func (s *routeSummary) addAddress(device int, address netip.Prefix) {
	// A peer on the host itself says nothing about the uplinks.
	s.peers = slices.DeleteFunc(s.peers, func(peer netip.Addr) bool { return peer == address.Addr() })

	// Tunnels may leave by a NIC of their own, which has no peer.
	hasEndpointOnLink := address.Addr() == s.ownEndpoint && !address.IsSingleIP()
	if hasEndpointOnLink || containsAny(address, s.peers) {
		s.adjacent[device] = true
	}
}

// addRule takes the next policy rule of a family. A table counts whatever packets its rule selects, so that
// an operator's policy routing raises no false alarm.
func (s *routeSummary) addRule(family state.Family, r rule) {
	_, dropped := s.dropRules[family]
	switch {
	case dropped:
	case r.action == unix.FR_ACT_GOTO:
		s.hasGoto[family] = true
	case r.action == unix.FR_ACT_TO_TBL:
		// The agent's own rules lead to the provider bridges.
		leadsOut := r.priority != state.RulePriority || r.table == unix.RT_TABLE_MAIN
		isOrdinaryTable := r.table != unix.RT_TABLE_UNSPEC && r.table != unix.RT_TABLE_LOCAL
		if leadsOut && isOrdinaryTable && !slices.Contains(s.tables[family], r.table) {
			s.tables[family] = append(s.tables[family], r.table)
		}
	case r.action != unix.FR_ACT_NOP && r.matchesAll && !s.hasGoto[family]:
		s.dropRules[family] = r.priority
	}
}

// addRoute takes the next route. The routes to one prefix must come in the order in which the kernel tries them.
func (s *routeSummary) addRoute(r nlsock.Route) {
	family := state.FamilyOf(r.To.Addr())
	isLinkScoped := r.To.Addr().IsLinkLocalUnicast() || r.To.Addr().IsMulticast()
	if r.Selective || isLinkScoped || !slices.Contains(s.tables[family], r.Table) {
		return
	}
	if r.Type != unix.RTN_UNICAST {
		r.Hops = nil // IPv6 reports a blackhole on the loopback device.
	} else {
		r.Hops = slices.DeleteFunc(slices.Clone(r.Hops), func(hop nlsock.Hop) bool { return hop.Dead })
		if len(r.Hops) == 0 {
			return // The kernel goes on to the next route.
		}
	}

	inUse := s.decided != destination{r.Table, r.To}
	s.decided = destination{r.Table, r.To}
	for _, hop := range r.Hops {
		s.addHop(r, hop, inUse)
	}
	if !inUse {
		return
	}

	if r.To.Bits() == 0 && r.Table == unix.RT_TABLE_MAIN {
		s.defaults[family] = r
	}
	for _, peer := range s.peers {
		if r.To.Contains(peer) && r.To.Bits() > s.toPeers[peer].To.Bits() {
			s.toPeers[peer] = r
		}
	}
}

func (s *routeSummary) addHop(r nlsock.Route, hop nlsock.Hop, inUse bool) {
	if isLearned(r) && hop.HasGateway() {
		s.learning[hop.Device] = true
	}
	if !hop.HasGateway() && r.To.Bits() > 0 && containsAny(r.To, s.peers) {
		s.adjacent[hop.Device] = true
	}
	if !s.leadsToFabric(r, hop) {
		return
	}

	way := exit{state.FamilyOf(r.To.Addr()), hop.Device}
	known, hasRoute := s.exits[way]
	switch {
	case !inUse:
		s.unusedExits[way] = true
	case !hasRoute || r.To.Bits() < known.Bits():
		s.exits[way] = r.To // The widest route is the least likely to come and go.
	}
}

// leadsToFabric reports whether a route takes traffic further than to the neighbours and the BGP peers, or to
// an end of a tunnel.
func (s *routeSummary) leadsToFabric(r nlsock.Route, hop nlsock.Hop) bool {
	onlyToPeer := r.To.IsSingleIP() && slices.Contains(s.peers, r.To.Addr())
	connected := !hop.HasGateway() && (r.Protocol == unix.RTPROT_KERNEL || r.Protocol == unix.RTPROT_RA)
	if onlyToPeer || connected {
		return s.coversEndpoint(r.To)
	}
	return true
}

func (s *routeSummary) coversEndpoint(prefix netip.Prefix) bool {
	if prefix.IsSingleIP() {
		return s.endpoints[prefix.Addr()]
	}
	for endpoint := range s.endpoints {
		if prefix.Contains(endpoint) {
			return true
		}
	}
	return false
}

func isLearned(r nlsock.Route) bool {
	return r.Protocol == unix.RTPROT_BGP || r.Protocol == state.LearnedProtocol
}
