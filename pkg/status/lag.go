package status

import (
	"slices"
	"time"
)

// MaxLag is how far the agent may be behind a database, and still call its view current.
const MaxLag = 5 * time.Second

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

// AllDatabases returns the databases that an agent relies on. Those include the one of the bindings, once the
// driver uses them. bindings may be nil.
func AllDatabases(databases []Database, bindings *Bindings) []Database {
	if bindings == nil || !bindings.Used {
		return databases
	}
	return append(slices.Clip(databases), bindings.Database)
}
