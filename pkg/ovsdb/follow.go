package ovsdb

import (
	"maps"
	"time"
)

// A change of conditions costs the server a scan of the table, so changes are batched.
const (
	// After widening, a session rests for restFactor times as long, up to maxRest.
	restFactor = 4
	maxRest    = time.Second
	// defaultLinger is how often clauses that are no longer needed are dropped.
	defaultLinger = time.Minute

	// probeInterval is below the 5 s after which a server probes an idle client.
	probeInterval = 4 * time.Second
)

func (s *session) probeInterval() time.Duration { return min(probeInterval, s.opts.Silence/4) }

// follow applies changes, and keeps the conditions to the store's needs, until the
// session fails. It asks the server something at least every probeInterval.
func (s *session) follow(store Store) error {
	probe, prune, rested := time.Now().Add(s.probeInterval()), time.Now().Add(s.opts.Linger), time.Time{}
	for {
		wait := time.Until(probe)
		if !s.sub.asked.CoverAll(store.Needs()) {
			wait = min(wait, time.Until(rested))
		}
		s.idle(wait, store.NeedsChanged())

		now := time.Now()
		err := s.deliver(store, func() (err error) {
			if now.After(prune) {
				prune = now.Add(s.opts.Linger)
				if needs := store.Needs().simplified(); !maps.Equal(needs, s.sub.asked) {
					err = s.ask(needs)
				}
			}
			if err == nil && now.After(probe) {
				if probe = now.Add(s.probeInterval()); s.latest != zeroUUID {
					_, err = s.bookmark(zeroUUID)
				}
			}
			return err
		})
		if err == nil && now.After(rested) {
			var took time.Duration
			took, err = s.settle(store)
			rested = time.Now().Add(min(restFactor*took, maxRest))
		}
		if err != nil {
			return err
		}
	}
}

// settle widens the conditions until the rows call for no more.
func (s *session) settle(store Store) (took time.Duration, err error) {
	for needs := store.Needs(); err == nil && !s.sub.asked.CoverAll(needs); needs = store.Needs() {
		began := time.Now()
		err = s.deliver(store, func() error { return s.ask(s.sub.widened(needs)) })
		took += time.Since(began)
	}
	return took, err
}

// idle returns when the server says something, after a time, or on a signal.
func (s *session) idle(limit time.Duration, signal <-chan struct{}) {
	readable := make(chan struct{})
	s.readable = readable
	go func() {
		s.in.peek()
		close(readable)
	}()
	select {
	case <-readable:
	case <-signal:
	case <-time.After(limit):
	}
}

// silentSince is zero until a probe is overdue. It is safe for any goroutine.
func (s *session) silentSince() time.Time {
	if heard := s.heard.Load(); heard != nil && time.Since(*heard) > 2*s.probeInterval() {
		return *heard
	}
	return time.Time{}
}
