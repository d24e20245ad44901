package ovsdb

import (
	"fmt"
	"slices"
)

// A subscription is all that a server has been asked for, and has sent. It can
// outlive its connection.
//
// A server looks a row up in a hash table of a monitor's clauses, unless one of them
// is a pattern: then it tries each clause on each row. So the patterns have a monitor
// of their own.
type subscription struct {
	*fitted
	values, patterns monitor
	asked            Conditions
	// last is the latest transaction that the rows are known to reflect.
	last string
	// torn is set while the Store has not been given all that was asked and read.
	torn bool
}

type monitor struct {
	id     string
	tables map[string]*tableCache
}

// zeroUUID names no row and no transaction.
const zeroUUID = "00000000-0000-0000-0000-000000000000"

// monitorRequest is a monitor-cond-request of ovsdb-server(7).
type monitorRequest struct {
	Columns []string `json:"columns,omitempty"`
	Where   []any    `json:"where,omitempty"`
}

func newSubscription(f *fitted, asked Conditions) (sub *subscription, err error) {
	sub = &subscription{
		fitted: f, asked: asked.simplified(), last: zeroUUID, torn: true,
		values: monitor{"values", map[string]*tableCache{}}, patterns: monitor{"patterns", map[string]*tableCache{}},
	}
	for _, table := range f.tables {
		decoder, err := newRowDecoder(table)
		if err != nil {
			return nil, err
		}
		sub.values.tables[table.Name] = newTableCache(decoder)
		if table.Rows == ByPattern {
			sub.patterns.tables[table.Name] = newTableCache(decoder)
		}
	}
	return sub, nil
}

func (sub *subscription) monitors() []monitor {
	if len(sub.patterns.tables) == 0 {
		return []monitor{sub.values}
	}
	return []monitor{sub.values, sub.patterns}
}

func (sub *subscription) rows() (n int) {
	for _, m := range sub.monitors() {
		for _, table := range m.tables {
			n += len(table.rows)
		}
	}
	return n
}

// scope is what a server scans when one of its clauses changes.
type scope struct{ monitor, table string }

// scopeOf gives no monitor to a clause that belongs to none. That is also so if the
// server lacks its table or column.
func (sub *subscription) scopeOf(c Clause) scope {
	table, ok := sub.table(c.Table)
	switch {
	case !ok || c.Test == TestReferrer || c.Test != TestAll && c.Column != "_uuid" && !slices.Contains(table.Columns, c.Column):
		return scope{"", c.Table}
	case c.isPattern() && table.Rows == ByPattern:
		return scope{sub.patterns.id, c.Table}
	}
	return scope{sub.values.id, c.Table}
}

// requests returns the tables of a monitor with their columns and conditions.
func (sub *subscription) requests(m monitor) map[string]monitorRequest {
	requests := map[string]monitorRequest{}
	for name := range m.tables {
		table, _ := sub.table(name)
		request := monitorRequest{Columns: table.Columns}
		for _, match := range table.Where {
			request.Where = append(request.Where, Equals(name, match.Column, match.Value).wire())
		}
		// No clause would select every row. And a server keeps one copy of a table for all
		// the monitors that name the same columns, so each names _uuid from the start.
		if table.Rows != Fixed {
			request.Where = append(request.Where, ByUUID(name, zeroUUID).wire())
		}
		requests[name] = request
	}
	for c := range sub.asked {
		if request := requests[c.Table]; sub.scopeOf(c).monitor == m.id {
			request.Where = append(request.Where, c.wire())
			requests[c.Table] = request
		}
	}
	return requests
}

// widened returns the conditions that cover some needs. Clauses that are no longer
// needed go only from the scopes that must be scanned anyway.
func (sub *subscription) widened(needs Conditions) Conditions {
	next, scanned := needs.simplified(), map[scope]bool{}
	for c := range next {
		if !sub.asked.Cover(c) {
			scanned[sub.scopeOf(c)] = true
		}
	}
	for c := range sub.asked {
		if !scanned[sub.scopeOf(c)] || c.Test == TestAll {
			next[c] = true
		}
	}
	return next.simplified()
}

