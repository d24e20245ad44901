package nlsock

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

const (
	// eventBufferSize lets a socket hold a burst of some 20,000 events.
	eventBufferSize = 16 << 20
	// maxEventSize is more than the datagram of any event takes.
	maxEventSize = 128 << 10
)

// Socket is a subscription to events, with a socket of its own.
type Socket struct {
	conn *netlink.Conn
	// datagram is the buffer into which Drain reads.
	datagram []byte
}

// Subscribe opens a socket that receives the events of some multicast groups.
// For rtnetlink use [Listen], which shares one socket.
func Subscribe(protocol int, groups ...int) (*Socket, error) {
	return subscribe(protocol, eventBufferSize, groups)
}

// SubscribeToAny is [Subscribe] for a caller who only wants to know that there have been events. The socket
// holds only a few, so a burst takes no time to discard.
func SubscribeToAny(protocol int, groups ...int) (*Socket, error) {
	const leastBufferSize = 0 // The kernel raises it to its minimum.
	return subscribe(protocol, leastBufferSize, groups)
}

func subscribe(protocol, bufferSize int, groups []int) (*Socket, error) {
	conn, err := netlink.Dial(protocol, nil)
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	// In a user namespace the size is capped at net.core.rmem_max. A smaller buffer
	// only costs more overruns.
	_ = conn.SetReadBuffer(bufferSize)

	for _, group := range groups {
		err := conn.JoinGroup(uint32(group))
		if err != nil {
			conn.Close()
			return nil, fmt.Errorf("join netlink group %d: %w", group, err)
		}
	}
	return &Socket{conn: conn}, nil
}

// Close implements [Source].
func (s *Socket) Close() error { return s.conn.Close() }

// FD returns the socket's file descriptor, to poll it or to attach a filter. It is valid until Close.
func (s *Socket) FD() (fd int, err error) {
	raw, err := s.conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	err = raw.Control(func(socket uintptr) { fd = int(socket) })
	return fd, err
}

// Forward implements [Source].
func (s *Socket) Forward(lost func(), each func(Message)) error {
	for {
		err := receive(s.conn, each)
		if errors.Is(err, unix.ENOBUFS) {
			// The kernel reports an overrun ahead of the events that it had already queued.
			// Those are older than the lost ones, and must not be applied on top of a new dump.
			err = s.Discard()
			lost()
		}
		if err != nil {
			return err
		}
	}
}

// Discard drops the events that are queued.
func (s *Socket) Discard() error {
	err := s.Drain(func(Message) {})
	if errors.Is(err, unix.ENOBUFS) {
		return nil
	}
	return err
}

// Drain passes on the events that are queued, and waits for none. A message's Data is
// valid only during the call of each. The error unix.ENOBUFS says that some events were
// lost, and leaves the socket usable.
func (s *Socket) Drain(each func(Message)) error {
	raw, err := s.conn.SyscallConn()
	if err != nil {
		return err
	}
	var readErr error
	err = raw.Control(func(fd uintptr) { readErr = s.readUntilEmpty(int(fd), each) })
	return cmp.Or(err, readErr)
}

func (s *Socket) readUntilEmpty(fd int, each func(Message)) error {
	if s.datagram == nil {
		s.datagram = make([]byte, maxEventSize)
	}
	var overrun error
	for {
		size, err := unix.Read(fd, s.datagram)
		switch {
		case errors.Is(err, unix.EAGAIN):
			return overrun
		case errors.Is(err, unix.ENOBUFS):
			overrun = err
			continue
		case err != nil:
			return err
		}

		// The parser wants padding at the end of a datagram, which the kernel may leave out.
		messages, err := syscall.ParseNetlinkMessage(s.datagram[:align(size)])
		if err != nil {
			overrun = unix.ENOBUFS // An event that cannot be parsed is as good as lost.
		}
		for _, m := range messages {
			each(Message{Type: m.Header.Type, Flags: m.Header.Flags, Sequence: m.Header.Seq, Data: m.Data})
		}
	}
}

// whenReadable calls drain at once, and then whenever more events have arrived, until
// drain fails or the socket is closed. Each call of drain must leave the socket empty.
func (s *Socket) whenReadable(drain func() error) error {
	raw, err := s.conn.SyscallConn()
	if err != nil {
		return err
	}
	var drainErr error
	err = raw.Read(func(uintptr) (done bool) {
		drainErr = drain()
		return drainErr != nil
	})
	return cmp.Or(err, drainErr)
}

// receive waits for one datagram, or for all parts of a dump, and passes on the messages.
func receive(conn *netlink.Conn, each func(Message)) error {
	for m, err := range conn.ReceiveIter() {
		if err != nil {
			return err
		}
		each(Message{Type: uint16(m.Header.Type), Flags: uint16(m.Header.Flags), Data: m.Data})
	}
	return nil
}
