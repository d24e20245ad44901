package ovsdb

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/ovn-kubernetes/libovsdb/cache"
	"github.com/ovn-kubernetes/libovsdb/client"
	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/ovn-kubernetes/libovsdb/ovsdb/serverdb"
)

// rollbackAfter is how long a leader must stay behind what we have seen before
// we believe that its cluster was restored from older files.
const rollbackAfter = time.Minute

// history remembers how far a cluster had come, so that a lagging member cannot
// take the view back in time.
type history struct {
	// only, if set, is the one cluster ID to accept.
	only string

	mu      sync.Mutex
	cluster string
	index   int
	// behindSince is when a leader was first found behind index.
	behindSince time.Time
}

// admit says why a server's copy must not be used, or else records its position.
func (h *history) admit(db *serverdb.Database, now time.Time) error {
	if !db.Connected {
		return fmt.Errorf("the %s server is cut off from the source of its data", db.Model)
	}
	if db.Model != serverdb.DatabaseModelClustered {
		return nil
	}
	cluster, index := Value(db.Cid), Value(db.Index)
	if h.only != "" && cluster != h.only {
		return fmt.Errorf("the server belongs to cluster %s, not %s", cluster, h.only)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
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

// vet asks the server about its copy of a database. A copy that is fed by other
// servers stays under watch for the whole session. That takes a connection of
// its own, since a libovsdb client has one database.
func (s *session) vet(ctx context.Context, name string, h *history) error {
	serverModel, err := serverdb.FullDatabaseModel()
	if err != nil {
		return err
	}
	l, err := s.dial(ctx, serverModel)
	if err != nil {
		return err
	}
	// Every verdict comes from the handler, so that they are made in order.
	first := make(chan *serverdb.Database, 1)
	judge := func(row Model) {
		db, ok := row.(*serverdb.Database)
		if !ok {
			return
		}
		if err := h.admit(db, time.Now()); err != nil {
			s.fail(err)
			return
		}
		select {
		case first <- db:
		default:
		}
	}
	l.cache.AddEventHandler(&cache.EventHandlerFuncs{
		AddFunc:    func(_ string, row Model) { judge(row) },
		UpdateFunc: func(_ string, _, row Model) { judge(row) },
	})
	err = l.monitor(ctx, min(dialTimeout, s.opts.Timeout), []client.TableMonitor{{
		Table:      serverdb.DatabaseTable,
		Fields:     []string{"name", "model", "connected", "leader", "cid", "index"},
		Conditions: []wire.Condition{wire.NewCondition("name", wire.ConditionEqual, name)},
	}})
	if err != nil {
		return err
	}
	if l.cache.Table(serverdb.DatabaseTable).Len() == 0 {
		return fmt.Errorf("the server has no database %s", name)
	}
	var db *serverdb.Database
	select {
	case db = <-first:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if db.Model == serverdb.DatabaseModelStandalone {
		l.close()
	}
	return nil
}
