package ovsdb

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	libovsdb "github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// readSchema asks the server for the schema of the database. The result holds for as
// long as the session does, since a conversion ends the session (see watchDatabase).
// The copy of the schema in _Server is not used, because it can outlive a conversion.
func (s *session) readSchema() (schema libovsdb.DatabaseSchema, err error) {
	defer recoverFromBadSchema(&err)

	var text []byte
	err = s.call("get_schema", []any{s.db.Name}, func() { text = s.in.raw() })
	if err != nil {
		return schema, fmt.Errorf("read the schema: %w", err)
	}
	if err := json.Unmarshal(text, &schema); err != nil {
		return schema, fmt.Errorf("malformed schema: %w", err)
	}
	return schema, nil
}

// recoverFromBadSchema, when deferred, turns a panic into an error. libovsdb trusts a
// schema to be well-formed, and panics on some that are not.
func recoverFromBadSchema(err *error) {
	cause := recover()
	if cause != nil {
		*err = fmt.Errorf("malformed schema: %v", cause)
	}
}

// adaptedDatabase is a Database without the tables and columns that one server lacks.
type adaptedDatabase struct {
	// version is that of the server's schema.
	version string
	// tables holds the tables that the server has. Each has a Model, and its Columns are
	// the ones to request.
	tables []Table
	// disabled names each feature that is lost with a missing table or column.
	disabled []string
}

// adaptToSchema fails if the schema lacks a table or a column that db requires.
func adaptToSchema(db Database, schema libovsdb.DatabaseSchema) (adapted *adaptedDatabase, err error) {
	defer recoverFromBadSchema(&err)

	adapted = &adaptedDatabase{version: schema.Version}
	for _, table := range db.Tables {
		if err := adapted.add(table, schema.Table(table.Name)); err != nil {
			return nil, fmt.Errorf("schema %.40s %.40s %w", schema.Name, schema.Version, err)
		}
	}
	return adapted, nil
}

// add adds a table with the columns that the server has. The schema is nil if the server
// lacks the whole table. A column of another type than its field counts as missing.
func (db *adaptedDatabase) add(table Table, schema *libovsdb.TableSchema) error {
	if schema == nil {
		if table.DisabledWithout == "" {
			return fmt.Errorf("has no table %s", table.Name)
		}
		db.disabled = append(db.disabled, fmt.Sprintf("%s (no table %s)", table.DisabledWithout, table.Name))
		return nil
	}

	if table.Model == nil {
		table.Model = makeModel(table.Columns, schema)
		table.Columns = nil
	}
	for field := range reflect.TypeOf(table.Model).Elem().Fields() {
		name := field.Tag.Get("ovsdb")
		if name == "_uuid" || slices.Contains(table.Omit, name) {
			continue
		}
		column := schema.Column(name)
		if column != nil && libovsdb.NativeType(column) == field.Type {
			table.Columns = append(table.Columns, name)
			continue
		}

		feature, optional := table.Optional[name]
		if !optional {
			return fmt.Errorf("has no usable column %s.%s", table.Name, name)
		}
		if feature != "" {
			db.disabled = append(db.disabled, fmt.Sprintf("%s (no column %s.%s)", feature, table.Name, name))
		}
	}
	db.tables = append(db.tables, table)
	return nil
}

// table returns the table with a name, if the server has it.
func (db *adaptedDatabase) table(name string) (Table, bool) {
	for _, table := range db.tables {
		if table.Name == name {
			return table, true
		}
	}
	return Table{}, false
}

// makeModel builds a Model for a Table that names only Columns. Each field gets its type
// from the schema, or is a string if the schema lacks the column.
func makeModel(columns []string, schema *libovsdb.TableSchema) Model {
	var fields []reflect.StructField
	for i, name := range append([]string{"_uuid"}, columns...) {
		field := reflect.StructField{
			Name: fmt.Sprint("F", i),
			Type: reflect.TypeFor[string](),
			Tag:  reflect.StructTag(`ovsdb:"` + name + `"`),
		}
		if column := schema.Column(name); column != nil {
			field.Type = libovsdb.NativeType(column)
		}
		fields = append(fields, field)
	}
	return reflect.New(reflect.StructOf(fields)).Interface()
}
