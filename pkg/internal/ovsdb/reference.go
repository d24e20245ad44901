package ovsdb

import (
	"fmt"
	"slices"
)

// A Reference keeps the rows whose column refers to one of the monitored rows of
// another table, such as the ports of one chassis.
type Reference struct{ Column, Table string }

// reference is a Reference with the UUIDs that the server has been given.
type reference struct {
	Reference
	asked []string
}

// where is the monitor's condition. An empty one would select every row.
func (r *reference) where() []any {
	clauses := []any{false}
	for _, id := range r.asked {
		clauses = append(clauses, []any{r.Column, "==", []string{"uuid", id}})
	}
	return clauses
}

// settle changes the monitor's conditions until they follow the rows at hand. The
// server sends the rows that come and go before its reply, and those are emitted.
func (s *session) settle(emit func(Change)) error {
	for {
		requests := map[string][]monitorRequest{}
		for table, r := range s.references {
			if ids := s.tables[r.Table].ids(); !slices.Equal(ids, r.asked) {
				r.asked = ids
				requests[table] = []monitorRequest{{Where: r.where()}}
			}
		}
		if len(requests) == 0 {
			return nil
		}
		err := s.call("monitor_cond_change", []any{monitorID, monitorID, requests}, func() { s.in.raw() }, func() { s.readTables(emit) })
		if err != nil {
			return fmt.Errorf("change the monitor's conditions: %w", err)
		}
	}
}
