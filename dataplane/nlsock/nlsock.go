// Package nlsock reads netlink dumps and events without hiding any attribute.
//
// The guard must see what it does not understand in order to stand down for it.
// The libraries that decode rules and nftables drop unknown selectors and
// expressions silently, so only the transport is a library's here.
package nlsock

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// ErrInterrupted says that a dump raced with a change and may be incomplete.
var ErrInterrupted = errors.New("dump interrupted by a change")

const (
	replyTimeout = 30 * time.Second
	// eventBuffer holds a burst of some 20,000 events.
	eventBuffer = 16 << 20
)

// Message is a netlink message.
type Message struct {
	Type, Flags uint16
	Data        Bytes
}

// Socket receives the events of the namespace of the thread that opened it.
type Socket struct {
	*netlink.Conn
	buffer []byte
}

// Subscribe opens a socket that receives the events of the groups.
func Subscribe(protocol int, groups ...int) (*Socket, error) {
	conn, err := netlink.Dial(protocol, nil)
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	_ = conn.SetReadBuffer(eventBuffer) // A smaller buffer costs only more overruns.
	for _, group := range groups {
		if err := conn.JoinGroup(uint32(group)); err != nil {
			conn.Close()
			return nil, fmt.Errorf("join netlink group %d: %w", group, err)
		}
	}
	return &Socket{Conn: conn}, nil
}

// Stream sends the events of the groups to a channel until done is closed. It closes the
// channel then, and also when events have been lost.
func Stream(events chan<- Message, done <-chan struct{}, protocol int, groups ...int) error {
	socket, err := Subscribe(protocol, groups...)
	if err != nil {
		return err
	}
	go func() {
		<-done
		socket.Close()
	}()
	go func() {
		defer close(events)
		for socket.Receive(func(m Message) { events <- m }) == nil {
		}
	}()
	return nil
}

// Receive waits for events and passes them on. unix.ENOBUFS says that some were
// lost; the socket stays usable.
func (s *Socket) Receive(each func(Message)) error {
	for m, err := range s.ReceiveIter() {
		if err != nil {
			return err
		}
		each(Message{uint16(m.Header.Type), uint16(m.Header.Flags), m.Data})
	}
	return nil
}

// Drain passes on the events that are queued, and waits for none. unix.ENOBUFS says
// that some were lost.
func (s *Socket) Drain(each func(Message)) (lost error) {
	raw, err := s.SyscallConn()
	if err != nil {
		return err
	}
	if s.buffer == nil {
		s.buffer = make([]byte, 128<<10)
	}
	err = raw.Control(func(fd uintptr) {
		for {
			n, err := unix.Read(int(fd), s.buffer)
			if errors.Is(err, unix.EAGAIN) {
				return
			} else if err != nil {
				if lost = err; !errors.Is(err, unix.ENOBUFS) {
					return
				}
			}
			// An event's datagram need not end in padding.
			messages, err := syscall.ParseNetlinkMessage(s.buffer[:align(max(n, 0))])
			if err != nil {
				lost = unix.ENOBUFS
			}
			for _, m := range messages {
				each(Message{m.Header.Type, m.Header.Flags, m.Data})
			}
		}
	})
	return cmp.Or(err, lost)
}

// Discard drops the events that are queued.
func (s *Socket) Discard() error {
	if err := s.Drain(func(Message) {}); !errors.Is(err, unix.ENOBUFS) {
		return err
	}
	return nil
}

// Dump requests a listing, which the kernel filters by what the request holds.
func Dump(protocol int, kind uint16, request []byte, each func(Bytes)) error {
	return exchange(protocol, kind, netlink.Dump, request, each)
}

// Get requests a single object.
func Get(protocol int, kind uint16, request []byte, each func(Bytes)) error {
	return exchange(protocol, kind, 0, request, each)
}

func exchange(protocol int, kind uint16, flags netlink.HeaderFlags, request []byte, each func(Bytes)) error {
	conn, err := netlink.Dial(protocol, &netlink.Config{Strict: true, MessageBufferSize: 64 << 10})
	if err != nil {
		return fmt.Errorf("open a netlink socket: %w", err)
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(replyTimeout)); err != nil {
		return err
	}
	if _, err := conn.Send(netlink.Message{Header: netlink.Header{Type: netlink.HeaderType(kind), Flags: netlink.Request | flags}, Data: request}); err != nil {
		return err
	}
	var interrupted error
	err = (&Socket{Conn: conn}).Receive(func(m Message) {
		if each(m.Data); m.Flags&unix.NLM_F_DUMP_INTR != 0 {
			interrupted = ErrInterrupted
		}
	})
	return errors.Join(err, interrupted)
}

// AppendAttr adds an attribute to a request.
func AppendAttr(request []byte, kind uint16, value []byte) []byte {
	attr, _ := netlink.MarshalAttributes([]netlink.Attribute{{Type: kind, Data: value}}) // It fails only past 64 KiB.
	return append(request, attr...)
}
