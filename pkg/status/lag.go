package status

import (
	"slices"
	"time"
)

// MaxLag is how far the agent may be behind a database, and still call its view current.
const MaxLag = 5 * time.Second

// BindingsRemedy is what to do if the Northbound driver cannot reach the Southbound database.
const BindingsRemedy = "check [ovn] ovn_sb_connection or external_ids:ovn-remote, and the TLS files; " +
	"if this node may not read the Southbound database, set [ovn] ovn_nb_only = true"

// Lag returns how long the agent has been waiting for a connected server: for rows that it has asked for, or for
// any sign of life.
func (db Database) Lag(now time.Time) (lag time.Duration) {
	if !db.Connected {
		return 0
	}
	for _, since := range []time.Time{db.BehindSince, db.SilentSince} {
		if !since.IsZero() {
			lag = max(lag, now.Sub(since))
		}
	}
	return lag
}

// AllDatabases returns the databases that an agent relies on. Those include the one of the bindings, unless the
// driver is to do without it. bindings may be nil.
func AllDatabases(databases []Database, bindings *Bindings) []Database {
	if bindings == nil || bindings.Database.Remote == "" {
		return databases
	}
	return append(slices.Clip(databases), bindings.Database)
}
