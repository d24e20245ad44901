package flowcache

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	"ovn-bgp-agent/dataplane/flowcache/conntrack"
	cacheloader "ovn-bgp-agent/loader/flowcache"
	"ovn-bgp-agent/pkg/task"
)

// reviewer tells conntrack what it has missed of the cached connections. It has a goroutine of its own, so that
// neither it nor the guard waits for the other.
type reviewer struct {
	programs *cacheloader.Programs
	table    *conntrack.Table
	log      *slog.Logger
	stop     func()

	// due is sent once in each of the guard's ticks.
	due task.Signal
	// timeoutsStale is set when a sysctl may have changed.
	timeoutsStale atomic.Bool
	timeouts      cacheloader.Timeouts
	// failing is set after a failure has been logged, until a review succeeds.
	failing bool
}

// startReviewer starts the goroutine. The caller must call finish.
func startReviewer(programs *cacheloader.Programs, log *slog.Logger) (*reviewer, error) {
	timeouts, err := conntrack.ReadTimeouts()
	if err != nil {
		return nil, fmt.Errorf("read conntrack's timeouts: %w", err)
	}
	table, err := conntrack.Open()
	if err != nil {
		return nil, fmt.Errorf("open conntrack's table: %w", err)
	}
	r := &reviewer{programs: programs, table: table, log: log, due: task.NewSignal(), timeouts: timeouts}
	r.stop = task.Start(r.run)
	return r, nil
}

// finish reviews all connections for the last time. The programs must be detached by then.
func (r *reviewer) finish() {
	r.stop()
	const final = true
	r.report(r.review(final))
	r.table.Close()
}

func (r *reviewer) run(ctx context.Context) {
	const final = false
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.due:
			r.report(r.review(final))
		}
	}
}

func (r *reviewer) review(final bool) error {
	if r.timeoutsStale.Swap(false) {
		timeouts, err := conntrack.ReadTimeouts()
		if err != nil {
			r.timeoutsStale.Store(true)
			return err
		}
		r.timeouts = timeouts
	}
	corrections, err := r.programs.Review(r.timeouts, final)
	if err != nil || len(corrections) == 0 {
		return err
	}
	return r.table.Correct(corrections)
}

func (r *reviewer) report(err error) {
	if err != nil && !r.failing {
		r.log.Warn("cannot bring conntrack up to date with the cached connections", "error", err)
	}
	r.failing = err != nil
}
