// Package bfd runs single-hop BFD sessions in asynchronous mode (RFC 5880 and RFC 5881), without
// authentication or the echo function. It needs no privilege.
package bfd

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"syscall"
	"time"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/speaker/socket"
)

// The UDP ports of RFC 5881, section 4.
const (
	controlPort     = 3784
	firstSourcePort = 49152
)

// Session describes the BFD session with one peer.
type Session struct {
	// Local is this host's address, without a port. Its device is the link to the peer, so that a host
	// on another link cannot pose as the peer.
	Local  socket.Endpoint
	Peer   netip.Addr
	Timers config.BFD
	// Changed is called from the session's goroutine, with the first state and with each later one.
	Changed func(Event)
	// OldSessionEnded is called once the peer can no longer have a session with an earlier process of the
	// agent. The peer takes the end of such a session for a failure of the path, so BGP waits until then.
	OldSessionEnded func()
}

// Event is a change of a session's state.
type Event struct {
	State State
	// Failed is set if the session was up, and went down for another reason than the peer's AdminDown.
	Failed bool
	// ControlPlaneIndependent is the peer's C bit: its BFD goes on while its control plane restarts.
	ControlPlaneIndependent bool
}

// Sessions runs BFD sessions. Those with the same local address and device share a receiving socket.
// The zero value is ready for use.
type Sessions struct {
	sockets socket.Shared[*socket.SingleHopConn, chan packet]
}

// Run runs a session until ctx ends, and then tells the peer that the session is administratively
// down. It fails only if it cannot open its sockets.
func (all *Sessions) Run(ctx context.Context, s Session) error {
	at := s.Local.WithPort(controlPort)
	packets := make(chan packet, 16)
	open := func() (*socket.SingleHopConn, error) { return socket.ListenSingleHop(at) }
	serve := func(conn *socket.SingleHopConn) { all.dispatch(conn, at) }
	_, leave, err := all.sockets.Join(at, s.Peer, packets, open, serve)
	if err != nil {
		return err
	}
	defer leave()

	conn, err := s.dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()

	s.run(ctx, packets, func(p packet) { writePacket(conn, p) })
	return nil
}

// writePacket ignores errors: the peer notices missing packets, and takes the session down.
func writePacket(conn net.Conn, p packet) {
	_, err := conn.Write(p.encode())
	if errors.Is(err, syscall.ECONNREFUSED) {
		// The error is about an earlier packet, which found no listener. This packet has not been sent.
		_, _ = conn.Write(p.encode())
	}
}

// dispatch passes each valid packet to the session with its sender, until conn is closed.
func (all *Sessions) dispatch(conn *socket.SingleHopConn, at socket.Endpoint) {
	buf := make([]byte, math.MaxUint8) // A packet's length field has one byte.
	for {
		n, from, err := conn.Receive(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue
		}
		packets, known := all.sockets.Handler(at, from)
		p, valid := decode(buf[:n])
		if !known || !valid {
			continue
		}
		select {
		case packets <- p:
		default: // A session that has fallen behind must not hold up the others.
		}
	}
}

// dial opens the sending socket. It picks the source port itself, because the kernel's choice may be
// below firstSourcePort.
func (s Session) dial(ctx context.Context) (conn net.Conn, err error) {
	const attempts = 16
	to := netip.AddrPortFrom(s.Peer, controlPort)
	for range attempts {
		port := firstSourcePort + rand.N[uint16](math.MaxUint16-firstSourcePort)
		conn, err = socket.Dial(ctx, "udp", s.Local.WithPort(port), to, socket.Options{})
		if !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	return conn, err
}

// run drives the state machine with the received packets and with the timers, until ctx ends.
func (s Session) run(ctx context.Context, packets <-chan packet, send func(packet)) {
	discriminator := 1 + rand.N[uint32](math.MaxUint32) // Zero is not a valid discriminator.
	m := newMachine(s.Timers, discriminator)

	// The session of an earlier process counts as ended once the peer has not claimed for this long that
	// it is up.
	oldSessionTimeout := max(slowInterval, time.Duration(s.Timers.Multiplier)*s.Timers.Receive)
	oldSessionTimer := time.After(oldSessionTimeout)
	transmitTimer := time.NewTimer(0)
	defer transmitTimer.Stop()
	var detectionTimer <-chan time.Time

	s.Changed(Event{State: m.state})
	for {
		oldState := m.state
		oldInterval := m.transmitInterval()
		var failed, transmitDue bool

		select {
		case <-ctx.Done():
			sendAdminDown(m, send)
			return
		case <-oldSessionTimer:
			oldSessionTimer = nil
			s.OldSessionEnded()
		case <-transmitTimer.C:
			transmitDue = true
		case <-detectionTimer:
			failed = m.expire()
		case p := <-packets:
			forOldSession := p.yourDiscriminator != 0 && p.yourDiscriminator != m.discriminator
			if forOldSession {
				if oldSessionTimer != nil && p.state == Up {
					oldSessionTimer = time.After(oldSessionTimeout)
				}
				continue
			}
			failed = m.receive(p)
			detectionTimer = time.After(m.detectionTime())
			if p.flags.has(poll) {
				send(m.finalPacket())
			}
		}

		// A new state or a shorter interval does not wait for the timer.
		stateChanged := m.state != oldState
		interval := m.transmitInterval()
		if transmitDue || stateChanged || interval < oldInterval {
			if m.mayTransmit() {
				send(m.periodicPacket())
			}
			jitter := rand.N(interval / 4) // RFC 5880, section 6.8.7.
			transmitTimer.Reset(interval - jitter)
		}
		if stateChanged {
			s.Changed(Event{
				State:                   m.state,
				Failed:                  failed,
				ControlPlaneIndependent: m.remote.flags.has(controlPlaneIndependent),
			})
		}
	}
}

// sendAdminDown tells the peer that the session is shut down on purpose. It sends several packets,
// since a peer that misses them takes the silence for a failure.
func sendAdminDown(m *machine, send func(packet)) {
	const (
		repeats = 3
		pause   = 50 * time.Millisecond
	)
	m.enter(AdminDown, administrativelyDown)
	peerIsSilent := m.remote.myDiscriminator == 0
	if peerIsSilent {
		return
	}
	for range repeats {
		send(m.periodicPacket())
		time.Sleep(pause)
	}
}
