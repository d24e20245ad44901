package nlsock

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// AllTables asks [EachRoute] for the routes of every table.
const AllTables state.Table = unix.RT_TABLE_UNSPEC

// EachRoute dumps the IPv4 and IPv6 routes of a table, and keeps none of them in memory.
// The routes to one prefix come in the order in which the kernel tries them. A table that
// does not exist has no routes.
func EachRoute(table state.Table, each func(Route)) error {
	return eachRouteIf(table, func(Bytes) bool { return true }, each)
}

// EachUnlearnedRoute is [EachRoute] without the routes of the embedded speaker, which it does not decode.
func EachUnlearnedRoute(table state.Table, each func(Route)) error {
	return eachRouteIf(table, func(data Bytes) bool { return data.Uint8At(RtmProtocol) != state.LearnedProtocol }, each)
}

func eachRouteIf(table state.Table, wanted func(Bytes) bool, each func(Route)) error {
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		request := make([]byte, unix.SizeofRtMsg)
		request[RtmFamily] = family
		request = AppendAttr(request, unix.RTA_TABLE, binary.NativeEndian.AppendUint32(nil, uint32(table)))

		err := Dump(unix.NETLINK_ROUTE, unix.RTM_GETROUTE, request, func(data Bytes) {
			if !wanted(data) {
				return
			}
			route, ok := ParseRoute(data)
			// A kernel without IPv6 answers a request for it with the other families.
			if ok && data.Uint8At(RtmFamily) == family {
				each(route)
			}
		})
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return nil
}

// ListRoutes returns the routes that [EachRoute] finds in a table, with the hops of their
// nexthop objects filled in.
func ListRoutes(table state.Table) ([]Route, error) {
	var routes []Route
	err := EachRoute(table, func(route Route) { routes = append(routes, route) })
	if err != nil {
		return nil, fmt.Errorf("list the routes of table %d: %w", table, err)
	}
	return routes, ResolveHops(routes)
}

// ResolveHops fills in the hops of those routes that name only a nexthop object.
func ResolveHops(routes []Route) error {
	if !slices.ContainsFunc(routes, Route.Unresolved) {
		return nil
	}

	objects, err := listNexthopObjects()
	if err != nil {
		return fmt.Errorf("list the nexthop objects: %w", err)
	}
	for i, route := range routes {
		if !route.Unresolved() {
			continue
		}
		for _, id := range objects[route.NexthopID].members {
			routes[i].Hops = append(routes[i].Hops, objects[id].hop)
		}
	}
	return nil
}

// nexthopObject is what "ip nexthop" shows: one hop, a group of other objects, or a blackhole.
type nexthopObject struct {
	hop Hop
	// members are the IDs in a group. An object with one hop is its own only member.
	members []uint32
}

func listNexthopObjects() (map[uint32]nexthopObject, error) {
	const (
		headerSize      = 8 // struct nhmsg
		groupMemberSize = 8 // struct nexthop_grp, which starts with the ID
	)
	objects := map[uint32]nexthopObject{}
	err := Dump(unix.NETLINK_ROUTE, unix.RTM_GETNEXTHOP, make([]byte, headerSize), func(data Bytes) {
		attrs := data.From(headerSize)
		id := attrs.Attr(unix.NHA_ID).Uint32()
		device := attrs.Attr(unix.NHA_OIF)

		var object nexthopObject
		if device != nil {
			object.hop = Hop{Device: int(device.Uint32()), Gateway: attrs.Attr(unix.NHA_GATEWAY).Addr()}
			object.members = []uint32{id}
		}
		for member := range slices.Chunk(attrs.Attr(unix.NHA_GROUP), groupMemberSize) {
			object.members = append(object.members, member.Uint32())
		}
		objects[id] = object
	})
	return objects, err
}
