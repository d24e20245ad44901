package speaker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"time"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/speaker/bfd"
	"ovn-bgp-agent/pkg/speaker/bgp"
	"ovn-bgp-agent/pkg/speaker/socket"
	"ovn-bgp-agent/pkg/task"
)

const (
	// retryInterval is the time between two attempts to dial, or to open a socket.
	retryInterval = time.Second
	dialTimeout   = 3 * time.Second
)

// errSuspended ends a connection without a word, so that the peer keeps our routes.
var errSuspended = errors.New("the session is suspended")

// link dials, accepts and watches a peer at one of its addresses. Its settings never
// change: another link takes its place.
type link struct {
	ends
	speaker *Embedded
	session *session
	local   identity
	peer    config.Peer
	stop    context.CancelCauseFunc
	done    chan struct{}

	// The lock of the speaker guards the rest.
	stopped bool
	bfd     bfd.State
	// fault is why the last connection failed, and blocked why a socket cannot be opened.
	fault, blocked error
}

// startLink is called with the lock held.
func (s *Embedded) startLink(c *session, e ends, local identity) *link {
	ctx, stop := context.WithCancelCause(context.Background())
	l := &link{ends: e, speaker: s, session: c, local: local, peer: c.peer, stop: stop, done: make(chan struct{}), bfd: bfd.Down}
	earlier := s.stillStopping()
	go func() {
		defer close(l.done)
		for _, done := range earlier { // They may hold our ports, or have more to tell the peer.
			<-done
		}
		l.run(ctx)
	}()
	return l
}

// locked does some work under the speaker's lock, unless the link has been stopped.
func (l *link) locked(work func()) {
	l.speaker.mu.Lock()
	defer l.speaker.mu.Unlock()
	if !l.stopped {
		work()
		l.speaker.wake.Send()
	}
}

func (l *link) hasBFD() bool { return l.peer.BFD != config.BFD{} }

// run ends BFD after BGP. FRR takes even a BFD session that is shut down for a
// failure, and drops our routes unless it knows by then that we restart.
func (l *link) run(ctx context.Context) {
	if l.hasBFD() {
		settled := make(chan struct{})
		defer task.Start(func(ctx context.Context) { l.watch(ctx, sync.OnceFunc(func() { close(settled) })) })()
		select {
		case <-settled:
		case <-ctx.Done():
			return
		}
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	if l.local.listenPort != 0 {
		wg.Go(func() { l.listen(ctx) })
	}
	if !l.peer.Passive {
		l.dial(ctx)
	}
}

// keepOpen repeats some work until ctx ends, and shows why it fails.
func (l *link) keepOpen(ctx context.Context, what string, work func() error) {
	for {
		// Work that lasts has opened its sockets.
		lasts := time.AfterFunc(retryInterval, func() { l.locked(func() { l.blocked = nil }) })
		err := work()
		if lasts.Stop(); err != nil {
			l.locked(func() { l.blocked = fmt.Errorf("%s: %w", what, err) })
		}
		if !task.Sleep(ctx, retryInterval) {
			return
		}
	}
}

func (l *link) watch(ctx context.Context, settled func()) {
	l.keepOpen(ctx, "start BFD", func() error {
		if !l.direct {
			return fmt.Errorf("%s is more than one hop away", l.to.Addr())
		}
		return l.speaker.bfd.Run(ctx, bfd.Session{
			Local: socket.Endpoint{Addr: netip.AddrPortFrom(l.from, 0), Device: l.device}, Peer: l.to.Addr(), Timers: l.peer.BFD,
			Changed: func(e bfd.Event) { l.locked(func() { l.session.followBFD(l, e) }) }, Settled: settled,
		})
	})
}

func (l *link) endpoint(port uint16) socket.Endpoint {
	return socket.Endpoint{Addr: netip.AddrPortFrom(l.from, port), Device: cmp.Or(l.peer.Interface, l.peer.VRF)}
}

func (l *link) options() socket.Options {
	opts, hops := socket.Options{Password: string(l.peer.Password)}, int(max(1, l.peer.Multihop))
	switch {
	case l.peer.TTLSecurity:
		opts.MinTTL = socket.MaxTTL + 1 - hops
	case l.peer.Multihop > 0 || l.peer.RemoteAS != l.local.as:
		opts.TTL = hops
	}
	return opts
}

func (l *link) listen(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	giveWay := func() {}
	l.keepOpen(ctx, "accept connections", func() error {
		return l.speaker.listeners.Serve(ctx, l.endpoint(l.local.listenPort), l.to.Addr(), l.options(), func(conn net.Conn) {
			// Only the latest connection may take its time to send an OPEN.
			giveWay()
			opening, cancel := context.WithCancel(ctx)
			giveWay = cancel
			wg.Go(func() { defer cancel(); l.talk(ctx, opening, conn, false) })
		})
	})
}

func (l *link) dial(ctx context.Context) {
	for {
		if l.session.idle(l.speaker) {
			attempt, cancel := context.WithTimeout(ctx, dialTimeout)
			conn, err := socket.Dial(attempt, "tcp", l.endpoint(0), l.to, l.options())
			if cancel(); err == nil {
				l.talk(ctx, ctx, conn, true)
			} else {
				l.locked(func() { l.fault = withoutOwnPort(err) })
			}
		}
		if !task.Sleep(ctx, retryInterval-rand.N(retryInterval/4)) {
			return
		}
	}
}

// withoutOwnPort keeps a fault the same from one connection to the next.
func withoutOwnPort(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return &net.OpError{Op: op.Op, Net: "tcp", Addr: op.Addr, Err: op.Err}
	} else if ok {
		return op.Err
	}
	return err
}

// talk takes a connection from its OPEN messages to its end.
func (l *link) talk(ctx, opening context.Context, raw net.Conn, dialled bool) {
	local := bgp.Local{AS: l.local.as, RouterID: l.local.routerID, PeerAS: l.peer.RemoteAS, HoldTime: l.peer.HoldTime, RestartTime: l.local.restartTime}
	l.locked(func() { local.Restarting = !l.session.helping || l.speaker.want == nil })
	conn, err := bgp.Open(opening, raw, local)
	if err != nil {
		l.locked(func() { l.fault = withoutOwnPort(err) })
		return
	}
	newConnection(l, conn, dialled).run(ctx)
}
