package driver

import "time"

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

// Dated sets the PlacedAt of a row that is not in use yet, and returns the row. The date is kept from the
// row's version in a table if that has the same Placement. Otherwise it is the present.
func Dated[R Placed](r R, earlier *Table[R]) R {
	old, existed := earlier.rows[r.row().ID]
	if existed && old.Placement() == r.Placement() {
		r.row().PlacedAt = old.row().PlacedAt
	} else {
		r.row().PlacedAt = time.Now()
	}
	return r
}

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
