package bgp

import (
	"bytes"
	"fmt"
	"unicode/utf8"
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
	// detail, if set, says more about the error than its codes do. It is not sent.
	detail string
}

// The error codes.
const (
	codeHeader        = 1
	codeOpen          = 2
	codeUpdate        = 3
	codeHoldTimer     = 4
	codeStateMachine  = 5
	codeCease         = 6
	codeRouteRefresh  = 7
	codeSendHoldTimer = 8
)

// codeNames has the name of each error code.
var codeNames = map[uint8]string{
	codeHeader:        "error in a message header",
	codeOpen:          "error in an OPEN message",
	codeUpdate:        "error in an UPDATE message",
	codeHoldTimer:     "hold timer expired",
	codeStateMachine:  "unexpected message",
	codeCease:         "cease",
	codeRouteRefresh:  "error in a ROUTE-REFRESH message",
	codeSendHoldTimer: "send hold timer expired",
}

// subcodeNames has the name of each subcode, by its code and subcode. define fills it.
var subcodeNames = map[[2]uint8]string{}

// define names a subcode, and returns its Notification.
func define(code, subcode uint8, name string) *Notification {
	subcodeNames[[2]uint8{code, subcode}] = name
	return &Notification{Code: code, Subcode: subcode}
}

// A caller may pass these notifications to Conn.Close, and match them with errors.Is.
var (
	HoldTimerExpired = &Notification{Code: codeHoldTimer}
	// SendHoldTimerExpired ends the session with a peer that has stopped reading (RFC 9687).
	SendHoldTimerExpired = &Notification{Code: codeSendHoldTimer}
	// UnsupportedParameter is also how a peer refuses the long form of an OPEN message (RFC 9072).
	UnsupportedParameter = define(codeOpen, 4, "unsupported optional parameter")

	// These are the reasons for a Cease (RFC 4486, 8538 and 9384).

	MaxPrefixes            = define(codeCease, 1, "maximum number of prefixes reached")
	AdministrativeShutdown = define(codeCease, 2, "administrative shutdown")
	Deconfigured           = define(codeCease, 3, "peer deconfigured")
	AdministrativeReset    = define(codeCease, 4, "administrative reset")
	ConnectionRejected     = define(codeCease, 5, "connection rejected")
	ConfigurationChange    = define(codeCease, 6, "other configuration change")
	Collision              = define(codeCease, 7, "connection collision")
	OutOfResources         = define(codeCease, 8, "out of resources")
	// HardReset carries another notification, which errors.Is matches too.
	HardReset = define(codeCease, 9, "hard reset")
	BFDDown   = define(codeCease, 10, "BFD is down")
)

// These notifications report a fault in a message. Those without a variable are never sent.
var (
	notSynchronized  = define(codeHeader, 1, "connection not synchronized")
	badMessageLength = define(codeHeader, 2, "bad message length")
	badMessageType   = define(codeHeader, 3, "bad message type")

	malformedOpen         = &Notification{Code: codeOpen}
	unsupportedVersion    = define(codeOpen, 1, "unsupported BGP version")
	badPeerAS             = define(codeOpen, 2, "bad peer AS")
	badIdentifier         = define(codeOpen, 3, "bad BGP identifier")
	_                     = define(codeOpen, 5, "authentication failure")
	unacceptableHoldTime  = define(codeOpen, 6, "unacceptable hold time")
	unsupportedCapability = define(codeOpen, 7, "unsupported capability")
	_                     = define(codeOpen, 11, "role mismatch")

	malformedAttributeList = define(codeUpdate, 1, "malformed attribute list")
	unrecognizedWellKnown  = define(codeUpdate, 2, "unrecognized well-known attribute")
	missingWellKnown       = define(codeUpdate, 3, "missing well-known attribute")
	badAttributeFlags      = define(codeUpdate, 4, "bad attribute flags")
	badAttributeLength     = define(codeUpdate, 5, "bad attribute length")
	invalidOrigin          = define(codeUpdate, 6, "invalid origin")
	_                      = define(codeUpdate, 7, "AS routing loop")
	_                      = define(codeUpdate, 8, "invalid next hop")
	badOptionalAttribute   = define(codeUpdate, 9, "bad optional attribute")
	invalidNetwork         = define(codeUpdate, 10, "invalid prefix")
	malformedASPath        = define(codeUpdate, 11, "malformed AS path")

	unexpectedInOpenSent    = define(codeStateMachine, 1, "unexpected message in the state OpenSent")
	unexpectedInOpenConfirm = define(codeStateMachine, 2, "unexpected message in the state OpenConfirm")
	unexpectedInEstablished = define(codeStateMachine, 3, "unexpected message in the state Established")

	_ = define(codeRouteRefresh, 1, "bad length of a ROUTE-REFRESH message")
)

