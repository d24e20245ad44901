// Package nlsock reads netlink dumps and events without allocating for each
// message, and without hiding any attribute.
//
// The guard must see what it does not understand in order to stand down for
// it, and the netlink libraries drop unknown rule selectors and nftables
// expressions silently.
package nlsock

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// ErrInterrupted says that a dump raced with a change and may be incomplete.
var ErrInterrupted = errors.New("dump interrupted by a change")

const (
	replyTimeout = 30 * time.Second
	// eventBuffer holds a burst of some 20,000 events.
	eventBuffer = 16 << 20
)

// Message is a netlink message. Data is valid only until its callback returns.
type Message struct {
	Type, Flags uint16
	Data        Bytes
}

// Socket is a netlink socket in the namespace of the thread that opened it.
type Socket struct {
	file   *os.File
	buffer *buffer
}

// buffer holds any datagram.
type buffer [64 << 10]byte

// buffers spares the collector, since each dump has a socket of its own.
var buffers = sync.Pool{New: func() any { return new(buffer) }}

func open(protocol int, configure func(fd int) error) (*Socket, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	if err := errors.Join(unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}), configure(fd)); err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("set up a netlink socket: %w", err)
	}
	return &Socket{os.NewFile(uintptr(fd), "netlink"), buffers.Get().(*buffer)}, nil
}

// Subscribe opens a socket that receives the events of the groups.
func Subscribe(protocol int, groups ...int) (*Socket, error) {
	return open(protocol, func(fd int) error {
		// A smaller buffer, as in a user namespace, costs only more overruns.
		if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, eventBuffer) != nil {
			_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, eventBuffer)
		}
		for _, group := range groups {
			if err := unix.SetsockoptInt(fd, unix.SOL_NETLINK, unix.NETLINK_ADD_MEMBERSHIP, group); err != nil {
				return fmt.Errorf("join group %d: %w", group, err)
			}
		}
		return nil
	})
}

// Close also ends a [Socket.Receive] that is waiting.
func (s *Socket) Close() error { return s.file.Close() }

// Receive waits for one datagram and passes on its messages. unix.ENOBUFS says
// that events were lost; the socket stays usable.
func (s *Socket) Receive(each func(Message)) error {
	n, err := s.file.Read(s.buffer[:])
	if err != nil {
		return err
	}
	for data := Bytes(s.buffer[:n]); len(data) > 0; {
		size := int(data.Uint32At(0))
		if size < unix.NLMSG_HDRLEN || size > len(data) {
			return errors.New("truncated netlink message")
		}
		each(Message{data.Uint16At(4), data.Uint16At(6), data[unix.NLMSG_HDRLEN:size]})
		data = data.From(align(size))
	}
	return nil
}

// Discard drops the events that are queued.
func (s *Socket) Discard() error {
	raw, err := s.file.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(func(fd uintptr) {
		for {
			if _, err := unix.Read(int(fd), s.buffer[:]); err != nil && !errors.Is(err, unix.ENOBUFS) {
				return
			}
		}
	})
}

// Dump requests a listing, which the kernel filters by what the request holds.
func Dump(protocol int, kind uint16, request []byte, each func(Bytes)) error {
	return exchange(protocol, kind, unix.NLM_F_DUMP, request, each)
}

// Get requests a single object.
func Get(protocol int, kind uint16, request []byte, each func(Bytes)) error {
	return exchange(protocol, kind, unix.NLM_F_ACK, request, each)
}

func exchange(protocol int, kind, flags uint16, request []byte, each func(Bytes)) error {
	s, err := open(protocol, func(fd int) error {
		return unix.SetsockoptInt(fd, unix.SOL_NETLINK, unix.NETLINK_GET_STRICT_CHK, 1)
	})
	if err != nil {
		return err
	}
	defer buffers.Put(s.buffer)
	defer s.Close()
	if err := s.file.SetDeadline(time.Now().Add(replyTimeout)); err != nil {
		return err
	}
	header := make([]byte, unix.NLMSG_HDRLEN)
	binary.NativeEndian.PutUint32(header, uint32(len(header)+len(request)))
	binary.NativeEndian.PutUint16(header[4:], kind)
	binary.NativeEndian.PutUint16(header[6:], unix.NLM_F_REQUEST|flags)
	if _, err := s.file.Write(append(header, request...)); err != nil {
		return err
	}

	var result error
	for done := false; !done; {
		err := s.Receive(func(m Message) {
			if m.Flags&unix.NLM_F_DUMP_INTR != 0 {
				result = ErrInterrupted
			}
			if m.Type != unix.NLMSG_DONE && m.Type != unix.NLMSG_ERROR {
				each(m.Data)
				return
			}
			done = true
			if code := int32(m.Data.Uint32At(0)); code < 0 {
				result = unix.Errno(-code)
			}
		})
		if err != nil {
			return err
		}
	}
	return result
}

// AppendAttr adds an attribute to a request.
func AppendAttr(request []byte, kind uint16, value []byte) []byte {
	request = binary.NativeEndian.AppendUint16(request, uint16(unix.NLA_HDRLEN+len(value)))
	request = binary.NativeEndian.AppendUint16(request, kind)
	request = append(request, value...)
	return append(request, make([]byte, align(len(value))-len(value))...)
}

func align(n int) int { return (n + unix.NLA_ALIGNTO - 1) &^ (unix.NLA_ALIGNTO - 1) }

// Bytes is a structure from the kernel. Reading past its end gives zero, which
// is what a field means that an older kernel does not have.
type Bytes []byte

// From returns what follows an offset.
func (b Bytes) From(offset int) Bytes { return b[min(offset, len(b)):] }

// Uint8At reads a byte.
func (b Bytes) Uint8At(offset int) uint8 {
	if offset >= len(b) {
		return 0
	}
	return b[offset]
}

// Uint16At reads a number in the host's byte order.
func (b Bytes) Uint16At(offset int) uint16 {
	if offset+2 > len(b) {
		return 0
	}
	return binary.NativeEndian.Uint16(b[offset:])
}

// Uint32At reads a number in the host's byte order.
func (b Bytes) Uint32At(offset int) uint32 {
	if offset+4 > len(b) {
		return 0
	}
	return binary.NativeEndian.Uint32(b[offset:])
}

// Uint32 reads an attribute's number in the host's byte order.
func (b Bytes) Uint32() uint32 { return b.Uint32At(0) }

// BigUint32 reads an attribute's number in network byte order.
func (b Bytes) BigUint32() uint32 {
	if len(b) < 4 {
		return 0
	}
	return binary.BigEndian.Uint32(b)
}

// String reads text up to its NUL.
func (b Bytes) String() string {
	text, _, _ := bytes.Cut(b, []byte{0})
	return string(text)
}

// Attrs yields the type and value of each attribute.
func (b Bytes) Attrs() iter.Seq2[uint16, Bytes] {
	return func(yield func(uint16, Bytes) bool) {
		for rest := b; ; {
			size := int(rest.Uint16At(0))
			kind := rest.Uint16At(2) &^ (unix.NLA_F_NESTED | unix.NLA_F_NET_BYTEORDER)
			if size < unix.NLA_HDRLEN || size > len(rest) || !yield(kind, rest[unix.NLA_HDRLEN:size]) {
				return
			}
			rest = rest.From(align(size))
		}
	}
}

// Attr returns the value of the first attribute of a type, or nil.
func (b Bytes) Attr(kind uint16) Bytes {
	for k, value := range b.Attrs() {
		if k == kind {
			return value
		}
	}
	return nil
}
