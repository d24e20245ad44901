package ovsdb

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"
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
	// Schema is the schema version of the last complete view.
	Schema string
	// Disabled names each feature that this schema is too old for.
	Disabled []string
	// Loads counts the complete downloads.
	Loads int
}

// Conn feeds one Store from whichever of its servers is fit for use.
type Conn struct {
	store   Store
	db      Database
	opts    Options
	members []remote
	history history

	mu     sync.Mutex
	status Status
	// session is the latest that was connected.
	session *session
}

// New checks the remote's syntax and connects to nothing yet. A Store may pass
// to a new Conn once the Run of its previous one has returned.
func New(store Store, opts Options) (*Conn, error) {
	list, err := parseRemotes(opts.Remote)
	if err != nil {
		return nil, err
	}
	// Nodes share one list, and should not all load the same member.
	rand.Shuffle(len(list.members), func(i, j int) { list.members[i], list.members[j] = list.members[j], list.members[i] })
	db := store.Database()
	if opts.Timeout <= 0 {
		opts.Timeout = defaultTimeout
	}
	if opts.Silence <= 0 {
		opts.Silence = min(defaultSilence, opts.Timeout)
	}
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)).With("database", db.Name)
	return &Conn{
		store: store, db: db, opts: opts, members: list.members,
		history: history{only: list.cluster},
		status:  Status{Since: time.Now(), Remote: opts.Remote},
	}, nil
}

// Status may be called at any time.
func (c *Conn) Status() Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	status := c.status
	if status.Connected {
		status.SilentSince = c.session.silentSince()
	}
	return status
}

// Run connects, and reconnects after any failure, until ctx ends.
func (c *Conn) Run(ctx context.Context) {
	first := firstLocalRetry
	if slices.ContainsFunc(c.members, func(r remote) bool { return r.scheme != "unix" }) {
		first = firstRetry
	}
	delay := first
	failures := make([]string, len(c.members))
	for next, tried := 0, 0; ; next = (next + 1) % len(c.members) {
		served, err := c.serve(ctx, c.members[next])
		if ctx.Err() != nil {
			return
		}
		if served > 0 {
			clear(failures)
		}
		failures[next] = fmt.Sprintf("%s: %v", c.members[next], err)
		c.disconnected(failures)
		// A server that drops us right after each download keeps its back-off.
		if served > lastRetry || served > 0 && first == firstLocalRetry {
			delay, tried = first, 0
		}
		if tried++; tried < len(c.members) {
			continue
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
		delay, tried = min(2*delay, lastRetry), 0
	}
}

// serve runs one session. It returns how long the Store followed the server.
func (c *Conn) serve(ctx context.Context, r remote) (served time.Duration, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	s := &session{remote: r, opts: c.opts, fail: fail}
	defer func() {
		fail(err)
		err = context.Cause(ctx) // The first failure explains those that followed.
		s.wg.Wait()
	}()
	if err := s.vet(ctx, c.db.Name, &c.history); err != nil {
		return 0, err
	}
	fitted, err := s.fit(ctx, c.db)
	if err != nil {
		return 0, err
	}
	var changes source
	if c.db.streamed() {
		changes, err = s.stream(ctx, fitted, c.store)
	} else {
		changes, err = s.load(ctx, fitted, c.store)
	}
	if err != nil {
		return 0, err
	}
	start := time.Now()
	c.connected(s, fitted)
	err = changes.follow(ctx, c.store)
	return time.Since(start), err
}

// source is a monitor whose first download is over.
type source interface {
	// follow applies changes until the session fails.
	follow(context.Context, Store) error
}

func (c *Conn) connected(s *session, f *fitted) {
	s.hear()
	c.mu.Lock()
	c.session = s
	c.mu.Unlock()
	r := s.remote
	c.opts.Logger.Info("connected to the database", "remote", r.String(), "schema", f.schema.Version)
	for _, feature := range f.disabled {
		c.opts.Logger.Warn("the database schema disables a feature", "feature", feature)
	}
	c.setStatus(Status{
		Connected: true, Since: time.Now(), Remote: r.String(),
		Schema: f.schema.Version, Disabled: f.disabled, Loads: c.Status().Loads + 1,
	})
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
