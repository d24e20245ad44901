package speaker

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"ovn-bgp-agent/pkg/speaker/bgp"
	"ovn-bgp-agent/pkg/speaker/socket"
)

// This file dials a peer, and decides when to dial it again.

const (
	dialTimeout = 3 * time.Second

	// The pause between two attempts is a fraction of the time for which they have been failing. So it
	// adds little to a short outage, and costs little in a long one.
	pauseDivisor  = 8
	shortestPause = 10 * time.Millisecond
	longestPause  = time.Second
	// After a refusal, it is the whole time since the first refusal, so that a peer which does not want
	// the session is left alone (RFC 4486, section 4).
	shortestBackOff = time.Second
	longestBackOff  = 8 * time.Second

	// stableTime is how long a session must have lasted for the pauses to start from the shortest again.
	stableTime = time.Second
)

// passingCauses are the notifications after which the next connection may well succeed.
var passingCauses = []error{
	bgp.Collision, bgp.AdministrativeReset, bgp.ConfigurationChange,
	bgp.HoldTimerExpired, bgp.SendHoldTimerExpired, bgp.BFDDown,
}

// isRefusal reports whether a connection has ended with a notification, of either end, that is likely to
// end the next one too. Examples are a shutdown of the session, and a wrong AS number.
func isRefusal(cause error) bool {
	n, notified := errors.AsType[*bgp.Notification](cause)
	if !notified || (n.Received && n.IsOutOfTurn()) {
		return false // FRR sometimes finds a message out of turn just after its port has come up.
	}
	return !slices.ContainsFunc(passingCauses, func(passing error) bool { return errors.Is(cause, passing) })
}

// dialSchedule says when a connector dials next. With the zero value, it dials at once.
type dialSchedule struct {
	due time.Time
	// failingSince is when the first of the present series of failures happened.
	failingSince time.Time
	// refusedSince is when the first refusal of that series came, or zero.
	refusedSince time.Time
	// refused is set from a refusal until the session is established again. A peer that is shut down says
	// so only once, and then just closes each connection.
	refused bool
}

// postpone sets the time of the next attempt, after a failure at the given time.
func (d *dialSchedule) postpone(failedAt time.Time) {
	if d.failingSince.IsZero() {
		d.failingSince = failedAt
	}
	outage := failedAt.Sub(d.failingSince)
	pause := min(max(outage/pauseDivisor, shortestPause), longestPause)
	if d.refused {
		if d.refusedSince.IsZero() {
			d.refusedSince = failedAt
		}
		pause = min(max(failedAt.Sub(d.refusedSince), shortestBackOff), longestBackOff)
	}
	jitter := rand.N(pause / 4) // RFC 4271, section 10.
	d.due = failedAt.Add(pause - jitter)
}

// dialNow is for an event after which the peer may be reachable again. It gives up an attempt that has
// had no answer yet, and has the connector dial without a pause. The speaker's lock must be held.
func (c *connector) dialNow() {
	c.abortDial()
	c.schedule = dialSchedule{}
	c.wakeDialler.Send()
}

// abortDial gives up an attempt whose TCP handshake has not ended. The speaker's lock must be held.
func (c *connector) abortDial() {
	if c.cancelDial != nil {
		c.cancelDial()
	}
}

// keepDialling dials the peer whenever the session has no connection, until ctx ends.
func (c *connector) keepDialling(ctx context.Context) {
	for {
		dialCtx, cancel := context.WithTimeout(ctx, dialTimeout)
		var started bool
		var due <-chan time.Time
		c.withLock(func() {
			switch pause := time.Until(c.schedule.due); {
			case c.session.conn != nil || c.session.challenger != nil:
			case pause > 0:
				due = time.After(pause)
			default:
				started = true
				c.opening++
				c.cancelDial = cancel
			}
		})
		if started {
			c.dial(ctx, dialCtx)
			cancel()
			continue
		}
		cancel()

		select {
		case <-ctx.Done():
			return
		case <-due:
		case <-c.wakeDialler:
		}
	}
}

// dial makes one attempt to connect, which dialCtx limits. If that succeeds, dial returns when the
// connection has ended.
func (c *connector) dial(ctx, dialCtx context.Context) {
	started := time.Now()
	tcp, err := socket.Dial(dialCtx, "tcp", c.localEndpoint(0), c.remote, socketOptions(c.peer, c.settings.as))
	if err == nil {
		c.runConnection(ctx, ctx, tcp, true)
		return
	}
	c.withLock(func() {
		c.opening--
		if errors.Is(dialCtx.Err(), context.Canceled) {
			return
		}
		// FRR says "deconfigured" when it stops. A closed port shows that this is what has happened.
		if errors.Is(c.session.refusal, bgp.Deconfigured) && errors.Is(err, syscall.ECONNREFUSED) {
			c.schedule.refused = false
		}
		c.connErr = withoutLocalPort(err)
		c.schedule.postpone(started)
	})
}

// scheduleAfter is called when a TCP connection of a connector has ended. It records the cause for the
// status, and sets the time of the next attempt.
func (sess *session) scheduleAfter(ended *connector, cause error, now time.Time) {
	refused := isRefusal(cause)
	if refused {
		sess.refusal = cause
		ended.connErr = nil
	} else {
		ended.connErr = withoutLocalPort(cause)
	}

	for _, c := range sess.connectors {
		c.schedule.refused = c.schedule.refused || refused
		if c == ended || refused {
			c.schedule.postpone(now)
		}
		c.wakeDialler.Send()
	}
}
