package bgp

import (
	"syscall"

	"golang.org/x/sys/unix"
)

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

// control calls use with the connection's socket. It does not wait for a read or a write in progress,
// and does nothing if the connection has no socket.
func (c *Conn) control(use func(fd int) error) error {
	socket, ok := c.conn.(syscall.Conn)
	if !ok {
		return nil
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	if err := raw.Control(func(fd uintptr) { useErr = use(int(fd)) }); err != nil {
		return err
	}
	return useErr
}
