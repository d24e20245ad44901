// Package bgp speaks BGP (RFC 4271) on one connection, for IPv4 and IPv6 unicast.
//
// GoBGP's packet library encodes the messages. This package decodes them itself, because a speaker must
// pass over what it does not use, and GoBGP's decoder fails on any part that it cannot read.
//
// GoBGP's server is not used, for three reasons: it sends the end-of-RIB marker together with the first
// routes, it can end a session only with a Cease notification, and it cannot be handed a connection.
package bgp

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// Conn is a connection on which the OPEN messages have been exchanged. Only one goroutine may receive
// on it, and any may send.
type Conn struct {
	Local Local
	Peer  Peer

	conn net.Conn
	// peerLinkLocal is the peer's address if that is an IPv6 link-local one.
	peerLinkLocal netip.Addr
	// written counts the bytes that have been written.
	written atomic.Uint64

	// Only the goroutine that receives uses these fields.
	reader *bufio.Reader
	// holdTime is how long the peer may be silent. Zero means that there is no limit.
	holdTime time.Duration
	progress sendProgress

	// sendMu keeps the messages of several goroutines apart, and guards sendErr.
	sendMu sync.Mutex
	// sendErr is the error of the first write that failed. That write may have left half a message in
	// the stream, so no message can follow it.
	sendErr error
}

func newConn(conn net.Conn, local Local) *Conn {
	// Messages are decoded where they lie in the buffer, so it must hold at least the longest one.
	const bufferSize = 4 * wire.BGP_MAX_MESSAGE_LENGTH
	return &Conn{Local: local, conn: conn, reader: bufio.NewReaderSize(conn, bufferSize)}
}

// isIBGP reports whether the peer is in this speaker's AS.
func (c *Conn) isIBGP() bool { return c.Peer.AS == c.Local.AS }

// marker begins every message. The message's length and its type follow.
var marker = bytes.Repeat([]byte{0xff}, 16)

// rawMessage is a message with a valid header, as it was received.
type rawMessage []byte

func (m rawMessage) messageType() uint8 { return m[wire.BGP_HEADER_LENGTH-1] }
func (m rawMessage) body() []byte       { return m[wire.BGP_HEADER_LENGTH:] }

// shortestBody has the length of the fixed fields of each type of message.
var shortestBody = map[uint8]int{
	wire.BGP_MSG_OPEN:          10,
	wire.BGP_MSG_UPDATE:        4,
	wire.BGP_MSG_NOTIFICATION:  2,
	wire.BGP_MSG_KEEPALIVE:     0,
	wire.BGP_MSG_ROUTE_REFRESH: 4,
}

// read waits for the next message, for the hold time at most. A NOTIFICATION is returned as an error.
// The next call overwrites the message.
func (c *Conn) read() (rawMessage, error) {
	holdExpiry := time.Now().Add(c.holdTime)
	header, err := c.peek(wire.BGP_HEADER_LENGTH, holdExpiry)
	if err != nil {
		return nil, err
	}
	length, err := checkHeader(header)
	if err != nil {
		return nil, err
	}
	m, err := c.peek(length, holdExpiry)
	if err != nil {
		return nil, err
	}
	_, _ = c.reader.Discard(length) // This cannot fail, as the bytes are in the buffer.

	if m.messageType() == wire.BGP_MSG_NOTIFICATION {
		body := m.body()
		return nil, &Notification{Code: body[0], Subcode: body[1], Received: true, data: bytes.Clone(body[2:])}
	}
	return m, nil
}

// checkHeader checks a message's header (RFC 4271, section 6.1), and returns the length of the message.
func checkHeader(header rawMessage) (int, error) {
	if !bytes.HasPrefix(header, marker) {
		return 0, notSynchronized
	}
	lengthField := header[len(marker):][:2]
	length := int(binary.BigEndian.Uint16(lengthField))
	messageType := header.messageType()
	shortest, known := shortestBody[messageType]

	longest := wire.BGP_MAX_MESSAGE_LENGTH
	if messageType == wire.BGP_MSG_KEEPALIVE {
		longest = wire.BGP_HEADER_LENGTH
	}
	if length < wire.BGP_HEADER_LENGTH+shortest || length > longest {
		return 0, badMessageLength.with(lengthField, "%d bytes in a message of type %d", length, messageType)
	}
	if !known {
		return 0, badMessageType.with([]byte{messageType}, "%d", messageType)
	}
	return length, nil
}

// unexpectedMessage is the error for a message that the session's state does not allow (RFC 6608).
func unexpectedMessage(inState *Notification, m rawMessage) error {
	return inState.with([]byte{m.messageType()}, "it has the type %d", m.messageType())
}

func (c *Conn) send(m *wire.BGPMessage) error {
	raw, err := m.Serialize()
	if err != nil {
		return err
	}
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	if c.sendErr != nil {
		return c.sendErr
	}
	n, err := c.conn.Write(raw)
	c.written.Add(uint64(n))
	c.sendErr = connectionError(err)
	return c.sendErr
}

var errClosedByPeer = errors.New("the peer has closed the connection")

// connectionError gives one error for the three ways in which a read or a write finds that the peer has
// closed the connection. Which of them it meets is a matter of timing.
func connectionError(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		return errClosedByPeer
	}
	return err
}

// Close closes the connection, which ends any call in progress.
//
// If cause is a Notification that did not come from the peer, Close sends it first, and the peer drops
// our routes. With any other cause the peer sees only the connection end, which it takes for a restart.
// SendHoldTimerExpired resets the connection at once, because that peer would read no notification.
func (c *Conn) Close(cause error) {
	const (
		writeTimeout = 500 * time.Millisecond
		// longestData is what fits in a message after the two codes.
		longestData = wire.BGP_MAX_MESSAGE_LENGTH - wire.BGP_HEADER_LENGTH - 2
	)
	defer c.conn.Close()

	n, ok := errors.AsType[*Notification](cause)
	if !ok || n.Received {
		return
	}
	if n.Is(SendHoldTimerExpired) {
		c.resetOnClose()
		return
	}
	// The deadline also ends a write of another goroutine's that the peer does not read.
	if err := c.conn.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return
	}
	data := n.data[:min(len(n.data), longestData)]
	_ = c.send(wire.NewBGPNotificationMessage(n.Code, n.Subcode, data)) // The session ends either way.
}

// CloseWrite closes only the sending half of the connection. Receive then fails once the peer has
// noticed, and has closed its own half.
func (c *Conn) CloseWrite() {
	if tcp, ok := c.conn.(*net.TCPConn); ok {
		_ = tcp.CloseWrite() // This fails only if the connection has ended already.
	}
}
