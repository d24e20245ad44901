package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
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
	// driftDelay is the least time between a change of the host and the pass that repairs it.
	// It lets a burst of changes by another program end first.
	driftDelay = 20 * time.Millisecond

	// A failed pass is repeated after minRetryDelay. The delay then doubles, up to maxRetryDelay.
	minRetryDelay = 250 * time.Millisecond
	maxRetryDelay = 30 * time.Second

	// livenessTimeout is how long a pass may run before the agent counts as hung. It is longer
	// than any timeout within a pass.
	livenessTimeout = 5 * time.Minute
)

// sources is what the loop needs of databases.Sources.
type sources interface {
	Read(config.Config) databases.View
	Changed() (local, ovn <-chan struct{})
	Reconfigure(config.Config) error
	Databases() []status.Database
	Bindings(*databases.View) *status.Bindings
}

// loop decides when a pass runs, and publishes each pass's outcome. It implements api.Loop.
type loop struct {
	// requests carries work from other goroutines that must not run during a pass.
	requests chan func()
	// wakeUp asks for a pass. Database connections, BGP sessions and other background work
	// send it when their state has changed.
	wakeUp task.Signal
	// last is the outcome of the latest pass.
	last atomic.Pointer[reconcile.Outcome]
	// passStarted is when the running pass began. It is nil between passes.
	passStarted atomic.Pointer[time.Time]

	// Once run has been called, only its goroutine may use the fields below.
	cfg        config.Config
	host       privsep.Host
	speaker    speaker.Speaker
	sources    sources
	reconciler *reconcile.Reconciler
	unmatched  *unmatched.Watcher
	// periodic ticks for the periodic check, once in each reconcile_interval.
	periodic *time.Ticker
	// retry fires when a failed pass is to be repeated. It is nil if no retry is pending.
	retry <-chan time.Time
	// switchDatabase is what renewSwitchTLS last gave the dataplane.
	switchDatabase state.SwitchDatabase
	// withdrawAt is when the wait of the latest drain ends.
	withdrawAt time.Time
}

func newLoop(cfg config.Config) *loop {
	l := &loop{
		cfg:      cfg,
		requests: make(chan func()),
		wakeUp:   task.NewSignal(),
	}

	// The status may be asked for before the first pass has ended.
	l.last.Store(&reconcile.Outcome{
		Config: cfg,
		Wired:  &wiring.Wired{},
		View:   databases.View{Incomplete: errors.New("the first pass has not run yet")},
	})
	return l
}

// run alternates between a pass and the wait for the next one, until ctx ends or a pass is
// fatal. It calls published with each outcome that it publishes.
func (l *loop) run(ctx context.Context, published func(out *reconcile.Outcome, started time.Time)) error {
	l.periodic = time.NewTicker(l.cfg.ReconcileInterval)
	defer l.periodic.Stop()
	retryDelays := task.Backoff(minRetryDelay, maxRetryDelay)

	for ctx.Err() == nil {
		started := time.Now()
		l.passStarted.Store(&started)

		l.renewSwitchTLS()
		view := l.sources.Read(l.cfg)
		out := l.reconciler.Pass(ctx, l.cfg, view)
		if ctx.Err() != nil {
			return nil // The pass was interrupted, so its failures are not faults of the node.
		}
		if out.Fatal != nil {
			return out.Fatal
		}

		out.Faults = append(out.Faults, l.unmatched.Faults(l.cfg, view)...)
		l.last.Store(out)
		published(out, started)
		l.passStarted.Store(nil)

		// A pass that runs for another reason does not postpone a retry that is pending.
		if !out.Retry {
			l.retry = nil
			retryDelays.Reset()
		} else if l.retry == nil {
			l.retry = time.After(retryDelays.NextBackOff())
		}
		l.waitForNextPass(ctx, out.Expiry, time.Since(started))
	}
	return nil
}

// waitForNextPass returns when there is a reason for a pass, or when ctx ends. expiry is the
// last pass's Outcome.Expiry, and passDuration is how long that pass took.
func (l *loop) waitForNextPass(ctx context.Context, expiry time.Time, passDuration time.Duration) {
	localChanged, ovnChanged := l.sources.Changed()
	hostChanged := l.host.Changed()

	var expired <-chan time.Time
	if !expiry.IsZero() {
		expired = time.After(time.Until(expiry))
	}

	// Before it repairs drift, the loop stays idle for as long as the last pass took. However
	// often other programs change the host, repairs then take at most half a core.
	earliestRepair := time.Now().Add(passDuration)
	var repairDue <-chan time.Time

	for {
		select {
		case <-hostChanged:
			// This is the only event that does not end the wait at once.
			hostChanged = nil
			repairDue = time.After(max(driftDelay, time.Until(earliestRepair)))
			continue
		case <-repairDue:
		case <-ovnChanged:
		case <-localChanged:
		case <-l.wakeUp:
		case <-expired:
		case <-l.retry:
			l.retry = nil
		case <-l.periodic.C:
			l.host.Reread()
		case request := <-l.requests:
			request()
		case <-ctx.Done():
		}
		return
	}
}

// watchLag asks for a pass when a database starts or stops lagging, until ctx ends. The mere passing of time
// does that, and the log and systemd learn of a change of readiness only after a pass.
func (l *loop) watchLag(ctx context.Context) {
	const interval = 2 * time.Second
	lags := func(db status.Database) bool { return db.Lag(time.Now()) > status.MaxLag }
	lagged := false
	for task.Sleep(ctx, interval) {
		all := status.AllDatabases(l.sources.Databases(), l.sources.Bindings(&l.Last().View))
		if slices.ContainsFunc(all, lags) != lagged {
			lagged = !lagged
			l.wakeUp.Send()
		}
	}
}

// Last returns the outcome of the latest pass. It does not wait for a pass that is running.
func (l *loop) Last() *reconcile.Outcome { return l.last.Load() }

// betweenPasses runs work in the loop's goroutine, and returns its result. A pass always
// follows the work.
func (l *loop) betweenPasses(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	request := func() { done <- work() }
	select {
	case l.requests <- request:
		return <-done
	case <-ctx.Done():
		return ctx.Err()
	}
}

// awaitPass returns once the pass that follows the last call of betweenPasses has ended. As a
// side effect, it causes one more pass.
func (l *loop) awaitPass(ctx context.Context) error {
	return l.betweenPasses(ctx, func() error { return nil })
}

// alive is the liveness check. It fails only if a pass hangs, because a restart can cure that.
// A restart would not bring back an unreachable database or peer.
func (l *loop) alive() error {
	started := l.passStarted.Load()
	if started != nil && time.Since(*started) > livenessTimeout {
		return fmt.Errorf("a pass has been running since %s", started.Format(time.RFC3339))
	}
	return nil
}
