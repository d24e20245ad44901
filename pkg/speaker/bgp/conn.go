// Package bgp speaks BGP (RFC 4271) on one connection, for IPv4 and IPv6 unicast.
//
// GoBGP's packet library encodes, decodes and checks the messages. GoBGP's server is not used, for
// three reasons: it sends the end-of-RIB marker together with the first routes, it can end a session
// only with a Cease notification, and it cannot be handed a connection.
package bgp

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// Conn is a connection on which the OPEN messages have been exchanged. Only one goroutine may receive
// on it, and any may send.
type Conn struct {
	Local Local
	Peer  Peer

	conn   net.Conn
	reader *bufio.Reader
	// holdTime is how long the peer may be silent. Zero means that there is no limit.
	holdTime time.Duration
	// sendMu keeps the messages of several goroutines apart.
	sendMu sync.Mutex
	// written counts the bytes that have been written.
	written atomic.Uint64
}

// isIBGP reports whether the peer is in this speaker's AS.
func (c *Conn) isIBGP() bool { return c.Peer.AS == c.Local.AS }

// marker begins every message.
var marker = bytes.Repeat([]byte{0xff}, 16)

// read waits for the next message, for the hold time at most. A NOTIFICATION is returned as an error.
// An UPDATE may come with an error in one of its attributes, which need not end the session.
func (c *Conn) read() (m *wire.BGPMessage, attributeErr *wire.MessageError, err error) {
	var deadline time.Time
	if c.holdTime > 0 {
		deadline = time.Now().Add(c.holdTime)
	}
	if err := c.conn.SetReadDeadline(deadline); err != nil {
		return nil, nil, err
	}

	raw, err := c.readRaw()
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, nil, HoldTimerExpired
	case errors.Is(err, io.EOF):
		return nil, nil, errors.New("the peer has closed the connection")
	case err != nil:
		return nil, nil, err
	}
	return parse(raw)
}

// readRaw returns the bytes of the next message, with its header.
func (c *Conn) readRaw() ([]byte, error) {
	header, err := c.reader.Peek(wire.BGP_HEADER_LENGTH)
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(header, marker) {
		return nil, notSynchronized
	}
	length := int(binary.BigEndian.Uint16(header[len(marker):]))
	if length < wire.BGP_HEADER_LENGTH || length > wire.BGP_MAX_MESSAGE_LENGTH {
		return nil, badMessageLength
	}

	raw := make([]byte, length)
	_, err = io.ReadFull(c.reader, raw)
	return raw, err
}

// parse decodes a message. Its results are those of read.
func parse(raw []byte) (m *wire.BGPMessage, attributeErr *wire.MessageError, err error) {
	// GoBGP's decoder panics on some truncated attributes, because it indexes past their end.
	defer func() {
		cause := recover()
		if cause != nil {
			m = nil
			attributeErr = nil
			err = notificationOf(fmt.Errorf("a message cannot be decoded: %v", cause))
		}
	}()

	m, err = wire.ParseBGPMessage(raw)
	attributeErr, err = classifyError(err)
	if err != nil {
		return nil, nil, err
	}
	if n, ok := m.Body.(*wire.BGPNotification); ok {
		return nil, nil, &Notification{Code: n.ErrorCode, Subcode: n.ErrorSubcode, Received: true, data: n.Data}
	}
	return m, attributeErr, nil
}

// classifyError sorts an error of GoBGP's by RFC 7606. If only an attribute is to be discarded, or the
// routes are to be treated as withdrawn, it is an attributeErr. Any other is fatal to the session.
func classifyError(err error) (attributeErr *wire.MessageError, fatal error) {
	if err == nil {
		return nil, nil
	}
	messageErr, ok := errors.AsType[*wire.MessageError](err)
	if ok && messageErr.ErrorHandling <= wire.ERROR_HANDLING_TREAT_AS_WITHDRAW {
		return messageErr, nil
	}
	return nil, notificationOf(err)
}

func (c *Conn) send(m *wire.BGPMessage) error {
	raw, err := m.Serialize()
	if err != nil {
		return err
	}
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	n, err := c.conn.Write(raw)
	c.written.Add(uint64(n))
	return err
}

// Close closes the connection, which ends any call in progress.
//
// If cause is a Notification that did not come from the peer, Close sends it first, and the peer drops
// our routes. With any other cause the peer sees only the connection end, which it takes for a restart.
func (c *Conn) Close(cause error) {
	const (
		writeTimeout = 500 * time.Millisecond
		// maxData limits how much of a faulty message is quoted back to the peer.
		maxData = 256
	)
	defer c.conn.Close()

	// The deadline also ends a write of another goroutine's that the peer does not read.
	if err := c.conn.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return
	}
	n, ok := errors.AsType[*Notification](cause)
	if ok && !n.Received {
		data := n.data[:min(len(n.data), maxData)]
		_ = c.send(wire.NewBGPNotificationMessage(n.Code, n.Subcode, data)) // The session ends either way.
	}
}

// CloseWrite closes only the sending half of the connection. Receive then fails once the peer has
// noticed, and has closed its own half.
func (c *Conn) CloseWrite() {
	if tcp, ok := c.conn.(*net.TCPConn); ok {
		_ = tcp.CloseWrite() // This fails only if the connection has ended already.
	}
}
