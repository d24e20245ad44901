package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// Route is a route in any table.
type Route struct {
	Table  state.Table
	To     netip.Prefix
	Type   uint8 // One of unix.RTN_*.
	Metric uint32
	MTU    uint32
	Hops   []Hop
	// Selective is set if the route is only for some TOS or source.
	Selective bool
	// Plain is set for what "ip route add TO [via GATEWAY] dev DEVICE" makes.
	Plain bool

	nexthopID uint32
}

// Unresolved reports whether the hops are in a nexthop object, where only
// [Routes] looks for them.
func (r Route) Unresolved() bool { return r.nexthopID != 0 && r.Hops == nil }

// Hop is one next hop of a route.
type Hop struct {
	Device  int
	Gateway bool
	Dead    bool
}

const (
	attrNexthopID  = 30 // RTA_NH_ID
	defaultMetric6 = 1024
)

// Routes lists one table, in the order in which the kernel tries the routes of a prefix.
func Routes(table state.Table) ([]Route, error) {
	var routes []Route
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		request := make([]byte, unix.SizeofRtMsg)
		request[rtFamily] = family
		request = nlsock.AppendAttr(request, unix.RTA_TABLE, binary.NativeEndian.AppendUint32(nil, uint32(table)))
		err := nlsock.Dump(unix.NETLINK_ROUTE, unix.RTM_GETROUTE, request, func(m nlsock.Bytes) {
			// A kernel without IPv6 answers for the other families.
			if route, ok := ParseRoute(m); ok && m.Uint8At(rtFamily) == family {
				routes = append(routes, route)
			}
		})
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return nil, fmt.Errorf("list the routes of table %d: %w", table, err)
		}
	}
	return routes, resolveNexthops(routes)
}

// ParseRoute reads a route message. It refuses other families and cached exceptions.
func ParseRoute(m nlsock.Bytes) (route Route, ok bool) {
	route.Type = m.Uint8At(rtType)
	route.Selective = m.Uint8At(rtTOS) != 0 || m.Uint8At(rtSrcLen) != 0
	route.Plain = route.Type == unix.RTN_UNICAST && m.Uint8At(rtProtocol) == unix.RTPROT_BOOT && !route.Selective
	hop := Hop{Dead: m.Uint32At(rtFlags)&unix.RTNH_F_DEAD != 0}
	var to nlsock.Bytes
	for kind, value := range m.From(unix.SizeofRtMsg).Attrs() {
		switch kind {
		case unix.RTA_TABLE:
			route.Table = state.Table(value.Uint32())
		case unix.RTA_DST:
			to = value
		case unix.RTA_PRIORITY:
			route.Metric = value.Uint32()
		case unix.RTA_OIF:
			hop.Device = int(value.Uint32())
		case unix.RTA_GATEWAY:
			hop.Gateway = true
		case unix.RTA_VIA:
			hop.Gateway, route.Plain = true, false
		case unix.RTA_METRICS:
			route.MTU, route.Plain = value.Attr(unix.RTAX_MTU).Uint32(), false
		case unix.RTA_MULTIPATH:
			route.Hops, route.Plain = parseHops(value), false
		case attrNexthopID:
			route.nexthopID, route.Plain = value.Uint32(), false
		case unix.RTA_CACHEINFO, unix.RTA_PREF, unix.RTA_PAD:
		default:
			route.Plain = false
		}
	}
	if hop.Device != 0 {
		route.Hops = append(route.Hops, hop)
	}
	route.To, ok = prefix(m.Uint8At(rtFamily), to, m.Uint8At(rtDstLen))
	usualMetric := route.Metric == 0 || route.Metric == defaultMetric6 && route.To.Addr().Is6()
	route.Plain = route.Plain && usualMetric && len(route.Hops) == 1
	return route, ok && m.Uint32At(rtFlags)&unix.RTM_F_CLONED == 0
}

// parseHops reads a sequence of struct rtnexthop.
func parseHops(data nlsock.Bytes) (hops []Hop) {
	for {
		size := int(data.Uint16At(0))
		if size < unix.SizeofRtNexthop || size > len(data) {
			return hops
		}
		attrs := data[unix.SizeofRtNexthop:size]
		hops = append(hops, Hop{
			Device:  int(data.Uint32At(4)),
			Gateway: attrs.Attr(unix.RTA_GATEWAY) != nil || attrs.Attr(unix.RTA_VIA) != nil,
			Dead:    data.Uint8At(2)&unix.RTNH_F_DEAD != 0,
		})
		data = data.From(size)
	}
}

// resolveNexthops fills in the hops that the kernel leaves out of a route with
// a nexthop object when net.ipv4.nexthop_compat_mode is off.
func resolveNexthops(routes []Route) error {
	if !slices.ContainsFunc(routes, Route.Unresolved) {
		return nil
	}
	const nhmsgSize, groupMemberSize = 8, 8
	hops, members := map[uint32]Hop{}, map[uint32][]uint32{}
	err := nlsock.Dump(unix.NETLINK_ROUTE, unix.RTM_GETNEXTHOP, make([]byte, nhmsgSize), func(m nlsock.Bytes) {
		attrs := m.From(nhmsgSize)
		id := attrs.Attr(unix.NHA_ID).Uint32()
		if device := attrs.Attr(unix.NHA_OIF); device != nil {
			hops[id] = Hop{Device: int(device.Uint32()), Gateway: attrs.Attr(unix.NHA_GATEWAY) != nil}
			members[id] = []uint32{id}
		}
		for member := range slices.Chunk(attrs.Attr(unix.NHA_GROUP), groupMemberSize) {
			members[id] = append(members[id], member.Uint32())
		}
	})
	if err != nil {
		return fmt.Errorf("list the nexthop objects: %w", err)
	}
	for i, route := range routes {
		if route.Unresolved() {
			for _, id := range members[route.nexthopID] {
				routes[i].Hops = append(routes[i].Hops, hops[id])
			}
		}
	}
	return nil
}
