package localovn

import (
	"context"
	"fmt"
	"slices"
	"strings"

	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"

	"ovn-bgp-agent/pkg/ovsdb/oneshot"
)

// The agent's rows have this key and value in their external_ids.
const (
	markKey   = "owner"
	markValue = "ovn-bgp-agent"
)

// snapshot is the tables that the agent writes, at one moment. It has the operator's rows too.
type snapshot struct {
	// rows holds each table's rows by their key, which need not be unique.
	rows map[*table]map[string][]wire.Row
	// policiesHaveBFD is set if the schema has sessionsColumn.
	policiesHaveBFD bool
}

// readSnapshot reads all tables in one transaction.
func readSnapshot(ctx context.Context, conn *oneshot.Conn) (*snapshot, error) {
	var ops []wire.Operation
	for _, t := range tables {
		if !conn.Has(t.name, t.key[0]) {
			return nil, fmt.Errorf("the schema has no table %s; OVN 23.06 or later is needed", t.name)
		}
		ops = append(ops, wire.Operation{Op: wire.OperationSelect, Table: t.name})
	}
	results, err := conn.Transact(ctx, ops...)
	if err != nil {
		return nil, fmt.Errorf("read: %w", err)
	}

	s := &snapshot{
		rows:            map[*table]map[string][]wire.Row{},
		policiesHaveBFD: conn.Has(policies.name, sessionsColumn),
	}
	for i, t := range tables {
		byKey := map[string][]wire.Row{}
		for _, row := range results[i].Rows {
			key := t.keyOf(row)
			byKey[key] = append(byKey[key], row)
		}
		s.rows[t] = byKey
	}
	return s, nil
}

// keyOf joins the values of a row's key columns. The result also names the row in the log.
func (t *table) keyOf(columns map[string]any) string {
	var parts []string
	for _, column := range t.key {
		parts = append(parts, fmt.Sprint(columns[column]))
	}
	return strings.Join(parts, " ")
}

// find returns the existing row that has the key of want and belongs to parent, or nil.
// Of several such rows it prefers one with the agent's mark.
func (s *snapshot) find(want *wantedRow, parent wire.Row) wire.Row {
	t := want.table
	var found wire.Row
	for _, row := range s.rows[t][t.keyOf(want.columns)] {
		if t.parent != nil && !refersTo(parent[t.parentColumn], uuidOf(row)) {
			continue
		}
		if found == nil || (isMarked(row) && !isMarked(found)) {
			found = row
		}
	}
	return found
}

func uuidOf(row wire.Row) wire.UUID {
	id, _ := row["_uuid"].(wire.UUID)
	return id
}

func isMarked(row wire.Row) bool {
	ids, _ := row["external_ids"].(wire.OvsMap)
	return ids.GoMap[markKey] == markValue
}

// isOurs reports whether the agent may remove a row. A MAC binding has no external_ids, so it
// is the agent's if it is on the agent's router port.
func (t *table) isOurs(row wire.Row) bool {
	return isMarked(row) || (t == macBindings && row["logical_port"] == innerPort)
}

// refersTo reports whether the value of a column includes a UUID.
func refersTo(value any, id wire.UUID) bool { return slices.Contains(atoms(value), id.GoUUID) }

// atoms returns the members of a column's value as sorted text. OVSDB writes a set with one
// member as just that member, and this gives both forms the same result.
func atoms(value any) []string {
	switch value := value.(type) {
	case nil:
		return nil
	case wire.UUID:
		return []string{value.GoUUID}
	case wire.OvsSet:
		var members []string
		for _, member := range value.GoSet {
			members = append(members, atoms(member)...)
		}
		slices.Sort(members)
		return members
	}
	return []string{fmt.Sprint(value)}
}
