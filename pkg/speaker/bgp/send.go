package bgp

import (
	"cmp"
	"net/netip"
	"slices"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"

	"ovn-bgp-agent/dataplane/state"
)

// Keepalive sends a KEEPALIVE message.
func (c *Conn) Keepalive() error { return c.send(wire.NewBGPKeepAliveMessage()) }

// Announce sends routes to prefixes of one family, all with the same next hop and attributes.
func (c *Conn) Announce(prefixes []netip.Prefix, nextHop netip.Addr, a state.Attributes) error {
	attributes := c.pathAttributes(a)
	for batch := range slices.Chunk(prefixes, prefixesPerUpdate(attributes)) {
		if err := c.send(announcement(batch, nextHop, attributes)); err != nil {
			return err
		}
	}
	return nil
}

// Withdraw withdraws the routes to prefixes of one family.
func (c *Conn) Withdraw(prefixes []netip.Prefix) error {
	for batch := range slices.Chunk(prefixes, prefixesPerUpdate(nil)) {
		if err := c.send(withdrawal(batch)); err != nil {
			return err
		}
	}
	return nil
}

// EndOfRIB sends the end-of-RIB marker of a family (RFC 4724). The peer then drops the stale routes
// that it has kept from an earlier session.
func (c *Conn) EndOfRIB(family netip.Addr) error {
	return c.send(wire.NewEndOfRib(*routeFamilies.Of(family)))
}

// RequestRefresh asks the peer to send all its routes of a family again. Peer.RouteRefresh must be set.
func (c *Conn) RequestRefresh(family netip.Addr) error {
	afi, safi := wire.RouteFamilyToAfiSafi(*routeFamilies.Of(family))
	return c.send(wire.NewBGPRouteRefreshMessage(afi, 0, safi))
}

// prefixesPerUpdate returns how many prefixes are sure to fit in one UPDATE beside the attributes.
func prefixesPerUpdate(attributes []wire.PathAttributeInterface) int {
	const (
		overhead      = 64 // The headers and two IPv6 next hops.
		longestPrefix = 17 // A length and an IPv6 address.
	)
	room := wire.BGP_MAX_MESSAGE_LENGTH - overhead
	for _, attribute := range attributes {
		room -= attribute.Len()
	}
	return max(1, room/longestPrefix)
}

// announcement returns the UPDATE that announces prefixes. With an IPv4 next hop it has the original
// form of RFC 4271, and otherwise it uses MP_REACH_NLRI (RFC 4760).
func announcement(
	prefixes []netip.Prefix, nextHop netip.Addr, attributes []wire.PathAttributeInterface,
) *wire.BGPMessage {
	if nextHop.Is4() {
		all := append(slices.Clone(attributes), wire.NewPathAttributeNextHop(nextHop.String()))
		slices.SortFunc(all, func(a, b wire.PathAttributeInterface) int {
			return cmp.Compare(a.GetType(), b.GetType())
		})
		return wire.NewBGPUpdateMessage(nil, all, ipv4NLRI(prefixes))
	}
	// RFC 7606, section 5.1, wants MP_REACH_NLRI to be the first attribute.
	reach := wire.NewPathAttributeMpReachNLRI(nextHop.String(), multiprotocolNLRI(prefixes))
	// RFC 2545 has a link-local next hop only in the second of two places. Like FRR without a global
	// address, this speaker puts it in the first place too.
	if nextHop.IsLinkLocalUnicast() {
		reach.LinkLocalNexthop = nextHop.AsSlice()
	}
	all := append([]wire.PathAttributeInterface{reach}, attributes...)
	return wire.NewBGPUpdateMessage(nil, all, nil)
}

// withdrawal returns the UPDATE that withdraws prefixes, of which there must be at least one.
func withdrawal(prefixes []netip.Prefix) *wire.BGPMessage {
	if prefixes[0].Addr().Is4() {
		return wire.NewBGPUpdateMessage(ipv4NLRI(prefixes), nil, nil)
	}
	unreach := wire.NewPathAttributeMpUnreachNLRI(multiprotocolNLRI(prefixes))
	return wire.NewBGPUpdateMessage(nil, []wire.PathAttributeInterface{unreach}, nil)
}

// pathAttributes returns all attributes of a route but its next hop, in the order of their type codes.
func (c *Conn) pathAttributes(a state.Attributes) []wire.PathAttributeInterface {
	list := []wire.PathAttributeInterface{
		// FRR gives a redistributed route this origin, so peers rank both kinds of speaker alike.
		wire.NewPathAttributeOrigin(wire.BGP_ORIGIN_ATTR_TYPE_INCOMPLETE),
		wire.NewPathAttributeAsPath(c.asPath()),
	}
	if a.MED > 0 {
		list = append(list, wire.NewPathAttributeMultiExitDisc(a.MED))
	}
	if c.isIBGP() {
		localPref := uint32(defaultLocalPref)
		if a.LocalPreference != nil {
			localPref = *a.LocalPreference
		}
		list = append(list, wire.NewPathAttributeLocalPref(localPref))
	}
	if len(a.Communities) > 0 {
		list = append(list, wire.NewPathAttributeCommunities(a.Communities))
	}

	// Where AS_PATH has AS_TRANS in place of our AS, AS4_PATH has the real number (RFC 6793).
	pathHasASTrans := !c.isIBGP() && !c.Peer.fourOctetAS && twoOctetAS(c.Local.AS) == wire.AS_TRANS
	if pathHasASTrans {
		list = append(list, wire.NewPathAttributeAs4Path([]*wire.As4PathParam{c.fourOctetSegment()}))
	}

	var large []*wire.LargeCommunity
	for _, community := range a.LargeCommunities {
		large = append(large, wire.NewLargeCommunity(community[0], community[1], community[2]))
	}
	if large != nil {
		list = append(list, wire.NewPathAttributeLargeCommunities(large))
	}
	return list
}

// asPath returns the AS_PATH of our routes: empty for iBGP, and our own AS for eBGP.
func (c *Conn) asPath() []wire.AsPathParamInterface {
	switch {
	case c.isIBGP():
		return nil
	case c.Peer.fourOctetAS:
		return []wire.AsPathParamInterface{c.fourOctetSegment()}
	}
	segment := wire.NewAsPathParam(wire.BGP_ASPATH_ATTR_TYPE_SEQ, []uint16{twoOctetAS(c.Local.AS)})
	return []wire.AsPathParamInterface{segment}
}

func (c *Conn) fourOctetSegment() *wire.As4PathParam {
	return wire.NewAs4PathParam(wire.BGP_ASPATH_ATTR_TYPE_SEQ, []uint32{c.Local.AS})
}

// ipv4NLRI converts IPv4 prefixes for the original fields of an UPDATE.
func ipv4NLRI(prefixes []netip.Prefix) []*wire.IPAddrPrefix {
	var list []*wire.IPAddrPrefix
	for _, p := range prefixes {
		list = append(list, wire.NewIPAddrPrefix(uint8(p.Bits()), p.Addr().String()))
	}
	return list
}

// multiprotocolNLRI converts prefixes for MP_REACH_NLRI or MP_UNREACH_NLRI.
func multiprotocolNLRI(prefixes []netip.Prefix) []wire.AddrPrefixInterface {
	var list []wire.AddrPrefixInterface
	for _, p := range prefixes {
		length := uint8(p.Bits())
		if p.Addr().Is4() {
			list = append(list, wire.NewIPAddrPrefix(length, p.Addr().String()))
		} else {
			list = append(list, wire.NewIPv6AddrPrefix(length, p.Addr().String()))
		}
	}
	return list
}
