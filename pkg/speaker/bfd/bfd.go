// Package bfd runs single-hop BFD sessions in asynchronous mode (RFC 5880 and RFC 5881), without
// authentication or the echo function. It needs no privilege.
package bfd

import (
	"context"
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/speaker/socket"
)

// The UDP ports of RFC 5881, section 4.
const (
	controlPort     = 3784
	firstSourcePort = 49152
)

// Session describes the BFD session with one peer.
//
// Its two functions are called one at a time, from a goroutine that does nothing else. So they may block
// without delaying a packet.
type Session struct {
	// Local is this host's address, without a port. Its device is the link to the peer, so that a host
	// on another link cannot pose as the peer.
	Local  socket.Endpoint
	Peer   netip.Addr
	Timers config.BFD
	// LinkUp, if it is set, tells when the link loses its carrier and when it has it again. Nothing is sent in
	// between, since that would leave an unresolved neighbour entry, which delays the return by up to a second.
	LinkUp <-chan bool
	// Changed is called with the first state and with later ones. If it blocks, it may miss states in
	// between, but it is always told of a failure and of the last state.
	Changed func(Event)
	// OldSessionEnded is called once the peer can no longer have a session up with an earlier Session or process.
	// The peer takes the end of such a session for a failure of the path, so BGP waits until then.
	OldSessionEnded func()
}

// Event is a change of a session's state.
type Event struct {
	State State
	// Failed is set if the session was up, and went down for another reason than the peer's AdminDown.
	Failed bool
	// SaidByPeer is set if that failure is a packet of the peer's that says Down, and not its silence.
	SaidByPeer bool
	// ControlPlaneIndependent is the peer's C bit: its BFD goes on while its control plane restarts.
	ControlPlaneIndependent bool
}

// Sessions runs BFD sessions. Those with the same local address and device share a receiving socket.
// The zero value is ready for use.
type Sessions struct {
	sockets socket.Shared[*socket.Receiver, *runner]

	mu sync.Mutex
	// running has the sessions by their local discriminator.
	running map[uint32]*runner
	// ended has what the last session on each path has left for the next.
	ended map[path]handover
}

// path is the way to a peer. It stays the same when the device is deleted and made again.
type path struct {
	device      state.Device
	local, peer netip.Addr
}

func (s Session) path() path {
	return path{device: s.Local.Device, local: s.Local.Addr.Addr(), peer: s.Peer}
}

// Run runs a session until ctx ends, and then tells the peer that the session is administratively
// down. It fails only if it cannot open its sockets.
func (all *Sessions) Run(ctx context.Context, s Session) error {
	conn, err := s.dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()

	r := all.add(s, func(p packet, confirm bool) { socket.Send(conn, p.encode(), confirm) })
	defer all.remove(r)

	at := s.Local.WithPort(controlPort)
	handle := func(from netip.Addr, payload []byte) { all.dispatch(at, from, payload) }
	open := func() (*socket.Receiver, error) { return socket.NewReceiver(at, handle) }
	receiver, leave, err := all.sockets.Join(at, s.Peer, r, open, (*socket.Receiver).Serve)
	if err != nil {
		return err
	}
	defer leave()

	r.run(ctx, receiver.Drain)
	all.keepHandover(s.path(), r.handover())
	return nil
}

// add makes a session's runner, with a discriminator that no other has.
func (all *Sessions) add(s Session, send sendFunc) *runner {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.running == nil {
		all.running = map[uint32]*runner{}
		all.ended = map[path]handover{}
	}
	var discriminator uint32
	for discriminator == 0 || all.running[discriminator] != nil {
		discriminator = rand.Uint32()
	}
	r := newRunner(s, discriminator, send)
	if previous, found := all.ended[s.path()]; found {
		r.takeOver(previous)
	}
	all.running[discriminator] = r
	return r
}

func (all *Sessions) remove(r *runner) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.running, r.machine.discriminator)
}

func (all *Sessions) keepHandover(to path, h handover) {
	// A path that has been forgotten costs its next session at most the wait of a new process.
	const keepFor = time.Hour
	all.mu.Lock()
	defer all.mu.Unlock()
	maps.DeleteFunc(all.ended, func(_ path, old handover) bool { return time.Since(old.peerDownBy) > keepFor })
	all.ended[to] = h
}

// dispatch passes a valid packet to its session. That is the session on this socket whose discriminator the
// packet has, whatever its source address (RFC 5880, section 6.3), and otherwise the session with its sender.
func (all *Sessions) dispatch(at socket.Endpoint, from netip.Addr, payload []byte) {
	p, valid := decode(payload)
	if !valid {
		return
	}
	all.mu.Lock()
	r, found := all.running[p.yourDiscriminator]
	all.mu.Unlock()
	if !found || r.Local.WithPort(controlPort) != at {
		r, found = all.sockets.Handler(at, from)
	}
	if found {
		r.receive(p)
	}
}

// dial opens the sending socket. It picks the source port itself, because the kernel's choice may be
// below firstSourcePort.
func (s Session) dial(ctx context.Context) (*net.UDPConn, error) {
	const attempts = 16
	to := netip.AddrPortFrom(s.Peer, controlPort)
	for attempt := 1; ; attempt++ {
		port := firstSourcePort + rand.N[uint16](math.MaxUint16-firstSourcePort)
		conn, err := socket.Dial(ctx, "udp", s.Local.WithPort(port), to, socket.Options{})
		if err == nil {
			return conn.(*net.UDPConn), nil
		}
		if !errors.Is(err, syscall.EADDRINUSE) || attempt == attempts {
			return nil, err
		}
	}
}
