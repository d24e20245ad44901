package ovsdb

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// packedTable is the narrow decoder of a Streamed table. A server sends changes
// as differences, so each row has to be kept; here that takes one string.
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

func newPackedTable(table Table, columns []string, schema *wire.TableSchema) (*packedTable, error) {
	t := &packedTable{model: reflect.TypeOf(table.Model).Elem(), rows: map[string]cell{}}
	for i, field := range reflect.VisibleFields(t.model) {
		name := field.Tag.Get("ovsdb")
		if name == "_uuid" {
			t.uuid = i
		}
		if !slices.Contains(columns, name) {
			continue
		}
		if !cell("").assign(reflect.New(field.Type).Interface()) {
			return nil, fmt.Errorf("cannot stream %s.%s, a %v", table.Name, name, field.Type)
		}
		column := schema.Column(name)
		many := column.TypeObj != nil && column.TypeObj.Max() != 1
		t.columns = append(t.columns, packedColumn{
			name: name, field: i, keys: table.Keys[name], limit: cmp.Or(table.LongValues[name], MaxValue),
			isSet: many && column.Type == wire.TypeSet, isMap: many && column.Type == wire.TypeMap,
		})
	}
	return t, nil
}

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
	t.readRow(s)
	s.expect('}')
	t.pack(old, known)
	if s.err != nil || known && string(t.buf) == string(old) {
		return Change{}, false
	}
	row := cell(t.buf)
	t.rows[id] = row
	return Change{Row: t.unpack(id, row)}, true
}

func (t *packedTable) readRow(s *scanner) {
	for i := range t.columns {
		t.columns[i].sent, t.columns[i].present = t.columns[i].sent[:0], false
	}
	for s.expect('{'); s.more('}'); {
		if c := t.column(s.name()); c != nil {
			c.read(s)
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
		case !c.present:
			t.buf = appendItem(t.buf, was)
		case modify && c.isSet:
			t.buf = appendItem(t.buf, cell(was).toggle(cell(c.sent)))
		case modify && c.isMap:
			t.buf = appendItem(t.buf, cell(was).merge(cell(c.sent)))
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
		cell(value).assign(model.Elem().Field(t.columns[i].field).Addr().Interface())
	}
	return model.Interface()
}

// read takes a value in the notation of RFC 7047, section 5.1.
func (c *packedColumn) read(s *scanner) {
	c.present = true
	if s.peek() != '[' {
		c.readAtom(s)
		return
	}
	s.expect('[')
	switch string(s.name()) {
	case "set":
		for s.expect('['); s.more(']'); {
			c.readAtom(s)
		}
	case "map":
		for s.expect('['); s.more(']'); {
			c.readPair(s)
		}
	default: // A UUID.
		c.readPlain(s)
	}
	s.expect(']')
}

func (c *packedColumn) readPair(s *scanner) {
	start := len(c.sent)
	s.expect('[')
	c.readAtom(s)
	wanted := c.keeps(c.sent[start+lengthSize:])
	c.readAtom(s)
	s.expect(']')
	if !wanted {
		c.sent = c.sent[:start]
	}
}

func (c *packedColumn) keeps(key []byte) bool {
	for _, k := range c.keys {
		if k == string(key) {
			return true
		}
	}
	return c.keys == nil
}

func (c *packedColumn) readAtom(s *scanner) {
	if s.peek() != '[' {
		c.readPlain(s)
		return
	}
	s.expect('[')
	s.name()
	c.readPlain(s)
	s.expect(']')
}

func (c *packedColumn) readPlain(s *scanner) {
	dst, start := openItem(c.sent)
	if s.peek() == '"' {
		dst = s.text(dst, c.limit)
	} else {
		dst = s.literal(dst)
	}
	c.sent = closeItem(dst, start)
}
