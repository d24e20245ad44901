package ovsdb

import (
	"fmt"
	"maps"
	"slices"
)

// This file loads the rows of many patterns at a cost that grows only with the database.
//
// To find the present rows for a monitor, a server tries each pattern on each row of the table.
// With the ports of 1,000 switches among 200,000, it answers nobody for ten seconds. So such a
// monitor is started without its present rows, and reports only what changes from then on. Its
// cache is then seeded: the parents tell which rows belong there, and those are read by UUID.
//
// No change is lost in between, because a server sends all pending updates before any reply. An
// update of a row that is not seeded yet is dropped, and the row that is read later includes it.

// Parents describes a table whose rows each name their parent in a key of a map, and are listed
// by that parent. A pattern that begins with that key can then be answered from the parent's list.
type Parents struct {
	// NamedIn is the map column of a row, and Key is the key that holds its parent's name.
	NamedIn, Key string
	// Table holds the parents, and ListedIn is their column that lists the rows.
	Table, ListedIn string
}

// nameIn returns the name of the parent whose rows a clause selects, or "" if the clause
// is of any other form.
func (p Parents) nameIn(c Clause) string {
	if c.Kind != KindIncludesPairs || c.Column != p.NamedIn {
		return ""
	}
	first := c.Pairs()[0]
	if first[0] != p.Key {
		return ""
	}
	return first[1]
}

// seedBatch is how many searches go in one transaction, whose whole reply the server holds in memory.
const seedBatch = 2000

// manyParentsDiffer reports whether so many patterns for the rows of a parent are in only one
// of two sets of conditions that seeding is cheaper than the server's own scan.
func (sub *subscription) manyParentsDiffer(a, b Conditions) bool {
	return sub.countParents(a, b)+sub.countParents(b, a) > manyScans
}

// countParents counts the patterns for the rows of a parent, apart from those in except.
func (sub *subscription) countParents(conditions, except Conditions) (count int) {
	for c := range conditions {
		if !c.isPattern() || except[c] {
			continue
		}
		table, _ := sub.db.table(c.Table)
		if table.Parents.nameIn(c) != "" {
			count++
		}
	}
	return count
}

// reseed replaces the monitor of the patterns with one that has the current conditions.
func (s *session) reseed() error {
	if err := s.call("monitor_cancel", []any{s.sub.patterns.id}, s.discardResult); err != nil {
		return err
	}
	before := map[*tableCache]map[string]Model{}
	for _, cache := range s.sub.patterns.tables {
		before[cache] = maps.Clone(cache.rows)
		clear(cache.rows)
	}

	if err := s.startSeeded(); err != nil {
		return err
	}

	for cache, rows := range before {
		for uuid, row := range rows {
			if cache.rows[uuid] == nil && cache.otherRows[uuid] == nil {
				s.emit(Change{Row: row, Deleted: true})
			}
		}
	}
	return nil
}

// startSeeded starts the monitor of the patterns, whose caches must be empty, and emits its rows.
func (s *session) startSeeded() error {
	m := s.sub.patterns
	requests := s.sub.requests(m)
	for name, request := range requests {
		request.Select = map[string]bool{"initial": false}
		requests[name] = request
		m.tables[name].seeding = true
	}
	start := s.monitorSince(m.id, requests, zeroUUID, func(bool) { s.discardResult() })
	if err := s.callAll(start); err != nil {
		return fmt.Errorf("start a monitor: %w", err)
	}

	for name, cache := range m.tables {
		if err := s.seed(name, cache); err != nil {
			return fmt.Errorf("download %s: %w", name, err)
		}
		cache.seeding = false
	}
	return nil
}

// seed reads the rows of one table that the patterns select, and emits those that the cache lacks.
func (s *session) seed(tableName string, cache *tableCache) error {
	table, _ := s.sub.db.table(tableName)
	found := func(row Model) {
		uuid := UUIDOf(row)
		if cache.rows[uuid] == nil {
			cache.rows[uuid] = row
			s.emit(Change{Row: row})
		}
	}

	lookups, err := s.lookupsFor(table)
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(lookups, seedBatch) {
		searches := make([]Search, len(batch))
		for i, lookup := range batch {
			searches[i] = Search{Table: table, Where: *lookup.pattern, onlyUUID: lookup.uuid, Found: found}
		}
		if err := s.search(s.db.Name, searches...); err != nil {
			return err
		}
	}
	return nil
}

// A lookup is a pattern, and the one row to try it on. Without a UUID, it is tried on all rows.
type lookup struct {
	pattern *Clause
	uuid    string
}

// lookupsFor returns the lookups that find all rows which the patterns on a table select.
func (s *session) lookupsFor(table Table) (lookups []lookup, err error) {
	byParent := map[string][]*Clause{}
	for c := range s.sub.conditions {
		if s.sub.scopeOf(c) == (scope{s.sub.patterns.id, table.Name}) {
			name := table.Parents.nameIn(c)
			byParent[name] = append(byParent[name], &c)
		}
	}

	exists := map[string]bool{}
	if table.Parents != (Parents{}) {
		err = s.readParents(table.Parents.Table, table.Parents.ListedIn, func(p parent) {
			if p.Name == "" {
				return
			}
			for _, pattern := range byParent[p.Name] {
				exists[p.Name] = true
				for _, member := range p.Members {
					lookups = append(lookups, lookup{pattern, member})
				}
			}
		})
	}

	for name, patterns := range byParent {
		if exists[name] {
			continue
		}
		for _, pattern := range patterns {
			lookups = append(lookups, lookup{pattern: pattern})
		}
	}
	return lookups, err
}
