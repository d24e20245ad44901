// Package ovsdb keeps a Store equal to some tables of an OVSDB server.
//
// A Store sees only whole transactions, and keeps its last complete view while
// the server is away. A Conn never writes to the server.
package ovsdb

import (
	"maps"
	"reflect"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/model"
)

// Model is a pointer to a struct that holds one row. Each field has an
// `ovsdb:"column"` tag, and one of them is "_uuid". Only those columns are
// requested from the server.
type Model = model.Model

// Database says what a Store wants to know.
type Database struct {
	Name   string
	Tables []Table
}

// Table is one table of a Database.
type Table struct {
	Name  string
	Model Model
	// Where keeps the rows that meet any of its matches, or all if it is empty.
	Where []Match
	// Optional holds the columns that a server may lack, each with what is then
	// disabled, if anything. The fields of such columns stay zero.
	Optional map[string]string
	// Without says what is disabled if the server lacks the table. A table that
	// does not say so is required.
	Without string
	// Streamed is for a table that grows with the ports of a cloud. Its rows
	// bypass libovsdb, whose decoding and cache cost several times as much. The
	// strings of such a row share one allocation, so whoever keeps a string of
	// a row that is large and changes often should clone it.
	Streamed bool
	// Keys lists, for a map column of a Streamed table, the only keys to keep.
	// A change to any other key is not reported, and an empty value is no value.
	Keys map[string][]string
	// Omit lists columns of a Streamed table's Model that are not needed after all.
	Omit []string
	// LongValues replaces MaxValue for some columns of a Streamed table.
	LongValues map[string]int
}

func (db Database) streamed() bool {
	return slices.ContainsFunc(db.Tables, func(t Table) bool { return t.Streamed })
}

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
}

// Loader builds a view row by row, so that a source need not hold a whole table.
// It may be dropped at any point.
type Loader interface {
	Add(Change)
	// Commit puts the view in place of the Store's previous one.
	Commit()
}

// Clone makes a deep copy of a row. libovsdb copies every row that it caches,
// through JSON unless the model has CloneModel and CloneModelInto, so the models
// of large tables implement these with Clone.
func Clone[T any](row *T) *T {
	dup := *row
	v := reflect.ValueOf(&dup).Elem()
	for i := range v.NumField() {
		switch field := v.Field(i).Addr().Interface().(type) {
		case *[]string:
			*field = slices.Clone(*field)
		case *map[string]string:
			*field = maps.Clone(*field)
		case **string:
			*field = clonePointer(*field)
		case **int:
			*field = clonePointer(*field)
		case **bool:
			*field = clonePointer(*field)
		}
	}
	return &dup
}

// CloneInto is Clone into a row of the same type.
func CloneInto[T any](row *T, dst Model) {
	reflect.ValueOf(dst).Elem().Set(reflect.ValueOf(Clone(row)).Elem())
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

// Value returns the content of an optional column, or zero if it is empty.
func Value[T any](optional *T) T {
	if optional == nil {
		var zero T
		return zero
	}
	return *optional
}
