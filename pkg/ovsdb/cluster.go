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

// vet asks the server about its copy of the database, and fails if that must not be
// used. A monitor would report the index after each of the cloud's transactions.
func (s *session) vet() error {
	var server *serverRow
	table := Table{Name: "Database", Model: &serverRow{}, Columns: []string{"model", "connected", "leader", "cid", "index"}}
	err := s.search("_Server", Search{table, Equals(table.Name, "name", s.db.Name), func(row Model) { server = row.(*serverRow) }})
	switch {
	case err != nil:
		return err
	case server == nil:
		return fmt.Errorf("the server has no database %s", s.db.Name)
	}
	s.server.Store(server)
	return s.history.admit(server, time.Now())
}
