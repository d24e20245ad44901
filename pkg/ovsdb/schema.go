package ovsdb

import (
	"fmt"
	"reflect"
	"slices"

	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// fitted is a Database cut down to what one server has.
type fitted struct {
	version string
	// tables holds those that the server has, each with a Model, and with the
	// Columns to ask for.
	tables   []Table
	disabled []string
}

func fit(db Database, schema wire.DatabaseSchema) (f *fitted, err error) {
	defer func() {
		if cause := recover(); cause != nil { // libovsdb trusts a schema to be well-formed.
			err = fmt.Errorf("malformed schema: %v", cause)
		}
	}()
	f = &fitted{version: schema.Version}
	for _, table := range db.Tables {
		switch have := schema.Table(table.Name); {
		case have != nil:
			err = f.add(table, have)
		case table.Without != "":
			f.disabled = append(f.disabled, fmt.Sprintf("%s (no table %s)", table.Without, table.Name))
		default:
			err = fmt.Errorf("has no table %s", table.Name)
		}
		if err != nil {
			return nil, fmt.Errorf("schema %.40s %.40s %w", schema.Name, schema.Version, err)
		}
	}
	return f, nil
}

func (f *fitted) table(name string) (Table, bool) {
	if i := slices.IndexFunc(f.tables, func(t Table) bool { return t.Name == name }); i >= 0 {
		return f.tables[i], true
	}
	return Table{}, false
}

// modelOf makes a Model for some columns.
func modelOf(columns []string, have *wire.TableSchema) Model {
	var fields []reflect.StructField
	for i, name := range append([]string{"_uuid"}, columns...) {
		field := reflect.StructField{Name: fmt.Sprint("F", i), Type: reflect.TypeFor[string](), Tag: reflect.StructTag(`ovsdb:"` + name + `"`)}
		if column := have.Column(name); column != nil {
			field.Type = wire.NativeType(column)
		}
		fields = append(fields, field)
	}
	return reflect.New(reflect.StructOf(fields)).Interface()
}

func (f *fitted) add(table Table, have *wire.TableSchema) error {
	if table.Model == nil {
		table.Model, table.Columns = modelOf(table.Columns, have), nil
	}
	for field := range reflect.TypeOf(table.Model).Elem().Fields() {
		name := field.Tag.Get("ovsdb")
		loss, optional := table.Optional[name]
		switch column := have.Column(name); {
		case name == "_uuid" || slices.Contains(table.Omit, name):
		case column != nil && wire.NativeType(column) == field.Type:
			table.Columns = append(table.Columns, name)
		case !optional:
			return fmt.Errorf("has no usable column %s.%s", table.Name, name)
		case loss != "":
			f.disabled = append(f.disabled, fmt.Sprintf("%s (no column %s.%s)", loss, table.Name, name))
		}
	}
	f.tables = append(f.tables, table)
	return nil
}
