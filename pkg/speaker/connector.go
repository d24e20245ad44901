package speaker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/speaker/bfd"
	"ovn-bgp-agent/pkg/speaker/bgp"
	"ovn-bgp-agent/pkg/speaker/socket"
	"ovn-bgp-agent/pkg/task"
)

// retryInterval is the time between two attempts to open a socket.
const retryInterval = time.Second

// errSuspended ends a connection without a NOTIFICATION, so that the peer keeps our routes.
var errSuspended = errors.New("the session is suspended")

// connector dials a peer at one of its addresses, accepts connections from that address, and runs BFD
// with it. Its settings never change: for new settings, a new connector takes its place.
//
// Its methods run in its own goroutines, without the speaker's lock.
type connector struct {
	endpoints
	speaker  *Embedded
	session  *session
	settings localSettings
	peer     config.Peer
	// stop tells the connector to end, and done is closed once it has.
	stop context.CancelCauseFunc
	done chan struct{}
	// wakeDialler is sent when the schedule has changed, or the session has lost its connection.
	wakeDialler task.Signal
	// linkUp tells BFD of the latest state of the link.
	linkUp chan bool

	// The speaker's lock guards the fields below.
	stopped  bool
	bfdState bfd.State
	schedule dialSchedule
	// cancelDial aborts the latest attempt to dial. It is nil before the first.
	cancelDial context.CancelFunc
	// opening counts the attempts and the TCP connections that do not yet compete for the session.
	opening int
	// awaitingOpen has those of the TCP connections on which the peer's OPEN message has not come yet.
	awaitingOpen []net.Conn
	// connErr says why the last connection, or attempt to connect, failed, unless that was a refusal.
	connErr error
	// socketErr says why the listening socket or a socket of BFD cannot be opened.
	socketErr error
}

func (s *Embedded) startConnector(sess *session, ends endpoints, settings localSettings) *connector {
	ctx, stop := context.WithCancelCause(context.Background())
	c := &connector{
		endpoints:   ends,
		speaker:     s,
		session:     sess,
		settings:    settings,
		peer:        sess.peer,
		stop:        stop,
		done:        make(chan struct{}),
		wakeDialler: task.NewSignal(),
		linkUp:      make(chan bool, 1),
		bfdState:    bfd.Down,
	}
	predecessors := s.stillStopping()
	go func() {
		defer close(c.done)
		// A connector that is still stopping may hold the same ports, or have more to tell the peer.
		for _, done := range predecessors {
			<-done
		}
		c.run(ctx)
	}()
	return c
}

// withLock calls work under the speaker's lock, and has the speaker publish the result. It does nothing
// once the connector has been stopped, so that a stopped connector cannot change its session.
func (c *connector) withLock(work func()) {
	c.speaker.mu.Lock()
	defer c.speaker.mu.Unlock()
	if !c.stopped {
		work()
		c.speaker.wake.Send()
	}
}

// holds evaluates a condition under the speaker's lock.
func (c *connector) holds(condition func() bool) bool {
	c.speaker.mu.Lock()
	defer c.speaker.mu.Unlock()
	return condition()
}

func hasBFD(peer config.Peer) bool { return peer.BFD != config.BFD{} }

// run runs BFD and BGP until ctx ends.
//
// BFD has a context of its own, so that it ends only after BGP has. FRR takes even an orderly shutdown
// of BFD for a failure, and drops our routes unless it knows by then that this speaker is restarting.
func (c *connector) run(ctx context.Context) {
	if hasBFD(c.peer) {
		oldSessionEnded := make(chan struct{})
		signal := sync.OnceFunc(func() { close(oldSessionEnded) })
		stopBFD := task.Start(func(bfdCtx context.Context) { c.runBFD(bfdCtx, signal) })
		defer stopBFD()

		select {
		case <-oldSessionEnded:
		case <-ctx.Done():
			return
		}
	}

	var wg sync.WaitGroup
	defer wg.Wait()
	if c.settings.listenPort != 0 {
		wg.Go(func() { c.listen(ctx) })
	}
	if !c.peer.Passive {
		c.keepDialling(ctx)
	}
}

// keepServing calls serve again and again until ctx ends. serve returns an error if it cannot open its
// sockets, and the peer's status then shows that error after action.
func (c *connector) keepServing(ctx context.Context, action string, serve func() error) {
	clearError := func() {
		c.withLock(func() { c.socketErr = nil })
	}
	for {
		// A call that has not returned after some time must have opened its sockets.
		timer := time.AfterFunc(retryInterval, clearError)
		err := serve()
		timer.Stop()
		if err != nil {
			c.withLock(func() { c.socketErr = fmt.Errorf("%s: %w", action, err) })
		}
		if !task.Sleep(ctx, retryInterval) {
			return
		}
	}
}

