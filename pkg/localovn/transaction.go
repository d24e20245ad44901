package localovn

import (
	"fmt"
	"maps"
	"slices"

	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovsdb/oneshot"
)

// transaction holds the operations that turn a snapshot into the wanted rows.
type transaction struct {
	ops []wire.Operation
	// changes describes the operations for the log, with one change for each row.
	changes []state.Change

	have *snapshot
	// existing holds the row that the database has for each wanted row, if it has one.
	existing map[*wantedRow]wire.Row
	// ids holds the UUID of each wanted row. For a new row it is a name that holds within the transaction.
	ids map[*wantedRow]wire.UUID
}

// planTransaction compares have with want. It does no I/O.
func planTransaction(have *snapshot, want state.LocalOVN, scope Scope) *transaction {
	t := &transaction{
		have:     have,
		existing: map[*wantedRow]wire.Row{},
		ids:      map[*wantedRow]wire.UUID{},
	}
	for _, row := range rowsOf(want, have) {
		existing := have.find(row, t.existing[row.parent])
		if existing == nil {
			t.ids[row] = wire.UUID{GoUUID: fmt.Sprint("row", len(t.ids))}
			t.insert(row)
			continue
		}
		t.existing[row] = existing
		t.ids[row] = uuidOf(existing)
		t.update(row, existing)
	}
	t.prune(scope)
	return t
}

func (t *transaction) addChange(op state.Op, table *table, columns map[string]any) {
	t.changes = append(t.changes, state.Change{Op: op, Object: table.name + " " + table.keyOf(columns)})
}

func hasUUID(id wire.UUID) []wire.Condition { return []wire.Condition{oneshot.Equal("_uuid", id)} }

func (t *transaction) mutate(table *table, where []wire.Condition, mutations ...wire.Mutation) {
	t.ops = append(t.ops, wire.Operation{
		Op:        wire.OperationMutate,
		Table:     table.name,
		Where:     where,
		Mutations: mutations,
	})
}

func insertInto(column string, value any) wire.Mutation {
	return wire.Mutation{Column: column, Mutator: wire.MutateOperationInsert, Value: value}
}

func deleteFrom(column string, value any) wire.Mutation {
	return wire.Mutation{Column: column, Mutator: wire.MutateOperationDelete, Value: value}
}

func setOf[T any](members ...T) wire.OvsSet {
	set := wire.OvsSet{GoSet: []any{}}
	for _, member := range members {
		set.GoSet = append(set.GoSet, member)
	}
	return set
}

// encode returns a row's columns and the agent's mark, in the notation of OVSDB.
func (t *transaction) encode(row *wantedRow) wire.Row {
	encoded := wire.Row{}
	if row.table != macBindings { // That table has no external_ids.
		encoded["external_ids"] = wire.OvsMap{GoMap: map[any]any{markKey: markValue}}
	}
	for column, value := range row.columns {
		encoded[column] = t.encodeValue(value)
	}
	return encoded
}

func (t *transaction) encodeValue(value any) any {
	switch value := value.(type) {
	case []string:
		return setOf(value...)
	case []*wantedRow:
		var ids []wire.UUID
		for _, target := range value {
			ids = append(ids, t.ids[target])
		}
		return setOf(ids...)
	case map[string]string:
		pairs := wire.OvsMap{GoMap: map[any]any{}}
		for key, item := range value {
			pairs.GoMap[key] = item
		}
		return pairs
	}
	return value
}

// insert adds a row, and has its parent refer to it.
func (t *transaction) insert(row *wantedRow) {
	id := t.ids[row]
	t.addChange(state.Add, row.table, row.columns)
	t.ops = append(t.ops, wire.Operation{
		Op:       wire.OperationInsert,
		Table:    row.table.name,
		Row:      t.encode(row),
		UUIDName: id.GoUUID,
	})
	if row.parent != nil {
		t.mutate(row.parent.table, hasUUID(t.ids[row.parent]), insertInto(row.table.parentColumn, setOf(id)))
	}
}

// update corrects the columns of an existing row that differ. A map is mutated and not replaced,
// so the keys that others have set stay, even if they are set while the agent writes.
func (t *transaction) update(row *wantedRow, existing wire.Row) {
	opsBefore := len(t.ops)
	where := hasUUID(t.ids[row])
	replaced := wire.Row{}
	for column, value := range t.encode(row) {
		pairs, isMap := value.(wire.OvsMap)
		if !isMap {
			if !slices.Equal(atoms(value), atoms(existing[column])) {
				replaced[column] = value
			}
			continue
		}
		stale := differingKeys(pairs, existing[column])
		if len(stale) > 0 {
			// Inserting into a map does not overwrite a key, so the stale keys are deleted first.
			t.mutate(row.table, where, deleteFrom(column, setOf(stale...)), insertInto(column, pairs))
		}
	}

	if len(replaced) > 0 {
		update := wire.Operation{Op: wire.OperationUpdate, Table: row.table.name, Where: where, Row: replaced}
		t.ops = append(t.ops, update)
	}
	if len(t.ops) > opsBefore {
		t.addChange(state.Update, row.table, row.columns)
	}
}

// differingKeys returns the keys of want that the value of a column lacks or has otherwise.
func differingKeys(want wire.OvsMap, value any) []any {
	have, _ := value.(wire.OvsMap)
	var keys []any
	for key, item := range want.GoMap {
		if have.GoMap[key] != item {
			keys = append(keys, key)
		}
	}
	return keys
}

// prune removes the agent's unwanted rows. A router or a switch stays while it refers to an operator's row.
func (t *transaction) prune(scope Scope) {
	wanted := map[wire.UUID]bool{}
	portNames := map[string]bool{}
	for row, id := range t.ids {
		wanted[id] = true
		if row.table == switchPorts {
			portNames[row.table.keyOf(row.columns)] = true
		}
	}

	removed := map[string]bool{}
	for _, table := range tables {
		byKey := t.have.rows[table]
		for _, key := range slices.Sorted(maps.Keys(byKey)) {
			// The name of a switch port is unique in the database. So a port that moves to
			// another switch must leave the old one in the same transaction, in any scope.
			mayMove := table == switchPorts && portNames[key]
			if scope == AddOnly && !mayMove {
				continue
			}
			for _, row := range byKey[key] {
				id := uuidOf(row)
				if wanted[id] || !table.isOurs(row) || table.keepsChildren(row, removed) {
					continue
				}
				removed[id.GoUUID] = true
				t.remove(table, row)
			}
		}
	}
}

// keepsChildren reports whether a row refers to any row whose UUID is not in removed.
func (t *table) keepsChildren(row wire.Row, removed map[string]bool) bool {
	for _, column := range t.childColumns {
		for _, child := range atoms(row[column]) {
			if !removed[child] {
				return true
			}
		}
	}
	return false
}

// remove deletes a row of a root table. For any other row it deletes the parent's reference,
// and the server then deletes the row.
func (t *transaction) remove(table *table, row wire.Row) {
	t.addChange(state.Remove, table, row)
	id := uuidOf(row)
	if table.parent == nil {
		t.ops = append(t.ops, wire.Operation{Op: wire.OperationDelete, Table: table.name, Where: hasUUID(id)})
		return
	}
	refersToRow := wire.NewCondition(table.parentColumn, wire.ConditionIncludes, setOf(id))
	t.mutate(table.parent, []wire.Condition{refersToRow}, deleteFrom(table.parentColumn, setOf(id)))
}
