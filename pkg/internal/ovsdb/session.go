package ovsdb

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"

	"ovn-bgp-agent/pkg/internal/remote"
)

const (
	// dialTimeout keeps an unreachable member from holding up the others. It
	// covers all that comes before the download.
	dialTimeout = 10 * time.Second
	// echoInterval is below the 5 s after which a server probes an idle client.
	echoInterval = 4 * time.Second

	// maxReply limits all that a server sends before the download, of which the most
	// is a schema of some 40 KiB, and also the reply to a transaction.
	maxReply = 8 << 20

	monitorMethod = "monitor_cond"
	monitorID     = "rows"
)

// session is one connection to one server. It decodes rows as they arrive, where
// libovsdb's client holds a whole message several times over. All tables are in
// one monitor, because only one message shows where a transaction ends.
type session struct {
	opts    Options
	history *history
	conn    net.Conn
	in      *scanner
	tables  map[string]*packedTable
	// references holds the conditions that follow other rows, by their own table.
	references map[string]*reference
	// limit is the time allowed for what is under way, until loaded is set.
	limit  time.Duration
	loaded bool
	// allowance is how many more bytes the server may send.
	allowance int64
	// transacts is set if a result that is an array answers a call, and not a probe.
	transacts bool
	// server is what the server last said of its copy of the database.
	server atomic.Pointer[serverRow]
	// heard is when the server last sent anything.
	heard atomic.Pointer[time.Time]
}

// monitorRequest is a monitor-cond-request of ovsdb-server(7).
type monitorRequest struct {
	Columns []string `json:"columns,omitempty"`
	Where   []any    `json:"where,omitempty"`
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

func newSession(conn net.Conn, opts Options, h *history) *session {
	s := &session{conn: conn, opts: opts, history: h, allowance: maxReply, tables: map[string]*packedTable{}, references: map[string]*reference{}}
	s.in = newScanner(s)
	return s
}

func (s *session) allow(limit time.Duration) error {
	s.limit = limit
	return s.conn.SetDeadline(time.Now().Add(limit))
}

// load gives the store a complete view of a database.
func (s *session) load(db Database, store Store) (*fitted, error) {
	if err := s.allow(min(dialTimeout, s.opts.Timeout)); err != nil {
		return nil, err
	}
	if err := s.vet(db.Name); err != nil {
		return nil, err
	}
	schema, err := s.schema(db.Name)
	if err != nil {
		return nil, err
	}
	f, err := fit(db, schema)
	if err != nil {
		return nil, err
	}
	requests, err := s.decode(f.tables...)
	if err != nil {
		return nil, err
	}
	if err := s.allow(s.opts.Timeout); err != nil {
		return nil, err
	}
	s.allowance = math.MaxInt64
	loader := store.Load()
	if err := s.call(monitorMethod, []any{db.Name, monitorID, requests}, func() { s.readInto(loader) }, s.readServer); err != nil {
		return nil, fmt.Errorf("download: %w", err)
	}
	if err := s.settle(loader.Add); err != nil {
		return nil, err
	}
	loader.Commit()
	s.loaded = true
	return f, nil
}

// schema holds for as long as the session does, since a server drops its clients
// when it converts a database. The copy in _Server can outlive a conversion.
func (s *session) schema(database string) (schema wire.DatabaseSchema, err error) {
	defer func() {
		if cause := recover(); cause != nil { // libovsdb trusts a schema to be well-formed.
			err = fmt.Errorf("malformed schema: %v", cause)
		}
	}()
	var text []byte
	if err := s.call("get_schema", []any{database}, func() { text = s.in.raw() }, s.readServer); err != nil {
		return schema, fmt.Errorf("read the schema: %w", err)
	}
	if err := json.Unmarshal(text, &schema); err != nil {
		return schema, fmt.Errorf("malformed schema: %w", err)
	}
	return schema, nil
}

// decode prepares for the rows of some tables, and returns the requests for them.
func (s *session) decode(tables ...Table) (requests map[string][]monitorRequest, err error) {
	requests = map[string][]monitorRequest{}
	for _, table := range tables {
		request := monitorRequest{Columns: table.Columns}
		if s.tables[table.Name], err = newPackedTable(table); err != nil {
			return nil, err
		}
		for _, m := range table.Where {
			request.Where = append(request.Where, []any{m.Column, "==", m.Value})
		}
		if table.RefersTo != nil {
			s.references[table.Name] = &reference{Reference: *table.RefersTo}
			request.Where = s.references[table.Name].where()
		}
		requests[table.Name] = []monitorRequest{request}
	}
	return requests, nil
}

// readInto decodes on one core while the loader works on another.
func (s *session) readInto(loader Loader) {
	const batchSize = 256
	batches := make(chan []Change, 2)
	var wg sync.WaitGroup
	wg.Go(func() {
		for batch := range batches {
			for _, change := range batch {
				loader.Add(change)
			}
		}
	})
	batch := make([]Change, 0, batchSize)
	s.readTables(func(change Change) {
		if batch = append(batch, change); len(batch) == batchSize {
			batches <- batch
			batch = make([]Change, 0, batchSize)
		}
	})
	batches <- batch
	close(batches)
	wg.Wait()
}

// follow applies changes until the session fails.
func (s *session) follow(store Store) error {
	for {
		var batch []Change
		collect := func(c Change) { batch = append(batch, c) }
		err := s.receive(func() { s.in.failf("a reply to nothing") }, func() { s.readTables(collect) })
		if err == nil {
			err = s.settle(collect)
		}
		if err != nil {
			return err
		}
		if len(batch) > 0 {
			store.Apply(batch)
		}
	}
}

// readTables reads the table-updates2 of ovsdb-server(7). Those of _Server are judged
// here, and the others emitted.
func (s *session) readTables(emit func(Change)) {
	in := s.in
	for in.expect('{'); in.more('}'); {
		table := s.tables[string(in.name())]
		if table == nil {
			in.failf("a table that was not asked for")
		}
		for in.expect('{'); in.more('}'); {
			change, changed := table.update(in, string(in.name()))
			switch server, isServer := change.Row.(*serverRow); {
			case !changed || in.err != nil:
			case !isServer:
				emit(change)
			case change.Deleted:
				in.fail(errors.New("the server has dropped the database"))
			default:
				if err := s.history.admit(server, time.Now()); err != nil {
					in.fail(err)
				}
				s.server.Store(server)
			}
		}
	}
}
