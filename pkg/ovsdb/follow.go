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

// followLoop holds the state of session.follow.
type followLoop struct {
	*session
	store Store
	// nextProbe, nextPrune and pauseEnd are the times from which the server is to be probed, the conditions
	// are to be pruned, and clauses may be added.
	nextProbe, nextPrune, pauseEnd time.Time
}

// follow gives the store each update, and keeps the conditions equal to the store's
// needs, until the session fails. Every round ends in a request, which also serves as
// the probe of the server.
func (s *session) follow(store Store) error {
	f := &followLoop{
		session:   s,
		store:     store,
		nextProbe: time.Now().Add(s.probeInterval()),
		nextPrune: time.Now().Add(s.opts.PruneInterval),
	}
	defer s.sub.lag.reset()
	for {
		s.awaitInput(f.idleTime(), store.NeedsChanged())

		paused := time.Now().Before(f.pauseEnd)
		if err := f.catchUp(); err != nil {
			return err
		}

		// The update may have woken the goroutine that reads the store. That one is in a
		// hurry, and starts sooner on this thread than on one that has yet to be woken.
		runtime.Gosched()

		if !paused {
			if err := f.addClauses(); err != nil {
				return err
			}
		}
	}
}

// idleTime returns how long the session may wait for an update before it has something to ask.
func (f *followLoop) idleTime() time.Duration {
	needing := !f.sub.conditions.CoverAll(f.store.Needs())
	f.sub.lag.setNeeding(needing)
	switch {
	case f.sub.lag.isLate():
		return 0 // Only another request shows whether the server has recovered.
	case needing:
		return min(time.Until(f.nextProbe), time.Until(f.pauseEnd))
	}
	return time.Until(f.nextProbe)
}

// catchUp applies the updates that have arrived, and prunes and probes if it is time to.
func (f *followLoop) catchUp() error {
	now := time.Now()
	return f.measureBatch(func() error {
		if now.After(f.nextPrune) {
			f.nextPrune = now.Add(f.opts.PruneInterval)
			if err := f.prune(); err != nil {
				return err
			}
		}
		if now.After(f.nextProbe) {
			f.nextProbe = now.Add(f.probeInterval())
			return f.refreshLastTransaction()
		}
		return nil
	})
}

// prune drops the clauses that the store no longer needs, and adds any that it lacks.
func (f *followLoop) prune() error {
	needs := f.store.Needs().Conditions().simplified()
	if maps.Equal(needs, f.sub.conditions) {
		return nil
	}
	return f.changeConditions(needs)
}

// addClauses adds clauses until they cover the store's needs, which may grow with each batch of new
// rows, and then starts a pause. While the cloud keeps changing, that may never be. So each batch
// goes to the store at once, and the pruning and probing go on in between.
func (f *followLoop) addClauses() error {
	var took time.Duration
	for {
		needs := f.store.Needs()
		if f.sub.conditions.CoverAll(needs) {
			f.pauseEnd = time.Now().Add(min(pauseFactor*took, maxPause))
			return nil
		}

		began := time.Now()
		err := f.measureBatch(func() error { return f.changeConditions(f.sub.conditionsCovering(needs)) })
		if err != nil {
			return err
		}
		f.sub.lag.setNeeding(false)
		took += time.Since(began)

		if now := time.Now(); now.After(f.nextProbe) || now.After(f.nextPrune) {
			if err := f.catchUp(); err != nil {
				return err
			}
		}
	}
}

// measureBatch calls applyBatch, and tells the lagMeter how long that takes.
func (f *followLoop) measureBatch(requests func() error) error {
	f.sub.lag.beginBatch()
	defer f.sub.lag.endBatch()
	return f.applyBatch(f.store, requests)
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
