// Package vswitch presents the local Open vSwitch database as a plain snapshot.
package vswitch

import (
	"errors"
	"reflect"
	"sync/atomic"

	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
	"ovn-bgp-agent/pkg/task"
)

// ErrNoSystemID says that the node does not know its name in OVN.
var ErrNoSystemID = errors.New("the Open vSwitch database has no external_ids:system-id")

// Store is the ovsdb.Store of the local database. It is safe for concurrent use.
type Store struct {
	ovsdb.Replica[*rows]
	changed task.Signal
	// snapshot is nil until the first load.
	snapshot atomic.Pointer[Snapshot]
}

// New returns an empty Store. The system's host name stands in for a missing
// external_ids:hostname.
func New(hostname string) *Store {
	s := &Store{changed: task.NewSignal()}
	s.New, s.Replica.Changed = newRows, func(r *rows) {
		if next := new(r.snapshot(hostname)); !reflect.DeepEqual(s.snapshot.Swap(next), next) {
			s.changed.Send()
		}
	}
	return s
}

// Changed receives after Snapshot has changed. Signals are merged.
func (s *Store) Changed() <-chan struct{} { return s.changed }

// Snapshot returns the last complete view, which is shared and must not be
// modified. The error is intent.ErrNotLoaded or ErrNoSystemID.
func (s *Store) Snapshot() (Snapshot, error) {
	switch snapshot := s.snapshot.Load(); {
	case snapshot == nil:
		return Snapshot{}, intent.ErrNotLoaded
	case snapshot.Chassis.ID == "":
		return *snapshot, ErrNoSystemID
	default:
		return *snapshot, nil
	}
}

// Database implements ovsdb.Store.
func (*Store) Database() ovsdb.Database {
	return ovsdb.Database{Name: "Open_vSwitch", Tables: []ovsdb.Table{
		{Name: "Open_vSwitch", Model: &rootRow{}},
		{Name: "Bridge", Model: &bridgeRow{}},
		{Name: "Port", Model: &portRow{}, Keys: map[string][]string{"external_ids": {"owner"}}},
		{Name: "Interface", Model: &interfaceRow{}, Keys: map[string][]string{"options": {"remote_ip", "dst_port"}}},
	}}
}
