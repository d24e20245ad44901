package drivertest

import (
	"maps"
	"reflect"
	"slices"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovsdb"
)

// Server stands in for an OVSDB server and the ovsdb.Conn to it, and gives a store only the rows that it requests.
// It is stricter than a Conn, since it drops a clause as soon as the store no longer requests it.
type Server struct {
	store ovsdb.Store
	// conditions holds the monitor conditions that are in force.
	conditions ovsdb.Conditions
	// rows holds the whole database, and sent the rows that the store has. Both are keyed by keyOf.
	rows, sent map[string]ovsdb.Model
}

// Serve returns a Server with some rows. The store gets only those that need no condition, until Step is called.
func Serve(store ovsdb.Store, rows Rows) *Server {
	s := &Server{store: store, conditions: ovsdb.Conditions{}}
	store.Load().Commit()
	s.Replace(rows)
	return s
}

// Replace replaces the whole content of the database, in one transaction.
func (s *Server) Replace(rows Rows) {
	s.rows = rows.byKey()
	s.send()
}

// Step sets the conditions to those that the store now requests, and reports whether that changed them.
func (s *Server) Step() (changed bool) {
	needs := s.store.Needs().Conditions()
	if maps.Equal(needs, s.conditions) {
		return false
	}
	s.conditions = needs
	s.send()
	return true
}

// Reload gives the store a new download, as after a lost connection. It starts from no conditions, and commits
// after some round trips, whether or not the store has all that it needs by then.
func (s *Server) Reload(roundTrips int) {
	store := s.store
	loader := store.Load()
	s.store = download{store, loader}
	s.conditions = ovsdb.Conditions{}
	s.sent = nil
	s.send()
	for range roundTrips {
		s.Step()
	}
	loader.Commit()
	s.store = store
}

// download makes a Loader look like its Store.
type download struct {
	ovsdb.Store
	loader ovsdb.Loader
}

func (d download) Needs() ovsdb.Needs { return d.loader.Needs() }

func (d download) Apply(batch []ovsdb.Change) {
	for _, change := range batch {
		d.loader.Add(change)
	}
}

// maxSteps is far more than the length of any chain of references.
const maxSteps = 30

// Settle calls Step until the conditions no longer change, and returns the number of changes.
func (s *Server) Settle() (steps int) {
	for s.Step() {
		if steps > maxSteps {
			panic("the conditions do not settle")
		}
		steps++
	}
	return steps
}

// Holds reports whether the store has been sent a row with a UUID, and still has it.
func (s *Server) Holds(id string) bool {
	for _, row := range s.sent {
		if ovsdb.UUIDOf(row) == id {
			return true
		}
	}
	return false
}

// send gives the store one transaction, after which it has exactly the rows that the conditions select.
func (s *Server) send() {
	var batch []ovsdb.Change
	selected := map[string]ovsdb.Model{}
	clauses := s.clausesByColumn()
	for _, key := range slices.Sorted(maps.Keys(s.rows)) {
		row := s.rows[key]
		if !s.selects(row, clauses) {
			continue
		}
		selected[key] = row
		if s.sent[key] != row {
			batch = append(batch, ovsdb.Change{Row: asReceived(s.store, row)})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.sent)) {
		if selected[key] == nil {
			batch = append(batch, ovsdb.Change{Row: asReceived(s.store, s.sent[key]), Deleted: true})
		}
	}
	batch = append(batch, ovsdb.Change{Row: ovsdb.Answered{Conditions: s.conditions}})

	s.sent = selected
	s.store.Apply(batch)
}

// clausesByColumn returns the conditions by table and column, so that each column of a row is read only once.
func (s *Server) clausesByColumn() map[string]map[string][]ovsdb.Clause {
	clauses := map[string]map[string][]ovsdb.Clause{}
	for c := range s.conditions {
		if clauses[c.Table] == nil {
			clauses[c.Table] = map[string][]ovsdb.Clause{}
		}
		clauses[c.Table][c.Column] = append(clauses[c.Table][c.Column], c)
	}
	return clauses
}

// selects reports whether the conditions select a row.
func (s *Server) selects(row ovsdb.Model, clauses map[string]map[string][]ovsdb.Clause) bool {
	table, monitored := tableOf(s.store, row)
	if monitored && table.Rows == ovsdb.Fixed {
		return true
	}

	for _, match := range table.Where {
		if matches(row, ovsdb.Equals(table.Name, match.Column, match.Value)) {
			return true
		}
	}

	// A test gives the answer to a ReferrerOf clause as a row of its own.
	if referrer, isReferrer := row.(*ovsdb.Referrer); isReferrer {
		for c := range s.conditions {
			if c.Kind == ovsdb.KindReferrer && c.Value == referrer.UUID {
				return true
			}
		}
	}
	for column, onColumn := range clauses[table.Name] {
		set, pairs := columnOf(row, column)
		if slices.ContainsFunc(onColumn, func(c ovsdb.Clause) bool { return columnMatches(set, pairs, c) }) {
			return true
		}
	}
	return false
}

// matches reports whether a row of a clause's table matches the clause.
func matches(row ovsdb.Model, c ovsdb.Clause) bool {
	set, pairs := columnOf(row, c.Column)
	return columnMatches(set, pairs, c)
}

// columnMatches is like matches, for the result of columnOf.
func columnMatches(set []string, pairs map[string]string, c ovsdb.Clause) bool {
	switch c.Kind {
	case ovsdb.KindEquals, ovsdb.KindEqualsUUID:
		return slices.Equal(set, []string{c.Value})
	case ovsdb.KindIncludesUUID:
		return slices.Contains(set, c.Value)
	case ovsdb.KindIncludesPairs:
		isMissing := func(pair [2]string) bool { return pairs[pair[0]] != pair[1] }
		return !slices.ContainsFunc(c.Pairs(), isMissing)
	case ovsdb.KindNotEmpty:
		return len(set) > 0
	case ovsdb.KindEmpty:
		return len(set) == 0
	default:
		return c.Kind == ovsdb.KindAll
	}
}

// columnOf returns the content of a column as a set or, if it is a map, as pairs.
func columnOf(row ovsdb.Model, column string) (set []string, pairs map[string]string) {
	for field, value := range reflect.ValueOf(row).Elem().Fields() {
		if field.Tag.Get("ovsdb") != column {
			continue
		}
		switch value := value.Interface().(type) {
		case string:
			set = []string{value}
		case *string:
			if value != nil {
				set = []string{*value}
			}
		case []string:
			set = value
		case map[string]string:
			pairs = value
		}
	}
	return set, pairs
}

// Inquire runs an Inquiry against some rows as the agent does against a database: first the searches, then the load.
func Inquire(d driver.Driver, about driver.Subject, rows Rows) *driver.Inquiry {
	q := d.Inquiry(about)
	for _, search := range q.Searches() {
		for _, row := range rows {
			table, _ := tableOf(d, row)
			if table.Name != search.Table.Name || !matches(row, search.Where) {
				continue
			}
			received := asReceived(d, row)
			keepColumns(received, search.Table.Columns)
			search.Found(received)
		}
	}
	Serve(q, rows).Settle()
	return q
}

// keepColumns clears all columns of a row but its UUID and the given ones. If none is given, it keeps them all.
func keepColumns(row ovsdb.Model, columns []string) {
	if columns == nil {
		return
	}
	for field, value := range reflect.ValueOf(row).Elem().Fields() {
		column := field.Tag.Get("ovsdb")
		if column != "_uuid" && !slices.Contains(columns, column) {
			value.SetZero()
		}
	}
}
