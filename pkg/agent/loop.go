package agent

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/privsep"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/speaker"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/task"
	"ovn-bgp-agent/pkg/unmatched"
	"ovn-bgp-agent/pkg/wiring"
)

const (
	// driftSettle lets a burst of changes by someone else end before the repair.
	driftSettle = 20 * time.Millisecond
	// A failed pass is repeated after firstRetry, doubling up to lastRetry.
	firstRetry = 250 * time.Millisecond
	lastRetry  = 30 * time.Second
	// stuckAfter is longer than any timeout within a pass.
	stuckAfter = 5 * time.Minute
)

// sources is databases.Sources, as far as the loop needs it.
type sources interface {
	Read(config.Config) databases.View
	Changed() (local, ovn <-chan struct{})
	Reconfigure(config.Config) error
	Databases() []status.Database
	Bindings(*databases.View) *status.Bindings
}

// loop decides when a pass runs, and publishes its outcome.
type loop struct {
	// calls carries work that must not run beside a pass.
	calls chan func()
	// news asks for a pass after a connection or a session has changed.
	news task.Signal
	last atomic.Pointer[reconcile.Outcome]
	// busySince is set during a pass.
	busySince atomic.Pointer[time.Time]

	// The rest belongs to the goroutine of run.
	cfg        config.Config
	host       privsep.Host
	speaker    speaker.Speaker
	sources    sources
	reconciler *reconcile.Reconciler
	unmatched  *unmatched.Watcher
	// switchDatabase is what renewSwitchTLS last gave the dataplane.
	switchDatabase state.SwitchDatabase
	// withdrawAt is the end of the latest drain's wait.
	withdrawAt time.Time
}

func newLoop(cfg config.Config) *loop {
	l := &loop{cfg: cfg, calls: make(chan func()), news: task.NewSignal()}
	l.last.Store(&reconcile.Outcome{Config: cfg, Wired: &wiring.Wired{}, View: databases.View{Incomplete: errors.New("the first pass has not run yet")}})
	return l
}

// Last implements server.Loop.
func (l *loop) Last() *reconcile.Outcome { return l.last.Load() }

// betweenPasses has the loop's goroutine do some work, and waits for it.
func (l *loop) betweenPasses(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	select {
	case l.calls <- func() { done <- work() }:
		return <-done
	case <-ctx.Done():
		return ctx.Err()
	}
}

// alive fails only if a restart would help. A database or a peer that is away
// is no reason for one.
func (l *loop) alive() error {
	if since := l.busySince.Load(); since != nil && time.Since(*since) > stuckAfter {
		return fmt.Errorf("a pass has been running since %s", since.Format(time.RFC3339))
	}
	return nil
}

// run works until ctx ends or a pass is fatal, and calls published after each other pass.
func (l *loop) run(ctx context.Context, published func(out *reconcile.Outcome, started time.Time)) error {
	periodic := time.NewTicker(l.cfg.ReconcileInterval)
	defer periodic.Stop()
	localChanged, ovnChanged := l.sources.Changed()
	delays := task.Backoff(firstRetry, lastRetry)
	var again <-chan time.Time
	for ctx.Err() == nil {
		started := time.Now()
		l.busySince.Store(&started)
		l.renewSwitchTLS()
		out := l.reconciler.Pass(ctx, l.cfg, l.sources.Read(l.cfg))
		if ctx.Err() != nil {
			return nil // What failed in this pass was cut short, and is no fault.
		}
		if out.Fatal != nil {
			return out.Fatal
		}
		out.Faults = append(out.Faults, l.unmatched.Faults(l.cfg, out.View)...)
		l.last.Store(out)
		published(out, started)
		l.busySince.Store(nil)
		// However busy others keep the host, repairs take at most half a core.
		rested := time.Now().Add(time.Since(started))

		if !out.Retry {
			again = nil
			delays.Reset()
		} else if again == nil {
			again = time.After(delays.NextBackOff())
		}
		var expiry, drift <-chan time.Time
		if !out.Expiry.IsZero() {
			expiry = time.After(time.Until(out.Expiry))
		}
		for hostChanged, due := l.host.Changed(), false; !due; {
			due = true
			select {
			case <-ctx.Done():
			case <-hostChanged:
				hostChanged, drift, due = nil, time.After(max(driftSettle, time.Until(rested))), false
			case <-drift:
			case <-ovnChanged:
			case <-localChanged:
			case <-l.news:
			case <-expiry:
			case <-again:
				again = nil
			case <-periodic.C:
				l.host.Reread()
			case work := <-l.calls:
				interval := l.cfg.ReconcileInterval
				if work(); l.cfg.ReconcileInterval != interval {
					periodic.Reset(l.cfg.ReconcileInterval)
				}
			}
		}
	}
	return nil
}
