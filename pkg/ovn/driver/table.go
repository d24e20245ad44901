package driver

import (
	"cmp"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// This file holds the containers in which a driver keeps its rows. They report each look-up and each
// write to the Tracker (tracker.go), so that an update causes a pass only if the last Intent depended
// on it.

// Table holds parsed rows by UUID, and keeps its indexes up to date.
type Table[R Record] struct {
	tracker *Tracker
	// getID and emptyID are the index IDs under which Get and Empty are tracked.
	getID, emptyID int

	rows    map[string]R
	indexes []*Index[R]
	// countSubnets tells the table's SubnetIndex, if it has one, that a row is added (delta 1)
	// or removed (delta -1).
	countSubnets func(r R, delta int)
	// departed remembers some deleted rows, for Dated.
	departed departedRows[R]
}

// NewTable returns an empty Table.
func NewTable[R Record](tracker *Tracker) *Table[R] {
	return &Table[R]{
		tracker:      tracker,
		getID:        tracker.newIndexID(),
		emptyID:      tracker.newIndexID(),
		rows:         map[string]R{},
		countSubnets: func(R, int) {},
	}
}

// Put stores or deletes a row. The caller must not modify the row afterwards. An update that
// changes nothing of the parsed row is ignored, and so causes no pass.
func (t *Table[R]) Put(r R, deleted bool) {
	id := r.row().ID
	old, existed := t.rows[id]
	if deleted && !existed {
		return
	}
	if !deleted && existed && reflect.DeepEqual(old, r) {
		return
	}
	wasEmpty := len(t.rows) == 0
	if deleted {
		t.departed.add(old)
	}

	// The new row is counted before the old one is subtracted. Otherwise a change to the only
	// port of a subnet would look as if the subnet had gone and come back.
	if !deleted {
		t.countSubnets(r, 1)
	}
	if existed {
		t.countSubnets(old, -1)
		delete(t.rows, id)
		for _, index := range t.indexes {
			index.remove(old)
		}
	}
	if !deleted {
		t.rows[id] = r
		for _, index := range t.indexes {
			index.add(r)
		}
	}

	t.tracker.wrote(t.getID, id)
	if isEmpty := len(t.rows) == 0; isEmpty != wasEmpty {
		t.tracker.wrote(t.emptyID, "")
	}
}

// Get returns the row with a UUID, or nil.
func (t *Table[R]) Get(id string) R {
	t.tracker.read(t.getID, id)
	return t.rows[id]
}

// Empty reports whether the table has no row.
func (t *Table[R]) Empty() bool {
	t.tracker.read(t.emptyID, "")
	return len(t.rows) == 0
}

// Scan visits every row, in no particular order. It bypasses the Tracker, so Decide must not use it.
func (t *Table[R]) Scan() iter.Seq[R] { return maps.Values(t.rows) }

// AllRows is the key of an Index that lists every row of some kind under a single key. Decide
// uses such an index where it would otherwise need Scan.
const AllRows = "all"

// Index finds the rows of a Table by a key.
type Index[R Record] struct {
	tracker *Tracker
	id      int
	keysOf  func(R) []string
	rows    map[string][]R
	// sorted holds the keys whose rows are kept in order. Most keys are never looked up, so the
	// rows of a key are not sorted until its first look-up.
	sorted map[string]bool
}

// Index adds an index to the table, which must still be empty. Rows whose key is "" are left out.
func (t *Table[R]) Index(keyOf func(R) string) *Index[R] {
	return t.MultiIndex(func(r R) []string {
		if key := keyOf(r); key != "" {
			return []string{key}
		}
		return nil
	})
}

// MultiIndex is like Index, but a row may have any number of keys. They must be distinct.
func (t *Table[R]) MultiIndex(keysOf func(R) []string) *Index[R] {
	index := &Index[R]{
		tracker: t.tracker,
		id:      t.tracker.newIndexID(),
		keysOf:  keysOf,
		rows:    map[string][]R{},
		sorted:  map[string]bool{},
	}
	t.indexes = append(t.indexes, index)
	return index
}

func (x *Index[R]) add(r R) {
	for _, key := range x.keysOf(r) {
		rows := x.rows[key]
		position := len(rows)
		if x.sorted[key] {
			position, _ = slices.BinarySearchFunc(rows, r, byName)
		}
		x.rows[key] = slices.Insert(rows, position, r)
		x.tracker.wrote(x.id, key)
	}
}

func (x *Index[R]) remove(r R) {
	for _, key := range x.keysOf(r) {
		rows := x.rows[key]
		if i := slices.Index(rows, r); i >= 0 {
			rows = slices.Delete(rows, i, i+1)
		}
		if len(rows) > 0 {
			x.rows[key] = rows
		} else {
			delete(x.rows, key)
			delete(x.sorted, key)
		}
		x.tracker.wrote(x.id, key)
	}
}

// All returns the rows with a key. They are sorted by name, so that no decision depends on the
// order in which they arrived. The slice belongs to the index, and must not be modified.
func (x *Index[R]) All(key string) []R {
	x.tracker.read(x.id, key)
	rows := x.rows[key]
	if len(rows) > 1 && !x.sorted[key] {
		slices.SortFunc(rows, byName)
		x.sorted[key] = true
	}
	return rows
}

// First returns the first of the rows that All returns, or nil.
func (x *Index[R]) First(key string) (first R) {
	if rows := x.All(key); len(rows) > 0 {
		first = rows[0]
	}
	return first
}

func byName[R Record](a, b R) int {
	return cmp.Or(strings.Compare(a.row().Name, b.row().Name), strings.Compare(a.row().ID, b.row().ID))
}

// SortedSet returns a sorted copy of some strings without duplicates, or nil if there are none.
func SortedSet(items []string) []string {
	if len(items) == 0 {
		return nil
	}
	items = slices.Clone(items)
	slices.Sort(items)
	return slices.Compact(items)
}
