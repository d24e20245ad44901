package bfd

import (
	"time"

	"ovn-bgp-agent/pkg/config"
)

// slowInterval is the shortest transmit interval of a session that is not up (RFC 5880, section 6.8.3).
const slowInterval = time.Second

// machine is the state machine of one session (RFC 5880, section 6.8). It does no I/O.
type machine struct {
	timers        config.BFD
	discriminator uint32
	state         State
	diagnostic    diagnostic
	// polling is set during a Poll Sequence, which lasts until the peer confirms that it knows our timers.
	// There is one whenever the peer is yet to be heard, too. A peer must answer a Poll at once, whereas FRR
	// keeps its step from Down to Init for its next periodic packet, up to a second later.
	polling bool
	// remote is the peer's last packet. It stands for the RFC's bfd.Remote... variables.
	remote packet
}

// initialMinRx is what counts as the Required Min RX Interval of a peer that is silent.
const initialMinRx = time.Microsecond

func newMachine(timers config.BFD, discriminator uint32) *machine {
	return &machine{
		timers:        timers,
		discriminator: discriminator,
		state:         Down,
		polling:       true,
		// These are the initial values of RFC 5880, section 6.8.1.
		remote: packet{state: Down, requiredMinRx: initialMinRx},
	}
}

// enter changes the state. Coming up and going down start a Poll Sequence, because the transmit interval then
// changes between slowInterval and the configured one (RFC 5880, section 6.8.3).
func (m *machine) enter(state State, why diagnostic) {
	m.state = state
	m.diagnostic = why
	if state != Init {
		m.polling = true
	}
}

// receive processes a packet of this session (RFC 5880, section 6.8.6), and reports whether it says
// that the path has failed. AdminDown is no failure, since it says nothing about the path.
func (m *machine) receive(p packet) (failed bool) {
	// A peer that has got our Up is up too. So its Final in another state answers an earlier Poll Sequence.
	answersEarlierPoll := m.state == Up && p.state != Up
	if p.flags.has(final) && !answersEarlierPoll {
		m.polling = false
	}
	// A peer in Demand mode gets no periodic packets, so only a Poll echoes its new discriminator (section 6.6).
	if p.flags.has(demand) && p.myDiscriminator != m.remote.myDiscriminator {
		m.polling = true
	}
	m.remote = p

	switch {
	case m.state == AdminDown:
	case p.state == AdminDown:
		if m.state != Down {
			m.enter(Down, neighbourSignalledDown)
		}
	case m.state == Down && p.state == Down:
		m.enter(Init, m.diagnostic)
	case m.state == Down && p.state == Init:
		m.enter(Up, noDiagnostic)
	case m.state == Init && p.state != Down:
		m.enter(Up, noDiagnostic)
	case m.state == Up && p.state == Down:
		m.enter(Down, neighbourSignalledDown)
		return true
	}
	return false
}

// expire is called when the detection time has passed without a packet. It reports whether the session
// was up.
func (m *machine) expire() (failed bool) {
	failed = m.state == Up
	m.remote.myDiscriminator = 0
	m.remote.requiredMinRx = initialMinRx // RFC 5880, section 6.8.18.
	m.polling = true
	if m.state.hearsPeer() {
		m.enter(Down, detectionTimeExpired)
	}
	return failed
}

// detectionTime is how long the peer may be silent (RFC 5880, section 6.8.4).
func (m *machine) detectionTime() time.Duration {
	peerInterval := max(m.timers.Receive, m.remote.desiredMinTx)
	return time.Duration(m.remote.detectMult) * peerInterval
}

// peerDetectionTime is how long the peer lets this end be silent.
func (m *machine) peerDetectionTime() time.Duration {
	return time.Duration(m.timers.Multiplier) * m.transmitInterval()
}

func (m *machine) desiredMinTx() time.Duration {
	if m.state == Up {
		return m.timers.Transmit
	}
	return max(m.timers.Transmit, slowInterval)
}

// transmitInterval is the time between two periodic packets, before jitter.
func (m *machine) transmitInterval() time.Duration {
	return max(m.desiredMinTx(), m.remote.requiredMinRx)
}

// mayTransmit reports whether the peer wants periodic packets (RFC 5880, section 6.8.7).
func (m *machine) mayTransmit() bool {
	if m.remote.requiredMinRx == 0 {
		return false
	}
	peerInDemandMode := m.remote.flags.has(demand) && m.state == Up && m.remote.state == Up
	return !peerInDemandMode || m.polling
}

// periodicPacket returns the packet that tells the peer the present state.
func (m *machine) periodicPacket() packet {
	p := packet{
		diagnostic:        m.diagnostic,
		state:             m.state,
		detectMult:        m.timers.Multiplier,
		myDiscriminator:   m.discriminator,
		yourDiscriminator: m.remote.myDiscriminator,
		desiredMinTx:      m.desiredMinTx(),
		requiredMinRx:     m.timers.Receive,
	}
	if m.polling {
		p.flags = poll
	}
	return p
}

// finalPacket returns the answer to a packet with the Poll bit. It never has the Poll bit itself.
func (m *machine) finalPacket() packet {
	p := m.periodicPacket()
	p.flags = final
	return p
}
