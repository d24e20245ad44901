package bgp

import (
	"net"
	"net/netip"
	"slices"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
	"go4.org/netipx"

	"ovn-bgp-agent/pkg/config"
)

// defaultLocalPref is the local preference of a route that has none.
const defaultLocalPref = 100

// Message is what one message of the peer says. It is empty for a KEEPALIVE.
type Message struct {
	Routes []Route
	// Withdrawn also has the prefixes of routes that are malformed, or that have passed through this
	// speaker or its AS.
	Withdrawn []netip.Prefix
	// EndOfRIB is the family whose end-of-RIB marker this is, or else the zero Addr.
	EndOfRIB netip.Addr
	// Refresh is the family of which the peer asks for all our routes again, or else the zero Addr.
	Refresh netip.Addr
	// Malformed says why the routes of an UPDATE are treated as withdrawn (RFC 7606), or is nil. A route
	// that has looped is no error.
	Malformed error
	// Discarded says why an attribute of an UPDATE was ignored (RFC 7606), or is nil.
	Discarded error
}

// IsEmpty reports whether the message calls for no action.
func (m Message) IsEmpty() bool {
	hasPrefixes := len(m.Routes) > 0 || len(m.Withdrawn) > 0
	hasErrors := m.Malformed != nil || m.Discarded != nil
	return !hasPrefixes && !hasErrors && !m.EndOfRIB.IsValid() && !m.Refresh.IsValid()
}

// Route is a route that the peer has announced.
type Route struct {
	Prefix  netip.Prefix
	NextHop netip.Addr
	// LinkLocal is set if the peer gave a link-local next hop in addition to NextHop.
	LinkLocal netip.Addr
	// LocalPref is zero for a route with the community GRACEFUL_SHUTDOWN (RFC 8326).
	LocalPref    uint32
	ASPathLength int
}

// Receive waits for the next message. After an error, the caller must pass that error to Close.
func (c *Conn) Receive() (Message, error) {
	m, attributeErr, err := c.read()
	if err != nil {
		return Message{}, err
	}
	switch body := m.Body.(type) {
	case *wire.BGPUpdate:
		return c.readUpdate(body, attributeErr)
	case *wire.BGPRouteRefresh:
		return Message{Refresh: familyOf(wire.AfiSafiToRouteFamily(body.AFI, body.SAFI))}, nil
	case *wire.BGPKeepAlive:
		return Message{}, nil
	}
	return Message{}, unexpectedMessage(m)
}

// supportedFamilies is the form in which GoBGP's validation wants the session's families.
var supportedFamilies = map[wire.RouteFamily]wire.BGPAddPathMode{
	wire.RF_IPv4_UC: wire.BGP_ADD_PATH_NONE,
	wire.RF_IPv6_UC: wire.BGP_ADD_PATH_NONE,
}

// treatAsWithdraw reports whether an error makes the routes of its UPDATE count as withdrawn (RFC 7606).
func treatAsWithdraw(attributeErr *wire.MessageError) bool {
	return attributeErr != nil && attributeErr.ErrorHandling == wire.ERROR_HANDLING_TREAT_AS_WITHDRAW
}

// readUpdate validates and converts an UPDATE. attributeErr is what decoding it has found, if anything.
func (c *Conn) readUpdate(update *wire.BGPUpdate, attributeErr *wire.MessageError) (Message, error) {
	if isEnd, family := update.IsEndOfRib(); isEnd && attributeErr == nil {
		return Message{EndOfRIB: familyOf(family)}, nil
	}
	if !treatAsWithdraw(attributeErr) {
		const isConfederation, allowLoopbackNextHop = false, false
		_, err := wire.ValidateUpdateMsg(update, supportedFamilies, !c.isIBGP(), isConfederation, allowLoopbackNextHop)
		attributeErr, err = classifyError(err)
		if err != nil {
			return Message{}, err
		}
	}

	route, looped := c.readAttributes(update.PathAttributes)
	rejected := looped || treatAsWithdraw(attributeErr)
	message := Message{Withdrawn: prefixesOf(update.WithdrawnRoutes)}
	if treatAsWithdraw(attributeErr) {
		message.Malformed = attributeErr
	} else if attributeErr != nil {
		message.Discarded = attributeErr
	}
	addRoutes := func(prefixes []netip.Prefix, nextHop, linkLocal net.IP) {
		if rejected {
			message.Withdrawn = append(message.Withdrawn, prefixes...)
			return
		}
		route.NextHop, _ = netipx.FromStdIP(nextHop)
		route.LinkLocal, _ = netipx.FromStdIP(linkLocal)
		for _, prefix := range prefixes {
			route.Prefix = prefix
			message.Routes = append(message.Routes, route)
		}
	}

	var ipv4NextHop net.IP
	for _, attribute := range update.PathAttributes {
		switch a := attribute.(type) {
		case *wire.PathAttributeNextHop:
			ipv4NextHop = a.Value
		case *wire.PathAttributeMpReachNLRI:
			addRoutes(prefixesOf(a.Value), a.Nexthop, a.LinkLocalNexthop)
		case *wire.PathAttributeMpUnreachNLRI:
			message.Withdrawn = append(message.Withdrawn, prefixesOf(a.Value)...)
		}
	}
	addRoutes(prefixesOf(update.NLRI), ipv4NextHop, nil)
	return message, nil
}

// readAttributes returns a Route with the fields that all routes of an UPDATE share. It also reports
// whether the routes have looped: passed through our AS, or been reflected back to this speaker.
func (c *Conn) readAttributes(attributes []wire.PathAttributeInterface) (route Route, looped bool) {
	route.LocalPref = defaultLocalPref
	gracefulShutdown := false
	for _, attribute := range attributes {
		switch a := attribute.(type) {
		case *wire.PathAttributeLocalPref:
			if c.isIBGP() {
				route.LocalPref = a.Value
			}
		case *wire.PathAttributeCommunities:
			gracefulShutdown = slices.Contains(a.Value, uint32(config.GracefulShutdown))
		case *wire.PathAttributeOriginatorId:
			originator, _ := netipx.FromStdIP(a.Value)
			if c.isIBGP() && originator == c.Local.RouterID {
				looped = true
			}
		case *wire.PathAttributeAsPath:
			for _, segment := range a.Value {
				route.ASPathLength += segment.ASLen()
				looped = looped || slices.Contains(segment.GetAS(), c.Local.AS)
			}
		case *wire.PathAttributeAs4Path:
			for _, segment := range a.Value {
				looped = looped || slices.Contains(segment.AS, c.Local.AS)
			}
		}
	}
	if gracefulShutdown {
		route.LocalPref = 0
	}
	return route, looped
}

// prefixesOf converts GoBGP's prefixes. It skips those that are invalid or of another family.
func prefixesOf[T wire.AddrPrefixInterface](list []T) []netip.Prefix {
	var prefixes []netip.Prefix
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
		prefix, err := addr.Prefix(int(encoded.Length))
		if err == nil && prefix.IsValid() {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes
}
