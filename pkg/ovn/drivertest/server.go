package drivertest

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// Server gives a store only the rows that it asks for. Unlike a Conn, it drops a
// clause as soon as that is not needed.
type Server struct {
	store ovsdb.Store
	rows  map[string]ovsdb.Model
	asked ovsdb.Conditions
	sent  map[string]ovsdb.Model
}

// Serve loads a store with the rows that need no condition.
func Serve(store ovsdb.Store, rows Rows) *Server {
	s := &Server{store: store, asked: ovsdb.Conditions{}}
	store.Load().Commit()
	s.Replace(rows)
	return s
}

// Replace makes some rows the whole content, in one transaction.
func (s *Server) Replace(rows Rows) {
	s.rows = map[string]ovsdb.Model{}
	for _, row := range rows {
		s.rows[keyOf(row)] = row
	}
	s.send()
}

// Step changes the conditions to the store's needs, and reports whether they differed.
func (s *Server) Step() bool {
	needs := s.store.Needs()
	if maps.Equal(needs, s.asked) {
		return false
	}
	s.asked = needs
	s.send()
	return true
}

// maxSteps is far more than any chain of references.
const maxSteps = 30

// Settle steps until the needs stay as they are, and returns how often.
func (s *Server) Settle() (steps int) {
	for ; s.Step(); steps++ {
		if steps > maxSteps {
			panic("the conditions do not settle")
		}
	}
	return steps
}

// Holds reports whether the store has a row with a UUID.
func (s *Server) Holds(id string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.sent)), func(row ovsdb.Model) bool { return ovsdb.UUIDOf(row) == id })
}

func (s *Server) send() {
	var batch []ovsdb.Change
	selected := map[string]ovsdb.Model{}
	for _, key := range slices.Sorted(maps.Keys(s.rows)) {
		if row := s.rows[key]; s.selects(row) {
			if selected[key] = row; s.sent[key] != row {
				batch = append(batch, ovsdb.Change{Row: asReceived(s.store, row)})
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.sent)) {
		if selected[key] == nil {
			batch = append(batch, ovsdb.Change{Row: asReceived(s.store, s.sent[key]), Deleted: true})
		}
	}
	s.sent = selected
	s.store.Apply(append(batch, ovsdb.Change{Row: ovsdb.Answered{Conditions: s.asked}}))
}

func (s *Server) selects(row ovsdb.Model) bool {
	table, known := tableOf(s.store, row)
	for c := range s.asked {
		if r, ok := row.(*ovsdb.Referrer); ok && c.Test == ovsdb.TestReferrer && c.Value == r.UUID || known && c.Table == table.Name && meets(row, c) {
			return true
		}
	}
	return known && table.Rows == ovsdb.Fixed
}

func meets(row ovsdb.Model, c ovsdb.Clause) bool {
	var set []string
	var pairs map[string]string
	for field, value := range reflect.ValueOf(row).Elem().Fields() {
		if field.Tag.Get("ovsdb") != c.Column {
			continue
		}
		switch value := value.Interface().(type) {
		case string:
			set = []string{value}
		case *string:
			if value != nil {
				set = []string{*value}
			}
		case []string:
			set = value
		case map[string]string:
			pairs = value
		}
	}
	switch c.Test {
	case ovsdb.TestEquals, ovsdb.TestIs:
		return slices.Equal(set, []string{c.Value})
	case ovsdb.TestLists:
		return slices.Contains(set, c.Value)
	case ovsdb.TestHas:
		return !slices.ContainsFunc(c.Pairs(), func(pair [2]string) bool { return pairs[pair[0]] != pair[1] })
	case ovsdb.TestFilled, ovsdb.TestEmpty:
		return (len(set) == 0) == (c.Test == ovsdb.TestEmpty)
	default:
		return c.Test == ovsdb.TestAll
	}
}

// Inquire does what a Conn does for an Inquiry.
func Inquire(d driver.Driver, about driver.Subject, rows Rows) *driver.Inquiry {
	q := d.Inquiry(about)
	for _, search := range q.Searches() {
		for _, row := range rows {
			if table, _ := tableOf(d, row); table.Name == search.Table.Name && meets(row, search.Where) {
				search.Found(withColumns(asReceived(d, row), search.Table.Columns))
			}
		}
	}
	Serve(q, rows).Settle()
	return q
}

// withColumns keeps them all if none is named.
func withColumns(row ovsdb.Model, columns []string) ovsdb.Model {
	for field, value := range reflect.ValueOf(row).Elem().Fields() {
		if column := field.Tag.Get("ovsdb"); columns != nil && column != "_uuid" && !slices.Contains(columns, column) {
			value.SetZero()
		}
	}
	return row
}

// explainNarrow is Explain with an inquiry, as an agent does it.
func explainNarrow(d driver.Driver, ip netip.Addr, c Case) []intent.Origin {
	return d.Explain(ip, c.chassis(), c.policy(), Inquire(d, driver.Subject{IP: ip}, c.Rows).Holders(ip, c.chassis())...)
}
