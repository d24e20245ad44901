package oneshot

import (
	"context"
	"fmt"
	"reflect"

	"github.com/ovn-kubernetes/libovsdb/mapper"
	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// Query reads rows of one table into structs. Select makes one, and Conn.Read runs it.
type Query struct {
	op     wire.Operation
	decode func(wire.DatabaseSchema, []wire.Row) error
}

// Equal is the condition that a column has a value.
func Equal(column string, value any) wire.Condition {
	return wire.NewCondition(column, wire.ConditionEqual, value)
}

// Select returns a query that stores in into the rows that meet all conditions. Each field
// of Row names its column in an `ovsdb` tag, and only those columns are read.
func Select[Row any](table string, into *[]Row, where ...wire.Condition) Query {
	op := wire.Operation{Op: wire.OperationSelect, Table: table, Where: where}
	for field := range reflect.TypeFor[Row]().Fields() {
		op.Columns = append(op.Columns, field.Tag.Get("ovsdb"))
	}

	decode := func(schema wire.DatabaseSchema, rows []wire.Row) error {
		*into = make([]Row, len(rows))
		for i, row := range rows {
			err := decodeRow(schema, table, row, &(*into)[i])
			if err != nil {
				return err
			}
		}
		return nil
	}
	return Query{op: op, decode: decode}
}

func decodeRow(schema wire.DatabaseSchema, table string, row wire.Row, into any) error {
	info, err := mapper.NewInfo(table, schema.Table(table), into)
	if err != nil {
		return err
	}
	err = mapper.NewMapper(schema).GetRowData(&row, info)
	if err != nil {
		return err
	}

	// GetRowData knows only the columns that a schema lists, and no schema lists _uuid.
	id, selected := row["_uuid"].(wire.UUID)
	if !selected {
		return nil
	}
	return info.SetField("_uuid", id.GoUUID)
}

// Read runs the queries in one transaction, so their rows are of the same moment.
func (c *Conn) Read(ctx context.Context, queries ...Query) error {
	var ops []wire.Operation
	for _, query := range queries {
		ops = append(ops, query.op)
	}
	results, err := c.Transact(ctx, ops...)
	if err != nil {
		return err
	}

	for i, query := range queries {
		err = query.decode(c.schema, results[i].Rows)
		if err != nil {
			return fmt.Errorf("decode %s: %w", query.op.Table, err)
		}
	}
	return nil
}
