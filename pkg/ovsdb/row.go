package ovsdb

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
)

// A rowDecoder reads the rows of one table into that table's Model.
type rowDecoder struct {
	// model is the struct type that the table's Model points to.
	model reflect.Type
	// uuidField is the index of the struct's field for _uuid.
	uuidField int
	columns   []column
}

// newRowDecoder returns a decoder for the Columns of a table. It fails if the Model has
// a field of an unsupported type for one of them.
func newRowDecoder(table Table) (*rowDecoder, error) {
	d := &rowDecoder{model: reflect.TypeOf(table.Model).Elem()}
	for i, field := range reflect.VisibleFields(d.model) {
		name := field.Tag.Get("ovsdb")
		if name == "_uuid" {
			d.uuidField = i
		}
		if !slices.Contains(table.Columns, name) {
			continue
		}
		if !isSupported(field.Type) {
			return nil, fmt.Errorf("cannot decode %s.%s, a %v", table.Name, name, field.Type)
		}
		d.columns = append(d.columns, column{
			name:      name,
			field:     i,
			keys:      table.Keys[name],
			maxLength: cmp.Or(table.LongValues[name], MaxValue),
		})
	}
	return d, nil
}

// emptyRow returns a row that has only a UUID.
func (d *rowDecoder) emptyRow(uuid string) Model {
	row := reflect.New(d.model)
	row.Elem().Field(d.uuidField).SetString(uuid)
	return row.Interface()
}

// read reads a JSON object of column values, and returns a copy of old with those
// values applied as differences. The row old is left as it is, because a Store may
// hold it. To read a whole row, apply it to an empty one.
func (d *rowDecoder) read(in *scanner, old Model) Model {
	row := reflect.New(d.model)
	row.Elem().Set(reflect.ValueOf(old).Elem())

	in.expect('{')
	for in.more('}') {
		c := d.column(in.name())
		if c == nil {
			in.failf("a column that was not asked for")
			break
		}
		field := row.Elem().Field(c.field)
		c.readInto(in, field.Addr().Interface())
	}
	return row.Interface()
}

// column returns the column with a name, or nil.
func (d *rowDecoder) column(name []byte) *column {
	for i := range d.columns {
		if d.columns[i].name == string(name) {
			return &d.columns[i]
		}
	}
	return nil
}

// A tableCache holds the rows of one table that one monitor has been sent. They have to
// be kept because the server describes a modified row only by how it differs.
type tableCache struct {
	decoder *rowDecoder
	// rows is indexed by UUID. A row is replaced, and never modified.
	rows map[string]Model
}

func newTableCache(decoder *rowDecoder) *tableCache {
	return &tableCache{decoder: decoder, rows: map[string]Model{}}
}

// has reports whether the cache holds a row. A nil cache holds none.
func (t *tableCache) has(uuid string) bool {
	return t != nil && t.rows[uuid] != nil
}

// update reads a <row-update2> of ovsdb-server(7), and applies it to the cache. It
// reports false if the row stays the same, as when only an unwanted key of a map has
// changed, and also after an error, which it leaves in the scanner.
func (t *tableCache) update(in *scanner, uuid string) (_ Change, changed bool) {
	in.expect('{')
	operation := string(in.name())
	old, exists := t.rows[uuid]
	mustExist := operation == "modify" || operation == "delete"
	if exists != mustExist {
		in.fail(fmt.Errorf("lost an update: %.20s of row %.40s, which does not fit what came before", operation, uuid))
	}

	if operation == "delete" {
		in.literal(nil) // The value is always null.
		in.expect('}')
		delete(t.rows, uuid)
		return Change{Row: old, Deleted: true}, in.err == nil
	}

	if !exists {
		old = t.decoder.emptyRow(uuid)
	}
	row := t.decoder.read(in, old)
	in.expect('}')
	if in.err != nil {
		return Change{}, false
	}
	if exists && reflect.DeepEqual(row, old) {
		return Change{}, false
	}
	t.rows[uuid] = row
	return Change{Row: row}, true
}
