package ovsdb

import (
	"fmt"
	"time"
)

// serverRow is what a server says, in its database _Server, of its copy of another.
type serverRow struct {
	UUID string `ovsdb:"_uuid"`
	// Model is "standalone", "clustered" or "relay".
	Model     string  `ovsdb:"model"`
	Connected bool    `ovsdb:"connected"`
	Leader    bool    `ovsdb:"leader"`
	Cid       *string `ovsdb:"cid"`
	Index     *int    `ovsdb:"index"`
}

// rollbackAfter is how long a leader must stay behind what we have seen before
// we believe that its cluster was restored from older files.
const rollbackAfter = time.Minute

// history remembers how far a cluster had come, so that a lagging member cannot
// take the view back in time.
type history struct {
	// only, if set, is the one cluster ID to accept.
	only string

	cluster string
	index   int
	// behindSince is when a leader was first found behind index.
	behindSince time.Time
}

// admit says why a server's copy must not be used, or else records its position.
func (h *history) admit(db *serverRow, now time.Time) error {
	if !db.Connected {
		return fmt.Errorf("the %s server is cut off from the source of its data", db.Model)
	}
	if db.Model != "clustered" {
		return nil
	}
	cluster, index := Value(db.Cid), Value(db.Index)
	if h.only != "" && cluster != h.only {
		return fmt.Errorf("the server belongs to cluster %s, not %s", cluster, h.only)
	}
	if cluster == h.cluster && index < h.index {
		if db.Leader && h.behindSince.IsZero() {
			h.behindSince = now
		}
		if !db.Leader || now.Sub(h.behindSince) < rollbackAfter {
			return fmt.Errorf("the server is at log index %d, and %d was seen before", index, h.index)
		}
	}
	h.cluster, h.index, h.behindSince = cluster, index, time.Time{}
	return nil
}

// vet asks the server about its copy of a database, and has it report each change.
// So the session ends if that copy is cut off from its cluster.
func (s *session) vet(name string) error {
	table := Table{Name: "Database", Model: &serverRow{}, Where: []Match{{"name", name}}, Columns: []string{"model", "connected", "leader", "cid", "index"}}
	requests, err := s.decode(table)
	if err == nil {
		err = s.call(monitorMethod, []any{"_Server", "server", requests}, s.readServer, s.readServer)
	}
	if err == nil && len(s.tables[table.Name].rows) == 0 {
		err = fmt.Errorf("the server has no database %s", name)
	}
	return err
}

// readServer takes an update while _Server is all that is monitored.
func (s *session) readServer() {
	s.readTables(func(Change) { s.in.failf("an update came before the download") })
}
