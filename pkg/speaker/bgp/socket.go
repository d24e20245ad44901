package bgp

import (
	"errors"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/pkg/speaker/socket"
)

// This file reads and sets the state of the connection's socket.

// Written returns how many bytes have been written to the connection. A message counts once its write
// has returned. Written never blocks.
func (c *Conn) Written() uint64 { return c.written.Load() }

// Unacknowledged returns how many bytes wait in the socket because the peer's TCP has not acknowledged
// them. It never blocks. The count may include a part of a message that Written does not count yet.
//
// Once the connection is closed, no byte counts as acknowledged.
func (c *Conn) Unacknowledged() int {
	var queued int
	err := c.control(func(fd int) (err error) {
		queued, err = unix.IoctlGetInt(fd, unix.SIOCOUTQ)
		return err
	})
	if err != nil {
		return int(c.Written())
	}
	return queued
}

// acknowledged returns the kernel's count of the bytes that the peer's TCP has acknowledged.
func (c *Conn) acknowledged() (count uint64, err error) {
	err = c.control(func(fd int) error {
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		if err == nil {
			count = info.Bytes_acked
		}
		return err
	})
	return count, err
}

// isReadable reports whether a read would return at once, with data or with the end of the connection.
func (c *Conn) isReadable() bool {
	readable := false
	err := c.control(func(fd int) error {
		_, _, err := unix.Recvfrom(fd, make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
		readable = !errors.Is(err, unix.EAGAIN)
		return nil
	})
	return readable || err != nil
}

// resetOnClose makes the kernel drop what waits in the socket when it is closed, and send a TCP reset.
func (c *Conn) resetOnClose() {
	_ = c.control(func(fd int) error { // This fails only if the socket is closed already.
		return unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	})
}

// probeWhileSilent turns TCP's keepalives on or off. They are for the time before the session is established,
// in which this end only waits. Without them it would not notice that the peer has lost the connection.
func (c *Conn) probeWhileSilent(on bool) {
	if tcp, ok := c.conn.(*net.TCPConn); ok {
		probes := net.KeepAliveConfig{Enable: on, Idle: time.Second, Interval: time.Second, Count: 5}
		_ = tcp.SetKeepAliveConfig(probes) // This fails only if the socket is closed already.
	}
}

// control calls use with the connection's socket. It does not wait for a read or a write in progress,
// and does nothing if the connection has no socket.
func (c *Conn) control(use func(fd int) error) error {
	conn, ok := c.conn.(syscall.Conn)
	if !ok {
		return nil
	}
	return socket.WithFD(conn, use)
}
