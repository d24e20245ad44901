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
			maxLength: cmp.Or(table.MaxLengths[name], MaxValue),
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
