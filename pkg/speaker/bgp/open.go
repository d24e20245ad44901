package bgp

import (
	"bufio"
	"context"
	"fmt"
	"math"
	"net"
	"net/netip"
	"os"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
	"go4.org/netipx"
)

// PerFamily holds one value for IPv4 and one for IPv6.
type PerFamily[T any] struct{ V4, V6 T }

// Families has an address to stand for each family.
var Families = []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()}

// Of returns the value for an address's family.
func (f *PerFamily[T]) Of(addr netip.Addr) *T {
	if addr.Is4() {
		return &f.V4
	}
	return &f.V6
}

var routeFamilies = PerFamily[wire.RouteFamily]{wire.RF_IPv4_UC, wire.RF_IPv6_UC}

// familyOf is unset for one that is not spoken here.
func familyOf(rf wire.RouteFamily) netip.Addr {
	for _, family := range Families {
		if *routeFamilies.Of(family) == rf {
			return family
		}
	}
	return netip.Addr{}
}

// Local is what this end says of itself, and expects of the peer.
type Local struct {
	AS       uint32
	RouterID netip.Addr
	// PeerAS is zero for any but AS.
	PeerAS   uint32
	HoldTime time.Duration
	// RestartTime is how long the peer should keep our routes without a session. Zero
	// turns graceful restart off.
	RestartTime time.Duration
	// Restarting tells the peer not to wait for our end-of-RIB before it sends its routes.
	Restarting bool
}

// Peer is what the two ends have agreed on.
type Peer struct {
	AS       uint32
	RouterID netip.Addr
	// HoldTime is zero if no keepalives are to be sent.
	HoldTime time.Duration
	Accepts  PerFamily[bool]
	// RestartTime is how long its routes are to be kept without a session.
	RestartTime PerFamily[time.Duration]
	// ExtendedNextHop is set if it takes IPv6 next hops for IPv4 routes.
	GracefulRestart, ExtendedNextHop, RouteRefresh bool

	fourOctetAS bool
}

// Open takes over a connection, and exchanges the OPEN messages. It closes the
// connection if that fails, or if ctx ends first.
func Open(ctx context.Context, conn net.Conn, local Local) (*Conn, error) {
	const openTime = 30 * time.Second
	c := &Conn{Local: local, conn: conn, in: bufio.NewReader(conn), hold: openTime}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := c.open(); err != nil {
		c.Close(err)
		return nil, err
	}
	return c, nil
}

func (c *Conn) open() error {
	if err := c.send(c.Local.message()); err != nil {
		return err
	}
	m, _, err := c.read()
	if err != nil {
		return err
	}
	open, ok := m.Body.(*wire.BGPOpen)
	if !ok {
		return unexpected(m)
	}
	c.Peer, err = c.Local.agree(open)
	c.hold = c.Peer.HoldTime
	return err
}

// Confirm returns once the session is established.
func (c *Conn) Confirm() error {
	if err := c.Keepalive(); err != nil {
		return err
	}
	m, _, err := c.read()
	if err == nil && m.Header.Type != wire.BGP_MSG_KEEPALIVE {
		return unexpected(m)
	}
	return err
}

func twoOctets(as uint32) uint16 {
	if as > math.MaxUint16 {
		return wire.AS_TRANS
	}
	return uint16(as)
}

func (l Local) message() *wire.BGPMessage {
	hostname, _ := os.Hostname() // Peers only show it.
	capabilities := []wire.ParameterCapabilityInterface{
		wire.NewCapMultiProtocol(wire.RF_IPv4_UC), wire.NewCapMultiProtocol(wire.RF_IPv6_UC),
		wire.NewCapRouteRefresh(), wire.NewCapFourOctetASNumber(l.AS), wire.NewCapFQDN(hostname, ""),
		wire.NewCapExtendedNexthop([]*wire.CapExtendedNexthopTuple{wire.NewCapExtendedNexthopTuple(wire.RF_IPv4_UC, wire.AFI_IP6)}),
	}
	if l.RestartTime > 0 {
		const forwarding = true // The kernel forwards whether or not the agent runs.
		capabilities = append(capabilities, wire.NewCapGracefulRestart(l.Restarting, false, uint16(l.RestartTime.Seconds()),
			[]*wire.CapGracefulRestartTuple{
				wire.NewCapGracefulRestartTuple(wire.RF_IPv4_UC, forwarding), wire.NewCapGracefulRestartTuple(wire.RF_IPv6_UC, forwarding),
			}))
	}
	return wire.NewBGPOpenMessage(twoOctets(l.AS), uint16(l.HoldTime.Seconds()), l.RouterID.String(),
		[]wire.OptionParameterInterface{wire.NewOptionParameterCapability(capabilities)})
}

func (l Local) agree(open *wire.BGPOpen) (Peer, error) {
	as, err := wire.ValidateOpenMsg(open, l.PeerAS, l.AS, l.RouterID.AsSlice())
	if err != nil {
		return Peer{}, notificationOf(err)
	}
	if l.PeerAS == 0 && (as == l.AS || as == 0) {
		return Peer{}, &Notification{
			Code: wire.BGP_ERROR_OPEN_MESSAGE_ERROR, Subcode: wire.BGP_ERROR_SUB_BAD_PEER_AS,
			detail: fmt.Sprintf("expected an external AS, received %d", as),
		}
	}
	p := Peer{AS: as, HoldTime: min(l.HoldTime, time.Duration(open.HoldTime)*time.Second)}
	p.RouterID, _ = netipx.FromStdIP(open.ID)
	multiprotocol := false
	for _, param := range open.OptParams {
		if list, ok := param.(*wire.OptionParameterCapability); ok {
			for _, capability := range list.Capability {
				multiprotocol = multiprotocol || capability.Code() == wire.BGP_CAP_MULTIPROTOCOL
				p.note(capability, l)
			}
		}
	}
	p.Accepts.V4 = p.Accepts.V4 || !multiprotocol
	return p, nil
}

func (p *Peer) note(capability wire.ParameterCapabilityInterface, l Local) {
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
		for _, t := range c.Tuples {
			p.ExtendedNextHop = p.ExtendedNextHop || t.NLRIAFI == wire.AFI_IP && t.NLRISAFI == wire.SAFI_UNICAST && t.NexthopAFI == wire.AFI_IP6
		}
	case *wire.CapGracefulRestart:
		p.GracefulRestart = l.RestartTime > 0
		for _, t := range c.Tuples {
			if family := familyOf(wire.AfiSafiToRouteFamily(t.AFI, t.SAFI)); family.IsValid() && p.GracefulRestart {
				*p.RestartTime.Of(family) = time.Duration(c.Time) * time.Second
			}
		}
	}
}

func (c *Conn) internal() bool { return c.Peer.AS == c.Local.AS }
