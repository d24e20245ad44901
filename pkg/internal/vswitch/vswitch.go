// Package vswitch presents the local Open vSwitch database as a plain snapshot.
package vswitch

import (
	"errors"
	"reflect"
	"sync"

	"ovn-bgp-agent/pkg/internal/intent"
	"ovn-bgp-agent/pkg/internal/ovsdb"
)

// ErrNoSystemID says that the node does not know its name in OVN.
var ErrNoSystemID = errors.New("the Open vSwitch database has no external_ids:system-id")

// Store is the ovsdb.Store of the local database. It is safe for concurrent use.
type Store struct {
	hostname string
	changed  chan struct{}

	mu       sync.Mutex
	rows     *rows
	snapshot Snapshot
}

// New returns an empty Store. The system's host name stands in for a missing
// external_ids:hostname.
func New(hostname string) *Store {
	return &Store{hostname: hostname, changed: make(chan struct{}, 1)}
}

// Changed receives after Snapshot has changed. Signals are merged.
func (s *Store) Changed() <-chan struct{} { return s.changed }

// Snapshot returns the last complete view, which is shared and must not be
// modified. The error is intent.ErrNotLoaded or ErrNoSystemID.
func (s *Store) Snapshot() (Snapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.rows == nil:
		return Snapshot{}, intent.ErrNotLoaded
	case s.snapshot.Chassis.ID == "":
		return s.snapshot, ErrNoSystemID
	}
	return s.snapshot, nil
}

// Database implements ovsdb.Store.
func (*Store) Database() ovsdb.Database {
	return ovsdb.Database{Name: "Open_vSwitch", Tables: []ovsdb.Table{
		{Name: "Open_vSwitch", Model: &rootRow{}},
		{Name: "Bridge", Model: &bridgeRow{}},
		{Name: "Port", Model: &portRow{}},
		{Name: "Interface", Model: &interfaceRow{}},
	}}
}

// Load implements ovsdb.Store.
func (s *Store) Load() ovsdb.Loader { return loader{newRows(), s} }

// Apply implements ovsdb.Store.
func (s *Store) Apply(batch []ovsdb.Change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, change := range batch {
		s.rows.Add(change)
	}
	s.publish(s.rows)
}

func (s *Store) publish(r *rows) {
	snapshot := r.snapshot(s.hostname)
	same := s.rows != nil && reflect.DeepEqual(snapshot, s.snapshot)
	s.rows, s.snapshot = r, snapshot
	if same {
		return
	}
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

type loader struct {
	*rows
	store *Store
}

func (l loader) Commit() {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.store.publish(l.rows)
}
