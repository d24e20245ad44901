//go:build lab

package bgp

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// holdTime is shorter than BGP allows, so that the tests are short.
func holdTime() time.Duration { return lab.Scale(400 * time.Millisecond) }

// link is a session over real TCP, to a peer whose socket has little room.
type link struct {
	*Conn
	t    *testing.T
	peer net.Conn
	wg   sync.WaitGroup
}

func newLink(t *testing.T) *link {
	t.Parallel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			must(unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, 4096))
			must(unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG, 1400))
		})
	}}
	listener, err := config.Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(err)
	defer listener.Close()
	own, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	must(err)
	must(own.(*net.TCPConn).SetWriteBuffer(64 << 10))

	l := &link{Conn: newConn(own, local), t: t}
	l.Peer = external
	l.holdTime = holdTime()
	l.peer, err = listener.Accept()
	must(err)
	t.Cleanup(func() {
		own.Close()
		l.peer.Close()
		l.wg.Wait()
	})
	return l
}

// repeat calls step eight times in each hold time, until it fails or the test ends.
func (l *link) repeat(step func() error) {
	l.wg.Go(func() {
		for step() == nil {
			if !task.Sleep(l.t.Context(), holdTime()/8) {
				return
			}
		}
	})
}

func (l *link) peerSendsKeepalive() error {
	_, err := l.peer.Write(unhex(keepalive))
	return err
}

// announce sends routes of 17 bytes each.
func (l *link) announce(count int) error {
	var prefixes []netip.Prefix
	for addr := netip.MustParseAddr("2001:db8::"); len(prefixes) < count; addr = addr.Next() {
		prefixes = append(prefixes, state.HostPrefix(addr))
	}
	return l.Announce(prefixes, netip.MustParseAddr("2001:db8:1::1"), state.Attributes{})
}

// receiveFor receives for some hold times, and returns the error that ends the session before then.
func (l *link) receiveFor(holdTimes time.Duration) error {
	for end := time.Now().Add(holdTimes * holdTime()); time.Now().Before(end); {
		if _, err := l.Receive(); err != nil {
			return err
		}
	}
	return nil
}

// expectSendHoldTimer checks that the timer ends, no sooner than twice the hold time after start.
func (l *link) expectSendHoldTimer(start time.Time) {
	l.t.Helper()
	err := l.receiveFor(20)
	if !errors.Is(err, SendHoldTimerExpired) || time.Since(start) < 2*holdTime() {
		l.t.Fatalf("after %s: %v", time.Since(start), err)
	}
	if waiting := l.Unacknowledged(); waiting == 0 || l.Written() == 0 {
		l.t.Errorf("%d bytes are written, and %d wait", l.Written(), waiting)
	}

	// A peer behind a closed window would never see an orderly close.
	l.Close(err)
	if _, err := io.Copy(io.Discard, l.peer); !errors.Is(err, unix.ECONNRESET) && l.peerSendsKeepalive() == nil {
		l.t.Errorf("the peer's connection is not reset: %v", err)
	}
}

func TestRFC9687AWriteBlocks(t *testing.T) {
	l := newLink(t)
	l.repeat(l.peerSendsKeepalive)
	start := time.Now()
	written := make(chan error, 1)
	l.wg.Go(func() { written <- l.announce(30_000) })
	l.expectSendHoldTimer(start)
	if <-written == nil {
		t.Error("the write has not blocked")
	}
}

func TestRFC9687WritesWaitInTheSocket(t *testing.T) {
	l := newLink(t)
	l.repeat(l.peerSendsKeepalive)
	start := time.Now()
	if err := l.announce(1000); err != nil {
		t.Fatal(err)
	}
	l.repeat(l.Keepalive) // These writes succeed, and are no progress.
	l.expectSendHoldTimer(start)
}

func TestRFC9687ASlowPeerKeepsItsSession(t *testing.T) {
	l := newLink(t)
	l.repeat(l.peerSendsKeepalive)
	l.repeat(func() error {
		_, err := l.peer.Read(make([]byte, 2048))
		return err
	})
	l.wg.Go(func() { _ = l.announce(30_000) }) // It ends with the test.
	if err := l.receiveFor(4); err != nil || l.Unacknowledged() == 0 {
		t.Errorf("with %d bytes waiting: %v", l.Unacknowledged(), err)
	}
}

func TestRFC9687AnIdleSessionStays(t *testing.T) {
	l := newLink(t)
	l.repeat(l.peerSendsKeepalive)
	if err := errors.Join(l.Keepalive(), l.receiveFor(4)); err != nil || l.Unacknowledged() != 0 {
		t.Errorf("with %d bytes waiting: %v", l.Unacknowledged(), err)
	}
}

func TestRFC4271Section4_2NoHoldTimeMeansNoTimers(t *testing.T) {
	l := newLink(t)
	l.holdTime = 0
	timer := time.AfterFunc(3*holdTime(), func() { _ = l.peerSendsKeepalive() })
	defer timer.Stop()
	if err := errors.Join(l.announce(1000), l.receiveFor(1)); err != nil {
		t.Error(err)
	}
}

func TestRFC4271Section6_5ASilentPeer(t *testing.T) {
	for name, sent := range map[string][]byte{"nothing": nil, "half a message": marker} {
		t.Run(name, func(t *testing.T) {
			l := newLink(t)
			start := time.Now()
			if _, err := l.peer.Write(sent); err != nil {
				t.Fatal(err)
			}
			_, err := l.Receive()
			if !errors.Is(err, HoldTimerExpired) || time.Since(start) < holdTime() {
				t.Fatalf("after %s: %v", time.Since(start), err)
			}
			l.Close(err)
			if got, err := io.ReadAll(l.peer); string(got) != string(unhex(message(3, "0400"))) {
				t.Errorf("the peer has got %x and %v", got, err)
			}
		})
	}
}

// pausing is a connection whose process is paused once, after it has set a deadline for a read.
type pausing struct {
	*net.TCPConn
	pause func()
}

func (p pausing) SetReadDeadline(deadline time.Time) error {
	defer p.pause()
	return p.TCPConn.SetReadDeadline(deadline)
}

func (l *link) pauseWhile(act func() error) {
	l.conn = pausing{l.conn.(*net.TCPConn), sync.OnceFunc(func() {
		if err := act(); err != nil {
			l.t.Error(err)
		}
		time.Sleep(3 * holdTime())
	})}
}

func TestWhatWaitsAfterAPauseIsRead(t *testing.T) {
	l := newLink(t)
	l.pauseWhile(l.peerSendsKeepalive)
	if _, err := l.Receive(); err != nil {
		t.Error(err)
	}
}

// The peer may be restarting, and an expired hold timer would drop its routes.
func TestACloseDuringAPauseIsNoSilence(t *testing.T) {
	l := newLink(t)
	l.pauseWhile(l.peer.Close)
	if _, err := l.Receive(); err == nil || errors.Is(err, HoldTimerExpired) {
		t.Errorf("got %v", err)
	}
}

func TestEveryKindOfCloseGivesOneError(t *testing.T) {
	for name, linger := range map[string]int{"orderly": -1, "reset": 0} {
		t.Run(name, func(t *testing.T) {
			l := newLink(t)
			if err := errors.Join(l.peer.(*net.TCPConn).SetLinger(linger), l.peer.Close()); err != nil {
				t.Fatal(err)
			}
			_, readErr := l.Receive()
			writeErr := l.announce(30_000)
			if !errors.Is(readErr, errClosedByPeer) || !errors.Is(writeErr, errClosedByPeer) {
				t.Errorf("a read gives %q, and a write %q", readErr, writeErr)
			}
		})
	}
}
