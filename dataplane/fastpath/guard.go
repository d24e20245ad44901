package fastpath

import (
	"context"
	"time"

	"ovn-bgp-agent/pkg/task"
)

const (
	// pollEvery is how often the parts without events are read, unless that is costly.
	pollEvery        = time.Second
	pollAtLeastEvery = 5 * time.Second
	// auditEvery is how often everything is read, in case an event was misjudged.
	auditEvery = time.Minute
	retryAfter = 100 * time.Millisecond
	// gather keeps bulk work out of the way of the pass whose writes cause it,
	// and which most likely ends by doing it.
	gather = 5 * time.Millisecond
)

// After work that took some time, the guard rests this many times as long
// before it does that kind of work again. That bounds its share of a core, and
// makes a burst of events one refresh.
const (
	urgentRest = 1
	bulkRest   = 9
	pollRest   = 200
)

// schedule says when each kind of work may next be done.
type schedule struct {
	urgent, bulk, poll, audit, renew time.Time
	pollEvery                        time.Duration
	// gathering is set while bulk work is known to be waiting.
	gathering bool
}

// Run is the guard. It follows the host, stands the programs down and brings
// them back, keeps them attached, and renews the lease. When ctx ends it
// leaves them forwarding for the rest of the lease.
func (f *FastPath) Run(ctx context.Context) {
	work := task.NewSignal()
	for ctx.Err() == nil {
		w, err := f.watch(work)
		if err == nil {
			f.setGuarded(true, nil)
			err = f.guard(ctx, w, work)
			w.stop()
		}
		f.setGuarded(false, err)
		if err != nil {
			task.Sleep(ctx, pollEvery)
		}
	}
}

func (f *FastPath) setGuarded(guarded bool, watchErr error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.guarded, f.watchErr, f.stale = guarded, watchErr, allParts
	if watchErr != nil && f.synced {
		f.refresh(0, false)
	}
}

// guard returns nil when ctx ends, or the error that made it miss events.
func (f *FastPath) guard(ctx context.Context, w *watcher, work task.Signal) error {
	next := schedule{audit: time.Now().Add(auditEvery), pollEvery: pollEvery}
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
		timer.Reset(time.Until(f.step(&next)))
	}
}

// step does the work that is due, and returns when more will be.
func (f *FastPath) step(next *schedule) time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	start := time.Now()
	renewEvery := min(pollEvery, f.opts.Lease/4)
	if !f.synced {
		return start.Add(renewEvery)
	}
	due := func(t time.Time) bool { return !start.Before(t) }

	if due(next.audit) {
		f.stale, next.audit = allParts, start.Add(auditEvery)
	}
	if f.stale&bulkParts != 0 && !next.gathering && due(next.bulk) {
		next.bulk = start.Add(gather)
	}
	var parts part
	if due(next.urgent) {
		parts |= f.stale &^ bulkParts
	}
	urgent := parts != 0
	if due(next.bulk) {
		parts |= f.stale & bulkParts
	}
	onlyPolling := parts == 0 && due(next.poll)
	if due(next.poll) {
		parts |= f.polled()
	}
	if parts&partMain != 0 {
		parts |= partLinks // A route may use a device whose events we ignored.
	}

	if parts != 0 || due(next.renew) {
		f.refresh(parts, true)
		end := time.Now()
		took, least := end.Sub(start), time.Duration(0)
		if f.stale&parts != 0 {
			least = retryAfter
		}
		next.renew = end.Add(renewEvery)
		if onlyPolling {
			next.pollEvery = min(max(pollEvery, pollRest*took), pollAtLeastEvery)
		}
		if due(next.poll) {
			next.poll = end.Add(next.pollEvery)
		}
		if urgent {
			next.urgent = end.Add(max(least, urgentRest*took))
		}
		if parts&bulkParts != 0 {
			next.bulk = end.Add(max(least, bulkRest*took))
		}
	}

	soonest := earlier(next.poll, next.renew)
	if f.stale&^bulkParts != 0 {
		soonest = earlier(soonest, next.urgent)
	}
	if next.gathering = f.stale&bulkParts != 0; next.gathering {
		soonest = earlier(soonest, next.bulk)
	}
	return soonest
}

// polled adds the filters to [polledParts] when there is something to retry,
// or a VLAN device, on which a tcx program appears without an event.
func (f *FastPath) polled() part {
	retry := len(f.leftovers) > 0 || len(f.skipped) > 0
	for _, err := range f.attached {
		retry = retry || err != nil
	}
	if retry || len(f.plan.vlans) > 0 {
		return polledParts | partFilters
	}
	return polledParts
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