// readTables reads the table-updates2 of ovsdb-server(7). A row is deleted only once
// neither monitor has it.
func (sub *subscription) readTables(in *scanner, id string, emit func(Change)) {
	m, other := sub.values, sub.patterns
	if id == other.id {
		m, other = other, m
	}
	sub.torn = true
	for in.expect('{'); in.more('}'); {
		name := in.name()
		table, twin := m.tables[string(name)], other.tables[string(name)]
		if table == nil {
			in.failf("a table that was not asked for")
		}
		for in.expect('{'); in.more('}'); {
			uuid := string(in.name())
			if change, changed := table.update(in, uuid); changed && in.err == nil && (!change.Deleted || !twin.has(uuid)) {
				emit(change)
			}
		}
	}
}

// subscribe starts the monitors, from the subscription's last transaction if it has one.
func (s *session) subscribe() error {
	since := s.sub.last
	for _, m := range s.sub.monitors() {
		err := s.monitorSince(m.id, s.sub.requests(m), since, func(found bool) {
			if !found && since != zeroUUID {
				s.in.fail(errForgotten)
			}
			s.sub.readTables(s.in, m.id, s.emit)
		})
		if err != nil {
			return fmt.Errorf("download: %w", err)
		}
	}
	return nil
}

// monitorSince has read take the rows, and notes the transaction that they reflect.
func (s *session) monitorSince(id string, requests map[string]monitorRequest, since string, read func(found bool)) error {
	return s.call("monitor_cond_since", []any{s.db.Name, id, requests, since}, func() {
		s.in.expect('[')
		found := string(s.in.literal(nil)) == "true"
		s.latest = string(s.in.name())
		read(found)
		s.in.expect(']')
	})
}

// bookmark learns the server's latest transaction, of which a client hears only if it
// changes one of the client's rows. It reports whether the server remembers an earlier one.
func (s *session) bookmark(earlier string) (remembered bool, err error) {
	const id = "bookmark"
	err = s.monitorSince(id, map[string]monitorRequest{}, earlier, func(found bool) {
		remembered = found
		s.in.raw()
	})
	if err == nil {
		err = s.call("monitor_cancel", []any{id}, func() { s.in.raw() })
	}
	return remembered, err
}

// ask changes the conditions. The server sends the rows that come and go before its reply.
func (s *session) ask(next Conditions) error {
	before, changed := s.sub.asked, map[scope]bool{}
	for _, pair := range [][2]Conditions{{before, next}, {next, before}} {
		for c := range pair[0] {
			if !pair[1][c] {
				changed[s.sub.scopeOf(c)] = true
			}
		}
	}
	s.sub.asked, s.sub.torn = next, true
	for _, m := range s.sub.monitors() {
		requests := map[string][]monitorRequest{}
		for table, request := range s.sub.requests(m) {
			if changed[scope{m.id, table}] {
				requests[table] = []monitorRequest{{Where: request.Where}}
			}
		}
		if len(requests) == 0 {
			continue
		}
		if err := s.call("monitor_cond_change", []any{m.id, m.id, requests}, func() { s.in.raw() }); err != nil {
			return fmt.Errorf("change the monitor's conditions: %w", err)
		}
	}
	return s.answer(before)
}

// answer looks for the referrers that were not asked for before, and tells the Store
// that it has everything.
func (s *session) answer(before Conditions) error {
	type owner struct {
		UUID string `ovsdb:"_uuid"`
	}
	var searches []Search
	var referrers []*Referrer
	for c := range before {
		if c.Test == TestReferrer && !s.sub.asked[c] {
			s.emit(Change{Row: &Referrer{UUID: c.Value}, Deleted: true})
		}
	}
	for c := range s.sub.asked {
		if c.Test != TestReferrer || before[c] {
			continue
		}
		r := &Referrer{UUID: c.Value}
		referrers = append(referrers, r)
		searches = append(searches, Search{Table: Table{Name: c.Table, Model: &owner{}}, Where: c, Found: func(row Model) {
			if id := row.(*owner).UUID; r.Owner == "" || id < r.Owner {
				r.Owner = id
			}
		}})
	}
	if err := s.search(s.db.Name, searches...); err != nil {
		return err
	}
	for _, r := range referrers {
		s.emit(Change{Row: r})
	}
	if slices.ContainsFunc(s.sub.tables, func(t Table) bool { return t.Rows != Fixed }) {
		s.emit(Change{Row: Answered{s.sub.asked}})
	}
	return nil
}
