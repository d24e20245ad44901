package ovsdb

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// stream is the monitor of a Database that has a Streamed table. It decodes rows
// as they arrive, where libovsdb's client holds a whole message several times
// over, and cannot be given a connection to share.
//
// The other tables are in the same monitor, because only one message shows where
// a transaction ends.
type stream struct {
	conn   net.Conn
	in     *scanner
	tables map[string]decoder
	opts   Options
	hear   func()
	// loaded is set once the first download is over.
	loaded bool
}

// decoder keeps the rows of one table.
type decoder interface {
	// update reads a row-update2 of ovsdb-server(7). It fails through the scanner.
	update(s *scanner, id string) (_ Change, changed bool)
}

// stream gives the store a complete view, and returns the source of its changes.
func (s *session) stream(ctx context.Context, fit *fitted, store Store) (*stream, error) {
	tables, err := decoders(fit)
	if err != nil {
		return nil, err
	}
	conn, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	st := &stream{conn: conn, tables: tables, opts: s.opts, hear: s.hear}
	st.in = newScanner(st)
	s.wg.Go(func() {
		<-ctx.Done()
		conn.Close()
	})
	if err := st.download(fit, store); err != nil {
		return nil, err
	}
	s.loaded.Store(true)
	s.wg.Go(func() { st.probe(ctx, s.probeInterval()) })
	return st, nil
}

func decoders(fit *fitted) (map[string]decoder, error) {
	db, err := databaseModel(fit.schema, fit.models)
	if err != nil {
		return nil, err
	}
	tables := map[string]decoder{}
	for _, m := range fit.monitors {
		if table := fit.tables[m.Table]; !table.Streamed {
			tables[m.Table] = &modelledTable{name: m.Table, fitted: fit, db: db, rows: map[string]Model{}}
		} else if tables[m.Table], err = newPackedTable(table, m.Fields, fit.schema.Table(m.Table)); err != nil {
			return nil, err
		}
	}
	return tables, nil
}

func (s *session) connect(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, min(dialTimeout, s.opts.Timeout))
	defer cancel()
	if s.remote.scheme != "ssl" {
		return new(net.Dialer).DialContext(ctx, s.remote.scheme, s.remote.address)
	}
	config, err := s.opts.TLS.config(s.remote)
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", s.remote.address)
}

func (st *stream) download(fit *fitted, store Store) error {
	if err := st.conn.SetDeadline(time.Now().Add(st.opts.Timeout)); err != nil {
		return err
	}
	// A server drops its clients when it converts a database, so the schema that
	// this connection sees holds for as long as it lasts.
	var schema struct{ Version string }
	if err := st.call("get_schema", []any{fit.schema.Name}, func() {
		if err := json.Unmarshal(st.in.raw(), &schema); err != nil {
			st.in.fail(err)
		}
	}); err != nil {
		return err
	}
	if schema.Version != fit.schema.Version {
		return fmt.Errorf("the schema changed from %s to %q while connecting", fit.schema.Version, schema.Version)
	}
	requests := map[string][]wire.MonitorRequest{}
	for _, m := range fit.monitors {
		requests[m.Table] = []wire.MonitorRequest{{Columns: m.Fields, Where: m.Conditions}}
	}
	loader := store.Load()
	if err := st.call(wire.ConditionalMonitorRPC, []any{fit.schema.Name, "rows", requests}, func() { st.readInto(loader) }); err != nil {
		return err
	}
	loader.Commit()
	st.loaded = true
	return nil
}

// readInto decodes on one core while the loader works on another.
func (st *stream) readInto(loader Loader) {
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
	st.readTables(func(change Change) {
		if batch = append(batch, change); len(batch) == batchSize {
			batches <- batch
			batch = make([]Change, 0, batchSize)
		}
	})
	batches <- batch
	close(batches)
	wg.Wait()
}

// call sends a request, and has result read the object that answers it.
func (st *stream) call(method string, params []any, result func()) error {
	if err := st.send(map[string]any{"id": method, "method": method, "params": params}); err != nil {
		return err
	}
	for answered := false; !answered; {
		err := st.receive(func() {
			result()
			answered = true
		}, func() { st.in.failf("an update came before the download") })
		if err != nil {
			return fmt.Errorf("download: %w", err)
		}
	}
	return nil
}

func (st *stream) follow(_ context.Context, store Store) error {
	for {
		var batch []Change
		err := st.receive(
			func() { st.in.failf("a reply to nothing") },
			func() { st.readTables(func(c Change) { batch = append(batch, c) }) })
		if err != nil {
			return err
		}
		if len(batch) > 0 {
			store.Apply(batch)
		}
	}
}

// probe keeps a healthy server from being silent, until ctx ends.
func (st *stream) probe(ctx context.Context, interval time.Duration) {
	for tick := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			_ = st.send(map[string]any{"id": "echo", "method": "echo", "params": []any{}}) // The reader fails too.
		}
	}
}

// send is safe for any goroutine, as it makes one write.
func (st *stream) send(message map[string]any) error {
	text, err := json.Marshal(message)
	if err == nil {
		_, err = st.conn.Write(text)
	}
	return st.explain(err)
}

// Read feeds the scanner. After the download, any byte is a sign of life.
func (st *stream) Read(p []byte) (int, error) {
	if st.loaded {
		if err := st.conn.SetDeadline(time.Now().Add(st.opts.Silence)); err != nil {
			return 0, err
		}
	}
	n, err := st.conn.Read(p)
	if n > 0 {
		st.hear()
	}
	return n, st.explain(err)
}

func (st *stream) explain(err error) error {
	switch timeout := errors.Is(err, os.ErrDeadlineExceeded); {
	case timeout && st.loaded:
		return silentError(st.opts.Silence)
	case timeout:
		return slowError(st.opts.Timeout)
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return errClosed
	}
	return err
}

// receive reads one message, and answers it if it is a probe. The members of a
// message come in any order, so it goes by their shape: a result that is an
// object is left to result, and such a parameter to update.
func (st *stream) receive(result, update func()) error {
	in := st.in
	var method, id, failure []byte
	for in.expect('{'); in.more('}'); {
		switch key := string(in.name()); {
		case key == "result" && in.peek() == '{':
			result()
		case key == "params":
			for in.expect('['); in.more(']'); {
				if in.peek() == '{' {
					update()
				} else {
					in.raw()
				}
			}
		case key == "method":
			method = in.text(nil, 0)
		case key == "id":
			id = in.raw()
		case key == "error" && in.peek() != 'n':
			failure = in.raw()
		default:
			in.raw()
		}
	}
	switch {
	case in.err != nil:
		return in.err
	case failure != nil:
		return fmt.Errorf("the server says %.300s", failure)
	case string(method) == "echo":
		return st.send(map[string]any{"id": json.RawMessage(id), "result": []any{}, "error": nil})
	}
	return nil
}

// readTables reads the table-updates2 of ovsdb-server(7).
func (st *stream) readTables(emit func(Change)) {
	in := st.in
	for in.expect('{'); in.more('}'); {
		table := st.tables[string(in.name())]
		if table == nil {
			in.failf("a table that was not asked for")
		}
		for in.expect('{'); in.more('}'); {
			if change, changed := table.update(in, string(in.name())); changed && in.err == nil {
				emit(change)
			}
		}
	}
}
