package bgp

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"

	"ovn-bgp-agent/pkg/config"
)

// This file checks the path attributes of an UPDATE message, and reads those that this speaker uses.

// attribute is one path attribute.
type attribute struct {
	flags wire.BGPAttrFlag
	code  wire.BGPAttrType
	value []byte
	// encoded is the whole attribute, which a notification quotes.
	encoded []byte
}

// cutAttribute returns the first attribute of a list, and the rest. It fails if the attribute is cut
// short. The result then still has the attribute's type, if the list got that far.
func cutAttribute(list []byte) (a attribute, rest []byte, ok bool) {
	if len(list) < 2 {
		return attribute{}, nil, false
	}
	a = attribute{flags: wire.BGPAttrFlag(list[0]), code: wire.BGPAttrType(list[1])}
	lengthSize := 1
	if a.flags&wire.BGP_ATTR_FLAG_EXTENDED_LENGTH != 0 {
		lengthSize = 2
	}
	a.value, rest, ok = cutValue(list[2:], lengthSize)
	a.encoded = list[:len(list)-len(rest)]
	return a, rest, ok
}

// The categories of attributes, as their flags say them.
const (
	wellKnown             = wire.BGP_ATTR_FLAG_TRANSITIVE
	optionalTransitive    = wire.BGP_ATTR_FLAG_OPTIONAL | wire.BGP_ATTR_FLAG_TRANSITIVE
	optionalNonTransitive = wire.BGP_ATTR_FLAG_OPTIONAL
)

// category returns the only two flags that can be wrong (RFC 7606, section 3 c).
func (a attribute) category() wire.BGPAttrFlag { return a.flags & optionalTransitive }

// approach is what a malformed attribute costs (RFC 7606, section 2).
type approach int

const (
	treatAsWithdraw approach = iota
	attributeDiscard
	sessionReset
)

// attributeRule says how one type of attribute is checked.
type attributeRule struct {
	name     string
	category wire.BGPAttrFlag
	// size, if set, is the length of the value.
	size int
	// itemSize, if set, is the length of each item in the value. There must be at least one.
	itemSize int
	// internal is set for an attribute that means nothing outside an AS.
	internal bool
	onError  approach
}

// attributeRules has the attributes that this speaker recognises, with the handling that RFC 7606 or
// their own RFC gives them.
var attributeRules = map[wire.BGPAttrType]attributeRule{
	wire.BGP_ATTR_TYPE_ORIGIN:          {name: "ORIGIN", category: wellKnown, size: 1},
	wire.BGP_ATTR_TYPE_AS_PATH:         {name: "AS_PATH", category: wellKnown},
	wire.BGP_ATTR_TYPE_NEXT_HOP:        {name: "NEXT_HOP", category: wellKnown, size: 4},
	wire.BGP_ATTR_TYPE_MULTI_EXIT_DISC: {name: "MULTI_EXIT_DISC", category: optionalNonTransitive, size: 4},
	wire.BGP_ATTR_TYPE_COMMUNITIES:     {name: "COMMUNITIES", category: optionalTransitive, itemSize: 4},
	wire.BGP_ATTR_TYPE_LARGE_COMMUNITY: {name: "LARGE_COMMUNITY", category: optionalTransitive, itemSize: 12},
	wire.BGP_ATTR_TYPE_EXTENDED_COMMUNITIES: {
		name: "EXTENDED_COMMUNITIES", category: optionalTransitive, itemSize: 8,
	},
	wire.BGP_ATTR_TYPE_IP6_EXTENDED_COMMUNITIES: {
		name: "IPV6_EXTENDED_COMMUNITIES", category: optionalTransitive, itemSize: 20,
	},

	wire.BGP_ATTR_TYPE_LOCAL_PREF:    {name: "LOCAL_PREF", category: wellKnown, size: 4, internal: true},
	wire.BGP_ATTR_TYPE_ORIGINATOR_ID: {name: "ORIGINATOR_ID", category: optionalNonTransitive, size: 4, internal: true},
	wire.BGP_ATTR_TYPE_CLUSTER_LIST: {
		name: "CLUSTER_LIST", category: optionalNonTransitive, itemSize: 4, internal: true,
	},

	wire.BGP_ATTR_TYPE_MP_REACH_NLRI: {
		name: "MP_REACH_NLRI", category: optionalNonTransitive, onError: sessionReset,
	},
	wire.BGP_ATTR_TYPE_MP_UNREACH_NLRI: {
		name: "MP_UNREACH_NLRI", category: optionalNonTransitive, onError: sessionReset,
	},

	wire.BGP_ATTR_TYPE_ATOMIC_AGGREGATE: {name: "ATOMIC_AGGREGATE", category: wellKnown, onError: attributeDiscard},
	wire.BGP_ATTR_TYPE_AGGREGATOR:       {name: "AGGREGATOR", category: optionalTransitive, onError: attributeDiscard},
	wire.BGP_ATTR_TYPE_AS4_PATH:         {name: "AS4_PATH", category: optionalTransitive, onError: attributeDiscard},
	wire.BGP_ATTR_TYPE_AS4_AGGREGATOR: {
		name: "AS4_AGGREGATOR", category: optionalTransitive, onError: attributeDiscard,
	},

	// The values of these are never read. They are listed so that wrong flags do not end the session.
	wire.BGP_ATTR_TYPE_PMSI_TUNNEL:  {name: "PMSI_TUNNEL", category: optionalTransitive},
	wire.BGP_ATTR_TYPE_TUNNEL_ENCAP: {name: "TUNNEL_ENCAPSULATION", category: optionalTransitive},
	wire.BGP_ATTR_TYPE_AIGP:         {name: "AIGP", category: optionalNonTransitive, onError: attributeDiscard},
	wire.BGP_ATTR_TYPE_LS:           {name: "BGP-LS", category: optionalNonTransitive, onError: attributeDiscard},
	wire.BGP_ATTR_TYPE_PREFIX_SID:   {name: "PREFIX_SID", category: optionalTransitive, onError: attributeDiscard},
}

