package bfd

import (
	"encoding/binary"
	"time"
)

// State is that of one end of a session.
type State uint8

// The states, as they are numbered on the wire.
const (
	AdminDown State = iota
	Down
	Init
	Up
)

func (s State) String() string { return [...]string{"admin-down", "down", "init", "up"}[s] }

// diagnostic says why a session was last not up.
type diagnostic uint8

const (
	noDiagnostic         diagnostic = 0
	detectionTimeExpired diagnostic = 1
	neighbourSignalled   diagnostic = 3
	administrativelyDown diagnostic = 7
)

type flags uint8

const (
	multipoint flags = 1 << iota
	demand
	authenticated
	controlPlaneIndependent
	final
	poll
)

// packet is a control packet (RFC 5880, section 4.1).
type packet struct {
	diagnostic        diagnostic
	state             State
	flags             flags
	multiplier        uint8
	mine, yours       uint32 // The discriminators.
	transmit, receive time.Duration
}

const version, packetSize = 1, 24

// encode asks for no echo packets.
func (p packet) encode() []byte {
	b := []byte{version<<5 | byte(p.diagnostic), byte(p.state)<<6 | byte(p.flags), p.multiplier, packetSize}
	for _, word := range []uint32{p.mine, p.yours, uint32(p.transmit.Microseconds()), uint32(p.receive.Microseconds()), 0} {
		b = binary.BigEndian.AppendUint32(b, word)
	}
	return b
}

// decode refuses what section 6.8.6 says to discard, whatever the session.
func decode(b []byte) (p packet, ok bool) {
	if len(b) < packetSize || b[0]>>5 != version || b[3] < packetSize || int(b[3]) > len(b) {
		return packet{}, false
	}
	word := func(at int) uint32 { return binary.BigEndian.Uint32(b[at:]) }
	p = packet{
		diagnostic: diagnostic(b[0] & 0x1f), state: State(b[1] >> 6), flags: flags(b[1] & 0x3f), multiplier: b[2],
		mine: word(4), yours: word(8),
		transmit: time.Duration(word(12)) * time.Microsecond, receive: time.Duration(word(16)) * time.Microsecond,
	}
	return p, p.multiplier != 0 && p.mine != 0 && p.flags&(multipoint|authenticated) == 0 && (p.yours != 0 || p.state <= Down)
}
