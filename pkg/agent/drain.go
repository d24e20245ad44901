package agent

import (
	"context"
	"time"

	"ovn-bgp-agent/internal/task"
)

// Drain implements server.Loop. The mark is written first, so a drain ends in the
// withdrawal even if its caller gives up, or the agent is restarted.
func (l *loop) Drain(ctx context.Context, wait time.Duration) error {
	var until time.Time
	err := l.betweenPasses(ctx, func() error {
		// A second drain can shorten the wait, but not prolong it.
		switch last, end := l.Last(), time.Now().Add(wait); {
		case last.View.Loaded && len(last.Wired.State.Announcements) > 0 && (!last.Draining || end.Before(l.withdrawAt)):
			l.withdrawAt = end
		case !last.Draining:
			l.withdrawAt = time.Time{}
		}
		until = l.withdrawAt
		l.reconciler.WithdrawAt(until)
		return l.host.SetDrained(true)
	})
	if err != nil {
		return err
	}
	if left := time.Until(until); left > 0 && task.Sleep(ctx, left) {
		_ = l.awaitPass(ctx) // This one asks for a pass after the wait, and the next awaits that.
	}
	return l.awaitPass(ctx)
}

// Undrain implements server.Loop.
func (l *loop) Undrain(ctx context.Context) error {
	if err := l.betweenPasses(ctx, func() error { return l.host.SetDrained(false) }); err != nil {
		return err
	}
	return l.awaitPass(ctx)
}

// awaitPass returns after the pass that follows the last call of betweenPasses.
func (l *loop) awaitPass(ctx context.Context) error {
	return l.betweenPasses(ctx, func() error { return nil })
}
