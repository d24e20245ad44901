package bgp

import (
	"net/netip"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// defaultLocalPref is the local preference of a route that has none.
const defaultLocalPref = 100

// Message is what one message of the peer says. It is empty for a KEEPALIVE.
type Message struct {
	Routes []Route
	// Withdrawn also has the prefixes of routes that are malformed, or that have passed through this
	// speaker or its AS. A prefix that is in Routes too counts as announced, so apply Withdrawn first.
	Withdrawn []netip.Prefix
	// EndOfRIB is the family whose end-of-RIB marker this is, or else the zero Addr.
	EndOfRIB netip.Addr
	// Refresh is the family of which the peer asks for all our routes again, or else the zero Addr.
	Refresh netip.Addr
	// Malformed says why the routes of an UPDATE are treated as withdrawn (RFC 7606), or is nil. A route
	// that has looped is no error.
	Malformed error
	// Discarded says why a part of an UPDATE was ignored, or is nil. That part is an attribute (RFC 7606),
	// or prefixes that the session cannot carry.
	Discarded error
	// Faulty is the whole UPDATE as it was received, if Malformed or Discarded is set. It is for the log
	// (RFC 7606, section 6).
	Faulty []byte
}

// IsEmpty reports whether the message calls for no action.
func (m Message) IsEmpty() bool {
	hasPrefixes := len(m.Routes) > 0 || len(m.Withdrawn) > 0
	hasErrors := m.Malformed != nil || m.Discarded != nil
	return !hasPrefixes && !hasErrors && !m.EndOfRIB.IsValid() && !m.Refresh.IsValid()
}

// Route is a route that the peer has announced.
type Route struct {
	Prefix netip.Prefix
	// NextHop is a unicast address, which may be of the other family than Prefix. It is the link-local
	// next hop if the peer has no global one.
	NextHop netip.Addr
	// LinkLocal is set if the peer gave a link-local address as a second next hop.
	LinkLocal netip.Addr
	// LocalPref is zero for a route with the community GRACEFUL_SHUTDOWN (RFC 8326).
	LocalPref    uint32
	ASPathLength int
}

// Receive waits for the next message. After an error, the caller must pass that error to Close.
//
// The hold timer and the send hold timer are checked while Receive runs. It fails with HoldTimerExpired
// or SendHoldTimerExpired when one of them ends.
func (c *Conn) Receive() (Message, error) {
	m, err := c.read()
	if err != nil {
		return Message{}, err
	}
	switch m.messageType() {
	case wire.BGP_MSG_UPDATE:
		return c.readUpdate(m)
	case wire.BGP_MSG_ROUTE_REFRESH:
		return c.readRouteRefresh(m.body()), nil
	case wire.BGP_MSG_KEEPALIVE:
		return Message{}, nil
	}
	return Message{}, unexpectedMessage(unexpectedInEstablished, m)
}

// readRouteRefresh reads an AFI, a subtype and a SAFI. Only the subtype 0 is a request: the others mark
// the start and the end of the peer's own refresh (RFC 7313).
func (c *Conn) readRouteRefresh(body []byte) Message {
	family := familyOf(body, body[3])
	if body[2] != 0 || !c.Peer.carries(family) {
		return Message{}
	}
	return Message{Refresh: family}
}
