package driver

import (
	"cmp"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"

	"ovn-bgp-agent/pkg/ovn/intent"
)

// Row is what every parsed row embeds.
type Row struct {
	Table string
	ID    string
	// Name is the row's name or, if it has no usable one, its UUID.
	Name string
	// Fault says why the row cannot be used, if so. What could be parsed is kept,
	// to find the chassis that the row concerns.
	Fault   string
	Neutron intent.Resource
	Project intent.Project
}

func (r *Row) row() *Row { return r }

// Origin names the row, with a reason.
func (r *Row) Origin(why string) intent.Origin {
	return intent.Origin{Table: r.Table, Row: r.Name, Why: why, Neutron: r.Neutron, Project: r.Project}
}

// OriginFor is Origin for a row that names no project, and belongs to another's.
func (r *Row) OriginFor(project intent.Project, why string) intent.Origin {
	o := r.Origin(why)
	o.Project = project
	return o
}

// Holder is the Origin for View.Holders: a row's fault outweighs other reasons.
func (r *Row) Holder(why string) intent.Origin { return r.Origin(cmp.Or(r.Fault, why)) }

// Record is a pointer to a struct that embeds Row.
type Record interface {
	comparable
	row() *Row
}

// Table holds parsed rows by UUID.
type Table[R Record] struct {
	watch   *Watch
	byID    int
	empty   int
	rows    map[string]R
	indexes []*Index[R]
	// count tells the Census, if there is one, of a row that comes or goes.
	count func(r R, by int)
}

// NewTable returns an empty Table.
func NewTable[R Record](w *Watch) *Table[R] {
	return &Table[R]{watch: w, byID: w.newIndex(), empty: w.newIndex(), rows: map[string]R{}, count: func(R, int) {}}
}

