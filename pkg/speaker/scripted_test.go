//go:build lab

package speaker

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/pkg/config"
)

// These tests hold the sessions to the procedures of the RFCs, with a peer that does what FRR and BIRD
// cannot be made to do on demand. The format of the messages is tested in package bgp.

func TestRFC4724Section4_2ForwardingBit(t *testing.T) {
	s := newScript(t, nil)
	l := s.accept().establish(gracefulRestart(120, bothForwarding))
	for _, tt := range []struct {
		name    string
		restart *wire.CapGracefulRestart
		stale   int
	}{
		{"both bits", gracefulRestart(120, bothForwarding), 3},
		{"no bit for IPv4", gracefulRestart(120, map[wire.RouteFamily]bool{wire.RF_IPv4_UC: false, wire.RF_IPv6_UC: true}), 1},
		{"IPv6 is not listed", gracefulRestart(120, map[wire.RouteFamily]bool{wire.RF_IPv4_UC: true}), 2},
		{"no capability", nil, 0},
	} {
		t.Log(tt.name)
		l.sendTable().Close()
		s.waitState(false, 3)
		l = s.accept().establish(tt.restart)
		s.waitState(true, tt.stale)

		l.Close()
		l = s.accept().establish(gracefulRestart(120, bothForwarding))
	}
}

func TestRFC4724Section4_2StaleRoutes(t *testing.T) {
	s := newScript(t, passive)
	restart := gracefulRestart(120, bothForwarding)
	l := s.dial().establish(restart).sendTable()
	comeBack := func(stale int) {
		t.Helper()
		l.Close()
		s.waitState(false, stale)
		l = s.dial().establish(restart)
		s.waitState(true, stale)
	}

	t.Log("a withdrawal and the end-of-RIB marker of one family")
	comeBack(3)
	l.send(wire.NewBGPUpdateMessage(nlri4(1), nil, nil))
	s.waitLearned(2)
	l.send(wire.NewEndOfRib(wire.RF_IPv6_UC))
	s.waitLearned(1)

	t.Log("another restart takes only what is still stale")
	l.send(routes4(attributes(0), 3, 4))
	s.waitLearned(3)
	comeBack(2)

	t.Log("a notification takes the rest")
	l.send(wire.NewBGPNotificationMessage(wire.BGP_ERROR_CEASE, wire.BGP_ERROR_SUB_ADMINISTRATIVE_RESET, nil))
	s.waitState(false, 0)

	t.Log("a peer that does not return")
	s.dial().establish(gracefulRestart(1, bothForwarding)).sendTable().Close()
	s.waitState(false, 0)
}

func TestRFC4724Section4_2RestartStateBit(t *testing.T) {
	s := newScript(t, nil)
	restart := gracefulRestart(120, bothForwarding)
	expect := func(want bool, when string) *line {
		t.Helper()
		l := s.accept().establish(restart)
		if l.restarting != want {
			t.Errorf("the bit is %v %s", l.restarting, when)
		}
		return l
	}
	expect(true, "after a start").Close()
	expect(false, "after the peer's restart").send(wire.NewBGPNotificationMessage(wire.BGP_ERROR_HOLD_TIMER_EXPIRED, 0, nil))
	l := expect(false, "after a failure").sendTable()

	t.Log("our own restart keeps the peer's routes, although the peer has no forwarding bit")
	restart = gracefulRestart(120, nil)
	s.orders.RestartTime = time.Minute
	s.apply()
	l.expectEnd("")
	l = expect(true, "after a reload that needs a new connection")
	l.send(routes4(attributes(0), 3))
	s.waitState(true, 4)
}

func TestRFC4724Section5PeerDialsWhileEstablished(t *testing.T) {
	s := newScript(t, passive)
	restart := gracefulRestart(120, bothForwarding)
	old := s.dial().establish(restart).sendTable()

	t.Log("a connection that the peer gives up changes nothing")
	stray := s.dial()
	stray.send(openMessage(lowerID, restart), wire.NewBGPNotificationMessage(wire.BGP_ERROR_CEASE, 7, nil))
	stray.expectEnd("")
	old.send(routes4(attributes(0), 3))
	s.waitState(true, 4)

	t.Log("one that it confirms takes over, and the routes become stale")
	next := s.dial().establish(restart)
	old.expectEnd("")
	next.send(routes4(attributes(0), 4))
	s.waitState(true, 5)
	next.send(wire.NewEndOfRib(wire.RF_IPv4_UC))
	s.waitState(true, 2)

	t.Log("without graceful restart, the established connection stays (RFC 4271, section 6.8)")
	plain := s.dial().establish(nil).sendTable()
	second := s.dial()
	second.send(openMessage(higherID, nil))
	second.expectEnd("6/7")
	plain.send(routes4(attributes(0), 3))
	s.waitState(true, 4)
}

func TestRFC4271Section6_8Collision(t *testing.T) {
	s := newScript(t, nil)
	for _, id := range []string{lowerID, higherID} {
		for _, confirmedFirst := range []bool{false, true} {
			t.Logf("the peer has the ID %s; the node has confirmed the loser: %v", id, confirmedFirst)
			stays := s.accept()
			goes := s.dial()
			if id == higherID {
				stays, goes = goes, stays
			}
			goes.send(openMessage(id, nil))
			if confirmedFirst {
				goes.expect(wire.BGP_MSG_KEEPALIVE)
			}
			stays.send(openMessage(id, nil))
			goes.expectEnd("6/7")
			stays.confirm().sendTable().Close()
			s.waitState(false, 0)
		}
	}
}

