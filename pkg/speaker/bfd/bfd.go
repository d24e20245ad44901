// Package bfd runs single-hop BFD sessions in asynchronous mode (RFC 5880 and
// 5881), without authentication or echo. It needs no privilege.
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

const (
	port            = 3784
	firstSourcePort = 49152
)

// Session describes one.
type Session struct {
	// Local has no port. Its device is the link, so that nobody elsewhere can pose as the peer.
	Local  socket.Endpoint
	Peer   netip.Addr
	Timers config.BFD
	// Changed is called from the session's goroutine, with the first state and each later one.
	Changed func(Event)
	// Settled is called once the peer no longer believes in a session of an earlier
	// process, whose end it would take for a failure of the path.
	Settled func()
}

// Event is a change of a session's state.
type Event struct {
	State State
	// Failed is set if the session was up, and the peer has not merely shut it down.
	Failed bool
	// Independent is set if the peer's BFD outlives its control plane.
	Independent bool
}

// Sessions shares the receiving sockets. The zero value is ready for use.
type Sessions struct {
	sockets socket.Shared[*net.UDPConn, chan packet]
}

// Run keeps a session until ctx ends, and then tells the peer that it is shut down.
// It fails only if it cannot open its sockets.
func (all *Sessions) Run(ctx context.Context, s Session) error {
	at := socket.Endpoint{Addr: netip.AddrPortFrom(s.Local.Addr.Addr(), port), Device: s.Local.Device}
	packets := make(chan packet, 16)
	_, leave, err := all.sockets.Join(at, s.Peer, packets, func() (*net.UDPConn, func(), error) {
		conn, receive, err := socket.ListenOnLink(at)
		return conn, func() { all.dispatch(at, receive) }, err
	})
	if err != nil {
		return err
	}
	defer leave()
	conn, err := s.dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	s.run(ctx, packets, func(p packet) {
		// A write may only report that an earlier packet found no listener.
		if _, err := conn.Write(p.encode()); errors.Is(err, syscall.ECONNREFUSED) {
			_, _ = conn.Write(p.encode()) // The peer notices what cannot be sent.
		}
	})
	return nil
}

func (all *Sessions) dispatch(at socket.Endpoint, receive func([]byte) (int, netip.Addr, error)) {
	buf := make([]byte, math.MaxUint8)
	for {
		n, from, err := receive(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		packets, known := all.sockets.Handler(at, from)
		if p, valid := decode(buf[:max(n, 0)]); known && valid {
			select {
			case packets <- p:
			default:
			}
		}
	}
}

func (s Session) dial(ctx context.Context) (conn net.Conn, err error) {
	const attempts = 16
	for range attempts {
		from := s.Local
		from.Addr = netip.AddrPortFrom(from.Addr.Addr(), firstSourcePort+rand.N[uint16](math.MaxUint16-firstSourcePort))
		if conn, err = socket.Dial(ctx, "udp", from, netip.AddrPortFrom(s.Peer, port), socket.Options{}); !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	return conn, err
}

func (s Session) run(ctx context.Context, packets <-chan packet, send func(packet)) {
	m := newMachine(s.Timers, 1+rand.N[uint32](math.MaxUint32))
	quiet := max(slowInterval, time.Duration(s.Timers.Multiplier)*s.Timers.Receive)
	transmit, settle := time.NewTimer(0), time.After(quiet)
	defer transmit.Stop()
	var detect <-chan time.Time
	s.Changed(Event{State: m.state})
	for {
		was, interval := m.state, m.interval()
		var failed, due bool
		select {
		case <-ctx.Done():
			shutDown(m, send)
			return
		case <-settle:
			settle = nil
			s.Settled()
		case <-transmit.C:
			due = true
		case <-detect:
			failed = m.expire()
		case p := <-packets:
			if p.yours != 0 && p.yours != m.discriminator {
				if settle != nil && p.state == Up {
					settle = time.After(quiet)
				}
				continue
			}
			failed = m.receive(p)
			detect = time.After(m.detectionTime())
			if p.flags&poll != 0 {
				send(m.packet(true))
			}
		}
		if due || m.state != was || m.interval() < interval {
			if !m.silenced() {
				send(m.packet(false))
			}
			transmit.Reset(m.interval() - rand.N(m.interval()/4))
		}
		if m.state != was {
			s.Changed(Event{State: m.state, Failed: failed, Independent: m.remote.flags&controlPlaneIndependent != 0})
		}
	}
}

// shutDown repeats its packet, since the peer would take silence for a failure.
func shutDown(m *machine, send func(packet)) {
	const repeats, pause = 3, 50 * time.Millisecond
	if m.enter(AdminDown, administrativelyDown); m.remote.mine == 0 {
		return
	}
	for range repeats {
		send(m.packet(false))
		time.Sleep(pause)
	}
}
