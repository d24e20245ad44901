package bgp

import (
	"bufio"
	"context"
	"fmt"
	"math"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
	"go4.org/netipx"
)

// This file opens a session: it exchanges the OPEN messages and negotiates the capabilities.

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
	// Restarting is the peer's Restart State bit.
	Restarting bool
	// ExtendedNextHop is set if the peer takes IPv6 next hops for IPv4 routes (RFC 8950).
	ExtendedNextHop bool
	// RouteRefresh is set if the peer can be asked to send its routes again (RFC 2918).
	RouteRefresh bool

	fourOctetAS bool
}

// Open takes over a TCP connection, and exchanges the OPEN messages on it. The session is then in the
// state OpenConfirm. Open closes the connection if it fails, or if ctx ends before it returns.
func Open(ctx context.Context, conn net.Conn, local Local) (*Conn, error) {
	const openTimeout = 30 * time.Second
	c := &Conn{
		Local:    local,
		conn:     conn,
		reader:   bufio.NewReader(conn),
		holdTime: openTimeout,
	}
	detach := context.AfterFunc(ctx, func() { conn.Close() })
	defer detach()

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
	m, _, err := c.read()
	if err != nil {
		return err
	}
	open, ok := m.Body.(*wire.BGPOpen)
	if !ok {
		return unexpectedMessage(m)
	}
	c.Peer, err = c.Local.negotiate(open)
	c.holdTime = c.Peer.HoldTime
	return err
}

// Establish exchanges the first KEEPALIVE messages, which takes the session from OpenConfirm to
// Established.
func (c *Conn) Establish() error {
	if err := c.Keepalive(); err != nil {
		return err
	}
	m, _, err := c.read()
	if err == nil && m.Header.Type != wire.BGP_MSG_KEEPALIVE {
		return unexpectedMessage(m)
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
	return wire.NewBGPOpenMessage(twoOctetAS(l.AS), holdTime, l.RouterID.String(), parameters)
}

func (l Local) capabilities() []wire.ParameterCapabilityInterface {
	hostname, _ := os.Hostname() // Peers only display the name, so an empty one does no harm.
	ipv4ViaIPv6 := wire.NewCapExtendedNexthopTuple(wire.RF_IPv4_UC, wire.AFI_IP6)
	list := []wire.ParameterCapabilityInterface{
		wire.NewCapMultiProtocol(wire.RF_IPv4_UC),
		wire.NewCapMultiProtocol(wire.RF_IPv6_UC),
		wire.NewCapRouteRefresh(),
		wire.NewCapFourOctetASNumber(l.AS),
		wire.NewCapFQDN(hostname, ""),
		wire.NewCapExtendedNexthop([]*wire.CapExtendedNexthopTuple{ipv4ViaIPv6}),
	}
	if l.RestartTime <= 0 {
		return list
	}

	const (
		// The kernel forwards whether or not the agent runs.
		forwardingPreserved = true
		// A NOTIFICATION is to end a session for good, so RFC 8538 is not offered.
		gracefulNotification = false
	)
	families := []*wire.CapGracefulRestartTuple{
		wire.NewCapGracefulRestartTuple(wire.RF_IPv4_UC, forwardingPreserved),
		wire.NewCapGracefulRestartTuple(wire.RF_IPv6_UC, forwardingPreserved),
	}
	restartTime := uint16(l.RestartTime.Seconds())
	return append(list, wire.NewCapGracefulRestart(l.Restarting, gracefulNotification, restartTime, families))
}

// negotiate checks the peer's OPEN message, and works out what holds for the session.
func (l Local) negotiate(open *wire.BGPOpen) (Peer, error) {
	as, err := wire.ValidateOpenMsg(open, l.PeerAS, l.AS, l.RouterID.AsSlice())
	if err != nil {
		return Peer{}, notificationOf(err)
	}
	isExternal := as != l.AS && as != 0
	if l.PeerAS == 0 && !isExternal {
		return Peer{}, &Notification{
			Code:    wire.BGP_ERROR_OPEN_MESSAGE_ERROR,
			Subcode: wire.BGP_ERROR_SUB_BAD_PEER_AS,
			detail:  fmt.Sprintf("expected an external AS, received %d", as),
		}
	}

	peerHoldTime := time.Duration(open.HoldTime) * time.Second
	peer := Peer{AS: as, HoldTime: min(l.HoldTime, peerHoldTime)}
	peer.RouterID, _ = netipx.FromStdIP(open.ID)

	multiprotocol := false
	for _, capability := range capabilitiesOf(open) {
		peer.addCapability(capability, l)
		if capability.Code() == wire.BGP_CAP_MULTIPROTOCOL {
			multiprotocol = true
		}
	}
	// A peer that names no family speaks the original BGP, which has only IPv4.
	if !multiprotocol {
		peer.Accepts.V4 = true
	}
	return peer, nil
}

func capabilitiesOf(open *wire.BGPOpen) []wire.ParameterCapabilityInterface {
	var all []wire.ParameterCapabilityInterface
	for _, parameter := range open.OptParams {
		if list, ok := parameter.(*wire.OptionParameterCapability); ok {
			all = append(all, list.Capability...)
		}
	}
	return all
}

// addCapability records one capability of the peer's.
func (p *Peer) addCapability(capability wire.ParameterCapabilityInterface, local Local) {
	switch c := capability.(type) {
	case *wire.CapMultiProtocol:
		if family := familyOf(c.CapValue); family.IsValid() {
			*p.Accepts.Of(family) = true
		}
	case *wire.CapRouteRefresh:
		p.RouteRefresh = true
	case *wire.CapFourOctetASNumber:
		p.fourOctetAS = true
	case *wire.CapExtendedNexthop:
		if slices.ContainsFunc(c.Tuples, isIPv4ViaIPv6) {
			p.ExtendedNextHop = true
		}
	case *wire.CapGracefulRestart:
		if local.RestartTime > 0 {
			p.addGracefulRestart(c)
		}
	}
}

func isIPv4ViaIPv6(t *wire.CapExtendedNexthopTuple) bool {
	return t.NLRIAFI == wire.AFI_IP && t.NLRISAFI == wire.SAFI_UNICAST && t.NexthopAFI == wire.AFI_IP6
}

// addGracefulRestart records the peer's restart time for each family that its capability lists.
// Of several such capabilities, only the last counts.
func (p *Peer) addGracefulRestart(c *wire.CapGracefulRestart) {
	const restartState, forwardingState = 0x08, 0x80
	p.GracefulRestart = true
	p.Restarting = c.Flags&restartState != 0
	p.RestartTime = PerFamily[time.Duration]{}
	p.ForwardingKept = PerFamily[bool]{}
	for _, t := range c.Tuples {
		family := familyOf(wire.AfiSafiToRouteFamily(t.AFI, t.SAFI))
		if family.IsValid() {
			*p.RestartTime.Of(family) = time.Duration(c.Time) * time.Second
			*p.ForwardingKept.Of(family) = t.Flags&forwardingState != 0
		}
	}
}
