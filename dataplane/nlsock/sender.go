package nlsock

import (
	"encoding/binary"
	"fmt"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Sender has the kernel carry out requests, many with each system call. It asks for no
// acknowledgement, so the kernel answers only the requests that it refuses. It belongs to one goroutine.
type Sender struct {
	socket *Socket
	// datagram holds the requests of one system call, and data the one that is being built.
	datagram, data []byte
}

// OpenSender returns a Sender for a netlink protocol, which the caller must close.
func OpenSender(protocol int) (*Sender, error) {
	conn, err := netlink.Dial(protocol, &netlink.Config{Strict: true})
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	// An error then repeats only the header of its request.
	if err := conn.SetOption(netlink.CapAcknowledge, true); err != nil {
		conn.Close()
		return nil, fmt.Errorf("set up a netlink socket: %w", err)
	}
	const maxErrorSize, usualRequestSize = 4 << 10, 256
	socket := &Socket{conn: conn, datagram: make([]byte, maxErrorSize)}
	return &Sender{socket: socket, data: make([]byte, 0, usualRequestSize)}, nil
}

// Close closes the Sender's socket.
func (s *Sender) Close() error { return s.socket.Close() }

// Send has the kernel carry out count requests in their order, and calls failed with the index of each
// one that it refuses. After an error, it is unknown which were carried out.
//
// The function build returns each request. It may append the request's data to the empty buffer, which saves
// an allocation. It may use the upper half of the sequence number, and must leave the lower half zero.
func (s *Sender) Send(count int, build func(index int, buffer []byte) Message, failed func(int, error)) error {
	for start := 0; start < count; start += maxRequestsPerSend {
		s.datagram = s.datagram[:0]
		for i := range min(maxRequestsPerSend, count-start) {
			request := build(start+i, s.data)
			request.Sequence |= uint32(i) //nolint:gosec // It is below maxRequestsPerSend.
			s.datagram = appendRequest(s.datagram, request)
		}
		if err := s.write(); err != nil {
			return err
		}
		// The kernel has dealt with every request before the system call returns.
		err := s.socket.Drain(func(reply Message) {
			failed(start+int(reply.Sequence&^markMask), parseError(reply.Data))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Sender) write() error {
	raw, err := s.socket.conn.SyscallConn()
	if err != nil {
		return err
	}
	var writeErr error
	err = raw.Control(func(fd uintptr) { _, writeErr = unix.Write(int(fd), s.datagram) })
	if err != nil {
		return err
	}
	return writeErr
}

// appendRequest adds struct nlmsghdr and the request's data to a datagram.
func appendRequest(datagram []byte, request Message) []byte {
	size := unix.NLMSG_HDRLEN + len(request.Data)
	datagram = binary.NativeEndian.AppendUint32(datagram, uint32(size)) //nolint:gosec // A request is small.
	datagram = binary.NativeEndian.AppendUint16(datagram, request.Type)
	datagram = binary.NativeEndian.AppendUint16(datagram, request.Flags|unix.NLM_F_REQUEST)
	datagram = binary.NativeEndian.AppendUint32(datagram, request.Sequence)
	datagram = binary.NativeEndian.AppendUint32(datagram, 0) // The kernel knows the sender's port.
	datagram = append(datagram, request.Data...)
	return append(datagram, make([]byte, align(size)-size)...)
}

// Do has the kernel carry out one request that has no reply, on a socket of its own.
func Do(protocol int, request Message) error {
	sender, err := OpenSender(protocol)
	if err != nil {
		return err
	}
	defer sender.Close()

	var refusal error
	err = sender.Send(1, func(int, []byte) Message { return request }, func(_ int, err error) { refusal = err })
	if err != nil {
		return err
	}
	return refusal
}

// AppendNested adds an attribute to a request, whose value is the attributes that fill adds.
func AppendNested(request []byte, kind uint16, fill func(request []byte) []byte) []byte {
	start := len(request)
	request = fill(AppendAttr(request, kind|unix.NLA_F_NESTED, nil))
	binary.NativeEndian.PutUint16(request[start:], uint16(len(request)-start)) //nolint:gosec // A request is small.
	return request
}
