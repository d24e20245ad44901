package ovsdb

import (
	"fmt"
	"reflect"
)

// A tableCache holds the rows of one table that one monitor has been sent. They have to
// be kept because the server describes a modified row only by how it differs.
type tableCache struct {
	decoder *rowDecoder
	// rows is indexed by UUID. A row is replaced, and never modified.
	rows map[string]Model
	// otherRows is the same table in the subscription's other monitor, or nil. If both
	// monitors select a row, each is sent every update of it.
	otherRows map[string]Model
	// seeding is set while rows that the monitor selects have yet to be read. See seed.go.
	seeding bool
}

func newTableCache(decoder *rowDecoder) *tableCache {
	return &tableCache{decoder: decoder, rows: map[string]Model{}}
}

// update reads a <row-update2> of ovsdb-server(7), applies it to the cache, and returns
// the change for the Store, if there is one. An error is left in the scanner.
func (t *tableCache) update(in *scanner, uuid string) (_ Change, changed bool) {
	in.expect('{')
	operation := string(in.name())
	old, exists := t.rows[uuid]
	mustExist := operation == "modify" || operation == "delete"
	if !mustExist && operation != "initial" && operation != "insert" {
		in.failf("%.20q as the operation on a row", operation)
	}
	if t.seeding && mustExist && !exists {
		t.skipUpdate(in, operation, uuid)
		return Change{}, false
	}
	if exists != mustExist {
		in.fail(fmt.Errorf("lost an update: %.20s of row %.40s, which does not fit what came before", operation, uuid))
	}

	if operation == "delete" {
		if string(in.literal(nil)) != "null" {
			in.failf("a deleted row with a value")
		}
		in.expect('}')
		delete(t.rows, uuid)
		// The Store keeps a row for as long as either monitor has it.
		_, otherHasRow := t.otherRows[uuid]
		return Change{Row: old, Deleted: true}, in.err == nil && !otherHasRow
	}

	if !exists {
		old = t.decoder.emptyRow(uuid)
	}
	row := t.decoder.read(in, old)
	in.expect('}')
	if in.err != nil {
		return Change{}, false
	}
	if exists && reflect.DeepEqual(row, old) {
		return Change{}, false // Only keys that are not wanted have changed.
	}
	t.rows[uuid] = row
	return Change{Row: row}, true
}

// skipUpdate reads the rest of a <row-update2> that modifies or deletes a row, and drops it.
func (t *tableCache) skipUpdate(in *scanner, operation, uuid string) {
	if operation == "delete" {
		in.literal(nil)
	} else {
		t.decoder.read(in, t.decoder.emptyRow(uuid))
	}
	in.expect('}')
}
