package ovsdb

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"sync/atomic"
	"time"

	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"

	"ovn-bgp-agent/pkg/ovsdb/remote"
)

const (
	// dialTimeout keeps an unreachable member from holding up the others. It
	// covers all that comes before the download.
	dialTimeout = 10 * time.Second

	// maxReply limits all that a server sends before the download, of which the most
	// is a schema of some 40 KiB, and also the reply to a transaction.
	maxReply = 8 << 20
)

var errForgotten = errors.New("the server has just forgotten the transaction to resume from")

// session is one connection to one server. It decodes rows as they arrive, and has
// at most one request under way.
type session struct {
	db      Database
	opts    Options
	history *history
	conn    net.Conn
	in      *scanner
	// readable, if set, is closed once the scanner has input. Until then the scanner
	// belongs to another goroutine.
	readable chan struct{}

	// sub is nil until the download starts, and emit takes its changes.
	sub  *subscription
	emit func(Change)
	// latest is the last transaction that the server has named.
	latest string
	// limit is the time allowed for what is under way, until loaded is set.
	limit  time.Duration
	loaded bool
	// allowance is how many more bytes the server may send.
	allowance int64

	// server is what the server last said of its copy of the database.
	server atomic.Pointer[serverRow]
	// heard is when the server last sent anything.
	heard atomic.Pointer[time.Time]
	// rows counts those that the Store has.
	rows atomic.Int64
}

func dial(ctx context.Context, r remote.Server, opts Options) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, min(dialTimeout, opts.Timeout))
	defer cancel()
	if r.Scheme != "ssl" {
		return new(net.Dialer).DialContext(ctx, r.Scheme, r.Address)
	}
	config, err := opts.TLS.config(r)
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", r.Address)
}

func newSession(conn net.Conn, db Database, opts Options, h *history) *session {
	s := &session{conn: conn, db: db, opts: opts, history: h, allowance: maxReply}
	s.in = newScanner(s)
	return s
}

func (s *session) allow(limit time.Duration) error {
	s.limit = limit
	return s.conn.SetDeadline(time.Now().Add(limit))
}

// allowDownload lifts the limits on what comes before.
func (s *session) allowDownload() error {
	s.allowance = math.MaxInt64
	return s.allow(s.opts.Timeout)
}

// greet fails if the server's copy of the database must not be used.
func (s *session) greet() error {
	if err := s.allow(min(dialTimeout, s.opts.Timeout)); err != nil {
		return err
	}
	return s.vet()
}

// start gives the store a complete view. If the store has that of an earlier
// subscription, and the server remembers where it ended, only the changes are read.
func (s *session) start(store Store, earlier *subscription) (resumed bool, err error) {
	if err := s.greet(); err != nil {
		return false, err
	}
	var asked Conditions
	if earlier != nil {
		if asked = earlier.asked; !earlier.torn && earlier.last != zeroUUID {
			resumed, err = s.bookmark(earlier.last)
		}
	}
	if err != nil {
		return false, err
	} else if resumed {
		return true, s.resume(earlier, store)
	}
	f, err := s.fit()
	if err != nil {
		return false, err
	}
	return false, s.load(f, asked, store)
}

// resume needs no schema, since a server forgets its transactions when it converts a database.
func (s *session) resume(sub *subscription, store Store) error {
	if err := s.allowDownload(); err != nil {
		return err
	}
	s.sub, sub.torn = sub, true
	err := s.deliver(store, s.subscribe)
	s.loaded = err == nil
	return err
}

// load starts from some conditions, and widens them until the rows call for no more.
func (s *session) load(f *fitted, asked Conditions, store Store) (err error) {
	loader, first := store.Load(), Conditions{}
	maps.Copy(first, asked)
	maps.Copy(first, loader.Needs())
	if s.sub, err = newSubscription(f, first); err != nil {
		return err
	}
	s.emit = loader.Add
	if err = s.subscribe(); err == nil {
		err = s.answer(nil)
	}
	for needs := loader.Needs(); err == nil && !s.sub.asked.CoverAll(needs); needs = loader.Needs() {
		err = s.ask(s.sub.widened(needs))
	}
	if err == nil {
		err = s.vet()
	}
	if err != nil {
		return err
	}
	loader.Commit()
	s.delivered()
	s.loaded = true
	return nil
}

// deliver gives the store what arrives during some work, and until the server answers
// one more request. A transaction may come as one update for each monitor, and a
// server sends no reply between those.
func (s *session) deliver(store Store, work func() error) error {
	var batch []Change
	s.emit = func(c Change) { batch = append(batch, c) }
	if err := work(); err != nil {
		return err
	}
	if err := s.vet(); err != nil {
		return err
	}
	if len(batch) > 0 {
		store.Apply(batch)
	}
	s.delivered()
	return nil
}

func (s *session) delivered() {
	s.sub.last, s.sub.torn = s.latest, false
	s.rows.Store(int64(s.sub.rows()))
}

// fit cuts the database down to the server's schema, and allows the download.
func (s *session) fit() (*fitted, error) {
	schema, err := s.schema()
	if err != nil {
		return nil, err
	}
	f, err := fit(s.db, schema)
	if err != nil {
		return nil, err
	}
	return f, s.allowDownload()
}

// schema holds for as long as the session does, since a server drops its clients
// when it converts a database. The copy in _Server can outlive a conversion.
func (s *session) schema() (schema wire.DatabaseSchema, err error) {
	defer func() {
		if cause := recover(); cause != nil { // libovsdb trusts a schema to be well-formed.
			err = fmt.Errorf("malformed schema: %v", cause)
		}
	}()
	var text []byte
	if err := s.call("get_schema", []any{s.db.Name}, func() { text = s.in.raw() }); err != nil {
		return schema, fmt.Errorf("read the schema: %w", err)
	}
	if err := json.Unmarshal(text, &schema); err != nil {
		return schema, fmt.Errorf("malformed schema: %w", err)
	}
	return schema, nil
}
