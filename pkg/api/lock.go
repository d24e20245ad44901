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

// ErrAlreadyRunning says that another agent writes to this node.
var ErrAlreadyRunning = errors.New("another agent is running")

// lockName is an abstract socket. Its name belongs to the network namespace, as
// does all that an agent writes, and the kernel frees it when its holder ends.
const lockName = "@ovn-bgp-agent"

// Lock makes this process the one writer of its network namespace. Whoever else
// tries is given the description.
func Lock(description string) (unlock func(), err error) {
	listener, err := net.Listen("unix", lockName)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%w in this network namespace: %s holds the socket %s", ErrAlreadyRunning, holder(), lockName)
	} else if err != nil {
		return nil, fmt.Errorf("lock the network namespace: %w", err)
	}
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return // The name stays taken.
			}
			fmt.Fprint(conn, description)
			conn.Close()
		}
	})
	return func() {
		listener.Close()
		wg.Wait()
	}, nil
}

// holder says what can be learned of the lock's. Even a frozen one has credentials.
func holder() string {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: lockName})
	if err != nil {
		return "a process that does not answer"
	}
	defer conn.Close()
	who := "a process"
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // It fails only on a closed socket.
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil && peer.Pid != 0 {
				who = fmt.Sprintf("process %d of user %d", peer.Pid, peer.Uid)
			} else if err == nil {
				who = "a process in another PID namespace"
			}
		})
	}
	_ = conn.SetDeadline(time.Now().Add(time.Second)) // The same.
	if said, _ := io.ReadAll(io.LimitReader(conn, 300)); len(said) > 0 {
		who += fmt.Sprintf(" (%s)", said)
	}
	return who
}

// RefuseRunningAgent finds an agent by its status socket. Earlier versions take no Lock.
func RefuseRunningAgent(socket string) error {
	if conn, err := net.DialTimeout("unix", socket, time.Second); err == nil {
		conn.Close()
		return fmt.Errorf("%w: it answers on %s", ErrAlreadyRunning, socket)
	}
	return nil
}
