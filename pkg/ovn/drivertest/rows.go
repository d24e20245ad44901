package drivertest

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovsdb"
)

// Rows is the content of a database. A later row replaces an earlier row of the same table with the same UUID.
type Rows []ovsdb.Model

// With returns a copy with more rows at the end.
func (r Rows) With(more ...ovsdb.Model) Rows { return slices.Concat(r, more) }

// Without returns a copy that lacks the rows with the given UUIDs.
func (r Rows) Without(ids ...string) Rows {
	isListed := func(row ovsdb.Model) bool { return slices.Contains(ids, ovsdb.UUIDOf(row)) }
	return slices.DeleteFunc(slices.Clone(r), isListed)
}

// byKey returns the rows by keyOf, without those that a later row replaces.
func (r Rows) byKey() map[string]ovsdb.Model {
	rows := map[string]ovsdb.Model{}
	for _, row := range r {
		rows[keyOf(row)] = row
	}
	return rows
}

// keyOf identifies a row by its type and its UUID. The tests use names as UUIDs, so two tables may have the same one.
func keyOf(row ovsdb.Model) string { return fmt.Sprintf("%T %s", row, ovsdb.UUIDOf(row)) }

// tableOf returns the table that a row belongs to, and reports whether the store monitors such a table.
func tableOf(store ovsdb.Store, row ovsdb.Model) (ovsdb.Table, bool) {
	for _, table := range store.Database().Tables {
		if reflect.TypeOf(table.Model) == reflect.TypeOf(row) {
			return table, true
		}
	}
	return ovsdb.Table{}, false
}

// Edit returns a copy of a row with some edits applied. The edits may modify the copy's sets and maps in place.
func Edit[R any](row *R, edits ...func(*R)) *R {
	row = new(*row)
	for _, field := range reflect.ValueOf(row).Elem().Fields() {
		switch value := field.Addr().Interface().(type) {
		case *[]string:
			*value = slices.Clone(*value)
		case *map[string]string:
			*value = maps.Clone(*value)
		}
	}
	for _, edit := range edits {
		edit(row)
	}
	return row
}

// asReceived returns a copy of a row without the columns and keys that the store has not asked for, as an ovsdb.Conn
// would deliver it. So a test fails if a driver reads a key that it does not monitor.
func asReceived(store ovsdb.Store, row ovsdb.Model) ovsdb.Model {
	table, _ := tableOf(store, row)
	received := reflect.New(reflect.TypeOf(row).Elem())
	received.Elem().Set(reflect.ValueOf(row).Elem())

	for field, value := range received.Elem().Fields() {
		column := field.Tag.Get("ovsdb")
		keys, onlySomeKeys := table.Keys[column]
		switch {
		case slices.Contains(table.Omit, column):
			value.SetZero()
		case onlySomeKeys:
			pairs := maps.Clone(value.Interface().(map[string]string))
			maps.DeleteFunc(pairs, func(key, _ string) bool { return !slices.Contains(keys, key) })
			value.Set(reflect.ValueOf(pairs))
		}
	}
	return received.Interface()
}

// Load gives a driver all rows, whatever it requests, and consumes the signal that follows. It returns the driver.
func Load(d driver.Driver, rows Rows) driver.Driver {
	loader := d.Load()
	for _, row := range rows {
		loader.Add(ovsdb.Change{Row: asReceived(d, row)})
	}
	loader.Commit()
	<-d.Changed()
	return d
}

// Apply gives a driver one transaction, and reports whether the driver signalled a change.
func Apply(d driver.Driver, changes ...ovsdb.Change) (signalled bool) {
	changes = slices.Clone(changes)
	for i := range changes {
		changes[i].Row = asReceived(d, changes[i].Row)
	}
	d.Apply(changes)

	select {
	case <-d.Changed():
		return true
	default:
		return false
	}
}

// Update returns a copy in which the row of a type with a UUID has been edited, if there is such a row.
func Update[R any](rows Rows, id string, edit func(*R)) Rows {
	for i, row := range slices.Backward(rows) {
		if r, isOfType := row.(*R); isOfType && ovsdb.UUIDOf(row) == id {
			rows = slices.Clone(rows)
			rows[i] = Edit(r, edit)
			break
		}
	}
	return rows
}
