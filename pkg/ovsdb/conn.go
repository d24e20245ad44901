package ovsdb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"ovn-bgp-agent/pkg/ovsdb/remote"
	"ovn-bgp-agent/pkg/task"
)

const (
	defaultTimeout        = 180 * time.Second
	defaultSilenceTimeout = 60 * time.Second
	defaultPruneInterval  = time.Minute

	// After all servers have failed, the wait doubles from firstRetry up to lastRetry. It
	// starts at firstLocalRetry if they are all Unix sockets, which no other node shares.
	firstRetry      = time.Second
	firstLocalRetry = 50 * time.Millisecond
	lastRetry       = 8 * time.Second
)

// Options say where a database is and how to reach it.
type Options struct {
	// Remote is one server or a list of them, as the Open vSwitch tools take it.
	Remote string
	TLS    remote.TLSFiles
	// Timeout limits the first download of each connection. The default is 180 s.
	Timeout time.Duration
	// SilenceTimeout is how long a server may leave probes unanswered. The default is
	// 60 s, or Timeout if that is less.
	SilenceTimeout time.Duration
	// PruneInterval is the interval at which clauses that are no longer needed are dropped.
	// The default is a minute.
	PruneInterval time.Duration
	// Logger may be nil.
	Logger *slog.Logger
	// OnStatus, if set, is called after Status or Current has changed. It must not block.
	OnStatus func()
}

func (o Options) withDefaults() Options {
	if o.Timeout <= 0 {
		o.Timeout = defaultTimeout
	}
	if o.SilenceTimeout <= 0 {
		o.SilenceTimeout = min(defaultSilenceTimeout, o.Timeout)
	}
	o.PruneInterval = cmp.Or(o.PruneInterval, defaultPruneInterval)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return o
}

// Conn feeds one Store from any usable server of a list, and moves to another server
// when that one fails.
type Conn struct {
	store   Store
	db      Database
	opts    Options
	members []remote.Server

	// These fields belong to the goroutine of Run.
	history clusterHistory
	// failovers counts how often a silent member was left recently.
	failovers int
	// sub is the subscription from which the Store has its rows, or nil before the first
	// download. The next session tries to resume it.
	sub *subscription
	// downloadTime is how long the last complete download took.
	downloadTime time.Duration

	mu     sync.Mutex
	status Status
	// session is the latest one that was connected, and server is its other end.
	session *session
	server  remote.Server
	// current and currentUntil are the results of Current.
	current      bool
	currentUntil time.Time
}

// New checks the syntax of the remote, and returns a Conn that connects once Run is
// called. A Store may be given to a new Conn after the Run of its previous one has returned.
func New(store Store, opts Options) (*Conn, error) {
	list, err := remote.Parse(opts.Remote)
	if err != nil {
		return nil, err
	}
	// All nodes have the same list, and should not all download from its first member.
	members := list.Members
	rand.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })

	db := store.Database()
	opts = opts.withDefaults()
	opts.Logger = opts.Logger.With("database", db.Name)
	return &Conn{
		store:   store,
		db:      db,
		opts:    opts,
		members: members,
		history: clusterHistory{requiredID: list.Cluster},
		status:  Status{Since: time.Now(), Remote: opts.Remote},
	}, nil
}

// Run connects, and reconnects after any failure, until ctx ends. It tries the members
// in turn, and backs off after each full round.
func (c *Conn) Run(ctx context.Context) {
	local := c.isLocal()
	delays := task.Backoff(firstRetry, lastRetry)
	if local {
		delays = task.Backoff(firstLocalRetry, lastRetry)
	}
	// failures has the last error of each member since the Store last followed a server.
	failures := make([]string, len(c.members))
	member := 0
	triedInRound := 0

	for {
		uptime, err := c.runSession(ctx, member)
		if ctx.Err() != nil {
			return
		}
		wasConnected := uptime > 0
		if wasConnected {
			clear(failures)
		}
		failures[member] = fmt.Sprintf("%s: %v", c.members[member], err)
		c.setDisconnected(failures)

		if wasConnected && errors.Is(err, errReplaced) {
			// Nothing is wrong with the server, so the wait only spreads its clients' downloads.
			if !task.Sleep(ctx, c.jitter(firstLocalRetry)) {
				return
			}
			continue
		}

		if uptime > failoverMemory {
			c.failovers = 0
		}
		if failover, ok := errors.AsType[failoverError](err); ok {
			member = failover.to
			c.failovers++
		} else {
			member = c.memberAfter(member)
			if wasConnected && !local && !task.Sleep(ctx, c.jitter(firstRetry)) {
				return
			}
		}

		// A remote server that drops the connection right after each download does not
		// reset the back-off, or it would be asked for downloads without a pause.
		if uptime > lastRetry || wasConnected && local {
			delays.Reset()
			triedInRound = 0
		}
		triedInRound++
		if triedInRound < len(c.members) {
			continue
		}
		if !task.Sleep(ctx, delays.NextBackOff()) {
			return
		}
		triedInRound = 0
	}
}

// isLocal reports whether all members are Unix sockets.
func (c *Conn) isLocal() bool {
	return !slices.ContainsFunc(c.members, func(server remote.Server) bool { return server.Scheme != "unix" })
}

// memberAfter returns the index of the next member, wrapping around at the end.
func (c *Conn) memberAfter(member int) int { return (member + 1) % len(c.members) }

// jitter returns a random wait, so that the nodes that have lost a server together do
// not all reconnect at once. The longer a download takes, the wider they are spread.
func (c *Conn) jitter(leastWindow time.Duration) time.Duration {
	window := max(pauseFactor*c.downloadTime, leastWindow)
	window = min(window, lastRetry)
	return rand.N(window) //nolint:gosec // It only spreads the load.
}

// runSession feeds the Store from one member until that fails. It returns for how long
// the Store followed the member, which is zero if it never got that far.
func (c *Conn) runSession(ctx context.Context, member int) (uptime time.Duration, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	server := c.members[member]
	s, closeSession, err := openSession(ctx, server, c.db, c.opts, &c.history)
	if err != nil {
		return 0, err
	}
	defer closeSession()

	openedAt := time.Now()
	resumed, err := s.start(c.store, c.sub)
	if err != nil {
		return 0, err
	}
	c.sub = s.sub
	if !resumed {
		c.downloadTime = time.Since(openedAt)
	}

	connectedAt := time.Now()
	endTracking := c.trackCurrent(s)
	c.setConnected(server, s, resumed)
	if len(c.members) > 1 {
		stop := task.Start(func(ctx context.Context) {
			cancel(c.awaitFailover(ctx, s, member))
		})
		defer stop()
	}
	err = s.follow(c.store)
	endTracking(err)
	// A failover closes the socket, so its cause says more than the error of the read.
	return time.Since(connectedAt), cmp.Or(context.Cause(ctx), err)
}
