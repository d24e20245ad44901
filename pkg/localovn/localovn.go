// Package localovn owns the agent's rows in the northbound database of the
// node-local OVN: one router, with its ports, switches, routes and MAC bindings.
// They outlive the process. Each write is one transaction with the leader,
// planned on what the leader has just returned.
package localovn

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovsdb"
)

// timeout bounds connecting, reading and writing together.
const timeout = 15 * time.Second

// Plan returns the changes that would make the database hold want. It writes
// nothing.
func Plan(ctx context.Context, at ovsdb.Options, want state.LocalOVN, scope Scope) ([]state.Change, error) {
	var changes []state.Change
	err := withLeader(ctx, at, func(_ context.Context, _ *ovsdb.Leader, have *view) error {
		changes = diff(have, rowsOf(want, have), scope).changes
		return nil
	})
	return changes, err
}

func withLeader(ctx context.Context, at ovsdb.Options, use func(context.Context, *ovsdb.Leader, *view) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	at.Timeout = timeout
	leader, err := ovsdb.DialLeader(ctx, database, at)
	if err != nil {
		return fmt.Errorf("connect to the leader: %w", err)
	}
	defer leader.Close()
	have, err := read(ctx, leader)
	if err != nil {
		return err
	}
	return use(ctx, leader, have)
}

// Writer keeps the database equal to a state.LocalOVN. It is also the ovsdb.Store of a
// connection to that database, from which it learns when to read it again.
// Sync and Sessions are for one goroutine.
type Writer struct {
	ovsdb.NoNeeds
	changed func()
	// current is set while have is not known to be out of date.
	current atomic.Bool
	have    *view
}

// NewWriter returns a Writer that calls changed after the database has changed.
func NewWriter(changed func()) *Writer { return &Writer{changed: changed, have: &view{}} }

// Sync writes what differs, all of it or nothing. While neither want nor the
// database changes, it does no I/O.
func (w *Writer) Sync(ctx context.Context, at ovsdb.Options, want state.LocalOVN, scope Scope) ([]state.Change, error) {
	if w.current.Swap(true) && len(diff(w.have, rowsOf(want, w.have), scope).ops) == 0 {
		return nil, nil
	}
	var changes []state.Change
	err := withLeader(ctx, at, func(ctx context.Context, leader *ovsdb.Leader, have *view) error {
		w.have = have
		t := diff(have, rowsOf(want, have), scope)
		if len(t.ops) == 0 {
			return nil
		}
		w.current.Store(false)
		if _, err := leader.Transact(ctx, t.ops...); err != nil {
			return fmt.Errorf("write: %w", err)
		}
		changes = t.changes
		return nil
	})
	if err != nil {
		w.current.Store(false)
	}
	return changes, err
}

// Sessions returns the state of each peer of c, as Sync last saw it.
func (w *Writer) Sessions(c state.LocalOVN) []Session { return w.have.sessionsOf(c) }

// Database implements ovsdb.Store.
func (*Writer) Database() ovsdb.Database {
	db := ovsdb.Database{Name: database}
	for _, t := range tables {
		watched := ovsdb.Table{Name: t.name, Columns: t.watched}
		if t == policies {
			watched.Optional = map[string]string{sessionsColumn: "avoiding a dead peer while the agent is stopped"}
		}
		db.Tables = append(db.Tables, watched)
	}
	// The schema does not show what arp_proxy takes. Prefixes came in the same release as this column.
	db.Tables = append(db.Tables, ovsdb.Table{Name: "ACL", Columns: names{"tier"}, Optional: map[string]string{
		"tier": "answering ARP for the pools, without which VMs find no gateway; use OVN 23.06 or later",
	}})
	return db
}

// Load implements ovsdb.Store.
func (w *Writer) Load() ovsdb.Loader { return loader{writer: w} }

// Apply implements ovsdb.Store.
func (w *Writer) Apply([]ovsdb.Change) {
	w.current.Store(false)
	w.changed()
}

type loader struct {
	ovsdb.NoNeeds
	writer *Writer
}

func (loader) Add(ovsdb.Change) {}
func (l loader) Commit()        { l.writer.Apply(nil) }
