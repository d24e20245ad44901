package agent

import (
	"context"
	"time"
)

const (
	// driftSettle lets a burst of changes by someone else end before the repair.
	driftSettle = 20 * time.Millisecond
	// A failed pass is repeated after firstRetry, doubling up to lastRetry.
	firstRetry = 250 * time.Millisecond
	lastRetry  = 30 * time.Second
)

// inLoop runs work between two passes, and waits for it.
func (a *Agent) inLoop(ctx context.Context, work func()) error {
	done := make(chan struct{})
	select {
	case a.calls <- func() { defer close(done); work() }:
		<-done
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (a *Agent) loop(ctx context.Context) {
	periodic := time.NewTicker(a.cfg.ReconcileInterval)
	defer periodic.Stop()
	for retry := firstRetry; ; {
		started := time.Now()
		out := a.run(ctx, a.pass)
		if out == nil {
			return
		}
		// However busy others keep the host, repairs take at most half a core.
		rested := time.Now().Add(time.Since(started))

		var again, expiry, drift <-chan time.Time
		if out.failed {
			again = time.After(retry)
		} else {
			retry = firstRetry
		}
		if next := a.memory.departed.next; !next.IsZero() {
			expiry = time.After(time.Until(next))
		}
		for hostChanged, due := a.host.Changed(), false; !due; {
			due = true
			select {
			case <-ctx.Done():
				return
			case <-hostChanged:
				hostChanged, drift, due = nil, time.After(max(driftSettle, time.Until(rested))), false
			case <-drift:
				hostChanged, due = a.host.Changed(), a.run(ctx, a.amend) == nil
			case <-a.driver.Changed():
				due = a.run(ctx, a.amend) == nil
			case <-a.vswitch.Changed():
			case <-a.poked:
			case <-expiry:
			case <-again:
				retry = min(2*retry, lastRetry)
			case <-periodic.C:
				a.host.Reread()
			case work := <-a.calls:
				interval := a.cfg.ReconcileInterval
				if work(); a.cfg.ReconcileInterval != interval {
					periodic.Reset(a.cfg.ReconcileInterval)
				}
			}
		}
	}
}

// run publishes the outcome of a pass. There is none if the pass has given way
// to a whole one, or ctx has ended.
func (a *Agent) run(ctx context.Context, pass func(context.Context) *outcome) *outcome {
	if ctx.Err() != nil {
		return nil
	}
	started := time.Now()
	a.busySince.Store(&started)
	defer a.busySince.Store(nil)
	out := pass(ctx)
	if out == nil || ctx.Err() != nil {
		return nil
	}
	a.last.Store(out)
	notReady := a.readiness(out)
	a.journal.record(out, notReady)
	a.notifyStatus(out, notReady)
	a.monitor.ObservePass(time.Since(started))
	return out
}
