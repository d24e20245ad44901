package ovsdb

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"ovn-bgp-agent/pkg/task"
)

// This file decides when to leave a silent member for another, before the silence
// timeout ends the session.
//
// A client cannot tell a frozen server from a busy one. Leaving a busy one costs another
// member a download, and all nodes would leave at once. So each node first waits for a
// random time, and then leaves only if another member has newer data.

const (
	// The wait is between minFailoverDelay and twice that. Each recent failover doubles it.
	minFailoverDelay = 6 * time.Second
	// Earlier failovers are forgotten once a session has lasted for failoverMemory.
	failoverMemory = 10 * time.Minute
	// candidateTimeout is how long another member may be silent before the next is asked.
	candidateTimeout = 2 * time.Second
	// candidatePollInterval is the least time between two questions to other members.
	candidatePollInterval = 250 * time.Millisecond
)

// failoverError ends a session in favour of another member.
type failoverError struct {
	// to is the index of the member to use next.
	to      int
	silence time.Duration
}

func (e failoverError) Error() string {
	silence := e.silence.Truncate(time.Second)
	return fmt.Sprintf("the server has not answered for %v, and another has gone on without it", silence)
}

// awaitFailover runs beside a session with the member inUse. It returns a failoverError
// once that member should be left, or nil if ctx ends first.
func (c *Conn) awaitFailover(ctx context.Context, s *session, inUse int) error {
	delay := minFailoverDelay + rand.N(minFailoverDelay) //nolint:gosec // It only spreads the load.
	delay <<= c.failovers
	stillSilent := func() bool { return s.silence() >= delay }

	candidate := inUse
	for {
		wait := max(candidatePollInterval, delay-s.silence())
		if !task.Sleep(ctx, wait) {
			return nil
		}
		candidate = c.memberAfter(candidate)
		if candidate == inUse {
			candidate = c.memberAfter(candidate)
		}
		if stillSilent() && c.awaitAhead(ctx, candidate, s.server.Load(), stillSilent) {
			return failoverError{to: candidate, silence: s.silence()}
		}
	}
}

// awaitAhead polls a candidate's log index, which costs that member next to nothing,
// and reports true once the index has passed that of the silent server. Servers that
// have no index, such as relays, count as ahead. It reports false if the candidate
// fails, if the silent server speaks again, or if ctx ends.
func (c *Conn) awaitAhead(ctx context.Context, candidate int, silent *serverRow, stillSilent func() bool) bool {
	opts := c.opts
	opts.Timeout = candidateTimeout
	sameCluster := &clusterHistory{requiredID: Value(silent.ClusterID)}
	s, closeSession, err := openSession(ctx, c.members[candidate], c.db, opts, sameCluster)
	if err != nil {
		return false
	}
	defer closeSession()

	for {
		if err := s.handshake(); err != nil || !stillSilent() {
			return false
		}
		index := s.server.Load().Index
		if index == nil || silent.Index == nil || *index > *silent.Index {
			return true
		}
		if !task.Sleep(ctx, candidatePollInterval) {
			return false
		}
	}
}
