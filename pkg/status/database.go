package status

import (
	"cmp"
	"time"
)

// Database is the state of a connection to an OVSDB server.
type Database struct {
	Name      string    `json:"name"`
	Remote    string    `json:"remote"`
	Connected bool      `json:"connected"`
	Since     time.Time `json:"since,omitzero"`
	Error     string    `json:"error,omitempty"`
	Schema    string    `json:"schema,omitempty"`
	// Disabled names each feature that the schema is too old for.
	Disabled []string `json:"disabled,omitempty"`
	// SilentSince is set while a connected server leaves probes unanswered.
	SilentSince time.Time `json:"silent_since,omitzero"`
	// BehindSince is set while the agent waits for rows that it has asked for. It says since when
	// the change that has waited longest has done so.
	BehindSince time.Time `json:"behind_since,omitzero"`
	// Rows is how many rows of the database the agent monitors.
	Rows int `json:"rows,omitempty"`
}

// NotConnectedReason describes a database that is not connected, in a sentence.
func (db Database) NotConnectedReason() string {
	return db.Name + " is not connected: " + cmp.Or(db.Error, "connecting")
}

// Bindings describes the Northbound driver's extra connection to the Southbound database, from
// which it learns which ports are bound to this chassis. The agent can be ready without it,
// but not after it has lost bindings that it uses.
type Bindings struct {
	// Used is set while the driver takes the bindings into account. It stays set after the
	// connection is lost, because the driver then keeps the last ones that it saw.
	Used bool `json:"used"`
	// Reason says why the driver decides from the Northbound database alone.
	Reason   string   `json:"reason,omitempty"`
	Database Database `json:"database"`
}
