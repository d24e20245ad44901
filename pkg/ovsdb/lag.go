package ovsdb

import (
	"sync"
	"time"
)

// This file measures how far a Store is behind its server.

const (
	// minLag is the least lag that is reported. Every request takes a moment, which is no news.
	minLag = 100 * time.Millisecond
	// lateBatch is the time from which a batch shows that the server's messages come late in general.
	lateBatch = time.Second
)

// A lagMeter knows what a session is waiting for. It is safe for concurrent use.
type lagMeter struct {
	mu sync.Mutex
	// neededSince is when the Store began to need a clause that is still unanswered, or zero.
	neededSince time.Time
	// batchSince is when the present batch began, or zero. Its changes reach the Store only at its end.
	batchSince time.Time
	// lateBy is how long the last batch took if that was late, and zero otherwise. The next update will be
	// as late, though nothing shows that it is on its way.
	lateBy time.Duration
}

// setNeeding records whether the Store needs a clause that is unanswered.
func (m *lagMeter) setNeeding(needing bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !needing {
		m.neededSince = time.Time{}
	} else if m.neededSince.IsZero() {
		m.neededSince = time.Now()
	}
}

func (m *lagMeter) beginBatch() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.batchSince = time.Now()
}

func (m *lagMeter) endBatch() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lateBy = time.Since(m.batchSince)
	if m.lateBy < lateBatch {
		m.lateBy = 0
	}
	m.batchSince = time.Time{}
}

// reset forgets all waits, at the end of a session.
func (m *lagMeter) reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.neededSince = time.Time{}
	m.lateBy = 0
}

// isLate reports whether the last batch was late.
func (m *lagMeter) isLate() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lateBy > 0
}

// behindSince returns the value of Status.BehindSince.
func (m *lagMeter) behindSince() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	oldest := time.Now().Add(-m.lateBy)
	for _, since := range []time.Time{m.neededSince, m.batchSince} {
		if !since.IsZero() && since.Before(oldest) {
			oldest = since
		}
	}
	if time.Since(oldest) < minLag {
		return time.Time{}
	}
	return oldest
}
