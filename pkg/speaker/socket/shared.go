package socket

import (
	"fmt"
	"io"
	"net/netip"
	"sync"
)

// Shared lets several peers use one listening socket, since only one socket can be bound to an
// Endpoint. S is the type of the sockets. H is the type of the handler that each peer registers, to be
// given what arrives from that peer. The zero value is ready for use.
type Shared[S io.Closer, H any] struct {
	mu      sync.Mutex
	sockets map[Endpoint]*sharedSocket[S, H]
}

type sharedSocket[S io.Closer, H any] struct {
	socket   S
	handlers map[netip.Addr]H
	// serving waits for the goroutine that reads the socket.
	serving sync.WaitGroup
}

// Join registers a peer's handler at an Endpoint. It returns the Endpoint's socket, and a function that
// removes the handler again. When the last peer leaves, the socket is closed.
//
// For an Endpoint's first peer, Join calls open, and then runs serve in a goroutine. serve finds the
// peers' handlers with Handler, and must return once the socket is closed.
func (s *Shared[S, H]) Join(
	at Endpoint, peer netip.Addr, handler H, open func() (S, error), serve func(S),
) (socket S, leave func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()

	entry := s.sockets[at]
	if entry == nil {
		opened, err := open()
		if err != nil {
			return socket, nil, err
		}
		entry = &sharedSocket[S, H]{socket: opened, handlers: map[netip.Addr]H{}}
		entry.serving.Go(func() { serve(opened) })
		if s.sockets == nil {
			s.sockets = map[Endpoint]*sharedSocket[S, H]{}
		}
		s.sockets[at] = entry
	}

	if _, taken := entry.handlers[peer]; taken {
		return socket, nil, fmt.Errorf("another session with %s uses %s", peer, at.Addr)
	}
	entry.handlers[peer] = handler

	leave = func() {
		closed := s.removeHandler(at, peer)
		if closed {
			entry.serving.Wait() // The lock must not be held here, since serve takes it in Handler.
		}
	}
	return entry.socket, leave, nil
}

// removeHandler closes the socket if the peer was its last, and reports whether it did.
func (s *Shared[S, H]) removeHandler(at Endpoint, peer netip.Addr) (closed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.sockets[at]
	delete(entry.handlers, peer)
	if len(entry.handlers) > 0 {
		return false
	}
	delete(s.sockets, at)
	entry.socket.Close()
	return true
}

// Handler returns the handler that a peer has registered at an Endpoint, if it has.
func (s *Shared[S, H]) Handler(at Endpoint, peer netip.Addr) (handler H, joined bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry := s.sockets[at]; entry != nil {
		handler, joined = entry.handlers[peer]
	}
	return handler, joined
}
