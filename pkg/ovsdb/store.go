// Package ovsdb keeps a Store equal to some tables of an OVSDB server.
//
// A Store sees only whole transactions, and keeps its last complete view while
// the server is away. A Conn never writes to the server.
package ovsdb

import "reflect"

// Model is a pointer to a struct that holds one row. Each field has an
// `ovsdb:"column"` tag, and one of them is "_uuid". Only those columns are
// requested from the server.
type Model = any

// Database says what a Store wants to know.
type Database struct {
	Name   string
	Tables []Table
}

// Table is one table of a Database.
type Table struct {
	Name  string
	Model Model
	// Columns takes the place of Model for a Store that needs to know only that
	// one of them has changed.
	Columns []string
	// Rows says how the rows are chosen.
	Rows Choice
	// Where keeps the rows of a Fixed table that meet any of its matches, or all if
	// it is empty.
	Where []Match
	// Optional holds the columns that a server may lack, each with what is then
	// disabled, if anything. The fields of such columns stay zero.
	Optional map[string]string
	// Without says what is disabled if the server lacks the table. A table that
	// does not say so is required.
	Without string
	// Keys lists, for a map column, the only keys to keep.
	// A change to any other key is not reported, and an empty value is no value.
	Keys map[string][]string
	// Omit lists columns of the Model that are not needed after all.
	Omit []string
	// LongValues replaces MaxValue for some columns.
	LongValues map[string]int
}

// Choice is a way to choose the rows of a table.
type Choice uint8

const (
	// Fixed goes by Where.
	Fixed Choice = iota
	// ByValue goes by the Store's Needs, in which only monitored columns count.
	ByValue
	// ByPattern is ByValue for a table whose clauses also look into sets and maps.
	ByPattern
)

// Match selects the rows whose column has a value.
type Match struct{ Column, Value string }

// Change is the new content of a row, or the last one of a deleted row. Row has
// the type of its table's Model and must not be modified. The elements of a set
// come in no particular order.
type Change struct {
	Row     Model
	Deleted bool
}

// Store receives rows. Its methods are called from one goroutine at a time.
type Store interface {
	Database() Database
	// Load starts a new view, which has no effect until it is committed.
	Load() Loader
	// Apply takes one or more whole transactions, in order.
	Apply([]Change)
	// Needs returns what the rows at hand call for. It is asked again after each
	// Apply, and when NeedsChanged receives.
	Needs() Conditions
	NeedsChanged() <-chan struct{}
}

// NoNeeds is part of a Store or a Loader whose tables are all Fixed.
type NoNeeds struct{}

// Needs implements Store.
func (NoNeeds) Needs() Conditions { return nil }

// NeedsChanged implements Store.
func (NoNeeds) NeedsChanged() <-chan struct{} { return nil }

// Loader builds a view row by row, so that a source need not hold a whole table.
// It may be dropped at any point.
type Loader interface {
	Add(Change)
	// Needs is that of a Store.
	Needs() Conditions
	// Commit puts the view in place of the Store's previous one.
	Commit()
}

// UUIDOf returns that of a row whose Model calls it UUID.
func UUIDOf(row Model) string { return reflect.ValueOf(row).Elem().FieldByName("UUID").String() }

// Value returns the content of an optional column, or zero if it is empty.
func Value[T any](optional *T) (value T) {
	if optional != nil {
		value = *optional
	}
	return value
}
