package ovsdb

import "strings"

// A Clause selects some rows of a table. The functions below make one of each kind.
type Clause struct {
	Table, Column string
	Kind          ClauseKind
	Value         string
}

// ClauseKind is the kind of a Clause: how it compares a column with its value.
type ClauseKind uint8

// These are the kinds of Clause, in the order of the functions below that make them.
const (
	KindAll ClauseKind = iota
	KindEquals
	KindEqualsUUID
	KindIncludesUUID
	KindIncludesPairs
	KindNotEmpty
	KindEmpty
	KindReferrer
)

// All selects a whole table.
func All(table string) Clause {
	return Clause{Table: table, Kind: KindAll}
}

// Equals selects the rows whose column equals a string.
func Equals(table, column, value string) Clause {
	return Clause{table, column, KindEquals, value}
}

// EqualsUUID selects the rows whose column equals a UUID.
func EqualsUUID(table, column, uuid string) Clause {
	return Clause{table, column, KindEqualsUUID, uuid}
}

// ByUUID selects the one row that has a UUID.
func ByUUID(table, uuid string) Clause {
	return EqualsUUID(table, "_uuid", uuid)
}

// IncludesUUID selects the rows whose column is a set that includes a UUID.
func IncludesUUID(table, column, uuid string) Clause {
	return Clause{table, column, KindIncludesUUID, uuid}
}

// pairSeparator joins keys and values into one string, which keeps a Clause comparable.
// No key or value can contain it, because OVSDB refuses a NUL.
const pairSeparator = "\x00"

// IncludesPairs selects the rows whose column is a map that includes all of some pairs. The
// arguments are keys and values in turn.
func IncludesPairs(table, column string, pairs ...string) Clause {
	return Clause{table, column, KindIncludesPairs, strings.Join(pairs, pairSeparator)}
}

// NotEmpty selects the rows whose column is not empty.
func NotEmpty(table, column string) Clause {
	return Clause{table, column, KindNotEmpty, ""}
}

// Empty selects the rows whose column is empty.
func Empty(table, column string) Clause {
	return Clause{table, column, KindEmpty, ""}
}

// ReferrerOf asks which row of a table includes a UUID in a column that is too large
// to monitor, such as the ports of a logical switch. It selects no row. Instead the
// Store is sent a Referrer, which is looked up once and not kept up to date.
func ReferrerOf(table, column, uuid string) Clause {
	return Clause{table, column, KindReferrer, uuid}
}

// Referrer is the Row of a Change that answers ReferrerOf.
type Referrer struct {
	// UUID is the one that was asked about.
	UUID string
	// Owner is the UUID of the row that refers to it, or empty if none does. Of several
	// such rows, it is the lowest UUID.
	Owner string
}

// Pairs returns the keys and values of a clause that looks into a map.
func (c Clause) Pairs() (pairs [][2]string) {
	items := strings.Split(c.Value, pairSeparator)
	for i := 0; i+1 < len(items); i += 2 {
		pairs = append(pairs, [2]string{items[i], items[i+1]})
	}
	return pairs
}

// isPattern reports whether a server has to try the clause on each row in turn. It can
// look up the other clauses in a hash table.
func (c Clause) isPattern() bool {
	return c.Kind == KindIncludesUUID || c.Kind == KindIncludesPairs || c.Kind == KindNotEmpty || c.Kind == KindEmpty
}

// encode returns the clause as a <condition> of RFC 7047, section 5.1.
func (c Clause) encode() any {
	emptySet := []any{"set", []any{}}
	uuid := []string{"uuid", c.Value}
	switch c.Kind {
	case KindAll:
		return true
	case KindEquals:
		return []any{c.Column, "==", c.Value}
	case KindEqualsUUID:
		return []any{c.Column, "==", uuid}
	case KindIncludesPairs:
		return []any{c.Column, "includes", []any{"map", c.Pairs()}}
	case KindNotEmpty:
		return []any{c.Column, "!=", emptySet}
	case KindEmpty:
		return []any{c.Column, "==", emptySet}
	default: // KindIncludesUUID. A ReferrerOf is never sent.
		return []any{c.Column, "includes", uuid}
	}
}

// Conditions is a set of clauses, and selects the rows that meet any of them. It must
// not be modified once it has been shared.
type Conditions map[Clause]bool

// Needs lists the clauses that select the rows which a Store wants. It may name a clause
// twice. It is not a set because a Store makes it anew after each update, and a list is
// quicker to make. It must not be modified once it has been shared.
type Needs []Clause

// Conditions returns the set of the listed clauses.
func (needs Needs) Conditions() Conditions {
	cs := make(Conditions, len(needs))
	for _, c := range needs {
		cs[c] = true
	}
	return cs
}

// Answered is the Row of a Change that tells the Store that it now has all the rows
// which these Conditions select. It comes in the same batch as the rows that the
// change of conditions has added and removed.
type Answered struct{ Conditions }

// Cover reports whether the Conditions contain a clause, or select its whole table.
// The whole table does not answer a ReferrerOf, whose column is not monitored.
func (cs Conditions) Cover(c Clause) bool {
	if cs[c] {
		return true
	}
	return c.Kind != KindReferrer && cs[All(c.Table)]
}

// CoverAll reports whether the Conditions cover each clause of needs.
func (cs Conditions) CoverAll(needs Needs) bool {
	for _, c := range needs {
		if !cs.Cover(c) {
			return false
		}
	}
	return true
}

// simplified returns a copy that has no further clauses for the rows of a table that is
// selected whole.
func (cs Conditions) simplified() Conditions {
	simple := make(Conditions, len(cs))
	for c := range cs {
		if c.Kind == KindAll {
			simple[c] = true
		}
	}
	for c := range cs {
		if !simple.Cover(c) {
			simple[c] = true
		}
	}
	return simple
}
