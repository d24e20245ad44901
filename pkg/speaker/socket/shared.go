package socket

import (
	"fmt"
	"io"
	"net/netip"
	"sync"
)

// Shared holds listening sockets of type S, each of which serves all the peers
// that use its Endpoint, through a handler of type H for each.
type Shared[S io.Closer, H any] struct {
	mu      sync.Mutex
	sockets map[Endpoint]*shared[S, H]
}

type shared[S io.Closer, H any] struct {
	socket   S
	handlers map[netip.Addr]H
	served   sync.WaitGroup
}

// Join registers a peer's handler. For an Endpoint's first peer it calls open, and
// runs the returned function until the socket is closed; that function finds the
// handlers by Handler. The last peer to leave closes the socket.
func (s *Shared[S, H]) Join(at Endpoint, peer netip.Addr, handler H, open func() (S, func(), error)) (socket S, leave func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.sockets[at]
	if entry == nil {
		opened, serve, err := open()
		if err != nil {
			return socket, nil, err
		}
		if entry = (&shared[S, H]{socket: opened, handlers: map[netip.Addr]H{}}); s.sockets == nil {
			s.sockets = map[Endpoint]*shared[S, H]{}
		}
		s.sockets[at] = entry
		entry.served.Go(serve)
	}
	if _, taken := entry.handlers[peer]; taken {
		return socket, nil, fmt.Errorf("another session with %s uses %s", peer, at.Addr)
	}
	entry.handlers[peer] = handler
	return entry.socket, func() {
		if s.leave(at, peer) {
			entry.served.Wait()
		}
	}, nil
}

func (s *Shared[S, H]) leave(at Endpoint, peer netip.Addr) (last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.sockets[at]
	if delete(entry.handlers, peer); len(entry.handlers) > 0 {
		return false
	}
	delete(s.sockets, at)
	entry.socket.Close()
	return true
}

// Handler returns that of a peer, if it has joined.
func (s *Shared[S, H]) Handler(at Endpoint, peer netip.Addr) (handler H, joined bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry := s.sockets[at]; entry != nil {
		handler, joined = entry.handlers[peer]
	}
	return handler, joined
}