func (n *Notification) Error() string {
	switch {
	case n.Received:
		return "received notification: " + n.describe()
	case n.Is(SendHoldTimerExpired):
		return n.describe() // Conn.Close does not send this one.
	}
	return "sent notification: " + n.describe()
}

// describe names the error, and adds what else is known of it.
func (n *Notification) describe() string {
	detail := n.detail
	if inner := n.carried(); inner != nil {
		detail = inner.describe()
	} else if n.Is(AdministrativeShutdown) || n.Is(AdministrativeReset) {
		detail = shutdownCommunication(n.data)
	}
	if detail == "" {
		return n.name()
	}
	return n.name() + ": " + detail
}

// name returns the code and the subcode in words.
func (n *Notification) name() string {
	if name, ok := subcodeNames[[2]uint8{n.Code, n.Subcode}]; ok {
		return name
	}
	name, ok := codeNames[n.Code]
	if !ok {
		name = fmt.Sprintf("error code %d", n.Code)
	}
	if n.Subcode == 0 {
		return name
	}
	return fmt.Sprintf("%s, subcode %d", name, n.Subcode)
}

// shutdownCommunication returns the text that the peer's operator has given for a shutdown or a reset
// (RFC 9003). The text is quoted, so that it can neither forge a log line nor command a terminal.
func shutdownCommunication(data []byte) string {
	const longestCommunication = 1 + 255
	if len(data) == 0 || data[0] == 0 {
		return ""
	}
	length := int(data[0])
	text := data[1:]
	if length > len(text) || !utf8.Valid(text[:length]) {
		return fmt.Sprintf("malformed shutdown message %x", data[:min(len(data), longestCommunication)])
	}
	return fmt.Sprintf("%q", text[:length])
}

// carried returns the notification inside a hard reset (RFC 8538, section 3.1), or else nil.
func (n *Notification) carried() *Notification {
	if !n.Is(HardReset) || len(n.data) < 2 {
		return nil
	}
	inner := &Notification{Code: n.data[0], Subcode: n.data[1], Received: n.Received, data: n.data[2:]}
	if inner.Is(HardReset) {
		return nil
	}
	return inner
}

// IsOutOfTurn reports whether the notification is about a message that came in the wrong state.
func (n *Notification) IsOutOfTurn() bool { return n.Code == codeStateMachine }

// Is reports whether target is a Notification with the same codes, whichever end has sent it.
func (n *Notification) Is(target error) bool {
	other, ok := target.(*Notification)
	return ok && other.Code == n.Code && other.Subcode == n.Subcode
}

// Unwrap returns the notification inside a hard reset.
func (n *Notification) Unwrap() error {
	if inner := n.carried(); inner != nil {
		return inner
	}
	return nil
}

// with returns a copy of the notification that has a data field, and a detail for this host's operator.
func (n *Notification) with(data []byte, format string, args ...any) *Notification {
	return &Notification{
		Code:    n.Code,
		Subcode: n.Subcode,
		data:    bytes.Clone(data),
		detail:  fmt.Sprintf(format, args...),
	}
}
