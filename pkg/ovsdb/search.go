package ovsdb

import (
	"context"
	"fmt"
	"slices"
)

// A Search reads some rows once, and keeps none of them.
type Search struct {
	// Table has the Columns to read, besides _uuid.
	Table Table
	Where Clause
	// Found is called for each row.
	Found func(Model)
}

// search runs them all in one transaction.
func (s *session) search(database string, searches ...Search) error {
	if len(searches) == 0 {
		return nil
	}
	params, tables := []any{database}, make([]*rowDecoder, len(searches))
	for i, search := range searches {
		table := search.Table
		table.Columns = append([]string{"_uuid"}, table.Columns...)
		params = append(params, map[string]any{"op": "select", "table": table.Name, "columns": table.Columns, "where": []any{search.Where.wire()}})
		var err error
		if tables[i], err = newRowDecoder(table); err != nil {
			return err
		}
	}
	in := s.in
	return s.call("transact", params, func() {
		in.expect('[')
		for i, table := range tables {
			for in.expect('{'); in.more('}'); {
				if string(in.name()) != "rows" {
					in.fail(fmt.Errorf("read %s: the server says %.300s", searches[i].Table.Name, in.raw()))
				}
				for in.expect('['); in.more(']'); {
					if row := table.read(in, table.emptyRow("")); in.err == nil {
						searches[i].Found(row)
					}
				}
			}
		}
		in.expect(']')
	})
}

// Inquire runs some searches, and then loads another Store once. It does so on a
// connection of its own to the server in use. A search without Columns reads all
// those of its table in the Store's Database.
func (c *Conn) Inquire(ctx context.Context, store Store, searches ...Search) error {
	return c.searchThen(ctx, store.Database(), searches, func(s *session, f *fitted) error { return s.load(f, nil, store) })
}

// Search runs some searches as Inquire does, and loads nothing.
func (c *Conn) Search(ctx context.Context, searches ...Search) error {
	return c.searchThen(ctx, c.db, searches, func(*session, *fitted) error { return nil })
}

// searchThen opens a session, runs some searches, and hands the session to then.
func (c *Conn) searchThen(ctx context.Context, db Database, searches []Search, then func(*session, *fitted) error) error {
	c.mu.Lock()
	server, status := c.server, c.status
	c.mu.Unlock()
	if !status.Connected {
		return fmt.Errorf("there is no connection to %s", status.Remote)
	}
	conn, err := dial(ctx, server, c.opts)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	s := newSession(conn, db, c.opts, new(history))
	if err := s.greet(); err != nil {
		return err
	}
	f, err := s.fit()
	if err != nil {
		return err
	}
	var fitting []Search
	for _, search := range searches {
		table, ok := f.table(search.Table.Name)
		if columns := search.Table.Columns; columns != nil {
			table.Columns = slices.DeleteFunc(slices.Clone(table.Columns), func(c string) bool { return !slices.Contains(columns, c) })
		}
		if search.Table = table; ok {
			fitting = append(fitting, search)
		}
	}
	if err := s.search(s.db.Name, fitting...); err != nil {
		return err
	}
	return then(s, f)
}
