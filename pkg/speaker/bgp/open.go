package bgp

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"net"
	"net/netip"
	"slices"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// This file opens a session: it exchanges the OPEN messages, and checks the peer's.

const (
	bgpVersion = 4
	// parametersOffset is where the length of the optional parameters is, in the body of an OPEN message.
	parametersOffset = 9
	// extendedLength follows that length in the long form of RFC 9072. Each length of parameters then has
	// two bytes.
	extendedLength = 255
	// openTimeout is how long the peer may take to send its OPEN message.
	openTimeout = 30 * time.Second
)

// Local is what this speaker says of itself in its OPEN message, and what it expects of the peer's.
type Local struct {
	AS       uint32
	RouterID netip.Addr
	// PeerAS is the AS that the peer must have. Zero accepts any AS other than this speaker's.
	PeerAS   uint32
	HoldTime time.Duration
	// RestartTime is how long the peer should keep our routes without a session (RFC 4724). Zero turns
	// graceful restart off.
	RestartTime time.Duration
	// Restarting is the Restart State bit. It tells the peer not to wait for our end-of-RIB marker
	// before it sends its own routes.
	Restarting bool
	// LongOpen sends the OPEN message in the long form of RFC 9072. It is for a peer that has used that
	// form itself: FRR 10.3 with extended-optional-parameters then accepts no other.
	LongOpen bool
}

// Peer is what the peer has said of itself, and what the two ends have negotiated.
type Peer struct {
	AS       uint32
	RouterID netip.Addr
	// HoldTime is the lower of the two ends' hold times. If it is zero, no keepalives are sent.
	HoldTime time.Duration
	// Accepts says which families the session carries.
	Accepts PerFamily[bool]
	// GracefulRestart is set if both ends have that capability.
	GracefulRestart bool
	// RestartTime is how long the peer's routes are to be kept without a session.
	RestartTime PerFamily[time.Duration]
	// ForwardingKept has the families in which the peer has gone on forwarding through its restart: the
	// Forwarding State bit of RFC 4724.
	ForwardingKept PerFamily[bool]
	// ExtendedNextHop is set if the peer takes IPv6 next hops for IPv4 routes (RFC 8950).
	ExtendedNextHop bool
	// RouteRefresh is set if the peer can be asked to send its routes again (RFC 2918).
	RouteRefresh bool
	// LongOpen is set if the peer's OPEN message had the long form of RFC 9072.
	LongOpen bool

	fourOctetAS bool
}

// Open takes over a TCP connection, and exchanges the OPEN messages on it. The session is then in the
// state OpenConfirm. Open closes the connection if it fails, or if ctx ends before it returns.
func Open(ctx context.Context, conn net.Conn, local Local) (*Conn, error) {
	c := newConn(conn, local)
	if remote, ok := conn.RemoteAddr().(*net.TCPAddr); ok && remote.IP.To4() == nil && remote.IP.IsLinkLocalUnicast() {
		c.peerLinkLocal = remote.AddrPort().Addr().WithZone("")
	}
	c.holdTime = openTimeout
	detach := context.AfterFunc(ctx, func() { conn.Close() })
	defer detach()

	c.probeWhileSilent(true)
	if err := c.exchangeOpen(); err != nil {
		c.Close(err)
		return nil, err
	}
	return c, nil
}

func (c *Conn) exchangeOpen() error {
	if err := c.send(c.Local.openMessage()); err != nil {
		return err
	}
	m, err := c.read()
	if err != nil {
		return err
	}
	if m.messageType() != wire.BGP_MSG_OPEN {
		return unexpectedMessage(unexpectedInOpenSent, m)
	}
	c.Peer, err = c.Local.negotiate(m.body())
	return err
}

// Establish exchanges the first KEEPALIVE messages, which takes the session from OpenConfirm to
// Established.
func (c *Conn) Establish() error {
	if err := c.Keepalive(); err != nil {
		return err
	}
	// Even a peer without a hold time must send this one KEEPALIVE.
	c.holdTime = cmp.Or(c.Peer.HoldTime, openTimeout)
	m, err := c.read()
	c.holdTime = c.Peer.HoldTime
	c.probeWhileSilent(false)
	if err == nil && m.messageType() != wire.BGP_MSG_KEEPALIVE {
		return unexpectedMessage(unexpectedInOpenConfirm, m)
	}
	return err
}

// twoOctetAS returns an AS number for a field of two octets: AS_TRANS if it does not fit (RFC 6793).
func twoOctetAS(as uint32) uint16 {
	if as > math.MaxUint16 {
		return wire.AS_TRANS
	}
	return uint16(as)
}

