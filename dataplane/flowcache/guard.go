package flowcache

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
	cacheloader "ovn-bgp-agent/loader/flowcache"
	"ovn-bgp-agent/pkg/task"
)

// This file is the guard. The programs use their entries only while they have a lease, and any change of the host
// ends that lease in the kernel. The guard then catches up with the change, and renews the lease. So a late or
// frozen guard makes packets slower, but never wrong.

const (
	// tick is the time between two renewals and reviews while nothing changes. Waking is most of what the guard
	// costs, so it takes idleTick once no flow has been learned for idleAfter. All entries have expired by then,
	// their connections have been quiet for a lifetime, and the reviews have since gone round them twice.
	tick      = 100 * time.Millisecond
	idleTick  = 500 * time.Millisecond
	idleAfter = 2*cacheloader.Lifetime + 3*time.Second
	// leastPause lies between any two rounds, so that a flood of events is read in batches. It is well below the
	// lease that is left after a neighbour's event.
	leastPause = time.Millisecond
	// After catching up with the host, the guard leaves the next change waiting for leastRest, and for restFactor
	// times as long as that took, up to maxRest. That bounds its cost while the host keeps changing.
	leastRest  = 5 * time.Millisecond
	restFactor = 4
	maxRest    = time.Second
	// The pause after a failed round grows from firstFailurePause to maxFailurePause.
	firstFailurePause = 500 * time.Millisecond
	maxFailurePause   = 30 * time.Second
)

// errDatapathGone ends the guard, since the next datapath may be that of another module.
var errDatapathGone = errors.New("the kernel's datapath of Open vSwitch has gone")

// guard belongs to one goroutine, and never waits for a pass.
type guard struct {
	programs   *cacheloader.Programs
	events     *events
	host       *hostView
	ends       *ends
	neighbours *neighbours
	reviewer   *reviewer

	// seen counts the changes with which the guard has caught up.
	seen cacheloader.Changes
	// hostChanged is set from an event about the host until the entries have been invalidated.
	hostChanged bool
	// restUntil is the earliest time for catching up with another change of the host.
	restUntil time.Time
	// datapath is the ifindex of the datapath's device, once that has been seen.
	datapath int
	// learned is the programs' count of learned flows, which last rose at learnedAt.
	learned   uint64
	learnedAt time.Time
}

// newGuard subscribes to the host's changes. The caller must close the result.
func newGuard(programs *cacheloader.Programs, log *slog.Logger) (*guard, error) {
	events, err := subscribe(programs)
	if err != nil {
		return nil, err
	}
	reviewer, err := startReviewer(programs, log)
	if err != nil {
		events.close()
		return nil, err
	}
	return &guard{
		programs:    programs,
		events:      events,
		host:        newHostView(),
		ends:        newEnds(programs, events.ring),
		neighbours:  newNeighbours(),
		reviewer:    reviewer,
		hostChanged: true,
	}, nil
}

// close stops the cache, and leaves conntrack with what it has missed.
func (g *guard) close() {
	_ = g.programs.EndLease() // Detaching stops the programs too, only later.
	g.ends.close()
	g.reviewer.finish()
	g.events.close()
}

// run guards the programs until ctx ends or the datapath goes. It passes each new status to publish.
func (g *guard) run(ctx context.Context, want func() *Want, publish func(state.FlowCacheStatus)) error {
	defer context.AfterFunc(ctx, g.events.ring)()

	nextTick := time.Now()
	failurePauses := task.Backoff(firstFailurePause, maxFailurePause)
	for ctx.Err() == nil {
		g.host.follow(want())
		err := g.round(ctx, publish)
		switch {
		case errors.Is(err, errDatapathGone):
			return err
		case errors.Is(err, nlsock.ErrInterrupted):
			// The host has changed during a reading. Tenants can cause that, so it is no failure.
		case err != nil:
			g.fail(err, publish)
			task.Sleep(ctx, failurePauses.NextBackOff())
		default:
			failurePauses.Reset()
		}

		now := time.Now()
		if !now.Before(nextTick) {
			nextTick = now.Add(g.tickLength(now))
			g.reviewer.due.Send()
		}
		if !g.hostChanged && !g.host.isStale() {
			g.events.wait(nextTick)
		}
		time.Sleep(leastPause - time.Since(now))
	}
	return ctx.Err()
}

