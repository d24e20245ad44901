// Package localovn owns the agent's rows in the Northbound database of the node-local OVN:
// one router, with its ports, switches, routes and MAC bindings. The rows outlive the agent.
//
// Each write is one transaction with the database's leader. It is planned on rows that have
// just been read over the same connection.
package localovn

import (
	"context"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovsdb"
	"ovn-bgp-agent/pkg/ovsdb/oneshot"
	"ovn-bgp-agent/pkg/ovsdb/remote"
)

// timeout limits connecting, reading and writing together.
const timeout = 15 * time.Second

// Scope says which of the agent's unwanted rows may be removed.
type Scope uint8

// The scopes. Each allows all that the one before it does.
const (
	// AddOnly removes only a row that a wanted one replaces. It is for a time when an unwanted
	// address may still be announced.
	AddOnly Scope = iota
	// Everything removes each unwanted row.
	Everything
)

// Plan returns the changes that would make the database hold want. It writes nothing.
func Plan(ctx context.Context, at ovsdb.Options, want state.LocalOVN, scope Scope) ([]state.Change, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := dial(ctx, at)
	if err != nil {
		return nil, err
	}
	defer conn.Close()

	have, err := readSnapshot(ctx, conn)
	if err != nil {
		return nil, err
	}
	return planTransaction(have, want, scope).changes, nil
}

// dial connects to the leader. Of the options it uses only Remote and TLS.
func dial(ctx context.Context, at ovsdb.Options) (*oneshot.Conn, error) {
	servers, err := remote.Parse(at.Remote)
	if err != nil {
		return nil, err
	}
	conn, err := oneshot.Dial(ctx, oneshot.Target{
		Database: database,
		Servers:  servers,
		TLS:      at.TLS,
		Timeout:  timeout,
	})
	if err != nil {
		return nil, fmt.Errorf("connect to the leader: %w", err)
	}
	return conn, nil
}

// Writer keeps the database equal to a state.LocalOVN. It is also the ovsdb.Store of a
// monitor of that database, from which it learns only that it must read the rows again.
// Sync and Sessions are for one goroutine.
type Writer struct {
	ovsdb.NoNeeds
	changed func()
	// drifted is set by the monitor when the database has changed, and cleared by Sync.
	drifted atomic.Bool

	// have holds the rows as they were last read.
	have *snapshot
	// haveIsCurrent is set while nobody, the Writer included, is known to have written since that read.
	haveIsCurrent bool
	// synced is what the last Sync has made the database hold. It is nil after a failure or drift.
	synced *syncRequest
}

type syncRequest struct {
	want  state.LocalOVN
	scope Scope
}

// covers reports whether a Sync of want would find nothing to do after this request.
func (r *syncRequest) covers(want state.LocalOVN, scope Scope) bool {
	return scope <= r.scope && reflect.DeepEqual(want, r.want)
}

// NewWriter returns a Writer that calls changed after the database has changed.
func NewWriter(changed func()) *Writer { return &Writer{changed: changed, have: &snapshot{}} }

// Sync writes what differs from want, all of it or nothing. While neither want nor the database
// changes, it opens no connection. The caller must not modify want afterwards.
func (w *Writer) Sync(ctx context.Context, at ovsdb.Options, want state.LocalOVN, scope Scope) ([]state.Change, error) {
	drifted := w.drifted.Swap(false)
	if drifted {
		w.haveIsCurrent = false
		w.synced = nil
	}
	if w.synced != nil && w.synced.covers(want, scope) {
		return nil, nil
	}

	w.synced = nil
	changes, err := w.write(ctx, at, want, scope)
	if err != nil {
		return nil, err
	}
	w.synced = &syncRequest{want: want, scope: scope}
	return changes, nil
}

// write connects, unless the rows that were last read are current and call for no change.
func (w *Writer) write(
	ctx context.Context, at ovsdb.Options, want state.LocalOVN, scope Scope,
) ([]state.Change, error) {
	if w.haveIsCurrent && len(planTransaction(w.have, want, scope).ops) == 0 {
		return nil, nil
	}
	w.haveIsCurrent = false

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := dial(ctx, at)
	if err != nil {
		return nil, err
	}
	defer conn.Close()

	have, err := readSnapshot(ctx, conn)
	if err != nil {
		return nil, err
	}
	w.have = have

	t := planTransaction(have, want, scope)
	if len(t.ops) == 0 {
		w.haveIsCurrent = true
		return nil, nil
	}
	_, err = conn.Transact(ctx, t.ops...)
	if err != nil {
		return nil, fmt.Errorf("write: %w", err)
	}
	return t.changes, nil
}

// Sessions returns the state of the BFD session with each peer of want, as Sync last read it.
func (w *Writer) Sessions(want state.LocalOVN) []Session { return w.have.sessionsOf(want) }
