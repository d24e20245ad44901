package ovsdb

import (
	"context"
	"fmt"
	"slices"
)

// A Search reads some rows once, with an OVSDB "select". No row is kept, so a Search can
// go through a table of any size.
type Search struct {
	// Table names the table, and the Columns to read besides _uuid.
	Table Table
	Where Clause
	// Found is called for each row.
	Found func(Model)
	// onlyUUID, if set, is the one row on which Where is tried. A server finds that without a scan.
	onlyUUID string
}

// where returns the conditions of the "select", all of which a row must meet.
func (search Search) where() []any {
	if search.onlyUUID == "" {
		return []any{search.Where.encode()}
	}
	return []any{ByUUID(search.Table.Name, search.onlyUUID).encode(), search.Where.encode()}
}

// Search runs some searches in one transaction. It opens a connection of its own to the
// server in use, so it does not hold up the Store's updates, and is safe for any goroutine.
//
// The rows have the Model that the Store's Database gives for their table. A search
// without Columns reads all of that Model's. A search of a table that the server lacks
// finds nothing.
func (c *Conn) Search(ctx context.Context, searches ...Search) error {
	return c.withExtraSession(ctx, c.db, func(s *session, db *adaptedDatabase) error {
		return s.search(s.db.Name, db.adaptSearches(searches)...)
	})
}

// Inquire runs some searches as Search does, and then loads another Store once, on the
// same connection. That Store's needs may depend on what the searches have found, and
// its Database gives the Models.
func (c *Conn) Inquire(ctx context.Context, store Store, searches ...Search) error {
	return c.withExtraSession(ctx, store.Database(), func(s *session, db *adaptedDatabase) error {
		if err := s.search(s.db.Name, db.adaptSearches(searches)...); err != nil {
			return err
		}
		return s.load(store, db, nil)
	})
}

// withExtraSession opens another session to the server in use, and calls use when that
// session is ready for a download.
func (c *Conn) withExtraSession(ctx context.Context, db Database, use func(*session, *adaptedDatabase) error) error {
	c.mu.Lock()
	server := c.server
	status := c.status
	c.mu.Unlock()
	if !status.Connected {
		return fmt.Errorf("there is no connection to %s", status.Remote)
	}

	s, closeSession, err := openSession(ctx, server, db, c.opts, new(clusterHistory))
	if err != nil {
		return err
	}
	defer closeSession()
	if err := s.handshake(); err != nil {
		return err
	}
	if err := s.watchDatabase(); err != nil {
		return err
	}
	adapted, err := s.prepareDownload()
	if err != nil {
		return err
	}
	return use(s, adapted)
}

// adaptSearches gives each search its table's Model, and leaves out the tables and the
// columns that the server lacks.
func (db *adaptedDatabase) adaptSearches(searches []Search) (adapted []Search) {
	for _, search := range searches {
		table, ok := db.table(search.Table.Name)
		if !ok {
			continue
		}
		if wanted := search.Table.Columns; wanted != nil {
			isUnwanted := func(column string) bool { return !slices.Contains(wanted, column) }
			table.Columns = slices.DeleteFunc(slices.Clone(table.Columns), isUnwanted)
		}
		search.Table = table
		adapted = append(adapted, search)
	}
	return adapted
}

// search runs some searches in one transaction. Each Table must have a Model.
func (s *session) search(database string, searches ...Search) error {
	if len(searches) == 0 {
		return nil
	}
	r, err := s.searchRequest(database, searches...)
	if err != nil {
		return err
	}
	return s.callAll(r)
}

// searchRequest returns the transaction that runs some searches.
func (s *session) searchRequest(database string, searches ...Search) (request, error) {
	params := []any{database}
	var decoders []*rowDecoder
	for _, search := range searches {
		table := search.Table
		table.Columns = append([]string{"_uuid"}, table.Columns...)
		decoder, err := newRowDecoder(table)
		if err != nil {
			return request{}, err
		}
		decoders = append(decoders, decoder)
		params = append(params, map[string]any{
			"op":      "select",
			"table":   table.Name,
			"columns": table.Columns,
			"where":   search.where(),
		})
	}

	readResults := func() {
		s.in.expect('[')
		for i, search := range searches {
			readSelected(s.in, decoders[i], search)
		}
		s.in.expect(']')
	}
	return request{"transact", params, readResults}, nil
}

// readSelected reads the result of one "select", and passes each row to search.Found.
// A result with any other member than "rows" reports an error.
func readSelected(in *scanner, decoder *rowDecoder, search Search) {
	empty := decoder.emptyRow("") // The UUID comes as one of the columns.
	in.expect('{')
	if in.peek() == '}' {
		in.failf("a result of a select without rows")
	}
	for in.more('}') {
		if string(in.name()) != "rows" {
			in.fail(fmt.Errorf("read %s: the server says %.300s", search.Table.Name, in.raw()))
		}
		in.expect('[')
		for in.more(']') {
			row := decoder.read(in, empty)
			if in.err == nil {
				search.Found(row)
			}
		}
	}
}
