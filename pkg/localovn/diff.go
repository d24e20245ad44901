package localovn

import (
	"fmt"
	"maps"
	"slices"

	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"

	"ovn-bgp-agent/dataplane/state"
)

// Scope says what may be removed.
type Scope uint8

// The scopes, each of which includes those before it.
const (
	// AddOnly is for a caller that does not know yet what is exposed.
	AddOnly Scope = iota
	// KeepBindings spares the MACs of addresses that may still be announced.
	KeepBindings
	Everything
)

// transaction makes a view equal to a rowSet. Building one does no I/O.
type transaction struct {
	have    *view
	ops     []wire.Operation
	changes []state.Change
	// found holds the existing row of each wanted one, and ids the UUID that it
	// has or will get.
	found map[*row]wire.Row
	ids   map[*row]wire.UUID
}

func diff(have *view, want rowSet, scope Scope) *transaction {
	t := &transaction{have: have, found: map[*row]wire.Row{}, ids: map[*row]wire.UUID{}}
	for _, r := range want {
		if got := have.find(r, t.found[r.parent]); got != nil {
			t.found[r], t.ids[r] = got, idOf(got)
			t.update(r, got)
		} else {
			t.ids[r] = wire.UUID{GoUUID: fmt.Sprint("row", len(t.ids))}
			t.insert(r)
		}
	}
	if scope > AddOnly {
		t.prune(scope)
	}
	return t
}

func (t *transaction) note(op state.Op, table *table, columns map[string]any) {
	t.changes = append(t.changes, state.Change{Op: op, Object: table.name + " " + table.keyOf(columns)})
}

func isRow(id wire.UUID) []wire.Condition {
	return []wire.Condition{wire.NewCondition("_uuid", wire.ConditionEqual, id)}
}

func (t *transaction) mutate(table *table, where []wire.Condition, mutations ...wire.Mutation) {
	t.ops = append(t.ops, wire.Operation{Op: wire.OperationMutate, Table: table.name, Where: where, Mutations: mutations})
}

func setOf[T any](members ...T) wire.OvsSet {
	set := wire.OvsSet{GoSet: []any{}}
	for _, member := range members {
		set.GoSet = append(set.GoSet, member)
	}
	return set
}

// encode returns a row's columns, with its mark, in the notation of OVSDB.
func (t *transaction) encode(r *row) wire.Row {
	encoded := wire.Row{}
	if r.table != bindings {
		encoded["external_ids"] = wire.OvsMap{GoMap: map[any]any{markKey: markValue}}
	}
	for column, value := range r.columns {
		switch v := value.(type) {
		case names:
			value = setOf(v...)
		case []*row:
			var ids []wire.UUID
			for _, target := range v {
				ids = append(ids, t.ids[target])
			}
			value = setOf(ids...)
		case dict:
			pairs := wire.OvsMap{GoMap: map[any]any{}}
			for key, item := range v {
				pairs.GoMap[key] = item
			}
			value = pairs
		}
		encoded[column] = value
	}
	return encoded
}

func (t *transaction) insert(r *row) {
	t.note(state.Add, r.table, r.columns)
	t.ops = append(t.ops, wire.Operation{Op: wire.OperationInsert, Table: r.table.name, Row: t.encode(r), UUIDName: t.ids[r].GoUUID})
	if r.parent != nil {
		t.mutate(r.parent.table, isRow(t.ids[r.parent]), *wire.NewMutation(r.table.column, wire.MutateOperationInsert, setOf(t.ids[r])))
	}
}

func (t *transaction) update(r *row, got wire.Row) {
	before, replaced := len(t.ops), wire.Row{}
	for column, value := range t.encode(r) {
		pairs, isMap := value.(wire.OvsMap)
		if !isMap {
			if !slices.Equal(atoms(value), atoms(got[column])) {
				replaced[column] = value
			}
			continue
		}
		if stale := differingKeys(pairs, got[column]); len(stale) > 0 {
			// An insertion does not overwrite a key.
			t.mutate(r.table, isRow(t.ids[r]),
				*wire.NewMutation(column, wire.MutateOperationDelete, setOf(stale...)),
				*wire.NewMutation(column, wire.MutateOperationInsert, pairs))
		}
	}
	if len(replaced) > 0 {
		t.ops = append(t.ops, wire.Operation{Op: wire.OperationUpdate, Table: r.table.name, Where: isRow(t.ids[r]), Row: replaced})
	}
	if len(t.ops) > before {
		t.note(state.Update, r.table, r.columns)
	}
}

func differingKeys(want wire.OvsMap, value any) (keys []any) {
	got, _ := value.(wire.OvsMap)
	for key, item := range want.GoMap {
		if got.GoMap[key] != item {
			keys = append(keys, key)
		}
	}
	return keys
}

// prune removes our unwanted rows, but not a router or a switch that holds an
// operator's.
func (t *transaction) prune(scope Scope) {
	wanted, removed := map[wire.UUID]bool{}, map[string]bool{}
	for _, id := range t.ids {
		wanted[id] = true
	}
	for _, table := range tables {
		if table == bindings && scope < Everything {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(t.have.rows[table])) {
			for _, got := range t.have.rows[table][key] {
				inUse := slices.ContainsFunc(table.holds, func(column string) bool {
					return slices.ContainsFunc(atoms(got[column]), func(id string) bool { return !removed[id] })
				})
				if id := idOf(got); table.owns(got) && !wanted[id] && !inUse {
					removed[id.GoUUID] = true
					t.remove(table, got)
				}
			}
		}
	}
}

func (t *transaction) remove(table *table, got wire.Row) {
	t.note(state.Remove, table, got)
	if table.parent == nil {
		t.ops = append(t.ops, wire.Operation{Op: wire.OperationDelete, Table: table.name, Where: isRow(idOf(got))})
		return
	}
	self := setOf(idOf(got))
	t.mutate(table.parent, []wire.Condition{wire.NewCondition(table.column, wire.ConditionIncludes, self)},
		*wire.NewMutation(table.column, wire.MutateOperationDelete, self))
}
