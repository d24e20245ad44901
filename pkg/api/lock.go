package api

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ErrAlreadyRunning means that another agent, or a cleanup, is writing to this node.
var ErrAlreadyRunning = errors.New("another agent is running")

// LockSocket is the abstract unix socket that serves as the lock. An abstract name belongs to
// one network namespace, like the routes and devices that the lock protects, and the kernel
// frees it when its holder ends.
const LockSocket = "@ovn-bgp-agent"

// maxDescription is how many bytes of the holder's description are read.
const maxDescription = 300

// Lock makes this process the only writer of its network namespace, until it calls unlock.
// Meanwhile any other caller gets ErrAlreadyRunning, with the description in its message.
func Lock(description string) (unlock func(), err error) { return LockAt(LockSocket, description) }

// LockAt is Lock with a chosen socket, so that a test does not compete with a real agent.
func LockAt(socket, description string) (unlock func(), err error) {
	listener, err := net.Listen("unix", socket)
	if errors.Is(err, syscall.EADDRINUSE) {
		holder := describeHolder(socket)
		return nil, fmt.Errorf("%w in this network namespace: %s holds the socket %s",
			ErrAlreadyRunning, holder, socket)
	}
	if err != nil {
		return nil, fmt.Errorf("lock the network namespace: %w", err)
	}

	var wg sync.WaitGroup
	wg.Go(func() { serveDescription(listener, description) })
	return func() {
		listener.Close()
		wg.Wait()
	}, nil
}

// IsLocked reports whether a process holds the lock at a socket. Unlike LockAt, it keeps no agent from starting.
func IsLocked(socket string) bool {
	conn, err := net.Dial("unix", socket)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// serveDescription sends the description to whoever connects. It returns at the first error,
// but leaves the listener open, so the lock is still held.
func serveDescription(listener net.Listener, description string) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		fmt.Fprint(conn, description)
		conn.Close()
	}
}

// describeHolder says which process holds the lock, as far as that can be learned.
func describeHolder(socket string) string {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return "a process that does not answer"
	}
	defer conn.Close()

	// A frozen holder sends no description, but the kernel still knows its process ID.
	holder := describePeer(conn)
	_ = conn.SetDeadline(time.Now().Add(time.Second)) // This fails only on a closed socket.
	description, _ := io.ReadAll(io.LimitReader(conn, maxDescription))
	if len(description) > 0 {
		holder += fmt.Sprintf(" (%s)", description)
	}
	return holder
}

// describePeer names the process at the other end of a connection.
func describePeer(conn *net.UnixConn) string {
	peer, err := peerCredentials(conn)
	switch {
	case err != nil:
		return "a process"
	case peer.Pid == 0:
		return "a process in another PID namespace"
	}
	return fmt.Sprintf("process %d of user %d", peer.Pid, peer.Uid)
}

func peerCredentials(conn *net.UnixConn) (*unix.Ucred, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var peer *unix.Ucred
	var sockoptErr error
	controlErr := raw.Control(func(fd uintptr) {
		peer, sockoptErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	return peer, errors.Join(controlErr, sockoptErr)
}