func (g *guard) tickLength(now time.Time) time.Duration {
	if learned := g.programs.Counters().Learned; learned != g.learned {
		g.learned = learned
		g.learnedAt = now
	}
	if now.Sub(g.learnedAt) > idleAfter {
		return idleTick
	}
	return tick
}

// fail stops the cache until a round succeeds. That round will read the whole host.
func (g *guard) fail(err error, publish func(state.FlowCacheStatus)) {
	_ = g.programs.EndLease() // The lease runs out by itself too.
	g.hostChanged = true
	g.host.forgetAll()
	g.neighbours.stale = true
	publish(state.FlowCacheStatus{Reason: err.Error()})
}

// round catches up with all that has happened, and renews the lease.
func (g *guard) round(ctx context.Context, publish func(state.FlowCacheStatus)) error {
	changes, err := g.takeEvents(ctx)
	if err != nil {
		return fmt.Errorf("follow the host's changes: %w", err)
	}

	g.host.expire(time.Now())
	if g.ends.collect() {
		g.host.stale |= partVerdicts
	}
	began := time.Now()
	if g.host.isStale() {
		err = g.catchUp(publish)
	}
	if g.hostChanged {
		g.restUntil = time.Now().Add(min(leastRest+restFactor*time.Since(began), maxRest))
	}
	if err != nil {
		return err
	}

	err = g.forgetNeighbours()
	if err != nil {
		return fmt.Errorf("follow the neighbours: %w", err)
	}
	return g.renew(changes)
}

// takeEvents marks what the host's changes have made stale, and returns their counts.
func (g *guard) takeEvents(ctx context.Context) (cacheloader.Changes, error) {
	changes, err := g.programs.Changes()
	if err == nil && (g.hostChanged || g.countsHostChange(changes)) {
		g.hostChanged = true
		task.Sleep(ctx, time.Until(g.restUntil))
		changes, err = g.programs.Changes()
		err = errors.Join(err, awaitPendingChange())
	}
	if err != nil {
		return changes, err
	}

	// A skipped probe may have been one that tells of a change without an event.
	if changes.Unnotified != g.seen.Unnotified || changes.SkippedProbes != g.seen.SkippedProbes {
		g.host.noteSilentChange()
		g.reviewer.timeoutsStale.Store(true)
	}
	g.seen = changes

	anyEvent, err := g.host.drain(g.events)
	if anyEvent && !g.hostChanged {
		// The filter counts an event before the socket gets it, so the last round may have renewed the lease
		// over this one.
		g.hostChanged = true
		err = errors.Join(err, g.programs.EndLease())
	}
	return changes, err
}

func (g *guard) countsHostChange(changes cacheloader.Changes) bool {
	changes.Neighbours = g.seen.Neighbours
	return changes != g.seen
}

// catchUp reads what is stale, and tells the programs what they may cache.
func (g *guard) catchUp(publish func(state.FlowCacheStatus)) error {
	err := g.host.refresh()
	if err != nil {
		return err
	}
	if g.datapath != 0 && g.datapath != g.host.datapath {
		return errDatapathGone
	}
	g.datapath = g.host.datapath

	g.ends.follow(g.host.devices)
	decided := g.host.judge(whyNotAttached)
	err = g.ends.apply(decided, g.host.devices)
	if err != nil {
		return fmt.Errorf("write to its maps: %w", err)
	}
	publish(state.FlowCacheStatus{Active: true, Paths: decided.paths, Devices: g.host.describe(decided)})
	return nil
}

// forgetNeighbours voids the entries that have a MAC which a neighbour no longer has.
func (g *guard) forgetNeighbours() error {
	lostEvents, err := g.neighbours.catchUp(g.events.neighbours)
	if lostEvents {
		g.hostChanged = true
	}
	if err != nil {
		return err
	}
	for _, mac := range g.neighbours.takeOutdated(g.host.isUplink, time.Now()) {
		if err := g.programs.ForgetMAC(mac); err != nil {
			return err
		}
	}
	return nil
}

func (g *guard) renew(changes cacheloader.Changes) error {
	var err error
	if g.hostChanged {
		err = g.programs.Invalidate()
	}
	if err == nil {
		// If more has changed by now, its event wakes the guard again.
		_, err = g.programs.Renew(changes)
	}
	if err != nil {
		return fmt.Errorf("renew its lease: %w", err)
	}
	g.hostChanged = false
	return nil
}
