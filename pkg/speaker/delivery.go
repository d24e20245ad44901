package speaker

import (
	"context"
	"slices"
	"time"

	"ovn-bgp-agent/pkg/task"
)

// This file notices a peer that does not take what it is sent. A write succeeds while this host's socket
// has room, so only TCP's acknowledgements tell whether a route has reached the peer.

// deliveryTime is how long a message may wait for its acknowledgement, before the peer counts as stalled.
const deliveryTime = time.Second

// delivery is what is known to have reached a peer. The speaker's lock guards it.
type delivery struct {
	// acknowledged is the last state of our routes that the peer's TCP is known to have taken.
	acknowledged advertised
	// waiting has the later states, the oldest first.
	waiting []advertised
	// stalled is set while messages have been waiting for longer than deliveryTime.
	stalled bool
}

// sent returns what the peer has been sent. Routes that have just been written count as sent, so that
// the status does not change with every UPDATE message.
func (c *connection) sent() advertised {
	if c.delivery.stalled {
		return c.delivery.acknowledged
	}
	return c.advertised
}

// recordSent is called under the speaker's lock when the sender has written a state of our routes in full.
func (c *connection) recordSent(result advertised) {
	// Each state holds on to a set of routes, so a stalled peer must not collect them without limit.
	const maxWaiting = 4
	c.noteAcknowledged()
	result.written = c.Written()
	kept := c.delivery.waiting[:min(len(c.delivery.waiting), maxWaiting-1)]
	c.delivery.waiting = append(kept, result)
	c.advertised = result
	c.updating = false
}

// noteAcknowledged takes the states that the peer has taken from the waiting ones.
func (c *connection) noteAcknowledged() {
	d := &c.delivery
	for len(d.waiting) > 0 && c.isAcknowledged(d.waiting[0].written) {
		d.acknowledged = d.waiting[0]
		d.waiting = slices.Delete(d.waiting, 0, 1)
	}
}

// watchDelivery keeps c.delivery up to date until ctx ends. It sleeps while nothing is being sent.
func (c *connection) watchDelivery(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.sending:
		}
		for !c.checkDelivery(ctx) {
			if ctx.Err() != nil {
				return
			}
		}
	}
}

// checkDelivery gives the peer deliveryTime to take what has been written so far, and records the result.
// It reports whether the peer has taken everything.
func (c *connection) checkDelivery(ctx context.Context) (complete bool) {
	writtenEarlier := c.Written()
	if !task.Sleep(ctx, deliveryTime) {
		return false
	}

	c.connector.withLock(func() {
		c.noteAcknowledged()
		c.delivery.stalled = !c.isAcknowledged(writtenEarlier)
		complete = !c.updating && c.isAcknowledged(c.Written())
	})
	return complete
}

// isAcknowledged reports whether the peer's TCP has taken the given number of bytes, from the start of the
// connection.
func (c *connection) isAcknowledged(bytes uint64) bool {
	writtenSince := c.Written() - bytes
	return writtenSince >= uint64(c.Unacknowledged()) //nolint:gosec // A queue's length is not negative.
}
