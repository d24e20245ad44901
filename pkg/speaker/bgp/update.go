package bgp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// This file turns an UPDATE message into routes. It handles errors as RFC 7606 says: they end the
// session only if the message's prefixes cannot be found for certain.

// update is an UPDATE message while it is being read.
type update struct {
	conn *Conn

	// The original fields of RFC 4271 have IPv4 prefixes. The attributes of RFC 4760 have either family.
	withdrawn, announced     prefixList
	mpWithdrawn, mpAnnounced prefixList
	nextHop, mpNextHop       nextHop

	// seen has the types of the attributes in the message.
	seen [256]bool
	pathFacts

	// malformed is the first error for which all routes count as withdrawn. It is sent to the peer only if
	// the session has to end.
	malformed *Notification
	// message is the result.
	message Message
}

// readUpdate checks and converts an UPDATE.
func (c *Conn) readUpdate(m rawMessage) (Message, error) {
	u := update{conn: c}
	attributes, err := u.readFields(m.body())
	if err != nil {
		return Message{}, err
	}
	if family, isEnd := endOfRIB(m.body(), attributes); isEnd {
		if !c.Peer.carries(family) {
			return Message{}, nil
		}
		return Message{EndOfRIB: family}, nil
	}
	if err := u.readAttributes(attributes); err != nil {
		return Message{}, err
	}

	if u.announced.isEmpty() && u.mpAnnounced.isEmpty() {
		// The error may have hidden the routes that would have to be withdrawn (RFC 7606, section 5.2).
		if u.malformed != nil {
			return Message{}, u.malformed
		}
	} else {
		u.checkMandatory()
	}
	u.collect()
	if u.message.Malformed != nil || u.message.Discarded != nil {
		u.message.Faulty = bytes.Clone(m)
	}
	return u.message, nil
}

// readFields reads the two lists of IPv4 prefixes, and returns the attributes that lie between them.
func (u *update) readFields(body []byte) (attributes []byte, err error) {
	withdrawn, rest, ok := cutValue(body, 2)
	if !ok {
		return nil, malformedAttributeList.with(nil, "the withdrawn routes are longer than the message")
	}
	attributes, announced, ok := cutValue(rest, 2)
	if !ok {
		return nil, malformedAttributeList.with(nil, "the attributes are longer than the message")
	}
	u.withdrawn, err = checkPrefixes(netip.IPv4Unspecified(), withdrawn)
	if err == nil {
		u.announced, err = checkPrefixes(netip.IPv4Unspecified(), announced)
	}
	if err != nil {
		return nil, invalidNetwork.with(nil, "%v", err)
	}
	return attributes, nil
}

// endOfRIB reports whether an UPDATE is an end-of-RIB marker (RFC 4724, section 2). That of IPv4 is an
// empty message. That of any family has only an MP_UNREACH_NLRI without prefixes.
func endOfRIB(body, attributes []byte) (family netip.Addr, isEnd bool) {
	if len(body) != shortestBody[wire.BGP_MSG_UPDATE]+len(attributes) {
		return netip.Addr{}, false
	}
	if len(attributes) == 0 {
		return netip.IPv4Unspecified(), true
	}
	a, rest, ok := cutAttribute(attributes)
	isOnlyUnreach := ok && len(rest) == 0 && a.code == wire.BGP_ATTR_TYPE_MP_UNREACH_NLRI
	if !isOnlyUnreach || a.category() != optionalNonTransitive || len(a.value) != familySize {
		return netip.Addr{}, false
	}
	return familyOf(a.value, a.value[2]), true
}

// checkMandatory checks that an UPDATE with routes has the attributes that those need.
func (u *update) checkMandatory() {
	require := func(code wire.BGPAttrType) {
		if !u.seen[code] {
			u.treatAsWithdraw(missingWellKnown.with([]byte{byte(code)}, "%s is missing", nameOf(code)))
		}
	}
	require(wire.BGP_ATTR_TYPE_ORIGIN)
	require(wire.BGP_ATTR_TYPE_AS_PATH)
	if !u.announced.isEmpty() {
		require(wire.BGP_ATTR_TYPE_NEXT_HOP)
	}
	if u.conn.isIBGP() {
		require(wire.BGP_ATTR_TYPE_LOCAL_PREF)
	}
}

// treatAsWithdraw records an error for which all routes of the message count as withdrawn.
func (u *update) treatAsWithdraw(n *Notification) {
	if u.malformed == nil {
		u.malformed = n
		u.message.Malformed = errors.New(n.detail)
	}
}

// discard records why a part of the message is ignored. Only the first reason is kept.
func (u *update) discard(format string, args ...any) {
	if u.message.Discarded == nil {
		u.message.Discarded = fmt.Errorf(format, args...)
	}
}

// collect puts the prefixes into the result.
func (u *update) collect() {
	u.addWithdrawn(u.withdrawn)
	u.addWithdrawn(u.mpWithdrawn)
	u.addRoutes(u.announced, u.nextHop, wire.BGP_ATTR_TYPE_NEXT_HOP)
	u.addRoutes(u.mpAnnounced, u.mpNextHop, wire.BGP_ATTR_TYPE_MP_REACH_NLRI)
}

// accepts reports whether a list has prefixes, and of a family that the session carries.
func (u *update) accepts(list prefixList) bool {
	if list.isEmpty() {
		return false
	}
	if !u.conn.Peer.carries(list.family) {
		u.discard("the prefixes are of a family that the session does not carry")
		return false
	}
	return true
}

func (u *update) addWithdrawn(list prefixList) {
	if u.accepts(list) {
		u.message.Withdrawn = slices.AppendSeq(slices.Grow(u.message.Withdrawn, list.count), list.all)
	}
}

// addRoutes adds routes with the next hop from the attribute source, or else withdraws them. An address
// that is no next hop costs only the routes that have it.
func (u *update) addRoutes(list prefixList, via nextHop, source wire.BGPAttrType) {
	if !u.accepts(list) {
		return
	}
	if via.addr == netip.IPv6Unspecified() {
		// GoBGP sends this on a session between link-local addresses, where it can only mean the peer itself.
		via.addr = cmp.Or(u.conn.peerLinkLocal, via.addr)
	}
	usable := via.isUsable()
	if !usable && u.message.Malformed == nil {
		u.message.Malformed = fmt.Errorf("%s has the invalid next hop %s", nameOf(source), via.addr)
	}
	if !usable || u.malformed != nil || u.hasLooped() {
		u.addWithdrawn(list)
		return
	}

	route := Route{
		NextHop:      via.addr,
		LinkLocal:    via.linkLocal,
		LocalPref:    u.preference(),
		ASPathLength: u.asPath.length,
	}
	u.message.Routes = slices.Grow(u.message.Routes, list.count)
	for prefix := range list.all {
		if !isRoutable(prefix) {
			u.discard("%s is no prefix for a unicast route", prefix)
			continue
		}
		route.Prefix = prefix
		u.message.Routes = append(u.message.Routes, route)
	}
}
