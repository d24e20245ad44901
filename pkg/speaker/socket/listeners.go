package socket

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"
)

// Listeners accepts the TCP connections of known peers, and closes any other at
// once. The zero value is ready for use.
type Listeners struct {
	shared Shared[*net.TCPListener, func(*net.TCPConn)]
}

// Serve hands a peer's connections to accept, one at a time, until ctx ends.
func (l *Listeners) Serve(ctx context.Context, at Endpoint, peer netip.Addr, opts Options, accept func(net.Conn)) error {
	arrivals := make(chan *net.TCPConn)
	ctx, cancel := context.WithCancel(ctx)
	arrive := func(conn *net.TCPConn) {
		select {
		case arrivals <- conn:
		case <-ctx.Done():
			conn.Close()
		}
	}
	listener, leave, err := l.shared.Join(at, peer, arrive, func() (*net.TCPListener, func(), error) { return l.open(at, peer, opts.Password) })
	if err != nil {
		cancel()
		return err
	}
	defer leave()
	defer cancel()
	if opts.Password != "" {
		if err := configure(listener, func(fd int) error { return writeKey(fd, peer, opts.Password) }); err != nil {
			return err
		}
		defer configure(listener, func(fd int) error { return writeKey(fd, peer, "") }) //nolint:errcheck // The key is there.
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case conn := <-arrivals:
			// Setting the key again covers a connection that was made before the listener had it.
			if configure(conn, func(fd int) error { return errors.Join(setTTL(fd, peer, opts), setPassword(fd, peer, opts.Password)) }) != nil {
				conn.Close()
			} else {
				accept(conn)
			}
		}
	}
}

func (l *Listeners) open(at Endpoint, peer netip.Addr, password string) (*net.TCPListener, func(), error) {
	config := net.ListenConfig{KeepAlive: -1, Control: func(_, _ string, raw syscall.RawConn) error {
		// A peer with TTL security takes only a handshake with the highest TTL.
		return control(raw, func(fd int) error {
			return errors.Join(bind(fd, at.Device), setTTL(fd, peer, Options{}), setPassword(fd, peer, password))
		})
	}}
	config.SetMultipathTCP(false) // It has no MD5.
	opened, err := config.Listen(context.Background(), network("tcp", peer), at.Addr.String())
	if errors.Is(err, os.ErrPermission) {
		return nil, nil, fmt.Errorf("%w; that port needs CAP_NET_BIND_SERVICE", err)
	} else if err != nil {
		return nil, nil, err
	}
	listener := opened.(*net.TCPListener)
	return listener, func() { l.dispatch(listener, at) }, nil
}

func (l *Listeners) dispatch(listener *net.TCPListener, at Endpoint) {
	const pause = 100 * time.Millisecond
	for {
		conn, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // Such as a lack of descriptors.
			time.Sleep(pause)
			continue
		}
		if arrive, known := l.shared.Handler(at, conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")); known {
			arrive(conn)
		} else {
			conn.Close()
		}
	}
}

func configure(conn syscall.Conn, set func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	return control(raw, set)
}
