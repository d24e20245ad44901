package ovsdb

import "slices"

// This file keeps track of the monitors. Their conditions are a set of clauses (condition.go), each of
// which selects some rows of a table. A pattern is a clause that the server cannot look up by value,
// such as one that looks into a set or a map.

// A subscription is what a server has been asked to monitor, and the rows that it has
// sent. It outlives its session, so that the next session can resume it.
//
// It has two monitors. A server looks a row up in a hash table of a monitor's clauses,
// unless one of the clauses is a pattern: then it tries every clause on every row. So
// the patterns, which are few, are kept apart from the many plain values.
type subscription struct {
	db               *adaptedDatabase
	values, patterns monitor
	// conditions holds the clauses that the server has been asked for.
	conditions Conditions
	// appliedTransaction is the ID of the latest transaction that the Store is known to
	// reflect. It is zeroUUID if the server names none, as a standalone server does.
	appliedTransaction string
	// halfApplied is set while the conditions or the cached rows are ahead of the Store.
	// If the session fails then, the next one must download everything.
	halfApplied bool
	// lag is the only field that another goroutine may use.
	lag lagMeter
}

// A monitor is one OVSDB monitor, with the rows that it has been sent.
type monitor struct {
	id string
	// tables is indexed by name.
	tables map[string]*tableCache
}

// zeroUUID names no row and no transaction.
const zeroUUID = "00000000-0000-0000-0000-000000000000"

func newSubscription(db *adaptedDatabase, conditions Conditions) (*subscription, error) {
	sub := &subscription{
		db:                 db,
		values:             monitor{id: "values", tables: map[string]*tableCache{}},
		patterns:           monitor{id: "patterns", tables: map[string]*tableCache{}},
		conditions:         conditions.simplified(),
		appliedTransaction: zeroUUID,
		halfApplied:        true,
	}
	for _, table := range db.tables {
		decoder, err := newRowDecoder(table)
		if err != nil {
			return nil, err
		}
		byValue := newTableCache(decoder)
		sub.values.tables[table.Name] = byValue
		if table.Rows == ByPattern {
			byPattern := newTableCache(decoder)
			sub.patterns.tables[table.Name] = byPattern
			byValue.otherRows = byPattern.rows
			byPattern.otherRows = byValue.rows
		}
	}
	return sub, nil
}

// isResumable reports whether the Store is exactly as of a known transaction.
func (sub *subscription) isResumable() bool {
	return !sub.halfApplied && sub.appliedTransaction != zeroUUID
}

// monitors returns the monitors that are in use.
func (sub *subscription) monitors() []monitor {
	if len(sub.patterns.tables) == 0 {
		return []monitor{sub.values}
	}
	return []monitor{sub.values, sub.patterns}
}

// rowCount returns the number of cached rows. A row that both monitors have counts twice.
func (sub *subscription) rowCount() (count int) {
	for _, m := range sub.monitors() {
		for _, table := range m.tables {
			count += len(table.rows)
		}
	}
	return count
}

// A scope is one table of one monitor. When a clause changes, the server scans the
// table for that monitor.
type scope struct{ monitorID, table string }

// scopeOf returns where a clause belongs. The monitor's ID is empty if the clause is
// sent to neither monitor: a ReferrerOf, or a clause whose table or column is not monitored,
// as when the server lacks it.
func (sub *subscription) scopeOf(c Clause) scope {
	table, hasTable := sub.db.table(c.Table)
	hasColumn := c.Kind == KindAll || c.Column == "_uuid" || slices.Contains(table.Columns, c.Column)
	switch {
	case !hasTable || !hasColumn || c.Kind == KindReferrer:
		return scope{"", c.Table}
	case c.isPattern() && table.Rows == ByPattern:
		return scope{sub.patterns.id, c.Table}
	default:
		return scope{sub.values.id, c.Table}
	}
}

// changedScopes returns the scopes in which next differs from the current conditions.
func (sub *subscription) changedScopes(next Conditions) map[scope]bool {
	changed := map[scope]bool{}
	for c := range sub.conditions {
		if !next[c] {
			changed[sub.scopeOf(c)] = true
		}
	}
	for c := range next {
		if !sub.conditions[c] {
			changed[sub.scopeOf(c)] = true
		}
	}
	return changed
}

// conditionsCovering returns conditions that cover some needs. Dropping a clause costs the server a
// scan too, so clauses that are no longer needed go only from the scopes that gain a
// clause anyway. A table that is selected whole stays so until the conditions are pruned.
func (sub *subscription) conditionsCovering(needs Needs) Conditions {
	next := needs.Conditions().simplified()
	gainsClause := map[scope]bool{}
	for c := range next {
		if !sub.conditions.Cover(c) {
			gainsClause[sub.scopeOf(c)] = true
		}
	}
	for c := range sub.conditions {
		if !gainsClause[sub.scopeOf(c)] || c.Kind == KindAll {
			next[c] = true
		}
	}
	return next.simplified()
}

// monitorRequest is a <monitor-cond-request> of ovsdb-server(7).
type monitorRequest struct {
	Columns []string `json:"columns,omitempty"`
	Where   []any    `json:"where,omitempty"`
	// Select turns kinds of update off.
	Select map[string]bool `json:"select,omitempty"`
}

// requests returns the columns and the current conditions for each table of a monitor.
func (sub *subscription) requests(m monitor) map[string]monitorRequest {
	requests := map[string]monitorRequest{}
	for name := range m.tables {
		table, _ := sub.db.table(name)
		request := monitorRequest{Columns: table.Columns}
		for _, match := range table.Where {
			clause := Equals(name, match.Column, match.Value)
			request.Where = append(request.Where, clause.encode())
		}
		// A clause that selects no row is added for two reasons. An empty list of clauses
		// would select every row. And a server shares one copy of a table among the
		// monitors that name the same columns, so all of them name _uuid from the start.
		if table.Rows != Fixed {
			noRow := ByUUID(name, zeroUUID)
			request.Where = append(request.Where, noRow.encode())
		}
		requests[name] = request
	}

	for c := range sub.conditions {
		if sub.scopeOf(c).monitorID != m.id {
			continue
		}
		request := requests[c.Table]
		request.Where = append(request.Where, c.encode())
		requests[c.Table] = request
	}
	return requests
}

// readTables reads one monitor's <table-updates2> of ovsdb-server(7), and emits the changes.
func (sub *subscription) readTables(in *scanner, monitorID string, emit func(Change)) {
	m := sub.values
	if monitorID == sub.patterns.id {
		m = sub.patterns
	}
	sub.halfApplied = true

	in.expect('{')
	for in.more('}') {
		table := m.tables[string(in.name())]
		if table == nil {
			in.failf("a table that was not asked for")
			return
		}
		in.expect('{')
		for in.more('}') {
			uuid := string(in.name())
			change, changed := table.update(in, uuid)
			if changed {
				emit(change)
			}
		}
	}
}
