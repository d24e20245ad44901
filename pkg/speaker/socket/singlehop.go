package socket

import (
	"context"
	"errors"
	"math"
	"net"
	"net/netip"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// This file has the UDP sockets of BFD. They make their own system calls, because package net can neither
// read nor write without waiting. It also lists all the host's devices to name the zone of a link-local sender.

// Receiver is a UDP socket that receives only from neighbours on the link (RFC 5881, section 5).
type Receiver struct {
	conn   *net.UDPConn
	handle func(from netip.Addr, payload []byte)

	// mu is held from reading a datagram until it has been handled.
	mu  sync.Mutex
	buf [math.MaxUint8]byte
}

// NewReceiver opens a Receiver. Serve and Drain call handle with one datagram at a time, in the order of
// arrival. The payload is cut to 255 bytes, and is valid only during the call.
func NewReceiver(at Endpoint, handle func(from netip.Addr, payload []byte)) (*Receiver, error) {
	setOptions := func(fd int) error {
		return errors.Join(at.bindToDevice(fd), acceptOnlyMaxTTL(fd, at.Addr.Addr()))
	}
	config := net.ListenConfig{Control: controlFunc(setOptions)}
	conn, err := config.ListenPacket(context.Background(), network("udp", at.Addr.Addr()), at.Addr.String())
	if err != nil {
		return nil, err
	}
	return &Receiver{conn: conn.(*net.UDPConn), handle: handle}, nil
}

// Serve handles the datagrams as they arrive, until the Receiver is closed.
func (r *Receiver) Serve() {
	raw, err := r.conn.SyscallConn()
	if err != nil {
		return
	}
	hasDatagram := func(fd uintptr) bool {
		_, _, err := unix.Recvfrom(int(fd), nil, unix.MSG_PEEK)
		return !errors.Is(err, unix.EAGAIN)
	}
	for raw.Read(hasDatagram) == nil {
		r.Drain()
	}
}

// Drain returns once the datagrams that arrived before the call have been handled. It does not wait for
// more. It may be called while Serve runs.
func (r *Receiver) Drain() {
	// This is more than a socket's buffer holds by default. It keeps a flood from holding up the caller.
	const limit = 4096
	for range limit {
		if !r.handleOne() {
			return
		}
	}
}

// handleOne reports false if no datagram is waiting.
func (r *Receiver) handleOne() bool {
	r.mu.Lock()
	defer r.mu.Unlock()

	var n int
	var from unix.Sockaddr
	err := WithFD(r.conn, func(fd int) (err error) {
		n, from, err = unix.Recvfrom(fd, r.buf[:], 0)
		return err
	})
	if err != nil {
		return false
	}
	switch from := from.(type) {
	case *unix.SockaddrInet4:
		r.handle(netip.AddrFrom4(from.Addr), r.buf[:n])
	case *unix.SockaddrInet6:
		r.handle(netip.AddrFrom16(from.Addr), r.buf[:n])
	}
	return true
}

// Close closes the socket, and ends Serve.
func (r *Receiver) Close() error { return r.conn.Close() }

// Send sends a datagram on a UDP socket from Dial. It never waits: a datagram that cannot be queued is lost.
//
// confirm tells the kernel that the neighbour is known to get our packets. The kernel then does not probe it
// with ARP or neighbour discovery, whose packets are not control traffic and get lost in a full queue.
func Send(conn syscall.Conn, payload []byte, confirm bool) {
	flags := 0
	if confirm {
		flags = unix.MSG_CONFIRM
	}
	send := func(fd int) error { return unix.Send(fd, payload, flags) }
	if WithFD(conn, send) != nil {
		// The error may be the ICMP answer to an earlier datagram, and then this one has not been tried.
		_ = WithFD(conn, send)
	}
}
