package ovsdb

import (
	"errors"
	"fmt"
	"time"
)

// This file decides whether a member of a cluster is fit to be read. An index here is a position in the
// cluster's Raft log.

// serverRow is a row of the table Database in the built-in database _Server. There a
// server describes its copy of each database that it serves.
type serverRow struct {
	UUID string `ovsdb:"_uuid"`
	// Model is "standalone", "clustered" or "relay".
	Model string `ovsdb:"model"`
	// Connected is false for a member that has lost its cluster, and for a relay that
	// has lost its source.
	Connected bool `ovsdb:"connected"`
	Leader    bool `ovsdb:"leader"`
	// ClusterID and Index are set only in a cluster. Index is the position in the Raft
	// log that the copy has reached.
	ClusterID *string `ovsdb:"cid"`
	Index     *int    `ovsdb:"index"`
}

var errCutOff = errors.New("cut off from the source of its data")

// rollbackTimeout is how long a leader must stay behind the highest index seen, before
// its cluster is taken to have been restored from older files.
const rollbackTimeout = time.Minute

// clusterHistory remembers how far a cluster's log had come, so that a lagging member
// cannot replace the Store's rows with older ones.
type clusterHistory struct {
	// requiredID, if set, is the only cluster ID to accept.
	requiredID string

	// clusterID and index are those of the last member that was accepted.
	clusterID string
	index     int
	// leaderBehindSince is when a leader was first found behind index.
	leaderBehindSince time.Time
}

// accept returns the reason why a server's copy of the database must not be used. If
// there is none, it records the server's position in the log.
func (h *clusterHistory) accept(server *serverRow, now time.Time) error {
	if !server.Connected {
		return fmt.Errorf("the %s server is %w", server.Model, errCutOff)
	}
	if server.Model != "clustered" {
		return nil
	}

	clusterID := Value(server.ClusterID)
	if h.requiredID != "" && clusterID != h.requiredID {
		return fmt.Errorf("the server belongs to cluster %s, not %s", clusterID, h.requiredID)
	}

	index := Value(server.Index)
	if clusterID == h.clusterID && index < h.index {
		if server.Leader && h.leaderBehindSince.IsZero() {
			h.leaderBehindSince = now
		}
		restored := server.Leader && now.Sub(h.leaderBehindSince) >= rollbackTimeout
		if !restored {
			return fmt.Errorf("the server is at log index %d, and %d was seen before", index, h.index)
		}
	}

	h.clusterID = clusterID
	h.index = index
	h.leaderBehindSince = time.Time{}
	return nil
}

// checkServer asks the server about its copy of the database, and fails if that copy
// must not be used. It asks rather than monitors, because a monitor would be sent the
// new index after every transaction in the cloud.
//
// If a check has just come along with other requests, that one counts, and none is sent.
func (s *session) checkServer() error {
	if s.justChecked {
		s.justChecked = false
		return nil
	}
	return s.callAndCheck()
}

// callAndCheck sends some requests, and a check of the server after them, all in one round trip.
func (s *session) callAndCheck(requests ...request) error {
	sentAt := time.Now()
	var server *serverRow
	check, err := s.searchRequest("_Server", Search{
		Table: Table{
			Name:    "Database",
			Model:   &serverRow{},
			Columns: []string{"model", "connected", "leader", "cid", "index"},
		},
		Where: Equals("Database", "name", s.db.Name),
		Found: func(row Model) { server = row.(*serverRow) },
	})
	if err != nil {
		return err
	}
	if err := s.callAll(append(requests, check)...); err != nil {
		return err
	}
	if server == nil {
		return fmt.Errorf("the server has no database %s", s.db.Name)
	}
	s.server.Store(server)
	if err := s.history.accept(server, time.Now()); err != nil {
		return err
	}
	s.checkedAt = &sentAt
	s.justChecked = len(requests) > 0
	return nil
}
