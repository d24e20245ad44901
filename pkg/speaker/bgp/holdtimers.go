package bgp

import (
	"errors"
	"os"
	"time"
)

// This file waits for the peer's bytes, and meanwhile runs two timers. The hold timer ends a session
// with a peer that sends nothing. The send hold timer (RFC 9687) ends one with a peer that reads nothing.
// A session without a hold time has neither.

// peek waits until the next n bytes are in the buffer, and returns them. The hold timer ends at holdExpiry.
func (c *Conn) peek(n int, holdExpiry time.Time) (rawMessage, error) {
	for c.reader.Buffered() < n {
		deadline, err := c.checkTimers(holdExpiry)
		if err != nil {
			return nil, err
		}
		if err := c.conn.SetReadDeadline(deadline); err != nil {
			return nil, err
		}
		_, err = c.reader.Peek(n)
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return nil, connectionError(err)
		}
	}
	return c.reader.Peek(n)
}

// checkTimers fails if a timer has ended. Otherwise it returns when to check again, or the zero Time.
func (c *Conn) checkTimers(holdExpiry time.Time) (next time.Time, err error) {
	if c.holdTime == 0 {
		return time.Time{}, nil
	}
	now := time.Now()
	if err := c.checkSendHoldTimer(now); err != nil {
		return time.Time{}, err
	}

	next = now.Add(c.checkInterval())
	switch {
	case holdExpiry.After(next):
		return next, nil
	case holdExpiry.After(now):
		return holdExpiry, nil
	case c.isReadable():
		// The peer has not been silent. This process was paused, or got no CPU.
		return next, nil
	}
	return time.Time{}, HoldTimerExpired
}

// checkInterval is the longest time between two checks of the timers.
func (c *Conn) checkInterval() time.Duration { return min(time.Second, c.holdTime/4) }

// sendProgress is the state of the send hold timer.
type sendProgress struct {
	// acknowledged is how many bytes the peer had taken at the last check.
	acknowledged uint64
	// stalledSince is since when bytes wait of which the peer has taken none. It is zero if none wait.
	stalledSince time.Time
}

// checkSendHoldTimer fails if bytes have waited in the socket for twice the hold time, and the peer's TCP
// has acknowledged none of them. Whether a write blocks says too little: the socket has room for hours
// of keepalives.
func (c *Conn) checkSendHoldTimer(now time.Time) error {
	sendHoldTime := 2 * c.holdTime
	if c.Unacknowledged() == 0 {
		c.progress = sendProgress{}
		return nil
	}
	acknowledged, err := c.acknowledged()
	if err != nil {
		return err
	}
	if c.progress.stalledSince.IsZero() || acknowledged != c.progress.acknowledged {
		c.progress = sendProgress{acknowledged: acknowledged, stalledSince: now}
	}
	if now.Sub(c.progress.stalledSince) >= sendHoldTime {
		return SendHoldTimerExpired.with(nil, "the peer has read nothing for %s", sendHoldTime)
	}
	return nil
}
