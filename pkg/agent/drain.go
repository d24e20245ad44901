package agent

import (
	"context"
	"time"

	"ovn-bgp-agent/pkg/drain"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/task"
)

// JudgeDrain implements server.Loop.
func (l *loop) JudgeDrain(ctx context.Context, step drain.Step, force bool) (status.DrainVerdict, error) {
	var verdict status.DrainVerdict
	err := l.betweenPasses(ctx, func() error {
		verdict = l.survey().Judge(step, force)
		return nil
	})
	return verdict, err
}

// survey reads the databases' view anew, since a change may be waiting for its pass.
func (l *loop) survey() drain.Node {
	// The connections come first. One that returns a moment later brings rows that
	// the view would lack.
	databases := l.sources.Databases()
	v := l.sources.Read(l.cfg)
	node := drain.Node{Routers: v.Intent.Routers, Unknown: status.Stale(databases, l.sources.Bindings(&v))}
	if v.Incomplete != nil {
		node.Unknown = append(node.Unknown, v.Incomplete.Error())
	}
	prefixes, err := l.reconciler.Homes(l.cfg, v)
	if err != nil {
		node.Unknown = append(node.Unknown, "the host cannot be read: "+err.Error())
	}
	node.Prefixes = prefixes
	return node
}

// Drain implements server.Loop. No pass comes between its verdict and the mark. The
// mark is written first, so a drain ends in the withdrawal even if its caller gives
// up, or the agent is restarted.
func (l *loop) Drain(ctx context.Context, opts status.DrainOptions) (status.DrainVerdict, error) {
	step := drain.LastStep(opts)
	var verdict status.DrainVerdict
	var until time.Time
	err := l.betweenPasses(ctx, func() error {
		verdict = l.survey().Judge(step, opts.Force)
		if verdict.Refused {
			return nil
		}
		until = l.scheduleWithdrawal(opts.Wait)
		return l.host.SetDrained(true)
	})
	if err != nil || verdict.Refused {
		return verdict, err
	}
	left := time.Until(until)
	if left > 0 && task.Sleep(ctx, left) {
		_ = l.awaitPass(ctx) // This one asks for a pass after the wait, and the next awaits that.
	}
	// Something may have come to the node during the wait. It is too late to refuse,
	// but the caller must learn of it.
	return l.JudgeDrain(ctx, step, true)
}

// scheduleWithdrawal returns when the routes will go. A second drain can shorten the
// wait, but not prolong it.
func (l *loop) scheduleWithdrawal(wait time.Duration) time.Time {
	last := l.Last()
	end := time.Now().Add(wait)
	announces := last.View.Loaded && len(last.Wired.State.Announcements) > 0
	switch {
	case announces && (!last.Draining || end.Before(l.withdrawAt)):
		l.withdrawAt = end
	case !last.Draining:
		l.withdrawAt = time.Time{}
	}
	l.reconciler.WithdrawAt(l.withdrawAt)
	return l.withdrawAt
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
