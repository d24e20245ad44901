package bgp

import (
	"cmp"
	"net/netip"
	"slices"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"

	"ovn-bgp-agent/dataplane/state"
)

// Announce sends prefixes of one family that share a next hop and attributes.
func (c *Conn) Announce(prefixes []netip.Prefix, hop netip.Addr, a state.Attributes) error {
	attributes := c.encode(a)
	return c.inBatches(prefixes, attributes, func(batch []netip.Prefix) *wire.BGPMessage {
		if hop.Is4() {
			all := append(slices.Clone(attributes), wire.NewPathAttributeNextHop(hop.String()))
			slices.SortFunc(all, func(a, b wire.PathAttributeInterface) int { return cmp.Compare(a.GetType(), b.GetType()) })
			return wire.NewBGPUpdateMessage(nil, all, plain(batch))
		}
		reach := wire.NewPathAttributeMpReachNLRI(hop.String(), multiprotocol(batch))
		return wire.NewBGPUpdateMessage(nil, append([]wire.PathAttributeInterface{reach}, attributes...), nil)
	})
}

// Withdraw takes back prefixes of one family.
func (c *Conn) Withdraw(prefixes []netip.Prefix) error {
	return c.inBatches(prefixes, nil, func(batch []netip.Prefix) *wire.BGPMessage {
		if batch[0].Addr().Is4() {
			return wire.NewBGPUpdateMessage(plain(batch), nil, nil)
		}
		return wire.NewBGPUpdateMessage(nil, []wire.PathAttributeInterface{wire.NewPathAttributeMpUnreachNLRI(multiprotocol(batch))}, nil)
	})
}

// EndOfRIB tells the peer to drop what it has kept of a family from an earlier session.
func (c *Conn) EndOfRIB(family netip.Addr) error {
	return c.send(wire.NewEndOfRib(*routeFamilies.Of(family)))
}

// AskAgain asks a peer with RouteRefresh for all its routes of a family.
func (c *Conn) AskAgain(family netip.Addr) error {
	afi, safi := wire.RouteFamilyToAfiSafi(*routeFamilies.Of(family))
	return c.send(wire.NewBGPRouteRefreshMessage(afi, 0, safi))
}

func (c *Conn) inBatches(prefixes []netip.Prefix, attributes []wire.PathAttributeInterface, update func([]netip.Prefix) *wire.BGPMessage) error {
	// The overhead covers the headers and a next hop.
	const overhead, longestPrefix = 64, 17
	room := wire.BGP_MAX_MESSAGE_LENGTH - overhead
	for _, a := range attributes {
		room -= a.Len()
	}
	for batch := range slices.Chunk(prefixes, max(1, room/longestPrefix)) {
		if err := c.send(update(batch)); err != nil {
			return err
		}
	}
	return nil
}

// encode gives the origin that FRR gives a redistributed route, so that peers rank
// the two speakers alike.
func (c *Conn) encode(a state.Attributes) []wire.PathAttributeInterface {
	const sequence = wire.BGP_ASPATH_ATTR_TYPE_SEQ
	own := wire.NewAs4PathParam(sequence, []uint32{c.Local.AS})
	var path []wire.AsPathParamInterface
	switch {
	case c.internal():
	case c.Peer.fourOctetAS:
		path = append(path, own)
	default:
		path = append(path, wire.NewAsPathParam(sequence, []uint16{twoOctets(c.Local.AS)}))
	}
	list := []wire.PathAttributeInterface{wire.NewPathAttributeOrigin(wire.BGP_ORIGIN_ATTR_TYPE_INCOMPLETE), wire.NewPathAttributeAsPath(path)}
	if a.MED > 0 {
		list = append(list, wire.NewPathAttributeMultiExitDisc(a.MED))
	}
	if c.internal() {
		list = append(list, wire.NewPathAttributeLocalPref(*cmp.Or(a.LocalPreference, new(uint32(DefaultPreference)))))
	}
	if len(a.Communities) > 0 {
		list = append(list, wire.NewPathAttributeCommunities(a.Communities))
	}
	if !c.internal() && !c.Peer.fourOctetAS && twoOctets(c.Local.AS) == wire.AS_TRANS {
		list = append(list, wire.NewPathAttributeAs4Path([]*wire.As4PathParam{own}))
	}
	var large []*wire.LargeCommunity
	for _, l := range a.LargeCommunities {
		large = append(large, wire.NewLargeCommunity(l[0], l[1], l[2]))
	}
	if large != nil {
		list = append(list, wire.NewPathAttributeLargeCommunities(large))
	}
	return list
}

func plain(prefixes []netip.Prefix) (list []*wire.IPAddrPrefix) {
	for _, p := range prefixes {
		list = append(list, wire.NewIPAddrPrefix(uint8(p.Bits()), p.Addr().String()))
	}
	return list
}

func multiprotocol(prefixes []netip.Prefix) (list []wire.AddrPrefixInterface) {
	for _, p := range prefixes {
		if length, addr := uint8(p.Bits()), p.Addr().String(); p.Addr().Is4() {
			list = append(list, wire.NewIPAddrPrefix(length, addr))
		} else {
			list = append(list, wire.NewIPv6AddrPrefix(length, addr))
		}
	}
	return list
}
