package bgp

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// This file has what the tests share. They write messages in hexadecimal, with spaces anywhere.

var local = Local{
	AS:          64999, // fde7
	RouterID:    netip.MustParseAddr("192.0.2.9"),
	HoldTime:    90 * time.Second,
	RestartTime: time.Minute,
}

var (
	bothFamilies = PerFamily[bool]{V4: true, V6: true}

	external = Peer{AS: 1, Accepts: bothFamilies, fourOctetAS: true}
	internal = Peer{AS: local.AS, Accepts: bothFamilies, fourOctetAS: true}
	// twoOctets is an external peer that does not know AS numbers of four octets.
	twoOctets = Peer{AS: 1, Accepts: bothFamilies}
)

// tape is a connection that reads from one buffer and writes to another.
type tape struct {
	net.Conn
	in, out bytes.Buffer
}

func (t *tape) Read(p []byte) (int, error)     { return t.in.Read(p) }
func (t *tape) Write(p []byte) (int, error)    { return t.out.Write(p) }
func (*tape) SetReadDeadline(time.Time) error  { return nil }
func (*tape) SetWriteDeadline(time.Time) error { return nil }
func (*tape) Close() error                     { return nil }
func (*tape) RemoteAddr() net.Addr             { return nil }

// tapeOf returns a connection on which the peer has sent messages.
func tapeOf(messages ...string) *tape {
	t := new(tape)
	t.in.Write(unhex(strings.Join(messages, "")))
	return t
}

// established returns a session with a peer on a tape.
func established(l Local, p Peer, t *tape) *Conn {
	c := newConn(t, l)
	c.Peer = p
	return c
}

// sent returns the messages that have been written.
func (t *tape) sent() []rawMessage {
	var messages []rawMessage
	for rest := t.out.Bytes(); len(rest) > 0; {
		length := bigEndian(rest[len(marker):][:2])
		messages = append(messages, rest[:length])
		rest = rest[length:]
	}
	return messages
}

// notified describes the NOTIFICATION that was written last: its codes, and then its data.
func (t *tape) notified() string {
	sent := t.sent()
	if len(sent) == 0 || sent[len(sent)-1].messageType() != wire.BGP_MSG_NOTIFICATION {
		return "no notification"
	}
	body := sent[len(sent)-1].body()
	return strings.TrimSpace(fmt.Sprintf("notify %d/%d %x", body[0], body[1], body[2:]))
}

// notify is what notified returns for the given codes and data.
func notify(codes, data string) string { return "notify " + codes + " " + squeeze(data) }

func squeeze(s string) string { return strings.ReplaceAll(s, " ", "") }

func unhex(s string) []byte {
	decoded, err := hex.DecodeString(squeeze(s))
	if err != nil {
		panic(err)
	}
	return decoded
}

// sized joins fields, and puts their length in front in lengthSize bytes.
func sized(lengthSize int, fields ...string) string {
	joined := squeeze(strings.Join(fields, ""))
	return fmt.Sprintf("%0*x%s", 2*lengthSize, len(joined)/2, joined)
}

// message puts a header in front of the fields.
func message(messageType int, fields ...string) string {
	body := squeeze(strings.Join(fields, ""))
	return fmt.Sprintf("%x%04x%02x%s", marker, wire.BGP_HEADER_LENGTH+len(body)/2, messageType, body)
}

var keepalive = message(wire.BGP_MSG_KEEPALIVE)

// outcome describes what a session makes of the next message.
func outcome(l Local, p Peer, encoded string) string {
	t := tapeOf(encoded)
	c := established(l, p, t)
	m, err := c.Receive()
	if err != nil {
		c.Close(err)
		return t.notified()
	}
	return describe(m)
}

func describe(m Message) string {
	var parts []string
	for _, prefix := range m.Withdrawn {
		parts = append(parts, "withdraw "+prefix.String())
	}
	for _, r := range m.Routes {
		via := r.NextHop.String()
		if r.LinkLocal.IsValid() {
			via += " and " + r.LinkLocal.String()
		}
		parts = append(parts, fmt.Sprintf("%s via %s pref %d path %d", r.Prefix, via, r.LocalPref, r.ASPathLength))
	}
	if m.EndOfRIB.IsValid() {
		parts = append(parts, "end of "+m.EndOfRIB.String())
	}
	if m.Refresh.IsValid() {
		parts = append(parts, "refresh "+m.Refresh.String())
	}
	if m.Malformed != nil {
		parts = append(parts, "malformed: "+m.Malformed.Error())
	}
	if m.Discarded != nil {
		parts = append(parts, "discarded: "+m.Discarded.Error())
	}
	if m.IsEmpty() {
		parts = append(parts, "nothing")
	}
	return strings.Join(parts, "; ")
}

