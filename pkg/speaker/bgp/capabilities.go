package bgp

import (
	"encoding/binary"
	"os"
	"slices"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// This file holds the capabilities (RFC 5492) that this speaker offers, and reads those of the peer.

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

// noCommonFamily is the error for a peer that offers neither of our families. Its data field lists the
// capabilities that the peer lacks (RFC 5492, section 5).
func noCommonFamily() error {
	var lacking []byte
	for _, family := range Families {
		capability, _ := wire.NewCapMultiProtocol(*routeFamilies.Of(family)).Serialize() // It never fails.
		lacking = append(lacking, capability...)
	}
	return unsupportedCapability.with(lacking, "the peer offers neither IPv4 nor IPv6 unicast")
}

// addCapabilities records the peer's capabilities. Those that this speaker does not use are not even
// read, so they can do no harm.
func (p *Peer) addCapabilities(capabilities []tlv, local Local) error {
	multiprotocol := false
	for _, c := range capabilities {
		wellFormed := true
		switch wire.BGPCapabilityCode(c.code) {
		case wire.BGP_CAP_MULTIPROTOCOL:
			multiprotocol = true
			wellFormed = p.addFamily(c.value)
		case wire.BGP_CAP_ROUTE_REFRESH:
			p.RouteRefresh = true
		case wire.BGP_CAP_FOUR_OCTET_AS_NUMBER:
			wellFormed = p.addFourOctetAS(c.value)
		case wire.BGP_CAP_EXTENDED_NEXTHOP:
			wellFormed = p.addExtendedNextHop(c.value)
		case wire.BGP_CAP_GRACEFUL_RESTART:
			if local.RestartTime > 0 {
				wellFormed = p.addGracefulRestart(c.value)
			}
		}
		if !wellFormed {
			return malformedOpen.with(nil, "the capability with the code %d has %d bytes", c.code, len(c.value))
		}
	}
	// A peer that names no family speaks the original BGP, which has only IPv4.
	if !multiprotocol {
		p.Accepts.V4 = true
	}
	return nil
}

// addFamily reads a multiprotocol capability: an AFI, a reserved byte and a SAFI (RFC 4760, section 8).
func (p *Peer) addFamily(value []byte) (wellFormed bool) {
	if len(value) == 0 || len(value)%4 != 0 { // FRR accepts the same lengths.
		return false
	}
	if family := familyOf(value, value[3]); family.IsValid() {
		*p.Accepts.Of(family) = true
	}
	return true
}

// addFourOctetAS reads the peer's AS, which replaces that in the OPEN message's own field (RFC 6793).
func (p *Peer) addFourOctetAS(value []byte) (wellFormed bool) {
	if len(value) != 4 {
		return false
	}
	p.AS = binary.BigEndian.Uint32(value)
	p.fourOctetAS = true
	return true
}

// addExtendedNextHop reads entries of an AFI, a SAFI and the AFI of their next hops (RFC 8950, section 4).
func (p *Peer) addExtendedNextHop(value []byte) (wellFormed bool) {
	ipv4ViaIPv6 := []byte{0, wire.AFI_IP, 0, wire.SAFI_UNICAST, 0, wire.AFI_IP6}
	if len(value) == 0 || len(value)%len(ipv4ViaIPv6) != 0 {
		return false
	}
	for entry := range slices.Chunk(value, len(ipv4ViaIPv6)) {
		if slices.Equal(entry, ipv4ViaIPv6) {
			p.ExtendedNextHop = true
		}
	}
	return true
}

// addGracefulRestart reads the flags and the restart time, and then entries of an AFI, a SAFI and flags
// (RFC 4724, section 3). Of several such capabilities, only the last counts.
func (p *Peer) addGracefulRestart(value []byte) (wellFormed bool) {
	const (
		headerSize         = 2
		entrySize          = 4
		restartTimeBits    = 0x0fff
		forwardingStateBit = 0x80
	)
	if len(value)%entrySize != headerSize {
		return false
	}
	header := binary.BigEndian.Uint16(value)
	p.GracefulRestart = true
	p.RestartTime = PerFamily[time.Duration]{}
	p.ForwardingKept = PerFamily[bool]{}
	for entry := range slices.Chunk(value[headerSize:], entrySize) {
		if family := familyOf(entry, entry[2]); family.IsValid() {
			*p.RestartTime.Of(family) = time.Duration(header&restartTimeBits) * time.Second
			*p.ForwardingKept.Of(family) = entry[3]&forwardingStateBit != 0
		}
	}
	return true
}
