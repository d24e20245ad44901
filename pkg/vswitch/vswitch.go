// Package vswitch is the unprivileged side of the local Open vSwitch database. It presents what
// the agent's monitor reads there as a plain Snapshot, and writes the chassis's gateway duty.
package vswitch

import (
	"context"
	"errors"
	"reflect"
	"sync/atomic"

	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
	"ovn-bgp-agent/pkg/ovsdb/oneshot"
	"ovn-bgp-agent/pkg/ovsdb/remote"
	"ovn-bgp-agent/pkg/task"
)

const (
	databaseName = "Open_vSwitch"
	// rootTable has one row, with the settings of the whole switch.
	rootTable = "Open_vSwitch"
)

// ErrNoSystemID says that the node does not know the name of its chassis in OVN.
var ErrNoSystemID = errors.New("the Open vSwitch database has no external_ids:system-id")

// Store is the ovsdb.Store of the local database. It is safe for concurrent use.
type Store struct {
	ovsdb.Replica[*rows]
	changed task.Signal
	// snapshot is nil until the first complete download.
	snapshot atomic.Pointer[Snapshot]
}

// New returns an empty Store. The hostname is used if the switch has no external_ids:hostname.
func New(hostname string) *Store {
	s := &Store{changed: task.NewSignal()}
	s.New = newRows
	s.Replica.Changed = func(r *rows) { s.publish(r.snapshot(hostname)) }
	return s
}

// publish replaces the snapshot, and signals only if the new one differs.
func (s *Store) publish(next Snapshot) {
	previous := s.snapshot.Swap(&next)
	if !reflect.DeepEqual(previous, &next) {
		s.changed.Send()
	}
}

// Changed returns a channel that receives after the Snapshot has changed. Several changes may
// cause only one signal.
func (s *Store) Changed() <-chan struct{} { return s.changed }

// Snapshot returns the latest complete state of the database. It is shared and must not be
// modified. The error is intent.ErrNotLoaded or ErrNoSystemID.
func (s *Store) Snapshot() (Snapshot, error) {
	snapshot := s.snapshot.Load()
	if snapshot == nil {
		return Snapshot{}, intent.ErrNotLoaded
	}
	if snapshot.Chassis.ID == "" {
		return *snapshot, ErrNoSystemID
	}
	return *snapshot, nil
}

// Database implements ovsdb.Store. It names the tables, columns and map keys to monitor.
func (*Store) Database() ovsdb.Database {
	bridgeKeys := map[string][]string{"external_ids": {startupKey}}
	portKeys := map[string][]string{"external_ids": {"owner"}}
	interfaceKeys := map[string][]string{"options": {"remote_ip", "dst_port"}}
	return ovsdb.Database{
		Name: databaseName,
		Tables: []ovsdb.Table{
			{Name: rootTable, Model: &rootRow{}},
			{Name: "Bridge", Model: &bridgeRow{}, Keys: bridgeKeys},
			{Name: "Port", Model: &portRow{}, Keys: portKeys},
			{Name: "Interface", Model: &interfaceRow{}, Keys: interfaceKeys},
		},
	}
}

// Dial opens a connection for one-shot transactions on the database. Of the options it uses
// Remote, TLS and Timeout. The caller closes the connection.
func Dial(ctx context.Context, at ovsdb.Options) (*oneshot.Conn, error) {
	servers, err := remote.Parse(at.Remote)
	if err != nil {
		return nil, err
	}
	return oneshot.Dial(ctx, oneshot.Target{
		Database: databaseName,
		Servers:  servers,
		TLS:      at.TLS,
		Timeout:  at.Timeout,
	})
}
