package bfd

import (
	"time"

	"ovn-bgp-agent/pkg/config"
)

// slowInterval is the least time between the packets of a session that is not up.
const slowInterval = time.Second

// machine holds the rules of one session (RFC 5880, section 6.8). It does no I/O.
type machine struct {
	timers        config.BFD
	discriminator uint32
	state         State
	diagnostic    diagnostic
	// polling is set until the peer has confirmed that it knows our timers.
	polling bool
	// remote is the peer's last packet.
	remote packet
}

func newMachine(timers config.BFD, discriminator uint32) *machine {
	return &machine{timers: timers, discriminator: discriminator, state: Down, remote: packet{state: Down, receive: time.Microsecond}}
}

func (m *machine) enter(s State, why diagnostic) {
	m.state, m.diagnostic, m.polling = s, why, s == Up
}

// receive takes a packet of this session, and reports whether it says that the
// path has failed. A peer that is shut down says nothing of the path.
func (m *machine) receive(p packet) (failed bool) {
	if m.remote = p; p.flags&final != 0 {
		m.polling = false
	}
	switch {
	case p.state == AdminDown:
		if m.state != Down {
			m.enter(Down, neighbourSignalled)
		}
	case m.state == Down && p.state == Down:
		m.enter(Init, m.diagnostic)
	case m.state == Down && p.state == Init, m.state == Init && p.state != Down:
		m.enter(Up, noDiagnostic)
	case m.state == Up && p.state == Down:
		m.enter(Down, neighbourSignalled)
		return true
	}
	return false
}

// expire is for the end of the detection time, and reports whether the session was up.
func (m *machine) expire() (failed bool) {
	failed, m.remote.mine = m.state == Up, 0
	if m.state != Down {
		m.enter(Down, detectionTimeExpired)
	}
	return failed
}

func (m *machine) detectionTime() time.Duration {
	return time.Duration(m.remote.multiplier) * max(m.timers.Receive, m.remote.transmit)
}

func (m *machine) desiredInterval() time.Duration {
	if m.state == Up {
		return m.timers.Transmit
	}
	return max(m.timers.Transmit, slowInterval)
}

// interval is the time between periodic packets, before jitter.
func (m *machine) interval() time.Duration { return max(m.desiredInterval(), m.remote.receive) }

// silenced reports that the peer wants no periodic packets.
func (m *machine) silenced() bool {
	return m.remote.receive == 0 || m.remote.flags&demand != 0 && m.state == Up && m.remote.state == Up && !m.polling
}

// packet returns the next one to send, which may answer a poll.
func (m *machine) packet(answer bool) packet {
	p := packet{
		diagnostic: m.diagnostic, state: m.state, multiplier: m.timers.Multiplier,
		mine: m.discriminator, yours: m.remote.mine, transmit: m.desiredInterval(), receive: m.timers.Receive,
	}
	if answer {
		p.flags = final
	} else if m.polling {
		p.flags = poll
	}
	return p
}
