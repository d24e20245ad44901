// Package bgp speaks BGP on one connection, for IPv4 and IPv6 unicast.
//
// GoBGP encodes, decodes and checks the messages. Its server is not used: that
// sends the end-of-RIB with the first routes, ends a session only with a Cease,
// and cannot be handed a connection.
package bgp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// Conn is a connection on which the OPEN messages have been exchanged. One
// goroutine receives, and any may send.
type Conn struct {
	Local Local
	Peer  Peer

	conn net.Conn
	in   *bufio.Reader
	// hold is how long the peer may be silent. Zero is for ever.
	hold    time.Duration
	sending sync.Mutex
}

// Notification is the end of a session on which its routes must go at once.
type Notification struct {
	Code, Subcode uint8
	// Received is set if the peer sent it.
	Received bool
	data     []byte
	detail   string
}

// The reasons for which a caller may end a session.
var (
	Deconfigured = &Notification{Code: wire.BGP_ERROR_CEASE, Subcode: wire.BGP_ERROR_SUB_PEER_DECONFIGURED}
	Collision    = &Notification{Code: wire.BGP_ERROR_CEASE, Subcode: wire.BGP_ERROR_SUB_CONNECTION_COLLISION_RESOLUTION}
	BFDDown      = &Notification{Code: wire.BGP_ERROR_CEASE, Subcode: 10, detail: "BFD is down"} // RFC 9384.
)

func (n *Notification) Error() string {
	verb, detail := "sent", n.detail
	if n.Received {
		verb = "received"
	}
	switch {
	case n.Is(BFDDown):
		detail = BFDDown.detail
	case detail == "":
		detail = strings.TrimSpace(wire.NewNotificationErrorCode(n.Code, n.Subcode).String())
	}
	return verb + " notification: " + detail
}

// Is goes by the codes, whichever end has sent them.
func (n *Notification) Is(target error) bool {
	other, ok := target.(*Notification)
	return ok && other.Code == n.Code && other.Subcode == n.Subcode
}

// notificationOf turns an error of GoBGP's into ours.
func notificationOf(err error) *Notification {
	n := &Notification{Code: wire.BGP_ERROR_UPDATE_MESSAGE_ERROR, detail: err.Error()}
	if known, ok := errors.AsType[*wire.MessageError](err); ok && known.TypeCode != 0 {
		n.Code, n.Subcode, n.data = known.TypeCode, known.SubTypeCode, known.Data
	}
	return n
}

func unexpected(m *wire.BGPMessage) error {
	return &Notification{Code: wire.BGP_ERROR_FSM_ERROR, detail: fmt.Sprintf("a message of type %d is out of turn", m.Header.Type)}
}

var marker = bytes.Repeat([]byte{0xff}, 16)

// read returns an UPDATE together with any fault that need not end the session.
func (c *Conn) read() (m *wire.BGPMessage, flaw *wire.MessageError, err error) {
	var deadline time.Time
	if c.hold > 0 {
		deadline = time.Now().Add(c.hold)
	}
	if err := c.conn.SetReadDeadline(deadline); err != nil {
		return nil, nil, err
	}
	raw, err := c.readRaw()
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, nil, &Notification{Code: wire.BGP_ERROR_HOLD_TIMER_EXPIRED, detail: "hold timer expired"}
	case errors.Is(err, io.EOF):
		return nil, nil, errors.New("the peer has closed the connection")
	case err != nil:
		return nil, nil, err
	}
	return parse(raw)
}

func (c *Conn) readRaw() ([]byte, error) {
	header, err := c.in.Peek(wire.BGP_HEADER_LENGTH)
	if err != nil {
		return nil, err
	}
	length := int(header[16])<<8 | int(header[17])
	if !bytes.HasPrefix(header, marker) {
		return nil, &Notification{Code: wire.BGP_ERROR_MESSAGE_HEADER_ERROR, Subcode: wire.BGP_ERROR_SUB_CONNECTION_NOT_SYNCHRONIZED}
	}
	if length < wire.BGP_HEADER_LENGTH || length > wire.BGP_MAX_MESSAGE_LENGTH {
		return nil, &Notification{Code: wire.BGP_ERROR_MESSAGE_HEADER_ERROR, Subcode: wire.BGP_ERROR_SUB_BAD_MESSAGE_LENGTH}
	}
	raw := make([]byte, length)
	_, err = io.ReadFull(c.in, raw)
	return raw, err
}

func parse(raw []byte) (m *wire.BGPMessage, flaw *wire.MessageError, err error) {
	// GoBGP's decoder indexes past the end of some truncated attributes.
	defer func() {
		if cause := recover(); cause != nil {
			m, flaw, err = nil, nil, notificationOf(fmt.Errorf("a message cannot be decoded: %v", cause))
		}
	}()
	m, err = wire.ParseBGPMessage(raw)
	if flaw, err = survivable(err); err != nil {
		return nil, nil, err
	}
	if n, ok := m.Body.(*wire.BGPNotification); ok {
		return nil, nil, &Notification{Code: n.ErrorCode, Subcode: n.ErrorSubcode, Received: true}
	}
	return m, flaw, nil
}

// survivable tells the faults that cost an attribute or a route (RFC 7606) from
// those that end the session.
func survivable(err error) (flaw *wire.MessageError, fatal error) {
	if err == nil {
		return nil, nil
	}
	if flaw, ok := errors.AsType[*wire.MessageError](err); ok && flaw.ErrorHandling <= wire.ERROR_HANDLING_TREAT_AS_WITHDRAW {
		return flaw, nil
	}
	return nil, notificationOf(err)
}

func (c *Conn) send(m *wire.BGPMessage) error {
	raw, err := m.Serialize()
	if err != nil {
		return err
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	_, err = c.conn.Write(raw)
	return err
}

// Keepalive sends one.
func (c *Conn) Keepalive() error { return c.send(wire.NewBGPKeepAliveMessage()) }

// Close ends the connection, and any call in progress. If the cause is a Notification
// of this end's, it is sent. Any other end looks to the peer like a restart.
func (c *Conn) Close(cause error) {
	const patience = 500 * time.Millisecond
	defer c.conn.Close()
	// This also ends a write that the peer does not take.
	if c.conn.SetWriteDeadline(time.Now().Add(patience)) != nil {
		return
	}
	if n, ok := errors.AsType[*Notification](cause); ok && !n.Received {
		const room = 256
		_ = c.send(wire.NewBGPNotificationMessage(n.Code, n.Subcode, n.data[:min(len(n.data), room)])) // The session ends either way.
	}
}

// HangUp tells the peer that nothing more will come, so that Receive fails once the
// peer has acted on that.
func (c *Conn) HangUp() {
	if tcp, ok := c.conn.(*net.TCPConn); ok {
		_ = tcp.CloseWrite() // It fails only if the connection has ended already.
	}
}