func (c *connector) runBFD(ctx context.Context, oldSessionEnded func()) {
	c.withLock(func() {
		c.tellBFD(c.session.locateErr == nil)
		if c.session.link.disrupted {
			oldSessionEnded() // The peer keeps no routes of ours that the end of that session could cost.
		}
	})
	changed := func(event bfd.Event) {
		c.withLock(func() { c.session.bfdChanged(c, event) })
	}
	bfdSession := bfd.Session{
		Local:           socket.Endpoint{Addr: netip.AddrPortFrom(c.local, 0), Device: c.device, Ifindex: c.linkIndex},
		Peer:            c.remote.Addr(),
		Timers:          c.peer.BFD,
		Changed:         changed,
		OldSessionEnded: oldSessionEnded,
		LinkUp:          c.linkUp,
	}
	c.keepServing(ctx, "start BFD", func() error {
		if !c.onLink {
			return fmt.Errorf("%s is more than one hop away", c.remote.Addr())
		}
		return c.speaker.bfd.Run(ctx, bfdSession)
	})
}

// localEndpoint returns this host's end of a BGP connection.
func (c *connector) localEndpoint(port uint16) socket.Endpoint {
	addr := netip.AddrPortFrom(c.local, port)
	if c.peer.Interface != "" {
		return socket.Endpoint{Addr: addr, Device: c.peer.Interface, Ifindex: c.linkIndex}
	}
	return socket.Endpoint{Addr: addr, Device: c.peer.VRF, Ifindex: c.vrfIndex}
}

// socketOptions returns the MD5 key and the TTLs of a BGP connection.
func socketOptions(peer config.Peer, ownAS uint32) socket.Options {
	opts := socket.Options{Password: string(peer.Password), TTL: socket.MaxTTL}
	hops := int(max(1, peer.Multihop))
	isEBGP := peer.RemoteAS != ownAS
	switch {
	case peer.TTLSecurity:
		// Both ends send the highest TTL, and accept only what has lost no more than it may (RFC 5082).
		opts.MinTTL = socket.MaxTTL + 1 - hops
	case peer.Multihop > 0 || isEBGP:
		opts.TTL = hops
	}
	return opts
}

// listen accepts the peer's connections until ctx ends.
func (c *connector) listen(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()

	// A new connection ends the previous one if that has not yet sent its OPEN message. So silent
	// connections cannot pile up.
	cancelPreviousOpen := func() {}
	accept := func(conn net.Conn) {
		cancelPreviousOpen()
		openCtx, cancel := context.WithCancel(ctx)
		cancelPreviousOpen = cancel
		c.withLock(func() { c.opening++ })
		wg.Go(func() {
			defer cancel()
			c.runConnection(ctx, openCtx, conn, false)
		})
	}

	at := c.localEndpoint(c.settings.listenPort)
	c.keepServing(ctx, "accept connections", func() error {
		return c.speaker.listeners.Serve(ctx, at, c.remote.Addr(), socketOptions(c.peer, c.settings.as), accept)
	})
}

// runConnection runs BGP on a TCP connection until that ends. openCtx limits only the exchange of the
// OPEN messages. outgoing is set if this host has dialled. The caller has counted the connection in
// c.opening.
func (c *connector) runConnection(ctx, openCtx context.Context, tcp net.Conn, outgoing bool) {
	startedAt := time.Now()
	local := bgp.Local{
		AS:          c.settings.as,
		RouterID:    c.settings.routerID,
		PeerAS:      c.peer.RemoteAS,
		HoldTime:    c.peer.HoldTime,
		RestartTime: c.settings.restartTime,
	}
	c.withLock(func() {
		local.PeerAS = c.session.peer.RemoteAS // A reload can change this without a new connector.
		local.Restarting = c.speaker.isRestarting(c.session)
		local.LongOpen = c.session.longOpen
		c.awaitingOpen = append(c.awaitingOpen, tcp)
	})

	conn, err := bgp.Open(openCtx, tcp, local)
	c.withLock(func() {
		c.awaitingOpen = slices.DeleteFunc(c.awaitingOpen, func(other net.Conn) bool { return other == tcp })
		if err != nil {
			c.openFailed(err)
		} else {
			c.session.longOpen = conn.Peer.LongOpen
		}
	})
	if err == nil {
		newConnection(c, conn, outgoing, startedAt).run(ctx)
	}
}

// openFailed is called under the speaker's lock when a TCP connection has ended without a valid OPEN message.
func (c *connector) openFailed(err error) {
	c.opening--
	if errors.Is(err, bgp.UnsupportedParameter) {
		c.session.longOpen = false
	}
	givenUp := errors.Is(err, net.ErrClosed)
	if c.session.established() == nil && !givenUp {
		c.session.scheduleAfter(c, err, time.Now())
	}
}

// withoutLocalPort removes this host's address and port from a network error. The port differs for each
// connection, so the same fault would otherwise be logged anew at each attempt.
func withoutLocalPort(err error) error {
	op, ok := errors.AsType[*net.OpError](err)
	if !ok {
		return err
	}
	if op.Op == "dial" {
		return &net.OpError{Op: op.Op, Net: "tcp", Addr: op.Addr, Err: op.Err}
	}
	return op.Err
}
