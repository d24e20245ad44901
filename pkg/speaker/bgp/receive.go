package bgp

import (
	"net"
	"net/netip"
	"slices"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
	"go4.org/netipx"

	"ovn-bgp-agent/pkg/config"
)

// DefaultPreference is the local preference of a route that has none.
const DefaultPreference = 100

// News is what one message of the peer says.
type News struct {
	// Withdrawn includes the routes that are malformed, or have been through this host or its AS.
	Withdrawn []netip.Prefix
	Routes    []Route
	// EndOfRIB and Refresh are each unset, or a member of Families. The second asks
	// for all our routes again.
	EndOfRIB, Refresh netip.Addr
}

// Route is one of the peer's.
type Route struct {
	Prefix netip.Prefix
	// LinkLocal is set if the peer gave such a next hop besides.
	NextHop, LinkLocal netip.Addr
	// Preference is zero for a route that is about to go.
	Preference uint32
	// Length is that of the AS path.
	Length int
}

// Receive waits for the next message. After an error, the caller passes that to Close.
func (c *Conn) Receive() (News, error) {
	m, flaw, err := c.read()
	if err != nil {
		return News{}, err
	}
	switch body := m.Body.(type) {
	case *wire.BGPUpdate:
		return c.readUpdate(body, flaw)
	case *wire.BGPRouteRefresh:
		return News{Refresh: familyOf(wire.AfiSafiToRouteFamily(body.AFI, body.SAFI))}, nil
	case *wire.BGPKeepAlive:
		return News{}, nil
	}
	return News{}, unexpected(m)
}

var spoken = map[wire.RouteFamily]wire.BGPAddPathMode{wire.RF_IPv4_UC: wire.BGP_ADD_PATH_NONE, wire.RF_IPv6_UC: wire.BGP_ADD_PATH_NONE}

func costsRoutes(flaw *wire.MessageError) bool {
	return flaw != nil && flaw.ErrorHandling == wire.ERROR_HANDLING_TREAT_AS_WITHDRAW
}

func (c *Conn) readUpdate(u *wire.BGPUpdate, flaw *wire.MessageError) (news News, err error) {
	if end, family := u.IsEndOfRib(); end && flaw == nil {
		return News{EndOfRIB: familyOf(family)}, nil
	}
	if !costsRoutes(flaw) {
		_, invalid := wire.ValidateUpdateMsg(u, spoken, !c.internal(), false, false)
		if flaw, err = survivable(invalid); err != nil {
			return News{}, err
		}
	}
	route, looped := c.readAttributes(u.PathAttributes)
	offer := func(prefixes []netip.Prefix, hop, linkLocal net.IP) {
		if looped || costsRoutes(flaw) {
			news.Withdrawn = append(news.Withdrawn, prefixes...)
			return
		}
		route.NextHop, _ = netipx.FromStdIP(hop)
		route.LinkLocal, _ = netipx.FromStdIP(linkLocal)
		for _, route.Prefix = range prefixes {
			news.Routes = append(news.Routes, route)
		}
	}
	news.Withdrawn = prefixesOf(u.WithdrawnRoutes)
	var hop net.IP
	for _, attribute := range u.PathAttributes {
		switch a := attribute.(type) {
		case *wire.PathAttributeNextHop:
			hop = a.Value
		case *wire.PathAttributeMpReachNLRI:
			offer(prefixesOf(a.Value), a.Nexthop, a.LinkLocalNexthop)
		case *wire.PathAttributeMpUnreachNLRI:
			news.Withdrawn = append(news.Withdrawn, prefixesOf(a.Value)...)
		}
	}
	offer(prefixesOf(u.NLRI), hop, nil)
	return news, nil
}

func (c *Conn) readAttributes(attributes []wire.PathAttributeInterface) (r Route, looped bool) {
	r.Preference = DefaultPreference
	leaving := false
	for _, attribute := range attributes {
		switch a := attribute.(type) {
		case *wire.PathAttributeLocalPref:
			if c.internal() {
				r.Preference = a.Value
			}
		case *wire.PathAttributeCommunities:
			leaving = slices.Contains(a.Value, uint32(config.GracefulShutdown))
		case *wire.PathAttributeOriginatorId:
			origin, _ := netipx.FromStdIP(a.Value)
			looped = looped || c.internal() && origin == c.Local.RouterID
		case *wire.PathAttributeAsPath:
			for _, segment := range a.Value {
				looped, r.Length = looped || slices.Contains(segment.GetAS(), c.Local.AS), r.Length+segment.ASLen()
			}
		case *wire.PathAttributeAs4Path:
			looped = looped || slices.ContainsFunc(a.Value, func(segment *wire.As4PathParam) bool { return slices.Contains(segment.AS, c.Local.AS) })
		}
	}
	if leaving {
		r.Preference = 0
	}
	return r, looped
}

func prefixesOf[T wire.AddrPrefixInterface](list []T) (prefixes []netip.Prefix) {
	for _, item := range list {
		var encoded *wire.IPAddrPrefix
		switch p := any(item).(type) {
		case *wire.IPAddrPrefix:
			encoded = p
		case *wire.IPv6AddrPrefix:
			encoded = &p.IPAddrPrefix
		default:
			continue
		}
		addr, _ := netip.AddrFromSlice(encoded.Prefix)
		if prefix, err := addr.Prefix(int(encoded.Length)); err == nil && prefix.IsValid() {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes
}
