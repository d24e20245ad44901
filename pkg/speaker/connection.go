package speaker

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	"ovn-bgp-agent/pkg/speaker/bgp"
	"ovn-bgp-agent/pkg/task"
)

// connection is a TCP connection on which the peer has sent a valid OPEN message. One goroutine receives
// on it. Another, the sender, does the sending, so that a slow peer holds up nothing else.
//
// Its methods run in those goroutines, without the speaker's lock.
type connection struct {
	*bgp.Conn
	connector *connector
	// outgoing is set if this host has dialled.
	outgoing bool
	// startedAt is when the TCP connection was made.
	startedAt time.Time
	// end ends the connection. A cause that is a *bgp.Notification is sent to the peer.
	end context.CancelCauseFunc
	// wakeSender tells the sender that the routes may have changed, or that something is pending.
	wakeSender task.Signal
	// sending tells watchDelivery that the sender has begun to write.
	sending task.Signal

	// The speaker's lock guards the fields below.

	// confirmed is set once our first KEEPALIVE may be sent.
	confirmed bool
	// establishedAt is zero until the connection is established.
	establishedAt time.Time
	pending       pendingSends
	// updating is set while the sender brings the peer up to date, and advertised is its last result.
	updating   bool
	advertised advertised
	delivery   delivery
}

// pendingSends is what the sender has to send besides the changes of the routes.
type pendingSends struct {
	// resend has the families in which the peer has asked for all our routes again.
	resend bgp.PerFamily[bool]
	// requestRefresh asks the peer for all its routes again.
	requestRefresh bool
	// keepalive sends a KEEPALIVE at once, to find out whether the peer still has the connection.
	keepalive bool
}

func newConnection(c *connector, conn *bgp.Conn, outgoing bool, startedAt time.Time) *connection {
	return &connection{
		Conn:       conn,
		connector:  c,
		outgoing:   outgoing,
		startedAt:  startedAt,
		wakeSender: task.NewSignal(),
		sending:    task.NewSignal(),
	}
}

// run takes the connection from the state OpenConfirm to its end.
func (c *connection) run(ctx context.Context) {
	ctx, c.end = context.WithCancelCause(ctx)
	sess := c.connector.session
	receiveEnded := make(chan struct{})
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { c.closeWhenEnded(ctx, receiveEnded) })

	c.compete(ctx)
	err := context.Cause(ctx) // The connection may have lost a collision.
	if err == nil {
		err = c.Establish()
	}
	if err == nil {
		c.connector.withLock(func() { sess.connectionEstablished(c) })
		wg.Go(func() { c.runSender(ctx) })
		wg.Go(func() { c.watchDelivery(ctx) })
		err = c.runReceiver()
	}

	close(receiveEnded)
	c.end(err)
	c.connector.withLock(func() { sess.connectionEnded(c, context.Cause(ctx)) })
}

// closeWhenEnded closes the connection once ctx has ended.
//
// If the session is suspended and has BFD, BFD is shut down next. The peer must have seen the connection
// end before that (see connector.run), so closeWhenEnded waits for the peer to close its own half.
func (c *connection) closeWhenEnded(ctx context.Context, receiveEnded <-chan struct{}) {
	const peerCloseTimeout = time.Second
	<-ctx.Done()
	cause := context.Cause(ctx)
	if hasBFD(c.connector.peer) && errors.Is(cause, errSuspended) {
		c.CloseWrite()
		select {
		case <-receiveEnded:
		case <-time.After(peerCloseTimeout):
		}
	}
	c.Close(cause)
}

// runReceiver passes the peer's messages to the session, until the connection fails.
func (c *connection) runReceiver() error {
	for {
		message, err := c.Receive()
		if err != nil {
			return err
		}
		c.logFaults(message)
		if !message.IsEmpty() {
			c.connector.withLock(func() { c.connector.session.handleMessage(c, message) })
		}
	}
}

// logFaults logs an UPDATE message that has a malformed attribute (RFC 7606, section 6).
func (c *connection) logFaults(message bgp.Message) {
	const maxPrefixes = 10
	if message.Malformed == nil && message.Discarded == nil {
		return
	}
	log := c.connector.speaker.log
	var peer string
	c.connector.withLock(func() { peer = c.connector.session.peer.Name })
	switch {
	case message.Malformed != nil:
		withdrawn := message.Withdrawn
		log.Warn("BGP peer has sent a malformed UPDATE, whose routes are treated as withdrawn",
			"peer", peer, "reason", message.Malformed,
			"count", len(withdrawn), "prefixes", withdrawn[:min(len(withdrawn), maxPrefixes)])
	case message.Discarded != nil:
		log.Warn("BGP peer has sent an attribute that is discarded", "peer", peer, "reason", message.Discarded)
	}
}

// runSender sends keepalives and routes until ctx ends or a write fails. It does not end the connection
// after a failed write: the receiver notices the failure too.
func (c *connection) runSender(ctx context.Context) {
	ribOut := adjRIBOut{conn: c.Conn, sent: map[netip.Prefix]route{}}
	keepalives := time.Tick(c.keepaliveInterval()) // An interval of zero gives a nil channel.
	for {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-keepalives:
			err = c.Keepalive()
		case <-c.wakeSender:
			err = c.sendUpdates(&ribOut)
		}
		if err != nil {
			return
		}
	}
}

// keepaliveInterval is a third of the negotiated hold time. The configured interval is used in its place
// only if the peer has not lowered the hold time.
func (c *connection) keepaliveInterval() time.Duration {
	configured := c.connector.peer
	if configured.KeepaliveTime > 0 && configured.HoldTime == c.Peer.HoldTime {
		return configured.KeepaliveTime
	}
	return c.Peer.HoldTime / 3
}

// sendUpdates sends what is pending, and brings the peer up to date with the present routes.
func (c *connection) sendUpdates(ribOut *adjRIBOut) error {
	var exports *exportSet
	var pending pendingSends
	c.connector.withLock(func() {
		exports = c.connector.speaker.exportsTo(c)
		pending = c.pending
		c.pending = pendingSends{}
		c.updating = true
	})
	if exports == nil {
		return errSuspended // The connector has been stopped, so withLock did nothing.
	}

	c.sending.Send()

	var errs []error
	if pending.keepalive {
		errs = append(errs, c.Keepalive())
	}
	for _, family := range bgp.Families {
		if pending.requestRefresh && *c.Peer.Accepts.Of(family) {
			errs = append(errs, c.RequestRefresh(family))
		}
	}

	result, err := ribOut.sync(exports, pending.resend)
	if err == nil {
		result.written = c.Written()
		c.connector.withLock(func() {
			c.advertised = result
			c.updating = false
		})
	}
	errs = append(errs, err)
	return errors.Join(errs...)
}
