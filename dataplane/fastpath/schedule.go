package fastpath

import "time"

// This file decides when the guard does its work, of which there are three kinds. Bulk work
// is for the stale parts among [bulkParts]. Urgent work is for all other stale parts.
// Polling is for the parts that can change without an event.

const (
	// The time between two polls starts at minPollInterval, and grows if polling is costly.
	minPollInterval = time.Second
	maxPollInterval = 5 * time.Second
	// maxRenewInterval is the longest time between two renewals of the lease.
	maxRenewInterval = time.Second
	// fullCheckInterval is how often everything is read, in case an event was wrongly ignored.
	fullCheckInterval = time.Minute
	// retryDelay is the least time before a part that could not be read is tried again.
	retryDelay = 100 * time.Millisecond
	// bulkDelay is how long new bulk work waits. Its cause is usually the writes of a pass,
	// which the guard should not hold up, and whose Sync will most likely do the same work.
	bulkDelay = 5 * time.Millisecond
)

// After each kind of work, the guard pauses that kind for this many times as long as the work
// took. That bounds the guard's share of a core, and turns a burst of events into one refresh.
const (
	urgentPauseFactor = 1
	bulkPauseFactor   = 9
	pollPauseFactor   = 200
)

// schedule holds the earliest time for each kind of work. The zero time means at once.
type schedule struct {
	urgent    time.Time
	bulk      time.Time
	poll      time.Time
	fullCheck time.Time
	renew     time.Time

	pollInterval time.Duration
	// bulkIsWaiting is set while stale bulk parts have had their time set.
	bulkIsWaiting bool
}

func newSchedule(now time.Time) *schedule {
	return &schedule{fullCheck: now.Add(fullCheckInterval), pollInterval: minPollInterval}
}

// work is what one refresh is to do, and for which reasons.
type work struct {
	parts part
	// isUrgent and isPoll say that the refresh includes that kind of work.
	isUrgent bool
	isPoll   bool
	// isOnlyPoll says that the time which the refresh takes is the cost of polling.
	isOnlyPoll bool
}

func isDue(at, now time.Time) bool { return !now.Before(at) }

// dueWork picks, of the stale and the polled parts, those whose time has come.
func (s *schedule) dueWork(now time.Time, stale, polled part) work {
	bulkIsNew := stale&bulkParts != 0 && !s.bulkIsWaiting
	if bulkIsNew && isDue(s.bulk, now) {
		s.bulk = now.Add(bulkDelay)
	}

	var due work
	if isDue(s.urgent, now) {
		due.parts = stale &^ bulkParts
		due.isUrgent = due.parts != noParts
	}
	if isDue(s.bulk, now) {
		due.parts |= stale & bulkParts
	}
	if isDue(s.poll, now) {
		due.isPoll = true
		due.isOnlyPoll = due.parts == noParts
		due.parts |= polled
	}
	if due.parts&partMainTable != 0 {
		due.parts |= partLinks // A new route may use a device whose events were ignored.
	}
	return due
}

// noteDone sets the pauses that follow a refresh. A part that is still stale could not be read.
func (s *schedule) noteDone(done work, start, end time.Time, stillStale part) {
	took := end.Sub(start)
	var minPause time.Duration
	if stillStale&done.parts != 0 {
		minPause = retryDelay
	}

	if done.isOnlyPoll {
		s.pollInterval = min(max(minPollInterval, pollPauseFactor*took), maxPollInterval)
	}
	if done.isPoll {
		s.poll = end.Add(s.pollInterval)
	}
	if done.isUrgent {
		s.urgent = end.Add(max(minPause, urgentPauseFactor*took))
	}
	if done.parts&bulkParts != 0 {
		s.bulk = end.Add(max(minPause, bulkPauseFactor*took))
	}
}

// wakeTime returns when the next work is due, unless an event comes first.
func (s *schedule) wakeTime(stale part) time.Time {
	soonest := earlier(s.poll, s.renew)
	if stale&^bulkParts != 0 {
		soonest = earlier(soonest, s.urgent)
	}
	s.bulkIsWaiting = stale&bulkParts != 0
	if s.bulkIsWaiting {
		soonest = earlier(soonest, s.bulk)
	}
	return soonest
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
