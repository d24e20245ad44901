package ovsdb

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/client"
	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// fitted is a Database cut down to what one server has. libovsdb refuses a
// model that names anything else.
type fitted struct {
	schema   wire.DatabaseSchema
	models   map[string]Model
	monitors []client.TableMonitor
	// tables holds the declaration of each monitored table.
	tables map[string]Table
	// declared holds the Store's type for each table that uses a stand-in.
	declared map[string]reflect.Type
	disabled []string
}

func fit(db Database, schema wire.DatabaseSchema) (*fitted, error) {
	f := &fitted{schema: schema, tables: map[string]Table{}, models: map[string]Model{}, declared: map[string]reflect.Type{}}
	for _, table := range db.Tables {
		var err error
		switch have := schema.Table(table.Name); {
		case have != nil:
			err = f.add(table, have)
		case table.Without != "":
			f.disabled = append(f.disabled, fmt.Sprintf("%s (no table %s)", table.Without, table.Name))
		default:
			err = fmt.Errorf("has no table %s", table.Name)
		}
		if err != nil {
			return nil, fmt.Errorf("schema %s %s %w", schema.Name, schema.Version, err)
		}
	}
	return f, nil
}

func (f *fitted) add(table Table, have *wire.TableSchema) error {
	monitor := client.TableMonitor{Table: table.Name}
	for _, m := range table.Where {
		monitor.Conditions = append(monitor.Conditions, wire.NewCondition(m.Column, wire.ConditionEqual, m.Value))
	}
	declared := reflect.TypeOf(table.Model)
	fields := reflect.VisibleFields(declared.Elem())
	for i, field := range fields {
		name := field.Tag.Get("ovsdb")
		if name == "_uuid" || slices.Contains(table.Omit, name) {
			continue
		}
		if column := have.Column(name); column != nil && wire.NativeType(column) == field.Type {
			monitor.Fields = append(monitor.Fields, name)
			continue
		}
		loss, optional := table.Optional[name]
		if !optional {
			return fmt.Errorf("has no usable column %s.%s", table.Name, name)
		}
		if loss != "" {
			f.disabled = append(f.disabled, fmt.Sprintf("%s (no column %s.%s)", loss, table.Name, name))
		}
		fields[i].Tag = ""
		f.declared[table.Name] = declared
	}
	f.monitors = append(f.monitors, monitor)
	f.tables[table.Name], f.models[table.Name] = table, table.Model
	if f.declared[table.Name] != nil {
		f.models[table.Name] = reflect.New(reflect.StructOf(fields)).Interface()
	}
	return nil
}

// restore gives a row the type that the Store declared. A stand-in differs from
// it in tags alone, which a conversion ignores.
func (f *fitted) restore(table string, row Model) Model {
	if declared, ok := f.declared[table]; ok {
		return reflect.ValueOf(row).Convert(declared).Interface()
	}
	return row
}
