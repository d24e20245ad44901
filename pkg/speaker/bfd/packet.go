package bfd

import (
	"encoding/binary"
	"time"
)

// State is the state of one end of a session.
type State uint8

// The states, as they are numbered on the wire.
const (
	AdminDown State = iota
	Down
	Init
	Up
)

var stateNames = [...]string{"admin-down", "down", "init", "up"}

func (s State) String() string { return stateNames[s] }

// hearsPeer reports whether an end in this state gets the other end's packets, and watches for them to stop.
func (s State) hearsPeer() bool { return s == Init || s == Up }

// diagnostic is the reason why a session last went down.
type diagnostic uint8

const (
	noDiagnostic           diagnostic = 0
	detectionTimeExpired   diagnostic = 1
	neighbourSignalledDown diagnostic = 3
	administrativelyDown   diagnostic = 7
)

// flags are the six low bits of a packet's second byte.
type flags uint8

const (
	multipoint flags = 1 << iota
	demand
	authenticationPresent
	controlPlaneIndependent
	final
	poll
)

func (f flags) has(flag flags) bool { return f&flag != 0 }

// packet is a BFD control packet. Its fields have the names of RFC 5880, section 4.1.
type packet struct {
	diagnostic        diagnostic
	state             State
	flags             flags
	detectMult        uint8
	myDiscriminator   uint32
	yourDiscriminator uint32
	desiredMinTx      time.Duration
	requiredMinRx     time.Duration
}

const (
	version = 1
	// packetSize is the length of a packet without an authentication section.
	packetSize = 24
)

func (p packet) encode() []byte {
	const requiredMinEchoRx = 0 // This end takes no echo packets.
	b := []byte{
		version<<5 | byte(p.diagnostic),
		byte(p.state)<<6 | byte(p.flags),
		p.detectMult,
		packetSize,
	}
	b = binary.BigEndian.AppendUint32(b, p.myDiscriminator)
	b = binary.BigEndian.AppendUint32(b, p.yourDiscriminator)
	b = binary.BigEndian.AppendUint32(b, uint32(p.desiredMinTx.Microseconds()))
	b = binary.BigEndian.AppendUint32(b, uint32(p.requiredMinRx.Microseconds()))
	return binary.BigEndian.AppendUint32(b, requiredMinEchoRx)
}

// decode parses a packet. It reports false for one that RFC 5880, section 6.8.6, says to discard
// whichever session it is for.
func decode(b []byte) (p packet, ok bool) {
	if len(b) < packetSize || b[0]>>5 != version {
		return packet{}, false
	}
	length := int(b[3])
	if length < packetSize || length > len(b) {
		return packet{}, false
	}

	p = packet{
		diagnostic:        diagnostic(b[0] & 0x1f),
		state:             State(b[1] >> 6),
		flags:             flags(b[1] & 0x3f),
		detectMult:        b[2],
		myDiscriminator:   binary.BigEndian.Uint32(b[4:]),
		yourDiscriminator: binary.BigEndian.Uint32(b[8:]),
		desiredMinTx:      time.Duration(binary.BigEndian.Uint32(b[12:])) * time.Microsecond,
		requiredMinRx:     time.Duration(binary.BigEndian.Uint32(b[16:])) * time.Microsecond,
	}
	return p, p.valid()
}

func (p packet) valid() bool {
	if p.detectMult == 0 || p.myDiscriminator == 0 {
		return false
	}
	if p.flags.has(multipoint) || p.flags.has(authenticationPresent) {
		return false
	}
	// Only a peer whose session is down may not know our discriminator.
	return p.yourDiscriminator != 0 || p.state == Down || p.state == AdminDown
}