func TestHeadersAndSmallMessages(t *testing.T) {
	ones := hex.EncodeToString(marker)
	for name, tt := range map[string]struct{ message, want string }{
		"RFC 4271 4.4: a KEEPALIVE":            {keepalive, "nothing"},
		"RFC 4271 6.1: a wrong marker":         {"fe" + keepalive[2:], "notify 1/1"},
		"RFC 4271 6.1: shorter than a header":  {ones + "0012 04", "notify 1/2 0012"},
		"RFC 4271 6.1: longer than 4096 bytes": {ones + "1001 02", "notify 1/2 1001"},
		"RFC 4271 6.1: a short OPEN":           {ones + "001c 01", "notify 1/2 001c"},
		"RFC 4271 6.1: a short UPDATE":         {ones + "0016 02", "notify 1/2 0016"},
		"RFC 4271 6.1: a short NOTIFICATION":   {ones + "0014 03", "notify 1/2 0014"},
		"RFC 4271 6.1: a long KEEPALIVE":       {ones + "0014 04", "notify 1/2 0014"},
		"RFC 4271 6.1: an unknown type":        {message(9), "notify 1/3 09"},
		"RFC 4271 6.4: no answer to an error":  {message(3, "63 63"), "no notification"},
		"RFC 4271 6.6: a second OPEN":          {open(), "notify 5/3 01"},
		"RFC 2918 3: a short ROUTE-REFRESH":    {message(5, "0001 00"), "notify 1/2 0016"},
		"RFC 2918 4: a request for IPv4":       {message(5, "0001 00 01"), "refresh 0.0.0.0"},
		"RFC 2918 4: a family not negotiated":  {message(5, "0002 00 01"), "nothing"},
		"RFC 2918 4: an unknown family":        {message(5, "0019 00 46"), "nothing"},
		"RFC 7313 3.2: the start of a refresh": {message(5, "0001 01 01"), "nothing"},
		"RFC 7313 3.2: the end of a refresh":   {message(5, "0001 02 01"), "nothing"},
		"RFC 7313 5: an unknown subtype":       {message(5, "0001 07 01"), "nothing"},
	} {
		if got := outcome(local, Peer{AS: 1, Accepts: PerFamily[bool]{V4: true}}, tt.message); got != tt.want {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}

func TestReceivedNotifications(t *testing.T) {
	text := func(s string) string { return sized(1, hex.EncodeToString([]byte(s))) }
	longest := strings.Repeat("é", 127) + "."
	const shutdown = "administrative shutdown"
	for name, tt := range map[string]struct {
		body string
		is   error
		want string
	}{
		"RFC 4271 6.5":        {"0400", HoldTimerExpired, "hold timer expired"},
		"RFC 9687":            {"0800", SendHoldTimerExpired, "send hold timer expired"},
		"RFC 4486 4: 1":       {"0601 0001 01 00000064", MaxPrefixes, "maximum number of prefixes reached"},
		"RFC 4486 4: 2":       {"0602", AdministrativeShutdown, shutdown},
		"RFC 4486 4: 3":       {"0603" + text("not a message"), Deconfigured, "peer deconfigured"},
		"RFC 4486 4: 5":       {"0605", ConnectionRejected, "connection rejected"},
		"RFC 4486 4: 6":       {"0606", ConfigurationChange, "other configuration change"},
		"RFC 4486 4: 7":       {"0607", Collision, "connection collision"},
		"RFC 4486 4: 8":       {"0608", OutOfResources, "out of resources"},
		"RFC 9384":            {"060a", BFDDown, "BFD is down"},
		"an unknown subcode":  {"0663", &Notification{Code: 6, Subcode: 99}, "cease, subcode 99"},
		"an unknown code":     {"6300", &Notification{Code: 99}, "error code 99"},
		"RFC 9003 2: a reset": {"0604" + text("back at 3"), AdministrativeReset, `administrative reset: "back at 3"`},
		"RFC 9003 2: no text": {"0602 00", AdministrativeShutdown, shutdown},
		"RFC 9003 2: 255 bytes": {
			"0602" + text(longest), AdministrativeShutdown, shutdown + `: "` + longest + `"`,
		},
		"RFC 9003 4: invalid UTF-8": {
			"0602 02 c0af", AdministrativeShutdown, shutdown + ": malformed shutdown message 02c0af",
		},
		"RFC 9003 4: a wrong length": {
			"0602 05 41", AdministrativeShutdown, shutdown + ": malformed shutdown message 0541",
		},
		"RFC 9003 6: control characters": {
			"0602" + text("a\n\x1b[2J\u202e"), AdministrativeShutdown, shutdown + `: "a\n\x1b[2J\u202e"`,
		},
		"RFC 8538 3.1: an empty hard reset": {"0609", HardReset, "hard reset"},
		"RFC 8538 3.1: a shutdown inside": {
			"0609 0602" + text("bye"), AdministrativeShutdown, "hard reset: " + shutdown + `: "bye"`,
		},
	} {
		_, err := established(local, external, tapeOf(message(wire.BGP_MSG_NOTIFICATION, tt.body))).Receive()
		if want := "received notification: " + tt.want; !errors.Is(err, tt.is) || err.Error() != want {
			t.Errorf("%s: got %q, want %q", name, err, want)
		}
	}
}

// A message that has only partly been written would swallow the start of the next.
func TestNothingFollowsAFailedWrite(t *testing.T) {
	conn := &failsOnce{tape: tapeOf()}
	c := newConn(conn, local)
	if c.Keepalive() == nil {
		t.Fatal("the write has not failed")
	}
	c.Close(Deconfigured)
	if !slices.Equal(conn.out.Bytes(), marker) || c.Written() != uint64(len(marker)) {
		t.Errorf("wrote %x, and counted %d bytes", conn.out.Bytes(), c.Written())
	}
}

// failsOnce is a connection whose first write ends after the marker.
type failsOnce struct{ *tape }

func (f *failsOnce) Write(p []byte) (int, error) {
	if f.out.Len() > 0 {
		return f.out.Write(p)
	}
	f.out.Write(p[:len(marker)])
	return len(marker), errors.New("timeout")
}
