package fastpath

import (
	"context"
	"time"

	"ovn-bgp-agent/pkg/task"
)

// This file is the loop of the guard: the goroutine that keeps the snapshot of the host (snapshot.go)
// up to date. The programs forward only until a deadline, the lease, which the guard keeps moving on. A
// refresh reads the stale parts of the snapshot again, and writes a new plan to the maps.

// restartDelay is how long the guard waits before it subscribes to events again after a failure.
const restartDelay = time.Second

// Run is the guard. It follows the host, stands the programs down and brings them back,
// keeps them attached, and renews the lease. When ctx ends, it leaves them forwarding for
// the rest of the lease.
func (f *FastPath) Run(ctx context.Context) {
	work := task.NewSignal()
	for ctx.Err() == nil {
		err := f.guard(ctx, work)
		f.setGuarded(false, err)
		if err != nil {
			task.Sleep(ctx, restartDelay)
		}
	}
}

// guard returns nil when ctx ends, or else the error that keeps it from getting events.
// The signal work wakes it when an event has made a part stale.
func (f *FastPath) guard(ctx context.Context, work task.Signal) error {
	w, err := f.watch(work)
	if err != nil {
		return err
	}
	defer w.stop()
	f.setGuarded(true, nil)

	next := newSchedule(time.Now())
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-w.failed:
			return err
		case <-work:
		case <-timer.C:
		}
		wakeAt := f.doDueWork(next)
		timer.Reset(time.Until(wakeAt))
	}
}

// setGuarded records that the stream of events has begun or ended. Either way there is a gap
// in the events, so the whole snapshot is stale.
func (f *FastPath) setGuarded(guarded bool, watchErr error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.guarded = guarded
	f.watchErr = watchErr
	f.stale = allParts
	if watchErr != nil && f.synced {
		f.refresh(noParts, false) // This stands the programs down.
	}
}

// doDueWork refreshes the parts that are due, and returns when more will be.
func (f *FastPath) doDueWork(next *schedule) time.Time {
	f.guarding.Lock()
	defer f.guarding.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	start := time.Now()
	renewInterval := min(maxRenewInterval, f.opts.Lease/4)
	if !f.synced {
		return start.Add(renewInterval)
	}

	if isDue(next.fullCheck, start) {
		f.stale = allParts
		next.fullCheck = start.Add(fullCheckInterval)
	}
	due := next.dueWork(start, f.stale, f.partsToPoll())
	if due.parts&partMainTable != 0 {
		f.readMainTableAhead()
	}
	if due.parts != noParts || isDue(next.renew, start) {
		f.refresh(due.parts, true)
		end := time.Now()
		next.renew = end.Add(renewInterval)
		next.noteDone(due, start, end, f.stale)
	}
	return next.wakeTime(f.stale)
}

// readMainTableAhead dumps the main table without the lock, so that a Sync does not wait for a large one.
func (f *FastPath) readMainTableAhead() {
	checksSource := f.snapshot.checksSource
	f.mu.Unlock()
	reading := readMainTable(checksSource)
	f.mu.Lock()
	if checksSource == f.snapshot.checksSource {
		f.snapshot.readAhead = &reading
	}
}

// partsToPoll returns [polledParts], and also the filters if something about them must be
// retried, or if there is a VLAN device, on which a tcx program appears without an event.
func (f *FastPath) partsToPoll() part {
	mustRetry := len(f.toDetach) > 0 || len(f.filterBlockers) > 0
	for _, err := range f.attached {
		mustRetry = mustRetry || err != nil
	}
	if mustRetry || len(f.plan.vlans) > 0 {
		return polledParts | partFilters
	}
	return polledParts
}