// Put stores a row, which must not be modified afterwards, or deletes it.
func (t *Table[R]) Put(r R, deleted bool) {
	id := r.row().ID
	old, had := t.rows[id]
	if deleted && !had || !deleted && had && reflect.DeepEqual(old, r) {
		return
	}
	wasEmpty := len(t.rows) == 0
	if !deleted {
		t.count(r, 1) // First, so that a subnet's only port can change unnoticed.
	}
	if had {
		t.count(old, -1)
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
	t.watch.wrote(t.byID, id)
	if wasEmpty != (len(t.rows) == 0) {
		t.watch.wrote(t.empty, "")
	}
}

// Get returns the row with a UUID, or nil.
func (t *Table[R]) Get(id string) R {
	t.watch.read(t.byID, id)
	return t.rows[id]
}

// Empty reports whether the table has no row.
func (t *Table[R]) Empty() bool {
	t.watch.read(t.empty, "")
	return len(t.rows) == 0
}

// Scan visits every row in no order. It is not watched, so it is not for Decide.
func (t *Table[R]) Scan() iter.Seq[R] { return maps.Values(t.rows) }

// Index finds the rows of a Table by a key.
type Index[R Record] struct {
	watch *Watch
	id    int
	keys  func(R) []string
	rows  map[string][]R
	// sorted holds the keys that have been asked for, whose rows are kept in order.
	sorted map[string]bool
}

// Index adds an index to an empty table. It leaves out rows whose key is empty.
func (t *Table[R]) Index(key func(R) string) *Index[R] {
	return t.MultiIndex(func(r R) []string {
		if k := key(r); k != "" {
			return []string{k}
		}
		return nil
	})
}

// MultiIndex is Index for rows that have any number of distinct keys.
func (t *Table[R]) MultiIndex(keys func(R) []string) *Index[R] {
	index := &Index[R]{watch: t.watch, id: t.watch.newIndex(), keys: keys, rows: map[string][]R{}, sorted: map[string]bool{}}
	t.indexes = append(t.indexes, index)
	return index
}

func (x *Index[R]) add(r R) {
	for _, key := range x.keys(r) {
		list := x.rows[key]
		at := len(list)
		if x.sorted[key] {
			at, _ = slices.BinarySearchFunc(list, r, byName)
		}
		x.rows[key] = slices.Insert(list, at, r)
		x.watch.wrote(x.id, key)
	}
}

func (x *Index[R]) remove(r R) {
	for _, key := range x.keys(r) {
		list := x.rows[key]
		if i := slices.Index(list, r); i >= 0 {
			list = slices.Delete(list, i, i+1)
		}
		if x.rows[key] = list; len(list) == 0 {
			delete(x.rows, key)
			delete(x.sorted, key)
		}
		x.watch.wrote(x.id, key)
	}
}

// All returns the rows with a key, by name, so that no decision depends on the
// order in which they arrived. The slice is the index's own.
func (x *Index[R]) All(key string) []R {
	x.watch.read(x.id, key)
	rows := x.rows[key]
	if len(rows) > 1 && !x.sorted[key] {
		slices.SortFunc(rows, byName)
		x.sorted[key] = true
	}
	return rows
}

func byName[R Record](a, b R) int {
	return cmp.Or(strings.Compare(a.row().Name, b.row().Name), strings.Compare(a.row().ID, b.row().ID))
}

// First returns the first row of All, or nil.
func (x *Index[R]) First(key string) (first R) {
	if rows := x.All(key); len(rows) > 0 {
		first = rows[0]
	}
	return first
}

// Links holds a column of references, such as the ports of a switch. It is kept
// apart from its row, so that one more member concerns only those who asked for
// that member or for the whole list.
type Links struct {
	watch             *Watch
	byOwner, byMember int
	members           map[string][]string
	// owners holds only members that Owner was asked for. They are a few among
	// all the ports of a cloud.
	owners map[string]string
	// Moved, if set, is told of each member that joins or leaves an owner.
	Moved func(owner, member string, joined bool)
}

// NewLinks returns an empty Links.
func NewLinks(w *Watch) *Links {
	return &Links{
		watch: w, byOwner: w.newIndex(), byMember: w.newIndex(),
		members: map[string][]string{}, owners: map[string]string{},
	}
}

// Put replaces the members of an owner, or deletes it.
func (l *Links) Put(owner string, members []string, deleted bool) {
	old, now := l.members[owner], Sorted(members)
	if deleted || len(now) == 0 {
		now = nil
		delete(l.members, owner)
	} else {
		l.members[owner] = now
	}
	for len(old) > 0 || len(now) > 0 {
		var member string
		var joined bool
		switch {
		case len(old) > 0 && len(now) > 0 && old[0] == now[0]:
			old, now = old[1:], now[1:]
			continue
		case len(now) == 0 || len(old) > 0 && old[0] < now[0]:
			member, old = old[0], old[1:]
		default:
			member, now, joined = now[0], now[1:], true
		}
		delete(l.owners, member)
		l.watch.wrote(l.byMember, member)
		l.watch.wrote(l.byOwner, owner)
		if l.Moved != nil {
			l.Moved(owner, member, joined)
		}
	}
}

// Members returns the sorted UUIDs that an owner refers to.
func (l *Links) Members(owner string) []string {
	l.watch.read(l.byOwner, owner)
	return l.members[owner]
}

// Owner returns the least UUID that refers to a member, or "".
func (l *Links) Owner(member string) string {
	l.watch.read(l.byMember, member)
	least, known := l.owners[member]
	if known {
		return least
	}
	for owner, members := range l.members {
		if _, found := slices.BinarySearch(members, member); found && (least == "" || owner < least) {
			least = owner
		}
	}
	if least != "" {
		l.owners[member] = least
	}
	return least
}

// Sorted returns a sorted copy of a set, or nil if it is empty.
func Sorted(set []string) []string {
	if len(set) == 0 {
		return nil
	}
	set = slices.Clone(set)
	slices.Sort(set)
	return slices.Compact(set)
}