func (l Local) openMessage() *wire.BGPMessage {
	holdTime := uint16(l.HoldTime.Seconds())
	parameters := []wire.OptionParameterInterface{wire.NewOptionParameterCapability(l.capabilities())}
	m := wire.NewBGPOpenMessage(twoOctetAS(l.AS), holdTime, l.RouterID.String(), parameters)
	if l.LongOpen {
		m.Body = longOpen{m.Body}
	}
	return m
}

// longOpen is the body of an OPEN message with one optional parameter, in the long form. GoBGP encodes
// only the short form.
type longOpen struct{ wire.BGPBody }

// Serialize implements wire.BGPBody.
func (o longOpen) Serialize(options ...*wire.MarshallingOption) ([]byte, error) {
	short, err := o.BGPBody.Serialize(options...)
	if err != nil {
		return nil, err
	}
	const parameterHeader = 3 // A type and a length of two bytes.
	length := short[parametersOffset+2]
	capabilities := short[parametersOffset+3:]

	long := append(slices.Clone(short[:parametersOffset]), extendedLength, extendedLength)
	long = binary.BigEndian.AppendUint16(long, parameterHeader+uint16(length))
	long = append(long, wire.BGP_OPT_CAPABILITY, 0, length)
	return append(long, capabilities...), nil
}

// negotiate checks the body of the peer's OPEN message (RFC 4271, section 6.2), and works out what holds
// for the session.
func (l Local) negotiate(body []byte) (Peer, error) {
	const shortestHoldTime = 3 * time.Second
	version := body[0]
	shortAS := uint32(binary.BigEndian.Uint16(body[1:]))
	holdTime := time.Duration(binary.BigEndian.Uint16(body[3:])) * time.Second
	routerID := netip.AddrFrom4([4]byte(body[5:]))

	if version != bgpVersion {
		return Peer{}, unsupportedVersion.with([]byte{0, bgpVersion}, "%d", version)
	}
	capabilities, err := capabilitiesOf(body[parametersOffset:])
	if err != nil {
		return Peer{}, err
	}
	peer := Peer{AS: shortAS, RouterID: routerID, HoldTime: min(l.HoldTime, holdTime)}
	peer.LongOpen = isLongForm(body[parametersOffset:])
	if err := peer.addCapabilities(capabilities, l); err != nil {
		return Peer{}, err
	}

	switch {
	case shortAS == 0 || peer.AS == 0:
		return Peer{}, badPeerAS.with(nil, "AS 0 is reserved") // RFC 7607.
	case peer.AS == wire.AS_TRANS:
		return Peer{}, badPeerAS.with(nil, "AS %d only stands in for a number of four octets", peer.AS)
	case l.PeerAS == 0 && peer.AS == l.AS:
		return Peer{}, badPeerAS.with(nil, "expected an external AS, received %d", peer.AS)
	case l.PeerAS != 0 && peer.AS != l.PeerAS:
		return Peer{}, badPeerAS.with(nil, "expected %d, received %d", l.PeerAS, peer.AS)
	case routerID.IsUnspecified():
		return Peer{}, badIdentifier.with(nil, "%s", routerID)
	case routerID == l.RouterID && peer.AS == l.AS: // Another AS may use the same one (RFC 6286).
		return Peer{}, badIdentifier.with(nil, "%s is this speaker's own", routerID)
	case holdTime != 0 && holdTime < shortestHoldTime:
		return Peer{}, unacceptableHoldTime.with(nil, "%s", holdTime)
	case !peer.Accepts.V4 && !peer.Accepts.V6:
		return Peer{}, noCommonFamily()
	}
	return peer, nil
}

// isLongForm reports whether the optional parameters have the form of RFC 9072. field begins with their
// length.
func isLongForm(field []byte) bool {
	return len(field) > 1 && field[0] != 0 && field[1] == extendedLength
}

// capabilitiesOf returns the capabilities in all optional parameters of an OPEN message. field begins
// with the length of the parameters.
func capabilitiesOf(field []byte) ([]tlv, error) {
	lengthSize := 1
	if isLongForm(field) {
		lengthSize = 2
		field = field[2:]
	}
	encoded, _, ok := cutValue(field, lengthSize)
	if !ok {
		return nil, malformedOpen.with(nil, "the optional parameters are longer than the message")
	}
	parameters, ok := splitTLVs(encoded, lengthSize)
	if !ok {
		return nil, malformedOpen.with(nil, "an optional parameter is cut short")
	}

	var all []tlv
	for _, parameter := range parameters {
		if parameter.code != wire.BGP_OPT_CAPABILITY {
			return nil, UnsupportedParameter.with(nil, "it has the type %d", parameter.code)
		}
		capabilities, ok := splitTLVs(parameter.value, 1)
		if !ok {
			return nil, malformedOpen.with(nil, "a capability is cut short")
		}
		all = append(all, capabilities...)
	}
	return all, nil
}