func nameOf(code wire.BGPAttrType) string {
	if rule, ok := attributeRules[code]; ok {
		return rule.name
	}
	return fmt.Sprintf("attribute %d", code)
}

// readAttributes reads all attributes. It goes on after a malformed one, because a later one may have the
// prefixes to withdraw. It returns only an error that ends the session.
func (u *update) readAttributes(list []byte) error {
	for len(list) > 0 {
		a, rest, ok := cutAttribute(list)
		if !ok {
			return u.lastIsCutShort(a)
		}
		if err := u.readAttribute(a); err != nil {
			return err
		}
		list = rest
	}
	return nil
}

// lastIsCutShort handles an attribute that runs past the end of the list (RFC 7606, section 4).
func (u *update) lastIsCutShort(a attribute) error {
	name := "the last attribute"
	if a.encoded != nil {
		name = nameOf(a.code)
	}
	n := malformedAttributeList.with(nil, "%s is cut short", name)
	if attributeRules[a.code].onError == sessionReset {
		return n
	}
	u.treatAsWithdraw(n)
	return nil
}

// readAttribute reads one attribute. It returns only an error that ends the session.
func (u *update) readAttribute(a attribute) error {
	rule, recognised := attributeRules[a.code]
	repeated := u.seen[a.code]
	u.seen[a.code] = true
	isAS4 := a.code == wire.BGP_ATTR_TYPE_AS4_PATH || a.code == wire.BGP_ATTR_TYPE_AS4_AGGREGATOR

	switch {
	case a.code == wire.BGP_ATTR_TYPE_NEXT_HOP && u.announced.isEmpty():
		// It is the next hop of no route, so whatever it holds is ignored (RFC 4760, section 3).
	case repeated && rule.onError == sessionReset:
		return malformedAttributeList.with(nil, "%s appears twice", rule.name)
	case repeated:
		u.discard("%s appears twice", nameOf(a.code))
	case !recognised && a.flags&wire.BGP_ATTR_FLAG_OPTIONAL == 0:
		return unrecognizedWellKnown.with(a.encoded, "it has the type %d", a.code)
	case !recognised:
		// This speaker passes no route on, so it has no use for an optional attribute that it does not know.
	case rule.internal && !u.conn.isIBGP():
		u.discard("%s has come from another AS", rule.name)
	case isAS4 && u.conn.Peer.fourOctetAS:
		u.discard("%s has come from a peer that has AS numbers of four octets", rule.name)
	default:
		return u.readRecognised(a, rule)
	}
	return nil
}

// readRecognised checks an attribute by its rule, and reads it. It returns only an error that ends the
// session.
func (u *update) readRecognised(a attribute, rule attributeRule) error {
	fault, err := rule.check(a)
	if err == nil {
		fault = valueFault(a.code)
		err = u.readValue(a)
	}
	if err == nil {
		return nil
	}

	const format = "%s is malformed: %v"
	switch rule.onError {
	case treatAsWithdraw:
		u.treatAsWithdraw(fault.with(a.encoded, format, rule.name, err))
	case attributeDiscard:
		u.discard(format, rule.name, err)
	case sessionReset:
		return badOptionalAttribute.with(a.encoded, format, rule.name, err) // RFC 4760, section 7.
	}
	return nil
}

// check checks an attribute's flags and length. With an error, it returns the notification for it.
func (r attributeRule) check(a attribute) (fault *Notification, err error) {
	if a.category() != r.category {
		return badAttributeFlags, fmt.Errorf("it has the flags %#02x", uint8(a.flags))
	}
	length := len(a.value)
	wrongSize := r.size != 0 && length != r.size
	wrongItems := r.itemSize != 0 && (length == 0 || length%r.itemSize != 0)
	if wrongSize || wrongItems {
		return badAttributeLength, lengthError(a.value)
	}
	return nil, nil
}

