package nlsock

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/mdlayher/netlink"
	rtnetlink "github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// ErrInterrupted says that a dump raced with a change in the kernel, and may be incomplete.
var ErrInterrupted = errors.New("dump interrupted by a change")

const (
	replyTimeout = 30 * time.Second
	// maxReplySize is more than the kernel puts in one datagram of a dump.
	maxReplySize = 64 << 10
)

// Dump requests a listing, and calls each for every object in it. The kernel filters the
// listing by the fields and attributes that are set in the request.
func Dump(protocol int, kind uint16, request []byte, each func(Bytes)) error {
	return exchange(protocol, kind, netlink.Dump, request, each)
}

// Get requests a single object, and calls each with it.
func Get(protocol int, kind uint16, request []byte, each func(Bytes)) error {
	return exchange(protocol, kind, 0, request, each)
}

// exchange sends one request on a socket of its own, and reads the whole reply.
func exchange(protocol int, kind uint16, flags netlink.HeaderFlags, request []byte, each func(Bytes)) error {
	// Without strict checking, the kernel ignores the filters in a dump request.
	conn, err := netlink.Dial(protocol, &netlink.Config{Strict: true, MessageBufferSize: maxReplySize})
	if err != nil {
		return fmt.Errorf("open a netlink socket: %w", err)
	}
	defer conn.Close()
	err = conn.SetDeadline(time.Now().Add(replyTimeout))
	if err != nil {
		return err
	}

	header := netlink.Header{Type: netlink.HeaderType(kind), Flags: netlink.Request | flags}
	_, err = conn.Send(netlink.Message{Header: header, Data: request})
	if err != nil {
		return err
	}

	var interrupted error
	err = receive(conn, func(m Message) {
		each(m.Data)
		if m.Flags&unix.NLM_F_DUMP_INTR != 0 {
			interrupted = ErrInterrupted
		}
	})
	return errors.Join(err, interrupted)
}

// AppendAttr adds an attribute to a request.
func AppendAttr(request []byte, kind uint16, value []byte) []byte {
	request = binary.NativeEndian.AppendUint16(request, uint16(unix.NLA_HDRLEN+len(value)))
	request = binary.NativeEndian.AppendUint16(request, kind)
	request = append(request, value...)
	return append(request, make([]byte, align(len(value))-len(value))...)
}

// Consistent calls list until no change in the kernel interrupts its dumps, and gives up
// after a few attempts. It never returns a partial listing. The dumps may be this package's
// or those of github.com/vishvananda/netlink. The objects are named by what, in an error.
func Consistent[T any](what string, list func() (T, error)) (T, error) {
	const maxAttempts = 6
	for attempt := 1; ; attempt++ {
		items, err := list()
		if err == nil {
			return items, nil
		}
		interrupted := errors.Is(err, ErrInterrupted) || errors.Is(err, rtnetlink.ErrDumpInterrupted)
		if !interrupted || attempt == maxAttempts {
			var none T
			return none, fmt.Errorf("list %s: %w", what, err)
		}
		time.Sleep(time.Millisecond << attempt)
	}
}
