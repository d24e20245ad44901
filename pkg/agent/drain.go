package agent

import (
	"context"
	"time"

	"ovn-bgp-agent/pkg/drain"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/task"
)

// This file is the loop's part of the commands "drain" and "undrain". A drain sets a mark on the
// host. The passes that see the mark first lower the routes' preference, and then withdraw them.

// AssessDrain says whether a step of a drain would be safe now. It changes nothing.
func (l *loop) AssessDrain(ctx context.Context, step drain.Step, force bool) (status.DrainVerdict, error) {
	var verdict status.DrainVerdict
	err := l.betweenPasses(ctx, func() error {
		verdict = l.inventory().Assess(step, force)
		return nil
	})
	return verdict, err
}

// inventory returns the prefixes and routers that are on the node. It reads a new View instead
// of using the last outcome, because a change may still be waiting for its pass.
func (l *loop) inventory() drain.Node {
	// The connections are read before the View. In the other order, a database that reconnects
	// in between would look healthy, although the View lacks its new rows.
	connections := l.sources.Databases()
	view := l.sources.Read(l.cfg)

	unknown := status.StaleDatabases(connections, l.sources.Bindings(&view))
	if view.Incomplete != nil {
		unknown = append(unknown, view.Incomplete.Error())
	}
	prefixes, err := l.reconciler.ExposedPrefixes(l.cfg, view)
	if err != nil {
		unknown = append(unknown, "the host cannot be read: "+err.Error())
	}
	return drain.Node{Prefixes: prefixes, Routers: view.Intent.Routers, Unknown: unknown}
}

// Drain takes the node out of service, unless that is unsafe and not forced. It returns after
// the pass that has withdrawn the routes.
//
// No pass runs between the check and the writing of the mark. The mark is written before the
// wait, so the routes are withdrawn even if the caller gives up or the agent is restarted.
func (l *loop) Drain(ctx context.Context, opts status.DrainOptions) (status.DrainVerdict, error) {
	step := drain.LastStep(opts)

	var verdict status.DrainVerdict
	var withdrawAt time.Time
	err := l.betweenPasses(ctx, func() error {
		verdict = l.inventory().Assess(step, opts.Force)
		if verdict.Refused {
			return nil
		}
		withdrawAt = l.scheduleWithdrawal(opts.Wait)
		return l.host.SetDrained(true)
	})
	if err != nil || verdict.Refused {
		return verdict, err
	}

	remaining := time.Until(withdrawAt)
	if remaining > 0 {
		waited := task.Sleep(ctx, remaining)
		if waited {
			// This call causes a pass after the wait, and AssessDrain waits for that pass.
			_ = l.awaitPass(ctx) // It fails only if ctx has ended.
		}
	}

	// A VM or a router may have come to the node during the wait. It is too late to refuse,
	// so this check is forced, but the caller must learn of it.
	return l.AssessDrain(ctx, step, true)
}

// scheduleWithdrawal decides when a drain withdraws the routes, and returns that time. A zero
// time means at once.
func (l *loop) scheduleWithdrawal(wait time.Duration) time.Time {
	last := l.Last()
	endOfWait := time.Now().Add(wait)
	announces := last.View.Loaded && len(last.Wired.State.Announcements) > 0

	switch {
	case last.Draining:
		// A second drain can shorten the wait of the first, but cannot prolong it.
		if announces && endOfWait.Before(l.withdrawAt) {
			l.withdrawAt = endOfWait
		}
	case announces:
		l.withdrawAt = endOfWait
	default:
		// There is no route whose preference could be lowered, so waiting gains nothing.
		l.withdrawAt = time.Time{}
	}

	l.reconciler.WithdrawAt(l.withdrawAt)
	return l.withdrawAt
}

// Undrain puts the node back into service. It returns after the pass that has announced the routes.
func (l *loop) Undrain(ctx context.Context) error {
	err := l.betweenPasses(ctx, func() error { return l.host.SetDrained(false) })
	if err != nil {
		return err
	}
	return l.awaitPass(ctx)
}
