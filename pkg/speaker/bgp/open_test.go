package bgp

import (
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

const (
	// fixedFields has version 4, AS 1, a hold time of 9 s and the identifier 192.0.2.1.
	fixedFields = "04 0001 0009 c0000201"

	offersIPv4 = "01 04 0001 00 01"
	offersIPv6 = "01 04 0002 00 01"
	offersEVPN = "01 04 0019 00 46"
)

// parameter returns an optional parameter with capabilities.
func parameter(capabilities ...string) string { return "02" + sized(1, capabilities...) }

// openWith returns an OPEN message with one optional parameter.
func openWith(fields string, capabilities ...string) string {
	return message(wire.BGP_MSG_OPEN, fields, sized(1, parameter(capabilities...)))
}

func open(capabilities ...string) string { return openWith(fixedFields, capabilities...) }

func describePeer(p Peer) string {
	text := fmt.Sprintf("AS %d hold %s families %v", p.AS, p.HoldTime, p.Accepts)
	if p.GracefulRestart {
		text += fmt.Sprintf(" restart %v F %v", p.RestartTime, p.ForwardingKept)
	}
	if p.ExtendedNextHop {
		text += " extended"
	}
	if p.RouteRefresh {
		text += " refresh"
	}
	return text
}

// opened describes the session that follows from the peer's first message.
func opened(t *testing.T, l Local, first string) string {
	conn := tapeOf(first)
	c, err := Open(t.Context(), conn, l)
	if err != nil {
		return conn.notified()
	}
	return describePeer(c.Peer)
}

func TestOpen(t *testing.T) {
	const (
		ipv4      = "AS 1 hold 9s families {true false}"
		ipv6      = "AS 1 hold 9s families {false true}"
		both      = "AS 1 hold 9s families {true true}"
		malformed = "notify 2/0"
		badAS     = "notify 2/2"
	)
	raw := func(parameters ...string) string { return message(1, fixedFields, strings.Join(parameters, "")) }
	filler := func(n int) string { return "c8" + sized(1, strings.Repeat("00", n)) }
	long := func(capabilities ...string) string { return sized(2, "02", sized(2, capabilities...)) }

	for name, tt := range map[string]struct{ message, want string }{
		"RFC 4271 4.2: no parameters":             {raw("00"), ipv4},
		"RFC 4271 4.2: our hold time is lower":    {openWith("04 0001 ffff c0000201"), "AS 1 hold 1m30s families {true false}"},
		"RFC 4271 4.2: no hold time":              {openWith("04 0001 0000 c0000201"), "AS 1 hold 0s families {true false}"},
		"RFC 4271 4.2: a hold time of 3 s":        {openWith("04 0001 0003 c0000201"), "AS 1 hold 3s families {true false}"},
		"RFC 4271 6.2: a hold time of 1 s":        {openWith("04 0001 0001 c0000201"), "notify 2/6"},
		"RFC 4271 6.2: a hold time of 2 s":        {openWith("04 0001 0002 c0000201"), "notify 2/6"},
		"RFC 4271 6.2: version 3":                 {openWith("03 0001 0009 c0000201"), "notify 2/1 0004"},
		"RFC 4271 6.2: version 5":                 {openWith("05 0001 0009 c0000201"), "notify 2/1 0004"},
		"RFC 4271 6.2: not an external AS":        {openWith("04 fde7 0009 c0000201"), badAS},
		"RFC 4271 6.2: an unknown parameter":      {raw(sized(1, "01 01 00")), "notify 2/4"},
		"RFC 4271 6.2: parameters past the end":   {raw("09 02 00"), malformed},
		"RFC 4271 6.2: a parameter cut short":     {raw(sized(1, "02 09 00")), malformed},
		"RFC 4271 6.2: a capability cut short":    {open(offersIPv4, "c8 09 00"), malformed},
		"RFC 4271 6.6: a KEEPALIVE first":         {keepalive, "notify 5/1 04"},
		"RFC 6286 2.2: the identifier 0":          {openWith("04 0001 0009 00000000"), "notify 2/3"},
		"RFC 6286 2.1: any other identifier":      {openWith("04 0001 0009 e0000001"), ipv4},
		"RFC 6286 2.2: ours, in another AS":       {openWith("04 0001 0009 c0000209"), ipv4},
		"RFC 7607 2: AS 0":                        {openWith("04 0000 0009 c0000201"), badAS},
		"RFC 7607 2: AS 0 in the capability":      {openWith("04 5ba0 0009 c0000201", "41 04 00000000"), badAS},
		"RFC 7607 2: AS 0 beside the capability":  {openWith("04 0000 0009 c0000201", "41 04 00000001"), badAS},
		"RFC 6793 3: AS_TRANS alone":              {openWith("04 5ba0 0009 c0000201"), badAS},
		"RFC 6793 4.1: the capability has the AS": {openWith("04 5ba0 0009 c0000201", "41 04 fa56ea00"), "AS 4200000000 hold 9s families {true false}"},
		"RFC 6793 4.1: a short capability":        {open("41 02 0001"), malformed},

		"RFC 4760 8: only IPv6":             {open(offersIPv6), ipv6},
		"RFC 4760 8: the reserved byte":     {open("01 04 0002 ff 01"), ipv6},
		"RFC 4760 8: other families beside": {open(offersEVPN, offersIPv6, "01 04 0001 00 02"), ipv6},
		"RFC 4760 8: a short capability":    {open("01 03 0001 00"), malformed},
		"RFC 2918 2: route refresh":         {open("02 00"), ipv4 + " refresh"},

		"RFC 5492 3: an unknown capability":      {open(filler(3), offersIPv6), ipv6},
		"RFC 5492 3: a malformed host name":      {open("49 02 09 41", offersIPv6), ipv6},
		"RFC 5492 3: an empty host name":         {open("49 00", offersIPv6), ipv6},
		"RFC 5492 3: a software version as text": {open("4b 03 465252", offersIPv6), ipv6},
		"RFC 5492 3: a malformed ADD-PATH":       {open("45 01 00", offersIPv6), ipv6},
		"RFC 5492 3: a malformed long-lived GR":  {open("47 02 0001", offersIPv6), ipv6},
		"RFC 5492 4: a capability twice":         {open(offersIPv6, offersIPv6), ipv6},
		"RFC 5492 4: several parameters":         {raw(sized(1, parameter(offersIPv4), parameter(), parameter(offersIPv6))), both},
		"RFC 5492 5: no common family":           {open(offersEVPN), notify("2/7", offersIPv4+offersIPv6)},

		"RFC 9072 2: more than 255 bytes":         {raw("ff ff", long(filler(200), filler(200), offersIPv6)), ipv6},
		"RFC 9072 2: fewer in the long form":      {raw("ff ff", long(offersIPv6)), ipv6},
		"RFC 9072 2: none in the long form":       {raw("ff ff 0000"), ipv4},
		"RFC 9072 2: 255 bytes in the short form": {open(filler(245), offersIPv6), ipv6},
		"RFC 9072 2: the long length cut short":   {raw("ff ff 00"), malformed},
		"RFC 9072 3: the short length is ignored": {raw("01 ff", long(offersIPv6)), ipv6},
		"RFC 9072 3: the type 255 further on":     {raw(sized(1, parameter(offersIPv6), "ff 00")), "notify 2/4"},

		"RFC 8950 4: IPv4 via IPv6":     {open("05 0c 0001 0080 0002 0001 0001 0002"), ipv4 + " extended"},
		"RFC 8950 4: only for VPNs":     {open("05 06 0001 0080 0002"), ipv4},
		"RFC 8950 4: it adds no family": {open(offersIPv6, "05 06 0001 0001 0002"), ipv6 + " extended"},
		"RFC 8950 4: a wrong length":    {open("05 04 0001 0001"), malformed},

		"RFC 4724 3: the two bits": {
			open("40 0a 8007 0001 01 80 0002 01 00"), ipv4 + " restart {7s 7s} F {true false}",
		},
		"RFC 4724 3: reserved bits": {
			open("40 06 7fff 0001 01 7f"), ipv4 + " restart {1h8m15s 0s} F {false false}",
		},
		"RFC 4724 3: no family": {open("40 02 0007"), ipv4 + " restart {0s 0s} F {false false}"},
		"RFC 4724 3: only the last counts": {
			open("40 06 8007 0001 01 80", "40 06 0008 0002 01 80"), ipv4 + " restart {0s 8s} F {false true}",
		},
		"RFC 4724 3: a wrong length": {open("40 04 0007 0001"), malformed},
	} {
		if got := opened(t, local, tt.message); got != tt.want {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}

func TestOpenByOurSettings(t *testing.T) {
	expecting := func(as uint32) Local {
		l := local
		l.PeerAS = as
		return l
	}
	withoutRestart := local
	withoutRestart.RestartTime = 0

	for name, tt := range map[string]struct {
		local         Local
		message, want string
	}{
		"RFC 4271 6.2: the expected AS": {expecting(1), open(), "AS 1 hold 9s families {true false}"},
		"RFC 4271 6.2: another AS":      {expecting(2), open(), "notify 2/2"},
		"RFC 4271 6.2: our own AS": {
			expecting(local.AS), openWith("04 fde7 0009 c0000201"), "AS 64999 hold 9s families {true false}",
		},
		"RFC 6286 2.2: our identifier in our AS": {expecting(local.AS), openWith("04 fde7 0009 c0000209"), "notify 2/3"},
		"RFC 4724 3: only the peer has it":       {withoutRestart, open("40 02 0007"), "AS 1 hold 9s families {true false}"},
	} {
		if got := opened(t, tt.local, tt.message); got != tt.want {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}

func TestEstablishedWithTheNegotiatedHoldTime(t *testing.T) {
	for fields, want := range map[string]time.Duration{fixedFields: 9 * time.Second, "04 0001 0000 c0000201": 0} {
		c, err := Open(t.Context(), tapeOf(openWith(fields), keepalive), local)
		if err != nil {
			t.Fatal(err)
		}
		if err := c.Establish(); err != nil || c.holdTime != want {
			t.Errorf("got %s and %v, want %s", c.holdTime, err, want)
		}
	}
}

func TestRFC6608AnUpdateInOpenConfirm(t *testing.T) {
	conn := tapeOf(open(), updateOf("", ""))
	c, err := Open(t.Context(), conn, local)
	if err != nil {
		t.Fatal(err)
	}
	c.Close(c.Establish())
	if got := conn.notified(); got != "notify 5/2 02" {
		t.Errorf("got %q", got)
	}
}

// The capabilities are those of RFC 4760 8, 2918 2, 6793 3, 8950 4 and 4724 3, in one parameter.
func TestOurOpenOnTheWire(t *testing.T) {
	l := local
	l.AS = 4200000000
	l.Restarting = true
	hostname, _ := os.Hostname()
	const fields = "04 5ba0 005a c0000209"
	capabilities := offersIPv4 + offersIPv6 + "02 00 41 04 fa56ea00" +
		"49" + sized(1, sized(1, hex.EncodeToString([]byte(hostname))), "00") +
		"05 06 0001 0001 0002 40 0a 803c 0001 01 80 0002 01 80"

	for long, want := range map[bool]string{
		false: openWith(fields, capabilities),
		true:  message(wire.BGP_MSG_OPEN, fields, "ff ff", sized(2, "02", sized(2, capabilities))),
	} {
		l.LongOpen = long
		conn := tapeOf(open())
		if _, err := Open(t.Context(), conn, l); err != nil {
			t.Fatal(err)
		}
		if got := hex.EncodeToString(conn.out.Bytes()); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		if c, err := Open(t.Context(), tapeOf(want), local); err != nil || c.Peer.LongOpen != long {
			t.Errorf("the form of %s is not recognised: %v", want, err)
		}
	}
}

// Whatever an OPEN message holds, it either opens a usable session or is answered with a notification.
func FuzzOpen(f *testing.F) {
	f.Add(unhex(fixedFields + sized(1, parameter(offersIPv6, "41 04 00000001", "40 06 8007 0001 01 80"))))
	f.Add(unhex(fixedFields + "ff ff" + sized(2, "02", sized(2, "05 06 0001 0001 0002"))))
	f.Fuzz(func(t *testing.T, body []byte) {
		body = body[:min(len(body), wire.BGP_MAX_MESSAGE_LENGTH)]
		c, err := Open(t.Context(), tapeOf(message(wire.BGP_MSG_OPEN, hex.EncodeToString(body))), local)
		if err != nil {
			if _, notified := errors.AsType[*Notification](err); !notified {
				t.Errorf("the session ends without a notification: %v", err)
			}
			return
		}
		if c.Peer.AS == 0 || c.Peer.Accepts == (PerFamily[bool]{}) || c.Peer.HoldTime > local.HoldTime {
			t.Errorf("accepted %+v", c.Peer)
		}
	})
}
