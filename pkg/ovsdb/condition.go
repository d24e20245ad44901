package ovsdb

import "strings"

// A Clause selects some rows of a table.
type Clause struct {
	Table, Column string
	Test          Test
	Value         string
}

// Test is what a Clause asks of a column.
type Test uint8

// Each Test has a function that makes its Clause.
const (
	TestAll Test = iota
	TestEquals
	TestIs
	TestLists
	TestHas
	TestFilled
	TestEmpty
	TestReferrer
)

// All selects a whole table.
func All(table string) Clause { return Clause{Table: table} }

// Equals selects the rows whose column is a string.
func Equals(table, column, value string) Clause { return Clause{table, column, TestEquals, value} }

// Is selects the rows whose column is a UUID.
func Is(table, column, uuid string) Clause { return Clause{table, column, TestIs, uuid} }

// ByUUID selects one row.
func ByUUID(table, uuid string) Clause { return Is(table, "_uuid", uuid) }

// Lists selects the rows whose column is a set with a UUID in it.
func Lists(table, column, uuid string) Clause { return Clause{table, column, TestLists, uuid} }

// pairSeparator cannot be part of a key or a value: OVSDB refuses it.
const pairSeparator = "\x00"

// Has selects the rows whose column is a map with all of some keys, each followed
// by its value.
func Has(table, column string, pairs ...string) Clause {
	return Clause{table, column, TestHas, strings.Join(pairs, pairSeparator)}
}

// Filled selects the rows whose column is not empty.
func Filled(table, column string) Clause { return Clause{table, column, TestFilled, ""} }

// Empty selects the rows whose column is empty.
func Empty(table, column string) Clause { return Clause{table, column, TestEmpty, ""} }

// ReferrerOf selects no row. It asks which one lists a UUID in a column that is too
// large to monitor. The answer is a Referrer, and is not kept up to date.
func ReferrerOf(table, column, uuid string) Clause { return Clause{table, column, TestReferrer, uuid} }

// Referrer is the Row of a Change that answers ReferrerOf.
type Referrer struct {
	UUID string
	// Owner is the least UUID of the rows that list it, or empty.
	Owner string
}

// Pairs returns the keys and values of Has.
func (c Clause) Pairs() (pairs [][2]string) {
	for items := strings.Split(c.Value, pairSeparator); len(items) >= 2; items = items[2:] {
		pairs = append(pairs, [2]string(items))
	}
	return pairs
}

// isPattern is false for what a server can look up in a hash table.
func (c Clause) isPattern() bool { return c.Test >= TestLists && c.Test != TestReferrer }

// wire returns the condition of RFC 7047, section 5.1.
func (c Clause) wire() any {
	nothing, uuid := []any{"set", []any{}}, []string{"uuid", c.Value}
	switch c.Test {
	case TestAll:
		return true
	case TestEquals:
		return []any{c.Column, "==", c.Value}
	case TestIs:
		return []any{c.Column, "==", uuid}
	case TestHas:
		return []any{c.Column, "includes", []any{"map", c.Pairs()}}
	case TestFilled:
		return []any{c.Column, "!=", nothing}
	case TestEmpty:
		return []any{c.Column, "==", nothing}
	default:
		return []any{c.Column, "includes", uuid}
	}
}

// Conditions select the rows that meet any of their clauses. A value is never
// modified once it is shared.
type Conditions map[Clause]bool

// Answered is the Row of a Change which says that the Store now has all the rows of
// these Conditions. It comes in one batch with the rows that came and went.
type Answered struct{ Conditions }

// Cover reports whether the Conditions select all that a clause does.
func (cs Conditions) Cover(c Clause) bool { return cs[c] || c.Test != TestReferrer && cs[All(c.Table)] }

// CoverAll is Cover for each of some clauses.
func (cs Conditions) CoverAll(needs Conditions) bool {
	for c := range needs {
		if !cs.Cover(c) {
			return false
		}
	}
	return true
}

// maxPatterns is about where it costs a server as much to try them all on a row as
// to send that row.
const maxPatterns = 1024

// simplified takes a table whole if it has too many patterns, and then leaves out
// its other clauses.
func (cs Conditions) simplified() Conditions {
	patterns, simple := map[string]int{}, make(Conditions, len(cs))
	for c := range cs {
		if c.isPattern() {
			patterns[c.Table]++
		}
		if c.Test == TestAll || patterns[c.Table] > maxPatterns {
			simple[All(c.Table)] = true
		}
	}
	for c := range cs {
		if !simple.Cover(c) {
			simple[c] = true
		}
	}
	return simple
}
