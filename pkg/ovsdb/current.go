package ovsdb

import (
	"context"
	"errors"
	"time"

	"ovn-bgp-agent/pkg/task"
)

// This file tells up to which moment a Store's rows are known to be right. A server sends all pending
// updates before any reply. So a reply confirms the rows as of the moment at which its request was sent.

const (
	// recoveryPollInterval is how often a Conn looks whether a silent server has confirmed the rows again.
	recoveryPollInterval = 250 * time.Millisecond
	// maxUnawareTime is how long a server may go on answering before it finds that it is cut off. That takes a
	// relay 30 s after its own probes have failed, and the member of a cluster up to two election timeouts.
	maxUnawareTime = 2 * time.Minute
)

// Current reports whether the Store follows a server that answers. If not, until is the last moment at which
// its rows were known to be right, or zero if this Conn has never loaded them. Options.OnStatus is called
// when the result changes. It is safe for any goroutine.
func (c *Conn) Current() (current bool, until time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current, c.currentUntil
}

func (c *Conn) setCurrent(current bool, until time.Time) {
	c.mu.Lock()
	changed := current != c.current
	c.current = current
	c.currentUntil = until
	c.mu.Unlock()
	if changed && c.opts.OnStatus != nil {
		c.opts.OnStatus()
	}
}

// trackCurrent keeps the result of Current up to date while a session follows its server. The caller must
// call end with the error that has ended the session.
func (c *Conn) trackCurrent(s *session) (end func(error)) {
	s.confirm()
	c.setCurrent(true, time.Time{})

	stop := task.Start(func(ctx context.Context) {
		maxSilence := 2 * s.probeInterval()
		wait := maxSilence
		for task.Sleep(ctx, wait) {
			confirmedAt := *s.confirmedAt.Load()
			left := maxSilence - time.Since(confirmedAt)
			c.setCurrent(left > 0, confirmedAt)
			wait = max(left, recoveryPollInterval)
		}
	})
	return func(err error) {
		stop()
		c.setCurrent(false, s.currentUntil(err))
	}
}

// confirm records that the Store has all that came before the reply to the last check of the server.
func (s *session) confirm() { s.confirmedAt.Store(s.checkedAt) }

// currentUntil returns the last moment at which the rows were right, once an error has ended the session.
func (s *session) currentUntil(err error) time.Time {
	confirmedAt := *s.confirmedAt.Load()
	probeOverdue := time.Since(confirmedAt) > s.probeInterval()+time.Second
	switch {
	case errors.Is(err, errCutOff):
		// The server's replies prove nothing. Only its last transaction shows that it still had its source.
		return time.Now().Add(-min(time.Since(s.advancedAfter), maxUnawareTime))
	case errors.Is(err, errClosed) && !s.sub.halfApplied && !probeOverdue:
		// A server that hangs up on an idle session has had nothing more to tell.
		return time.Now()
	}
	return confirmedAt
}
