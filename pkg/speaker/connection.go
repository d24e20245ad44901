package speaker

import (
	"context"
	"encoding/hex"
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
	// wakeProbe has the sender send a KEEPALIVE early, to find out whether the peer still has the connection.
	wakeProbe task.Signal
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
}

func newConnection(c *connector, conn *bgp.Conn, outgoing bool, startedAt time.Time) *connection {
	return &connection{
		Conn:       conn,
		connector:  c,
		outgoing:   outgoing,
		startedAt:  startedAt,
		wakeSender: task.NewSignal(),
		wakeProbe:  task.NewSignal(),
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
	// A peer may send the same useless attribute with each of its routes.
	const discardLogInterval = time.Minute
	var discardLogged time.Time
	for {
		message, err := c.Receive()
		if err != nil {
			return err
		}
		switch {
		case message.Malformed != nil:
			c.logFault("BGP peer has sent a malformed UPDATE, taken as a withdrawal", message.Malformed, message)
		case message.Discarded != nil && time.Since(discardLogged) >= discardLogInterval:
			discardLogged = time.Now()
			c.logFault("BGP peer has sent a part of an UPDATE that is ignored", message.Discarded, message)
		}
		if !message.IsEmpty() {
			c.connector.withLock(func() { c.connector.session.handleMessage(c, message) })
		}
	}
}

// logFault logs what is wrong with an UPDATE message, together with that message (RFC 7606, section 6).
func (c *connection) logFault(summary string, cause error, message bgp.Message) {
	const maxPrefixes = 10
	var peer string
	c.connector.withLock(func() { peer = c.connector.session.peer.Name })
	withdrawn := message.Withdrawn[:min(len(message.Withdrawn), maxPrefixes)]
	c.connector.speaker.log.Warn(summary,
		"peer", peer, "reason", cause, "withdrawn", withdrawn, "update", hex.EncodeToString(message.Faulty))
}

// runSender sends keepalives and routes until ctx ends or a write fails. It does not end the connection
// after a failed write: the receiver notices the failure too.
func (c *connection) runSender(ctx context.Context) {
	ribOut := adjRIBOut{conn: c.Conn, sent: map[netip.Prefix]route{}}
	// Two KEEPALIVE messages must be a second apart (RFC 4271, section 4.4).
	const shortestInterval = time.Second
	lastKeepalive := time.Now()
	probing := false
	for {
		var keepaliveDue <-chan time.Time
		if probing {
			keepaliveDue = time.After(time.Until(lastKeepalive.Add(shortestInterval)))
		} else if interval := c.keepaliveInterval(); interval > 0 {
			keepaliveDue = time.After(time.Until(lastKeepalive.Add(interval)))
		}

		var err error
		select {
		case <-ctx.Done():
			return
		case <-keepaliveDue:
			err = c.Keepalive()
			lastKeepalive = time.Now()
			if probing {
				probing = false
				c.sending.Send()
			}
		case <-c.wakeProbe:
			probing = true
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
	for _, family := range bgp.Families {
		if pending.requestRefresh && *c.Peer.Accepts.Of(family) {
			errs = append(errs, c.RequestRefresh(family))
		}
	}

	result, err := ribOut.sync(exports, pending.resend)
	if err == nil {
		c.connector.withLock(func() { c.recordSent(result) })
	}
	errs = append(errs, err)
	return errors.Join(errs...)
}
