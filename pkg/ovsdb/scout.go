package ovsdb

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"ovn-bgp-agent/pkg/task"
)

// A frozen server and a busy one are both silent. To leave a busy one costs another
// member a download, and every node would do so at once. So a node first waits for a
// time of its own, and then leaves only if another member has something newer.
const (
	// A node's patience lies between minPatience and twice that.
	minPatience = 6 * time.Second
	// Each move doubles it, until a member has served for calmAfter.
	calmAfter = 10 * time.Minute
	// scoutTimeout is how long another member may be silent before the next is asked.
	scoutTimeout = 2 * time.Second
	scoutRest    = 250 * time.Millisecond
)

// overtakenError ends a session in favour of another member.
type overtakenError struct {
	by      int
	silence time.Duration
}

func (e overtakenError) Error() string {
	return fmt.Sprintf("the server has not answered for %v, and another has gone on without it", e.silence.Truncate(time.Second))
}

func (s *session) silence() time.Duration { return time.Since(*s.heard.Load()) }

// scout returns an overtakenError once the member in use should be left, and nil if
// ctx ends first.
func (c *Conn) scout(ctx context.Context, s *session, inUse int) error {
	patience := (minPatience + rand.N(minPatience)) << c.moves //nolint:gosec // It only spreads the load.
	for other := inUse; task.Sleep(ctx, max(scoutRest, patience-s.silence())); {
		if other = (other + 1) % len(c.members); other == inUse {
			other = (other + 1) % len(c.members)
		}
		if silent := func() bool { return s.silence() >= patience }; silent() && c.overtakes(ctx, other, s.server.Load(), silent) {
			return overtakenError{other, s.silence()}
		}
	}
	return nil
}

// overtakes watches a member's position, which costs it next to nothing, until that
// passes the silent one's. Servers that have no position are taken to be ahead.
func (c *Conn) overtakes(ctx context.Context, member int, left *serverRow, silent func() bool) bool {
	opts := c.opts
	opts.Timeout = scoutTimeout
	conn, err := dial(ctx, c.members[member], opts)
	if err != nil {
		return false
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	defer conn.Close()
	s := newSession(conn, c.db, opts, &history{only: Value(left.Cid)})
	for s.greet() == nil && silent() {
		if now := s.server.Load(); now.Index == nil || left.Index == nil || *now.Index > *left.Index {
			return true
		}
		if !task.Sleep(ctx, scoutRest) {
			break
		}
	}
	return false
}
