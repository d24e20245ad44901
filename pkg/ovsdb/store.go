// Package ovsdb is the agent's OVSDB monitor: it keeps a Store equal to the rows that
// the Store needs of a server's database. It owns the connections, the choice among a
// cluster's members and the decoding of rows.
//
// A Store sees only whole transactions, and keeps its last complete copy of the rows
// while the server is away. A Conn never writes to the server: package oneshot does that.
//
// The client of libovsdb cannot do this job, because it cannot change a monitor's
// conditions and does not show where a transaction ends.
//
// To read the code, start at Conn.Run. A Conn opens one session after another. A session
// downloads the rows or resumes an earlier subscription (load.go), and then follows the
// changes (follow.go). The protocol is that of RFC 7047 and ovsdb-server(7).
package ovsdb

import "reflect"

// Model is a pointer to a struct that holds one row. Each field has an
// `ovsdb:"column"` tag, and one of them is "_uuid". Only those columns are
// requested from the server.
//
// A field is a string, bool or int, a pointer to one of those for an optional column,
// a []string for a set, or a map[string]string. A UUID is a string.
type Model = any

// Database names a database, and lists what a Store wants to know of it.
type Database struct {
	Name   string
	Tables []Table
}

// Table says which rows and columns of one table a Store wants.
type Table struct {
	Name string
	// Model is an empty row, of which only the type matters.
	Model Model
	// Columns takes the place of Model for a Store that needs to know only that
	// one of these columns has changed.
	Columns []string
	// Rows says how the rows are selected.
	Rows Selection
	// Where selects the rows of a Fixed table: those that meet any of its matches, or
	// all if it is empty.
	Where []Match
	// Parents, if set, makes it cheap to select the rows of many parents in a ByPattern table.
	Parents Parents
	// Optional holds the columns that an older server may lack. Each maps to the name of
	// the feature that is then disabled, or to "" if there is none. The field of a
	// missing column stays zero.
	Optional map[string]string
	// DisabledWithout names the feature that is disabled if the server lacks the table. If it
	// is empty, the table is required.
	DisabledWithout string
	// Keys lists, for a map column, the only keys to keep. A change to any other key is
	// not reported, and a listed key with an empty value counts as absent.
	Keys map[string][]string
	// Omit lists columns of the Model that are not to be requested, so that Stores with
	// different needs can share a Model.
	Omit []string
	// MaxLengths gives some columns a length limit of their own, in place of MaxValue.
	MaxLengths map[string]int
}

// Selection is a way to select the rows of a table.
type Selection uint8

const (
	// Fixed selects by Table.Where, which never changes.
	Fixed Selection = iota
	// ByValue selects by the clauses that Store.Needs returns. A clause on a column that
	// is not requested is ignored.
	ByValue
	// ByPattern is like ByValue, for a table whose clauses also look into sets and maps.
	// Such clauses get a second monitor, so that they do not slow the others down.
	ByPattern
)

// Match selects the rows whose column equals a string.
type Match struct{ Column, Value string }

// Change is the new content of a row, or the last content of a deleted row.
type Change struct {
	// Row has the type of its table's Model, or else is an Answered or a *Referrer.
	// The Store may keep it. It must not be modified, nor may its sets and maps, since
	// the connection applies the next update to a copy of it. The members of a set come
	// in no particular order.
	Row     Model
	Deleted bool
}

// Store receives rows from a Conn. Its methods are called from one goroutine at a time.
type Store interface {
	// Database says which tables and columns to monitor.
	Database() Database
	// Load starts a download of all rows, which has no effect until it is committed.
	Load() Loader
	// Apply takes the changes of one or more whole transactions, in order.
	Apply([]Change)
	// Needs returns the clauses that select the wanted rows. They may depend on the
	// rows received so far, so Needs is called again after each Apply.
	Needs() Needs
	// NeedsChanged returns a channel that receives when Needs has changed for any other
	// reason. It may be nil.
	NeedsChanged() <-chan struct{}
}

// NoNeeds can be embedded in a Store or a Loader whose tables are all Fixed.
type NoNeeds struct{}

// Needs implements Store.
func (NoNeeds) Needs() Needs { return nil }

// NeedsChanged implements Store.
func (NoNeeds) NeedsChanged() <-chan struct{} { return nil }

// Loader receives a download row by row, as the rows arrive. If the download fails, the
// Loader is dropped without notice.
type Loader interface {
	// Add takes one row.
	Add(Change)
	// Needs is like Store.Needs, for the rows added so far.
	Needs() Needs
	// Commit replaces the Store's rows with the downloaded ones.
	Commit()
}

// UUIDOf returns the UUID of a row. The row's Model must have a field named UUID.
func UUIDOf(row Model) string {
	return reflect.ValueOf(row).Elem().FieldByName("UUID").String()
}

// Value returns the content of an optional column, or zero if the column is empty.
func Value[T any](optional *T) (value T) {
	if optional != nil {
		value = *optional
	}
	return value
}
