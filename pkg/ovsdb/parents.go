package ovsdb

import "reflect"

// A parent is a row that lists other rows in one of its columns, as a logical switch lists
// its ports. Such a column is too large to monitor, so it is only read when it is needed.
type parent struct {
	UUID    string
	Name    string
	Members []string
}

// manyScans is the number of clauses above which it is cheaper to read all parents once than
// to have the server try each clause on each row of a table.
const manyScans = 64

// readParents calls found for each row of a table, with the UUIDs that one column lists.
func (s *session) readParents(table, column string, found func(parent)) error {
	// The Model is a parent whose tags name the columns.
	model := reflect.StructOf([]reflect.StructField{
		{Name: "UUID", Type: reflect.TypeFor[string](), Tag: `ovsdb:"_uuid"`},
		{Name: "Name", Type: reflect.TypeFor[string](), Tag: `ovsdb:"name"`},
		{Name: "Members", Type: reflect.TypeFor[[]string](), Tag: reflect.StructTag(`ovsdb:"` + column + `"`)},
	})
	return s.search(s.db.Name, Search{
		Table: Table{Name: table, Model: reflect.New(model).Interface(), Columns: []string{"name", column}},
		Where: All(table),
		Found: func(row Model) {
			found(*reflect.ValueOf(row).Convert(reflect.TypeFor[*parent]()).Interface().(*parent))
		},
	})
}
