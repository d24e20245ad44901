package prereq

import (
	"errors"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/fastpath/host"
	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file reads from the kernel what the checks of the path need.

// link is a device.
type link struct {
	host.Link
	hasCarrier bool
	noARP      bool
}

func parseLink(data nlsock.Bytes) link {
	flags := nlsock.LinkFlags(data)
	return link{Link: host.ParseLink(data), hasCarrier: flags&unix.IFF_LOWER_UP != 0, noARP: flags&unix.IFF_NOARP != 0}
}

// works reports whether the device can send and receive.
func (l link) works() bool { return l.Up && l.hasCarrier }

// hostPath is a Path, together with what the kernel had when it was read.
type hostPath struct {
	Path
	// links holds the devices by ifindex, and linksByName holds them again.
	links       map[int]link
	linksByName map[state.Device]link
	routes      *routeSummary
	// uplinks holds the devices that face the fabric, sorted by name.
	uplinks []link
	// hostRPFilter is the sysctl net.ipv4.conf.all.rp_filter.
	hostRPFilter uint32
	// sysctl reads a sysctl of a device, or of state.AllDevices. One that does not exist is off.
	sysctl func(state.Family, state.Device, string) bool
}

// readPath reads the kernel's side of a Path.
func readPath(path Path) (*hostPath, error) {
	h := &hostPath{Path: path, sysctl: kernel.FlagIsOn}
	if path.Carrier == NoCarrier && len(path.Peers) == 0 {
		return h, nil
	}

	links, err := nlsock.Consistent("devices", listLinks)
	if err != nil {
		return nil, err
	}
	routes, err := nlsock.Consistent("routes", func() (*routeSummary, error) { return summariseRoutes(&path) })
	if err != nil {
		return nil, err
	}
	sysctls, err := host.ReadSysctls()
	if err != nil {
		return nil, err
	}
	h.hostRPFilter = sysctls.RPFilter
	h.load(links, routes)
	return h, nil
}

// load takes the devices and the routes, and finds the uplinks among them.
func (h *hostPath) load(links []link, routes *routeSummary) {
	h.links = make(map[int]link, len(links))
	h.linksByName = make(map[state.Device]link, len(links))
	for _, l := range links {
		h.links[l.Index] = l
		h.linksByName[l.Name] = l
	}
	h.routes = routes
	h.uplinks = h.findUplinks()
}

func listLinks() (links []link, err error) {
	err = nlsock.EachLink(func(data nlsock.Bytes) {
		links = append(links, parseLink(data))
	})
	return links, err
}

// summariseRoutes reads the host's addresses, and the routing tables that packets from VMs can reach.
func summariseRoutes(path *Path) (*routeSummary, error) {
	s := newRouteSummary(path)
	addressRequest := make([]byte, unix.SizeofIfAddrmsg)
	err := nlsock.Dump(unix.NETLINK_ROUTE, unix.RTM_GETADDR, addressRequest, func(data nlsock.Bytes) {
		s.addAddress(nlsock.Ifindex(data), nlsock.ParseAddress(data))
	})
	if err != nil {
		return nil, err
	}
	if path.Carrier == Tunnels {
		if err := s.findRemoteEndpoints(); err != nil {
			return nil, err
		}
	}

	for _, family := range families {
		if err := s.readRules(family); err != nil {
			return nil, err
		}
	}
	tables := slices.Concat(s.tables[state.IPv4], s.tables[state.IPv6])
	slices.Sort(tables)
	for _, table := range slices.Compact(tables) {
		if err := eachRoute(table, s.addRoute); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// findRemoteEndpoints notes the other ends of the VXLAN tunnels. They are the next hops of the routes that FRR
// has put in the VNIs' tables.
func (s *routeSummary) findRemoteEndpoints() error {
	return eachRoute(nlsock.AllTables, func(r nlsock.Route) {
		if r.Table == unix.RT_TABLE_MAIN || r.Protocol != unix.RTPROT_BGP {
			return
		}
		for _, hop := range r.Hops {
			s.endpoints[hop.Gateway.Unmap()] = true
		}
	})
}

// eachRoute is nlsock.EachRoute with the hops of nexthop objects filled in. It holds the table in memory only
// if the kernel does not fill them in itself, and may then pass a route twice.
func eachRoute(table state.Table, each func(nlsock.Route)) error {
	unresolved := false
	err := nlsock.EachRoute(table, func(r nlsock.Route) {
		unresolved = unresolved || (r.Unresolved() && r.Type == unix.RTN_UNICAST)
		if !unresolved {
			each(r)
		}
	})
	if err != nil || !unresolved {
		return err
	}

	routes, err := nlsock.ListRoutes(table)
	for _, r := range routes {
		each(r)
	}
	return err
}

var (
	families        = []state.Family{state.IPv4, state.IPv6}
	addressFamilies = map[state.Family]uint8{state.IPv4: unix.AF_INET, state.IPv6: unix.AF_INET6}
)

// readRules finds the tables to which the policy rules of a family lead.
func (s *routeSummary) readRules(family state.Family) error {
	request := make([]byte, unix.SizeofRtMsg)
	request[nlsock.RtmFamily] = addressFamilies[family]
	err := nlsock.Dump(unix.NETLINK_ROUTE, unix.RTM_GETRULE, request, func(data nlsock.Bytes) {
		// A kernel without IPv6 answers a request for it with the other families.
		if data.Uint8At(nlsock.RtmFamily) == addressFamilies[family] {
			s.addRule(family, parseRule(data))
		}
	})

	// A kernel without policy routing has only the main table.
	if errors.Is(err, unix.EAFNOSUPPORT) || errors.Is(err, unix.EOPNOTSUPP) {
		s.tables[family] = []state.Table{unix.RT_TABLE_MAIN}
		return nil
	}
	return err
}

// rule is a policy rule.
type rule struct {
	priority uint32
	// action is one of unix.FR_ACT_*.
	action uint8
	table  state.Table
	// matchesAll is set if the rule has no selector.
	matchesAll bool
}

func parseRule(data nlsock.Bytes) rule {
	r := rule{action: data.Uint8At(nlsock.RtmType)}
	r.matchesAll = data.Uint8At(nlsock.RtmTOS) == 0 && data.Uint32At(nlsock.RtmFlags) == 0
	for kind, value := range data.From(unix.SizeofRtMsg).Attrs() {
		switch kind {
		case unix.FRA_PRIORITY:
			r.priority = value.Uint32()
		case unix.FRA_TABLE:
			r.table = state.Table(value.Uint32())
		case unix.FRA_PROTOCOL, unix.FRA_SUPPRESS_PREFIXLEN, unix.FRA_SUPPRESS_IFGROUP, unix.FRA_PAD:
			// These select no packets.
		default:
			r.matchesAll = false
		}
	}
	return r
}

// containsAny reports whether a prefix covers one of some addresses.
func containsAny(prefix netip.Prefix, addresses []netip.Addr) bool {
	return slices.ContainsFunc(addresses, prefix.Contains)
}