func lengthError(value []byte) error { return fmt.Errorf("it has %d bytes", len(value)) }

// valueFault returns the notification for a wrong value in an attribute (RFC 4271, section 6.3).
func valueFault(code wire.BGPAttrType) *Notification {
	switch code {
	case wire.BGP_ATTR_TYPE_ORIGIN:
		return invalidOrigin
	case wire.BGP_ATTR_TYPE_AS_PATH:
		return malformedASPath
	default:
		return badOptionalAttribute
	}
}

// pathFacts is what the attributes say about all routes of an UPDATE.
type pathFacts struct {
	asPath, as4Path asPath
	// aggregatorAS and as4AggregatorAS are zero without their attributes.
	aggregatorAS, as4AggregatorAS uint32
	originator                    netip.Addr
	localPref                     uint32
	gracefulShutdown              bool
}

// readValue reads the value of an attribute that has passed the checks of its rule.
func (u *update) readValue(a attribute) (err error) {
	switch a.code {
	case wire.BGP_ATTR_TYPE_ORIGIN:
		if a.value[0] > wire.BGP_ORIGIN_ATTR_TYPE_INCOMPLETE {
			return fmt.Errorf("it has the value %d", a.value[0])
		}
	case wire.BGP_ATTR_TYPE_AS_PATH:
		u.asPath, err = readASPath(a.value, u.conn.Peer.asSize(), u.conn.Local.AS)
		if u.asPath.hasConfederation && !u.conn.isIBGP() {
			return errors.New("it has a segment of another AS's confederation")
		}
	case wire.BGP_ATTR_TYPE_AS4_PATH:
		if len(a.value) == 0 {
			return lengthError(a.value)
		}
		u.as4Path, err = readASPath(a.value, 4, u.conn.Local.AS)
		if u.as4Path.hasConfederation {
			u.discard("AS4_PATH has a segment of a confederation") // The other segments still count.
		}
	case wire.BGP_ATTR_TYPE_NEXT_HOP:
		u.nextHop.addr = netip.AddrFrom4([4]byte(a.value))
	case wire.BGP_ATTR_TYPE_LOCAL_PREF:
		u.localPref = bigEndian(a.value)
	case wire.BGP_ATTR_TYPE_ATOMIC_AGGREGATE:
		if len(a.value) != 0 {
			return lengthError(a.value)
		}
	case wire.BGP_ATTR_TYPE_AGGREGATOR:
		u.aggregatorAS, err = readAggregator(a.value, u.conn.Peer.asSize())
	case wire.BGP_ATTR_TYPE_AS4_AGGREGATOR:
		u.as4AggregatorAS, err = readAggregator(a.value, 4)
	case wire.BGP_ATTR_TYPE_COMMUNITIES:
		u.gracefulShutdown = hasCommunity(a.value, uint32(config.GracefulShutdown))
	case wire.BGP_ATTR_TYPE_ORIGINATOR_ID:
		u.originator = netip.AddrFrom4([4]byte(a.value))
	case wire.BGP_ATTR_TYPE_MP_REACH_NLRI:
		return u.readReach(a.value)
	case wire.BGP_ATTR_TYPE_MP_UNREACH_NLRI:
		return u.readUnreach(a.value)
	}
	return err
}

// readAggregator reads an AS number of asSize bytes and a router ID, and returns the former.
func readAggregator(value []byte, asSize int) (uint32, error) {
	const routerIDSize = 4
	if len(value) != asSize+routerIDSize {
		return 0, lengthError(value)
	}
	as := bigEndian(value[:asSize])
	if as == 0 {
		return 0, errReservedAS
	}
	return as, nil
}

func hasCommunity(value []byte, community uint32) bool {
	for field := range slices.Chunk(value, 4) {
		if bigEndian(field) == community {
			return true
		}
	}
	return false
}

// preference returns the local preference of the routes.
func (u *update) preference() uint32 {
	switch {
	case u.gracefulShutdown:
		return 0
	case u.conn.isIBGP():
		return u.localPref
	}
	return defaultLocalPref
}

// hasLooped reports whether the routes have passed through our AS, or were reflected back to this speaker.
func (u *update) hasLooped() bool {
	// AS4_PATH is out of date if a router that does not know it has aggregated the route or shortened its
	// path (RFC 6793, section 4.2.3).
	aggregatedLater := u.as4AggregatorAS != 0 && u.aggregatorAS != 0 && u.aggregatorAS != wire.AS_TRANS
	as4PathCounts := !aggregatedLater && u.as4Path.length <= u.asPath.length
	throughOwnAS := u.asPath.hasOwnAS || u.asPath.hasOwnMemberAS || (as4PathCounts && u.as4Path.hasOwnAS)
	return throughOwnAS || u.originator == u.conn.Local.RouterID
}