func TestPeerThatLosesTheConnectionBeforeItsOpen(t *testing.T) {
	s := newScript(t, nil)
	t.Log("with its link")
	s.accept()
	s.host.Sh("ip link set eth0 down")
	s.waitStatus("peer", "the lost carrier", func(p PeerStatus) bool { return strings.Contains(p.Problem, "no carrier") })
	s.host.Sh("ip link set eth0 up")
	l := s.accept()

	t.Log("without a word, as in a loss of power")
	raw, err := l.Conn.(*net.TCPConn).SyscallConn()
	s.must(err)
	s.Until("the node's OPEN to be acknowledged", func() bool {
		return strings.HasPrefix(strings.Join(strings.Fields(s.node.Run("ss", "-Htn", "state", "established")), " "), "0 0 ")
	})
	s.must(raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_REPAIR, 1) }))
	s.must(err)
	l.Close()
	s.accept().establish(nil)
	if log := s.child.Log(); strings.Contains(log, "hold timer expired") {
		t.Errorf("the node has waited for its timer:\n%s", log)
	}
}

func TestRFC4271Section8UnexpectedMessages(t *testing.T) {
	s := newScript(t, passive)
	l := s.dial()
	l.send(wire.NewBGPKeepAliveMessage())
	l.expectEnd("5/1")

	l = s.dial()
	l.send(openMessage(lowerID, nil), routes4(attributes(0), 1))
	l.expectEnd("5/2")

	l = s.dial().establish(gracefulRestart(120, bothForwarding)).sendTable()
	l.send(openMessage(lowerID, nil))
	l.expectEnd("5/3")
	s.waitState(false, 0)
}

func TestRFC4271Section6_5HoldTimer(t *testing.T) {
	s := newScript(t, func(p *config.Peer) { p.HoldTime = 3 * time.Second })
	l := s.accept().establish(gracefulRestart(120, bothForwarding)).sendTable()
	l.expect(wire.BGP_MSG_KEEPALIVE)
	l.expectEnd("4/0")
	s.waitState(false, 0)
}

func TestRFC4271Section9RoutesThatReplaceOthers(t *testing.T) {
	s := newScript(t, nil)
	l := s.accept().establish(nil).sendTable()

	t.Log("a prefix that is both withdrawn and announced stays (section 4.3)")
	both := routes4(attributes(0), 1, 3)
	both.Body.(*wire.BGPUpdate).WithdrawnRoutes = nlri4(1)
	l.send(both)
	s.waitLearned(4)

	t.Log("a path through our own AS takes the earlier route away, and is no error (section 9.1.2)")
	l.send(routes4(attributes(0, nodeAS), 1))
	s.waitStatus("peer", "three routes", func(p PeerStatus) bool { return p.Learned == 3 && p.Malformed == 0 })

	t.Log("so does a malformed route, which is logged and counted (RFC 7606, section 6)")
	const badOrigin = 9
	l.send(routes4(attributes(badOrigin), 2), routes4(attributes(badOrigin), 3))
	s.waitStatus("peer", "two malformed updates", func(p PeerStatus) bool { return p.Established && p.Learned == 1 && p.Malformed == 2 })
	s.child.WaitLog("withdrawn=[203.0.113.2/32] update=ffff")
	s.child.WaitLog("withdrawn=[203.0.113.3/32] update=ffff")
}

func TestRFC9003ShutdownMessageStaysInTheStatus(t *testing.T) {
	s := newScript(t, nil)
	const text = "back at 14:00\n\x1b[2J"
	shutdown := append([]byte{byte(len(text))}, text...)
	s.accept().establish(nil).sendTable().
		send(wire.NewBGPNotificationMessage(wire.BGP_ERROR_CEASE, wire.BGP_ERROR_SUB_ADMINISTRATIVE_SHUTDOWN, shutdown))

	s.accept().Close()
	s.waitStatus("peer", "the message beside the latest failure", func(p PeerStatus) bool {
		return strings.Contains(p.Problem, `administrative shutdown: "back at 14:00\n\x1b[2J"; the peer has closed`)
	})
	s.accept().establish(nil)
	s.waitStatus("peer", "no problem", func(p PeerStatus) bool { return p.Established && p.Problem == "" })
}

// stall has the node announce more than the peer's socket takes. The peer goes on sending keepalives.
func stall(s *script, l *line) (announced int) {
	s.t.Helper()
	keepalive, err := wire.NewBGPKeepAliveMessage().Serialize()
	s.must(err)
	go func() {
		for range time.Tick(200 * time.Millisecond) {
			if _, err := l.Write(keepalive); err != nil {
				return
			}
		}
	}()
	s.waitStatus("peer", "two routes", func(p PeerStatus) bool { return p.Advertised == 2 })
	many := []string{a4, a6}
	for i := range 2000 {
		many = append(many, fmt.Sprintf("2001:db8:c::%x/128", i+1))
	}
	s.announce(many...)
	s.waitStatus("peer", "the stall", func(p PeerStatus) bool {
		return strings.Contains(p.Problem, "does not read") && p.Advertised == 2
	})
	return len(many)
}

func TestPeerThatPausesReading(t *testing.T) {
	s := newScript(t, nil)
	l := s.accept().establish(nil)
	announced := stall(s, l)
	go func() { _, _ = io.Copy(io.Discard, l) }()
	s.waitStatus("peer", "all routes", func(p PeerStatus) bool { return p.Advertised == announced && p.Problem == "" })
}

func TestRFC9687SendHoldTimer(t *testing.T) {
	s := newScript(t, func(p *config.Peer) {
		p.HoldTime = 3 * time.Second
		p.Passive = true
	})
	stall(s, s.dial().establish(gracefulRestart(120, bothForwarding)).sendTable())
	s.waitStatus("peer", "the session to end", func(p PeerStatus) bool {
		return strings.Contains(p.Problem, "send hold timer expired") && p.Learned == 0
	})
}
