package socket

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"
)

// Listeners accepts the TCP connections of known peers, and closes any other at once. The zero value
// is ready for use.
type Listeners struct {
	shared Shared[*net.TCPListener, func(*net.TCPConn)]
}

// Serve listens for one peer, and passes its connections to accept, one at a time, until ctx ends. It
// fails only if it cannot listen.
func (l *Listeners) Serve(
	ctx context.Context, at Endpoint, peer netip.Addr, opts Options, accept func(net.Conn),
) error {
	ctx, cancel := context.WithCancel(ctx)
	arrivals := make(chan *net.TCPConn)
	handler := func(conn *net.TCPConn) {
		select {
		case arrivals <- conn:
		case <-ctx.Done():
			conn.Close()
		}
	}
	open := func() (*net.TCPListener, error) { return listenTCP(at, peer, opts.Password) }
	serve := func(listener *net.TCPListener) { l.dispatch(listener, at) }

	listener, leave, err := l.shared.Join(at, peer, handler, open, serve)
	if err != nil {
		cancel()
		return err
	}
	defer leave()
	defer cancel() // This runs first, and releases a blocked handler, for which leave may wait.

	// The listener may have been opened for another peer, so it may lack this peer's key.
	if opts.Password != "" {
		if err := setListenerKey(listener, peer, opts.Password); err != nil {
			return err
		}
		defer setListenerKey(listener, peer, "") //nolint:errcheck // Removing a key that is there does not fail.
	}

	for {
		select {
		case <-ctx.Done():
			return nil
		case conn := <-arrivals:
			// This sets the key again, for a connection that was made before the listener had the key.
			err := WithFD(conn, func(fd int) error { return opts.apply(fd, peer) })
			if err != nil {
				conn.Close()
				continue
			}
			accept(conn)
		}
	}
}

func setListenerKey(listener *net.TCPListener, peer netip.Addr, password string) error {
	return WithFD(listener, func(fd int) error { return setMD5Key(fd, peer, password) })
}

// listenTCP opens a listener that has the MD5 key of its first peer from the start.
func listenTCP(at Endpoint, peer netip.Addr, password string) (*net.TCPListener, error) {
	// The listener answers every peer with MaxTTL, since a peer with TTL security accepts no other
	// handshake. A connection gets its own peer's TTL once it has been accepted.
	opts := Options{Password: password, TTL: MaxTTL}
	setOptions := func(fd int) error {
		return errors.Join(at.bindToDevice(fd), opts.apply(fd, peer))
	}
	config := net.ListenConfig{KeepAlive: noKeepAlive, Control: controlFunc(setOptions)}
	config.SetMultipathTCP(false) // Multipath TCP, which is Go's default, does not support MD5.

	listener, err := config.Listen(context.Background(), network("tcp", peer), at.Addr.String())
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("%w; that port needs CAP_NET_BIND_SERVICE", err)
	}
	if err != nil {
		return nil, err
	}
	return listener.(*net.TCPListener), nil
}

// dispatch passes each new connection to the handler of its peer, until the listener is closed.
func (l *Listeners) dispatch(listener *net.TCPListener, at Endpoint) {
	const retryDelay = 100 * time.Millisecond
	for {
		conn, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			// Any other error, such as a lack of file descriptors, may pass.
			time.Sleep(retryDelay)
			continue
		}

		remote := conn.RemoteAddr().(*net.TCPAddr).AddrPort()
		peer := remote.Addr().Unmap().WithZone("")
		if handler, known := l.shared.Handler(at, peer); known {
			handler(conn)
		} else {
			conn.Close()
		}
	}
}
