package nlsock

import (
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// Route is an IPv4 or IPv6 route, from a dump or from an event.
type Route struct {
	Table state.Table
	// To is masked, and is the family's /0 for a default route.
	To netip.Prefix
	// Type is one of unix.RTN_*.
	Type uint8
	// Protocol is one of unix.RTPROT_*, or a routing daemon's own number.
	Protocol uint8
	Metric   uint32
	// MTU is zero unless the route sets one.
	MTU uint32
	// Source is the preferred source address, if the route has one.
	Source netip.Addr
	Hops   []Hop
	// NexthopID names the route's nexthop object, or is zero.
	NexthopID uint32

	// Multipath is set if the kernel gave the hops as a list, even a list of one.
	Multipath bool
	// Selective is set if the route applies only to some TOS or source prefix.
	Selective bool
	// Encapsulates is set if the route sends packets into a lightweight tunnel.
	Encapsulates bool
	// HasOtherOptions is set if the route has metrics, such as an MTU, or any attribute
	// for which there is no field here.
	HasOtherOptions bool
}

// Hop is one next hop of a route.
type Hop struct {
	// Device is an ifindex.
	Device int
	// Gateway is invalid if the destination is on the link. An IPv4 route may have an IPv6 gateway.
	Gateway netip.Addr
	// Dead is set while the kernel does not use the hop, as when its device is down.
	Dead bool
}

// HasGateway reports whether the hop leads to a router.
func (h Hop) HasGateway() bool { return h.Gateway.IsValid() }

// OnlyHop returns the next hop of a route that is not multipath, or else the zero Hop.
func (r Route) OnlyHop() Hop {
	if r.Multipath || len(r.Hops) != 1 {
		return Hop{}
	}
	return r.Hops[0]
}

// HasForeignGateway reports whether the only hop's gateway is of the other address family.
func (r Route) HasForeignGateway() bool {
	hop := r.OnlyHop()
	return hop.HasGateway() && hop.Gateway.Is4() != r.To.Addr().Is4()
}

// Unresolved reports whether the hops are known only to the route's nexthop object. That
// happens when net.ipv4.nexthop_compat_mode is off. [ListRoutes] looks such hops up.
func (r Route) Unresolved() bool { return r.NexthopID != 0 && r.Hops == nil }

// Equal reports whether two routes agree in every field.
func (r Route) Equal(o Route) bool {
	return r.To == o.To &&
		r.Table == o.Table &&
		r.Type == o.Type &&
		r.Protocol == o.Protocol &&
		r.Metric == o.Metric &&
		r.MTU == o.MTU &&
		r.Source == o.Source &&
		slices.Equal(r.Hops, o.Hops) &&
		r.NexthopID == o.NexthopID &&
		r.Multipath == o.Multipath &&
		r.Selective == o.Selective &&
		r.Encapsulates == o.Encapsulates &&
		r.HasOtherOptions == o.HasOtherOptions
}

// The offsets of the fields of struct rtmsg. The header of a rule, struct fib_rule_hdr,
// has the same layout, with the rule's action in the place of the type.
const (
	RtmFamily   = 0
	RtmDstLen   = 1
	RtmSrcLen   = 2
	RtmTOS      = 3
	RtmTable    = 4
	RtmProtocol = 5
	RtmScope    = 6
	RtmType     = 7
	RtmFlags    = 8
)

// attrNexthopID is RTA_NH_ID, which package unix does not name.
const attrNexthopID = 30

// ParseRoute decodes the data of an RTM_NEWROUTE or RTM_DELROUTE message. It returns false
// for a route of another family, such as MPLS or multicast, and for a cached exception.
func ParseRoute(data Bytes) (Route, bool) {
	flags := data.Uint32At(RtmFlags)
	route := Route{
		Table:     state.Table(data.Uint8At(RtmTable)),
		Type:      data.Uint8At(RtmType),
		Protocol:  data.Uint8At(RtmProtocol),
		Selective: data.Uint8At(RtmTOS) != 0 || data.Uint8At(RtmSrcLen) != 0,
	}
	hop := Hop{Dead: flags&unix.RTNH_F_DEAD != 0}
	var destination Bytes

	for kind, value := range data.From(unix.SizeofRtMsg).Attrs() {
		switch kind {
		case unix.RTA_TABLE: // The header has room only for tables below 256.
			route.Table = state.Table(value.Uint32())
		case unix.RTA_DST:
			destination = value
		case unix.RTA_PRIORITY:
			route.Metric = value.Uint32()
		case unix.RTA_PREFSRC:
			route.Source = value.Addr()
		case unix.RTA_OIF:
			hop.Device = int(value.Uint32())
		case unix.RTA_GATEWAY:
			hop.Gateway = value.Addr()
		case unix.RTA_VIA:
			hop.Gateway = parseVia(value)
		case unix.RTA_MULTIPATH:
			route.Multipath = true
			route.Hops = parseHops(value)
		case attrNexthopID:
			route.NexthopID = value.Uint32()
		case unix.RTA_ENCAP, unix.RTA_ENCAP_TYPE:
			route.Encapsulates = true
		case unix.RTA_METRICS:
			route.MTU = value.Attr(unix.RTAX_MTU).Uint32()
			route.HasOtherOptions = true
		case unix.RTA_CACHEINFO, unix.RTA_PREF, unix.RTA_PAD:
			// The kernel adds these to routes that nobody has given an option.
		default:
			route.HasOtherOptions = true
		}
	}
	if hop.Device != 0 {
		route.Hops = append(route.Hops, hop)
	}

	route.To = ParsePrefix(data.Uint8At(RtmFamily), destination, data.Uint8At(RtmDstLen))
	isCached := flags&unix.RTM_F_CLONED != 0
	return route, route.To.IsValid() && !isCached
}

// parseVia decodes struct rtvia: an address family of two bytes, and then an address.
func parseVia(via Bytes) netip.Addr { return via.From(2).Addr() }

// parseHops decodes a sequence of struct rtnexthop, each followed by its attributes.
func parseHops(data Bytes) []Hop {
	const flagsOffset, ifindexOffset = 2, 4
	var hops []Hop
	for {
		size := int(data.Uint16At(0))
		if size < unix.SizeofRtNexthop || size > len(data) {
			return hops
		}
		hop := Hop{
			Device: int(data.Uint32At(ifindexOffset)),
			Dead:   data.Uint8At(flagsOffset)&unix.RTNH_F_DEAD != 0,
		}
		for kind, value := range data[unix.SizeofRtNexthop:size].Attrs() {
			switch kind {
			case unix.RTA_GATEWAY:
				hop.Gateway = value.Addr()
			case unix.RTA_VIA:
				hop.Gateway = parseVia(value)
			}
		}
		hops = append(hops, hop)
		data = data.From(size)
	}
}
