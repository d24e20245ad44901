package ovsdb

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/ovn-kubernetes/libovsdb/cache"
	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/ovn-kubernetes/libovsdb/model"
	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"
)

const (
	// dialTimeout keeps an unreachable member from holding up the others.
	dialTimeout = 10 * time.Second
	// echoInterval is below the 5 s after which a server probes an idle client.
	// We could not answer while a large download is being decoded.
	echoInterval = 4 * time.Second
)

var errClosed = errors.New("the server closed the connection")

func silentError(d time.Duration) error { return fmt.Errorf("the server has not answered for %v", d) }

func slowError(d time.Duration) error { return fmt.Errorf("the download took more than %v", d) }

// session is one connection to one server, with the goroutines that serve it.
// libovsdb's own reconnection loses deletions, so a client is never used twice.
type session struct {
	remote remote
	opts   Options
	// fail ends the session's context with a cause.
	fail context.CancelCauseFunc
	wg   sync.WaitGroup
	// loaded is set once the first download is over.
	loaded atomic.Bool
	// heard is when the server last sent anything.
	heard atomic.Pointer[time.Time]
}

func (s *session) hear() { s.heard.Store(new(time.Now())) }

// silentSince is zero until a probe is overdue.
func (s *session) silentSince() time.Time {
	if heard := s.heard.Load(); heard != nil && time.Since(*heard) > 2*s.probeInterval() {
		return *heard
	}
	return time.Time{}
}

// link is a connected libovsdb client.
type link struct {
	client client.Client
	cache  *cache.TableCache
	// close disconnects without failing the session.
	close context.CancelFunc
}

// dial connects to one database of the server, until ctx ends.
func (s *session) dial(ctx context.Context, db model.ClientDBModel) (*link, error) {
	// At this verbosity libovsdb logs only a dropped event and an update that it
	// could not apply. It has no other way to say that its copy is wrong.
	log := funcr.New(func(_, line string) { s.fail(fmt.Errorf("lost an update: %.300s", line)) }, funcr.Options{})
	opts := []client.Option{client.WithEndpoint(s.remote.endpoint()), client.WithLogger(&log)}
	if s.remote.scheme == "ssl" {
		config, err := s.opts.TLS.config(s.remote)
		if err != nil {
			return nil, err
		}
		opts = append(opts, client.WithTLSConfig(config))
	}
	c, err := client.NewOVSDBClient(db, opts...)
	if err != nil {
		return nil, err
	}
	dialCtx, cancel := context.WithTimeout(ctx, min(dialTimeout, s.opts.Timeout))
	defer cancel()
	if err := c.Connect(dialCtx); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	s.wg.Go(func() {
		var echoes sync.WaitGroup
		if err := s.probe(ctx, c, &echoes); err != nil {
			s.fail(err)
		}
		echoes.Wait() // A call that races Close can panic.
		c.Close()
	})
	l := &link{client: c, cache: c.Cache(), close: stop}
	if l.cache == nil {
		return nil, errClosed
	}
	return l, nil
}

func (s *session) probeInterval() time.Duration { return min(echoInterval, s.opts.Silence/4) }

// probe returns when ctx ends, or with the reason why the server is gone.
func (s *session) probe(ctx context.Context, c client.Client, echoes *sync.WaitGroup) error {
	ticker := time.NewTicker(s.probeInterval())
	defer ticker.Stop()
	answers := make(chan error)
	heard := time.Now()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-c.DisconnectNotify(): // Prompt, but lost unless we wait here just then.
			return errClosed
		case err := <-answers:
			if err != nil && ctx.Err() == nil {
				return errClosed
			}
			heard = time.Now()
			s.hear()
		case <-ticker.C:
			if !s.loaded.Load() {
				heard = time.Now() // The download has its own deadline.
			} else if time.Since(heard) > s.opts.Silence {
				return silentError(s.opts.Silence)
			}
			echoes.Go(func() {
				select {
				case answers <- c.Echo(ctx):
				case <-ctx.Done():
				}
			})
		}
	}
}

// monitor downloads the tables and asks for their changes.
func (l *link) monitor(ctx context.Context, timeout time.Duration, tables []client.TableMonitor) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, slowError(timeout))
	defer cancel()
	if _, err := l.client.Monitor(ctx, &client.Monitor{Method: wire.ConditionalMonitorRPC, Tables: tables}); err != nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return fmt.Errorf("download: %w", err)
	}
	return nil
}

// fit reads the server's schema, through a client that asks for no table. The
// copy in the _Server database will not do: it can outlive a conversion.
func (s *session) fit(ctx context.Context, db Database) (*fitted, error) {
	empty, err := model.NewClientDBModel(db.Name, nil)
	if err != nil {
		return nil, err
	}
	l, err := s.dial(ctx, empty)
	if err != nil {
		return nil, err
	}
	defer l.close()
	schema := l.client.Schema()
	if schema.Name == "" {
		return nil, errClosed
	}
	return fit(db, schema)
}

// load gives the store a complete view, and returns the source of its changes.
func (s *session) load(ctx context.Context, fit *fitted, store Store) (*feed, error) {
	db, err := model.NewClientDBModel(fit.schema.Name, fit.models)
	if err != nil {
		return nil, err
	}
	l, err := s.dial(ctx, db)
	if err != nil {
		return nil, err
	}
	if have := l.client.Schema().Version; have != fit.schema.Version {
		return nil, fmt.Errorf("the schema changed from %s to %q while connecting", fit.schema.Version, have)
	}
	f, err := newFeed(l.cache, fit)
	if err != nil {
		return nil, err
	}
	if err := l.monitor(ctx, s.opts.Timeout, fit.monitors); err != nil {
		return nil, err
	}
	rows, err := f.next(ctx)
	if err != nil {
		return nil, err
	}
	loader := store.Load()
	for _, row := range rows {
		loader.Add(row)
	}
	loader.Commit()
	s.loaded.Store(true)
	return f, nil
}
