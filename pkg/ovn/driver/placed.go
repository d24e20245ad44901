package driver

import (
	"cmp"
	"time"
)

// This file dates the changes of where a row says that it is. The Northbound driver needs those dates to
// tell what has moved since it lost the Southbound bindings.

// Placement is all that a row says about where its port or router is. It is only ever compared.
type Placement struct {
	// Host is a chassis name or a host name, and Destination is the other end of a migration.
	Host, Destination string
	// Parent is the port that a subport follows.
	Parent string
	// Active is set if OVN can serve the object at all: a port is up, or a gateway is scheduled.
	Active bool
}

// Placed is a row that has a Placement.
type Placed interface {
	Record
	Placement() Placement
}

// Dated sets the PlacedAt and Moved of a row that is not in use yet, and returns the row. They are kept from
// the row's last version in a table if that has the same Placement. Otherwise the date is the present.
func Dated[R Placed](r R, earlier *Table[R]) R {
	row := r.row()
	var none R
	old := cmp.Or(earlier.rows[row.ID], earlier.departed.get(row.ID))
	if old != none && old.Placement() == r.Placement() {
		row.PlacedAt = old.row().PlacedAt
		row.Moved = old.row().Moved
	} else {
		row.PlacedAt = time.Now()
		row.Moved = old != none
	}
	return r
}

// PlacedAfter reports whether the row has arrived, or has changed its Placement, since some time.
func (r *Row) PlacedAfter(t time.Time) bool { return r.PlacedAt.After(t) }

// MovedAfter reports whether the row has changed its Placement since some time.
func (r *Row) MovedAfter(t time.Time) bool { return r.Moved && r.PlacedAfter(t) }

// maxDeparted is how many deleted rows a table remembers at least. It remembers at most twice as many.
const maxDeparted = 1024

// departedRows remembers the dated rows that have lately left a table, by UUID. A port that moves away stops
// matching the monitor's conditions, and then returns by a clause of its own. Its last version shows that it
// has moved.
type departedRows[R Record] struct{ newer, older map[string]R }

func (d *departedRows[R]) add(r R) {
	if r.row().PlacedAt.IsZero() {
		return
	}
	if d.newer == nil || len(d.newer) == maxDeparted {
		d.older = d.newer
		d.newer = map[string]R{}
	}
	d.newer[r.row().ID] = r
}

// get returns the last version of a row, or nil.
func (d *departedRows[R]) get(id string) R { return cmp.Or(d.newer[id], d.older[id]) }

// Heir is implemented by Tables that take something over from the Tables that a new download replaces.
type Heir interface {
	Inherit(replaced Tables)
}

// Inherit implements ovsdb.Heir.
func (t *monitoredTables) Inherit(replaced *monitoredTables) {
	if heir, ok := t.Tables.(Heir); ok {
		heir.Inherit(replaced.Tables)
		t.request = nil
	}
}
