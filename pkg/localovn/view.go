package localovn

import (
	"context"
	"fmt"
	"slices"
	"strings"

	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"

	"ovn-bgp-agent/pkg/ovsdb"
)

// The agent's rows have this in their external_ids.
const markKey, markValue = "owner", "ovn-bgp-agent"

// view is the database at one moment.
type view struct {
	// rows holds each table's rows by their key, which need not be unique.
	rows map[*table]map[string][]wire.Row
	// guardsPolicies is set if a policy can follow BFD, as since OVN 24.03.
	guardsPolicies bool
}

// read takes all tables in one transaction.
func read(ctx context.Context, leader *ovsdb.Leader) (*view, error) {
	var ops []wire.Operation
	for _, t := range tables {
		if !leader.Has(t.name, t.key[0]) {
			return nil, fmt.Errorf("the schema has no table %s; OVN 23.06 or later is needed", t.name)
		}
		ops = append(ops, wire.Operation{Op: wire.OperationSelect, Table: t.name})
	}
	results, err := leader.Transact(ctx, ops...)
	if err != nil {
		return nil, fmt.Errorf("read: %w", err)
	}
	v := &view{rows: map[*table]map[string][]wire.Row{}, guardsPolicies: leader.Has(policies.name, sessionsColumn)}
	for i, t := range tables {
		v.rows[t] = map[string][]wire.Row{}
		for _, r := range results[i].Rows {
			v.rows[t][t.keyOf(r)] = append(v.rows[t][t.keyOf(r)], r)
		}
	}
	return v, nil
}

func (t *table) keyOf(columns map[string]any) string {
	var parts []string
	for _, column := range t.key {
		parts = append(parts, fmt.Sprint(columns[column]))
	}
	return strings.Join(parts, " ")
}

// find returns the existing row for r, or nil. Of several it prefers our own.
func (v *view) find(r *row, parent wire.Row) (found wire.Row) {
	for _, got := range v.rows[r.table][r.table.keyOf(r.columns)] {
		if r.table.parent != nil && !refersTo(parent[r.table.column], idOf(got)) {
			continue
		}
		if found == nil || isMarked(got) && !isMarked(found) {
			found = got
		}
	}
	return found
}

func idOf(r wire.Row) wire.UUID {
	id, _ := r["_uuid"].(wire.UUID)
	return id
}

func isMarked(r wire.Row) bool {
	ids, _ := r["external_ids"].(wire.OvsMap)
	return ids.GoMap[markKey] == markValue
}

// owns goes by the port for a binding, which has no external_ids.
func (t *table) owns(r wire.Row) bool {
	return isMarked(r) || t == bindings && r["logical_port"] == innerPort
}

func refersTo(value any, id wire.UUID) bool { return slices.Contains(atoms(value), id.GoUUID) }

// atoms returns the members of a value as sorted text. OVSDB writes a set of one
// member as that member.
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
