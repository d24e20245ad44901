package ovsdb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"ovn-bgp-agent/pkg/ovsdb/remote"
	"ovn-bgp-agent/pkg/task"
)

const (
	defaultTimeout = 180 * time.Second
	defaultSilence = 60 * time.Second

	firstRetry      = time.Second
	firstLocalRetry = 50 * time.Millisecond
	lastRetry       = 8 * time.Second
)

// Options say where a database is and how to reach it.
type Options struct {
	// Remote is one server or a list of them, as the Open vSwitch tools take it.
	Remote string
	TLS    TLS
	// Timeout limits the first download of each connection. The default is 180 s.
	Timeout time.Duration
	// Silence is how long a server may leave probes unanswered. The default is
	// 60 s, or Timeout if that is less.
	Silence time.Duration
	// Linger is how long a clause may stay that is no longer needed. The default is a minute.
	Linger time.Duration
	// Logger may be nil.
	Logger *slog.Logger
	// OnStatus, if set, is called after Status has changed. It must not block.
	OnStatus func()
}

// Status is the state of a connection.
type Status struct {
	// Connected is set while the Store is complete and follows a server.
	Connected bool
	// Since is when Connected last changed.
	Since time.Time
	// SilentSince is set while the server in use leaves probes unanswered.
	// OnStatus is not called for it.
	SilentSince time.Time
	// Remote is the server in use, or the whole list while there is none.
	Remote string
	// Error says why there is no connection. It is empty until an attempt fails.
	Error string
	// Unreachable is set once every server of the list has failed.
	Unreachable bool
	// Schema is the schema version of the last complete view.
	Schema string
	// Disabled names each feature that this schema is too old for.
	Disabled []string
	// Loads counts the complete downloads, and Resumes the connections that needed none.
	Loads, Resumes int
	// Rows is how many the connection follows. OnStatus is not called for it.
	Rows int
}

// Conn feeds one Store from whichever of its servers is fit for use.
type Conn struct {
	store   Store
	db      Database
	opts    Options
	members []remote.Server
	history history
	// moves counts the silent members that were left of late.
	moves int
	// sub is that of the Store's view, and download how long that took to load.
	sub      *subscription
	download time.Duration

	mu     sync.Mutex
	status Status
	// session is the latest that was connected, and server its other end.
	session *session
	server  remote.Server
}

// New checks the remote's syntax and connects to nothing yet. A Store may pass
// to a new Conn once the Run of its previous one has returned.
func New(store Store, opts Options) (*Conn, error) {
	list, err := remote.Parse(opts.Remote)
	if err != nil {
		return nil, err
	}
	// Nodes share one list, and should not all load the same member.
	rand.Shuffle(len(list.Members), func(i, j int) { list.Members[i], list.Members[j] = list.Members[j], list.Members[i] })
	db := store.Database()
	if opts.Timeout <= 0 {
		opts.Timeout = defaultTimeout
	}
	if opts.Silence <= 0 {
		opts.Silence = min(defaultSilence, opts.Timeout)
	}
	opts.Linger = cmp.Or(opts.Linger, defaultLinger)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)).With("database", db.Name)
	return &Conn{
		store: store, db: db, opts: opts, members: list.Members,
		history: history{only: list.Cluster},
		status:  Status{Since: time.Now(), Remote: opts.Remote},
	}, nil
}

// Status may be called at any time.
func (c *Conn) Status() Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	status := c.status
	if status.Connected {
		status.SilentSince, status.Rows = c.session.silentSince(), int(c.session.rows.Load())
	}
	return status
}

// Run connects, and reconnects after any failure, until ctx ends.
func (c *Conn) Run(ctx context.Context) {
	first := firstLocalRetry
	if slices.ContainsFunc(c.members, func(r remote.Server) bool { return r.Scheme != "unix" }) {
		first = firstRetry
	}
	delays := task.Backoff(first, lastRetry)
	failures := make([]string, len(c.members))
	for next, tried := 0, 0; ; next = (next + 1) % len(c.members) {
		served, err := c.serve(ctx, next)
		if ctx.Err() != nil {
			return
		}
		if served > 0 {
			clear(failures)
		}
		failures[next] = fmt.Sprintf("%s: %v", c.members[next], err)
		c.disconnected(failures)
		if served > calmAfter {
			c.moves = 0
		}
		if overtaken, ok := errors.AsType[overtakenError](err); ok {
			next, c.moves = overtaken.by-1, c.moves+1
		} else if served > 0 && first == firstRetry && !task.Sleep(ctx, c.jitter()) {
			return
		}
		// A server that drops us right after each download keeps its back-off.
		if served > lastRetry || served > 0 && first == firstLocalRetry {
			delays.Reset()
			tried = 0
		}
		if tried++; tried < len(c.members) {
			continue
		}
		if !task.Sleep(ctx, delays.NextBackOff()) {
			return
		}
		tried = 0
	}
}

// jitter spreads the nodes that have lost a server together, the more so the more
// each has cost it.
func (c *Conn) jitter() time.Duration {
	return rand.N(min(max(restFactor*c.download, firstRetry), lastRetry)) //nolint:gosec // It only spreads the load.
}

// serve runs one session. It returns how long the Store followed the server.
func (c *Conn) serve(ctx context.Context, member int) (served time.Duration, err error) {
	r := c.members[member]
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	conn, err := dial(ctx, r, c.opts)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	s, began := newSession(conn, c.db, c.opts, &c.history), time.Now()
	resumed, err := s.start(c.store, c.sub)
	if err != nil {
		return 0, err
	}
	if c.sub = s.sub; !resumed {
		c.download = time.Since(began)
	}
	start := time.Now()
	c.connected(r, s, resumed)
	if len(c.members) > 1 {
		defer task.Start(func(ctx context.Context) { end(c.scout(ctx, s, member)) })()
	}
	err = s.follow(c.store)
	return time.Since(start), cmp.Or(context.Cause(ctx), err)
}

func (c *Conn) connected(r remote.Server, s *session, resumed bool) {
	c.mu.Lock()
	c.session, c.server = s, r
	status := Status{
		Connected: true, Since: time.Now(), Remote: r.String(), Schema: s.sub.version, Disabled: s.sub.disabled,
		Loads: c.status.Loads, Resumes: c.status.Resumes,
	}
	c.mu.Unlock()
	c.opts.Logger.Info("connected to the database", "remote", r.String(), "schema", status.Schema, "resumed", resumed)
	if resumed {
		status.Resumes++
	} else {
		status.Loads++
		for _, feature := range status.Disabled {
			c.opts.Logger.Warn("the database schema disables a feature", "feature", feature)
		}
	}
	c.setStatus(status)
}

func (c *Conn) disconnected(failures []string) {
	reason := strings.Join(slices.DeleteFunc(slices.Clone(failures), func(s string) bool { return s == "" }), "; ")
	status := c.Status()
	if status.Error == reason {
		return
	}
	// Reasons vary, if only by a port number, and one outage is one warning.
	level := slog.LevelDebug
	if status.Error == "" {
		level = slog.LevelWarn
	}
	c.opts.Logger.Log(context.Background(), level, "no connection to the database", "error", reason)
	if status.Connected {
		status.Since = time.Now()
	}
	status.Connected, status.SilentSince, status.Remote, status.Error = false, time.Time{}, c.opts.Remote, reason
	status.Unreachable = !slices.Contains(failures, "")
	c.setStatus(status)
}

func (c *Conn) setStatus(status Status) {
	c.mu.Lock()
	c.status = status
	c.mu.Unlock()
	if c.opts.OnStatus != nil {
		c.opts.OnStatus()
	}
}
