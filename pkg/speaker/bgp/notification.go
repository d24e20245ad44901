package bgp

import (
	"errors"
	"fmt"
	"strings"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// Notification is a NOTIFICATION message, as the error that ends a session. The routes of such a
// session go at once: graceful restart does not keep them.
type Notification struct {
	Code    uint8
	Subcode uint8
	// Received is set if the peer sent the message.
	Received bool

	// data is the message's data field.
	data []byte
	// detail, if set, describes the error better than its codes do. It is not sent.
	detail string
}

// subcodeBFDDown is the Cease subcode of RFC 9384, which GoBGP does not know.
const subcodeBFDDown = 10

// The Cease notifications that a caller may pass to Conn.Close.
var (
	Deconfigured = &Notification{
		Code:    wire.BGP_ERROR_CEASE,
		Subcode: wire.BGP_ERROR_SUB_PEER_DECONFIGURED,
	}
	Collision = &Notification{
		Code:    wire.BGP_ERROR_CEASE,
		Subcode: wire.BGP_ERROR_SUB_CONNECTION_COLLISION_RESOLUTION,
	}
	BFDDown = &Notification{
		Code:    wire.BGP_ERROR_CEASE,
		Subcode: subcodeBFDDown,
		detail:  "BFD is down",
	}
)

func (n *Notification) Error() string {
	verb := "sent"
	if n.Received {
		verb = "received"
	}
	detail := n.detail
	switch {
	case n.Is(BFDDown):
		detail = BFDDown.detail
	case detail == "":
		detail = strings.TrimSpace(wire.NewNotificationErrorCode(n.Code, n.Subcode).String())
	}
	return verb + " notification: " + detail
}

// Is reports whether target is a Notification with the same codes, whichever end has sent it.
func (n *Notification) Is(target error) bool {
	other, ok := target.(*Notification)
	return ok && other.Code == n.Code && other.Subcode == n.Subcode
}

// notificationOf returns the Notification that reports an error of GoBGP's to the peer. An error
// without codes counts as one in an UPDATE message.
func notificationOf(err error) *Notification {
	n := &Notification{Code: wire.BGP_ERROR_UPDATE_MESSAGE_ERROR, detail: err.Error()}
	if coded, ok := errors.AsType[*wire.MessageError](err); ok && coded.TypeCode != 0 {
		n.Code = coded.TypeCode
		n.Subcode = coded.SubTypeCode
		n.data = coded.Data
	}
	return n
}

func headerError(subcode uint8) error {
	return &Notification{Code: wire.BGP_ERROR_MESSAGE_HEADER_ERROR, Subcode: subcode}
}

// unexpectedMessage is the error for a message that the session's state does not allow.
func unexpectedMessage(m *wire.BGPMessage) error {
	return &Notification{
		Code:   wire.BGP_ERROR_FSM_ERROR,
		detail: fmt.Sprintf("a message of type %d is out of turn", m.Header.Type),
	}
}
