package speaker

import (
	"context"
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
	var earlier advertised
	c.connector.withLock(func() { earlier = c.advertised })
	writtenEarlier := c.Written()
	if !task.Sleep(ctx, deliveryTime) {
		return false
	}

	c.connector.withLock(func() {
		for _, candidate := range []advertised{earlier, c.advertised} {
			if c.isAcknowledged(candidate.written) {
				c.delivery.acknowledged = candidate
			}
		}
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
