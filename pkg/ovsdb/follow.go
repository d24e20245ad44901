package ovsdb

import (
	"maps"
	"runtime"
	"time"
)

// This file runs a session after its download. The store's needs are the clauses (condition.go) that
// select the rows it wants, and the conditions are the clauses that the server has been given. A new
// row can refer to further rows, so the needs change as rows arrive.

const (
	// A change of conditions costs the server a scan of the table, so changes are batched:
	// after adding to its conditions, a session pauses for pauseFactor times as long as
	// that took, up to maxPause, before it adds to them again. Updates do not wait.
	pauseFactor = 4
	maxPause    = time.Second

	// maxProbeInterval is below the 5 s after which a server probes an idle client.
	maxProbeInterval = 4 * time.Second
)

// probeInterval is the longest time for which a session asks its server nothing.
func (s *session) probeInterval() time.Duration {
	return min(maxProbeInterval, s.opts.SilenceTimeout/4)
}

// follow gives the store each update, and keeps the conditions equal to the store's
// needs, until the session fails. Every round ends in a request, which also serves as
// the probe of the server.
func (s *session) follow(store Store) error {
	nextProbe := time.Now().Add(s.probeInterval())
	nextPrune := time.Now().Add(s.opts.PruneInterval)
	var pauseEnd time.Time

	for {
		wait := time.Until(nextProbe)
		if !s.sub.conditions.CoverAll(store.Needs()) {
			wait = min(wait, time.Until(pauseEnd))
		}
		s.awaitInput(wait, store.NeedsChanged())

		now := time.Now()
		err := s.applyBatch(store, func() error {
			if now.After(nextPrune) {
				nextPrune = now.Add(s.opts.PruneInterval)
				if err := s.prune(store); err != nil {
					return err
				}
			}
			if now.After(nextProbe) {
				nextProbe = now.Add(s.probeInterval())
				return s.refreshLastTransaction()
			}
			return nil
		})
		if err != nil {
			return err
		}

		// The update may have woken the goroutine that reads the store. That one is in a
		// hurry, and starts sooner on this thread than on one that has yet to be woken.
		runtime.Gosched()

		if now.After(pauseEnd) {
			took, err := s.addClauses(store)
			if err != nil {
				return err
			}
			pause := min(pauseFactor*took, maxPause)
			pauseEnd = time.Now().Add(pause)
		}
	}
}

// prune drops the clauses that the store no longer needs, and adds any that it lacks.
func (s *session) prune(store Store) error {
	needs := store.Needs().Conditions().simplified()
	if maps.Equal(needs, s.sub.conditions) {
		return nil
	}
	return s.changeConditions(needs)
}

// addClauses adds clauses until they cover the store's needs, which may grow with each batch
// of new rows. It returns the time that it spent on the batches.
func (s *session) addClauses(store Store) (took time.Duration, err error) {
	for {
		needs := store.Needs()
		if s.sub.conditions.CoverAll(needs) {
			return took, nil
		}
		began := time.Now()
		err := s.applyBatch(store, func() error {
			return s.changeConditions(s.sub.conditionsCovering(needs))
		})
		if err != nil {
			return 0, err
		}
		took += time.Since(began)
	}
}

// applyBatch runs some requests, and gives the store all changes that arrive meanwhile
// as one batch of whole transactions.
//
// A transaction may arrive as one update for each monitor, and nothing marks the last of
// them. But a server sends no reply in between. So the batch ends with one more request,
// the check of the server, whose reply shows that the transaction is complete.
func (s *session) applyBatch(store Store, requests func() error) error {
	var batch []Change
	s.emit = func(change Change) { batch = append(batch, change) }
	if err := requests(); err != nil {
		return err
	}
	if err := s.checkServer(); err != nil {
		return err
	}
	if len(batch) > 0 {
		store.Apply(batch)
	}
	s.markApplied()
	return nil
}

// markApplied records that the store has been given all that was read, so that a later
// session can resume from here.
func (s *session) markApplied() {
	s.sub.appliedTransaction = s.lastTransaction
	s.sub.halfApplied = false
	s.rowCount.Store(int64(s.sub.rowCount()))
}

// awaitInput returns when the server sends something, after a timeout, or when wake
// receives. A goroutine waits for the input, and keeps the scanner until some arrives.
// The next call therefore sends its request before it takes the scanner back.
func (s *session) awaitInput(timeout time.Duration, wake <-chan struct{}) {
	readable := make(chan struct{})
	s.readable = readable
	go func() {
		s.in.peek()
		close(readable)
	}()
	select {
	case <-readable:
	case <-wake:
	case <-time.After(timeout):
	}
}

// silence returns how long ago the server last sent anything. It is safe for any
// goroutine, once the session has started.
func (s *session) silence() time.Duration { return time.Since(*s.lastHeard.Load()) }

// silentSince returns when the server last sent anything if the reply to a probe is
// overdue, and zero otherwise. It is safe for any goroutine.
func (s *session) silentSince() time.Time {
	lastHeard := s.lastHeard.Load()
	if lastHeard == nil || time.Since(*lastHeard) <= 2*s.probeInterval() {
		return time.Time{}
	}
	return *lastHeard
}
