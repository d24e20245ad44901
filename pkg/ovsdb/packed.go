package ovsdb

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
)

// packedTable decodes the rows of one table. A server sends changes as
// differences, so each row has to be kept; here that takes one string.
type packedTable struct {
	model   reflect.Type
	uuid    int // The index of the model's field.
	columns []packedColumn
	rows    map[string]cell
	buf     []byte
}

type packedColumn struct {
	name  string
	field int
	// A column that holds at most one value is replaced whole, and is neither.
	isSet, isMap bool
	keys         []string
	limit        int

	// sent is the column's value in the update at hand, if present is set.
	sent    []byte
	present bool
}

func newPackedTable(table Table) (*packedTable, error) {
	t := &packedTable{model: reflect.TypeOf(table.Model).Elem(), rows: map[string]cell{}}
	for i, field := range reflect.VisibleFields(t.model) {
		name := field.Tag.Get("ovsdb")
		if name == "_uuid" {
			t.uuid = i
		}
		if !slices.Contains(table.Columns, name) {
			continue
		}
		if !cell("").assign(reflect.New(field.Type).Interface(), nil) || len(table.Keys[name]) > math.MaxUint8 {
			return nil, fmt.Errorf("cannot decode %s.%s, a %v", table.Name, name, field.Type)
		}
		t.columns = append(t.columns, packedColumn{
			name: name, field: i, keys: table.Keys[name], limit: cmp.Or(table.LongValues[name], MaxValue),
			isSet: field.Type.Kind() == reflect.Slice, isMap: field.Type.Kind() == reflect.Map,
		})
	}
	return t, nil
}

// update reads a row-update2 of ovsdb-server(7). It fails through the scanner.
func (t *packedTable) update(s *scanner, id string) (_ Change, changed bool) {
	s.expect('{')
	op := string(s.name())
	old, known := t.rows[id]
	if known != (op == "modify" || op == "delete") {
		s.fail(fmt.Errorf("lost an update: %.20s of row %.40s, which does not fit what came before", op, id))
	}
	if op == "delete" {
		s.literal(nil)
		s.expect('}')
		delete(t.rows, id)
		return Change{Row: t.unpack(id, old), Deleted: true}, true
	}
	t.readRow(s, known)
	s.expect('}')
	t.pack(old, known)
	if s.err != nil || known && string(t.buf) == string(old) {
		return Change{}, false
	}
	row := cell(t.buf)
	t.rows[id] = row
	return Change{Row: t.unpack(id, row)}, true
}

// selected reads a row of the reply to a select, and does not keep it.
func (t *packedTable) selected(s *scanner) Model {
	t.readRow(s, false)
	t.pack("", false)
	return t.unpack("", cell(t.buf))
}

// holds is false for a nil table.
func (t *packedTable) holds(id string) (held bool) {
	if t != nil {
		_, held = t.rows[id]
	}
	return held
}

func (t *packedTable) readRow(s *scanner, modify bool) {
	for i := range t.columns {
		t.columns[i].sent, t.columns[i].present = t.columns[i].sent[:0], false
	}
	for s.expect('{'); s.more('}'); {
		if c := t.column(s.name()); c != nil {
			c.read(s, modify)
		} else {
			s.failf("a column that was not asked for")
		}
	}
}

func (t *packedTable) column(name []byte) *packedColumn {
	for i := range t.columns {
		if t.columns[i].name == string(name) {
			return &t.columns[i]
		}
	}
	return nil
}

// pack leaves in buf the row that results from the update at hand.
func (t *packedTable) pack(old cell, modify bool) {
	t.buf = t.buf[:0]
	for i := range t.columns {
		c := &t.columns[i]
		var was string
		was, old = old.cut()
		switch {
		case !c.present, modify && c.isMap && len(c.sent) == 0:
			t.buf = appendItem(t.buf, was)
		case modify && c.isSet:
			t.buf = appendItem(t.buf, cell(was).toggle(cell(c.sent)))
		case modify && c.isMap:
			t.buf = appendItem(t.buf, cell(was).merge(cell(c.sent), c.keys != nil))
		default:
			t.buf = appendItem(t.buf, c.sent)
		}
	}
}

func (t *packedTable) unpack(id string, row cell) Model {
	model := reflect.New(t.model)
	model.Elem().Field(t.uuid).SetString(id)
	for i := range t.columns {
		var value string
		value, row = row.cut()
		cell(value).assign(model.Elem().Field(t.columns[i].field).Addr().Interface(), t.columns[i].keys)
	}
	return model.Interface()
}

// read takes a value in the notation of RFC 7047, section 5.1.
func (c *packedColumn) read(s *scanner, modify bool) {
	c.present = true
	if s.peek() != '[' && !c.isMap {
		c.sent = appendItem(c.sent, s.atom(c.limit))
		return
	}
	s.expect('[')
	switch kind := string(s.name()); {
	case c.isMap != (kind == "map"):
		s.failf("%.20q as the value of column %s", kind, c.name)
	case kind == "set":
		for s.expect('['); s.more(']'); {
			c.sent = appendItem(c.sent, s.atom(c.limit))
		}
	case kind == "map":
		for s.expect('['); s.more(']'); s.expect(']') {
			s.expect('[')
			c.readPair(s, modify)
		}
	default: // A UUID.
		c.sent = appendItem(c.sent, s.name())
	}
	s.expect(']')
}

func (c *packedColumn) readPair(s *scanner, modify bool) {
	key := s.atom(c.limit)
	if c.keys == nil {
		c.sent = appendItem(c.sent, key)
		c.sent = appendItem(c.sent, s.atom(c.limit))
		return
	}
	position := slices.IndexFunc(c.keys, func(k string) bool { return k == string(key) })
	// In a difference, an empty value may be what replaces another.
	if value := s.atom(c.limit); position >= 0 && (modify || len(value) > 0) {
		c.sent = appendItem(appendItem(c.sent, []byte{byte(position)}), value)
	}
}

// atom reads the text of a string, number, boolean or UUID. It is valid until
// the next read.
func (s *scanner) atom(limit int) []byte {
	switch s.peek() {
	case '"':
		s.scratch = s.text(s.scratch[:0], limit)
	case '[':
		s.expect('[')
		s.name()
		s.name()
		s.expect(']')
	default:
		s.scratch = s.literal(s.scratch[:0])
	}
	return s.scratch
}
