package ovsdb

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/ovn-kubernetes/libovsdb/cache"
	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"
)

const (
	markerTable  = "_Marker"
	markerSchema = `{"columns": {}}`
	markerID     = "00000000-0000-0000-0000-000000000001"
)

type marker struct {
	UUID string `ovsdb:"_uuid"`
}

// feed regroups libovsdb's row events into whole transactions.
//
// Events come through a queue that does not show where a transaction ends. But
// the cache applies each one under a lock, so a row that we write to a private
// table of the cache joins the queue between two transactions.
type feed struct {
	cache  *cache.TableCache
	fitted *fitted
	// dirty says that events have come since the last marker.
	dirty   chan struct{}
	batches chan []Change

	pending   []Change // Belongs to libovsdb's event goroutine.
	hasMarker bool     // Belongs to the caller of next.
}

// newFeed takes over an empty cache.
func newFeed(c *cache.TableCache, fit *fitted) (*feed, error) {
	var table wire.TableSchema
	if err := json.Unmarshal([]byte(markerSchema), &table); err != nil {
		return nil, fmt.Errorf("define the marker table: %w", err)
	}
	schema, models := fit.schema, maps.Clone(fit.models)
	schema.Tables = maps.Clone(schema.Tables)
	schema.Tables[markerTable], models[markerTable] = table, &marker{}
	full, err := databaseModel(schema, models)
	if err != nil {
		return nil, err
	}
	c.Purge(full)

	f := &feed{cache: c, fitted: fit, dirty: make(chan struct{}, 1), batches: make(chan []Change, 1)}
	c.AddEventHandler(&cache.EventHandlerFuncs{
		AddFunc:    func(table string, row Model) { f.event(table, row, false) },
		UpdateFunc: func(table string, _, row Model) { f.event(table, row, false) },
		DeleteFunc: func(table string, row Model) { f.event(table, row, true) },
	})
	return f, nil
}

// event must never wait, or the queue overflows.
func (f *feed) event(table string, row Model, deleted bool) {
	if table == markerTable {
		f.batches <- f.pending // There is room: one marker is under way at a time.
		f.pending = nil
		return
	}
	f.pending = append(f.pending, Change{Row: f.fitted.restore(table, row), Deleted: deleted})
	select {
	case f.dirty <- struct{}{}:
	default:
	}
}

// next returns the transactions that the cache has taken since the last call.
// ctx must be the one that ends when the cache loses an event.
func (f *feed) next(ctx context.Context) ([]Change, error) {
	update := &wire.RowUpdate2{Insert: &wire.Row{}}
	if f.hasMarker {
		update = &wire.RowUpdate2{Delete: &wire.Row{}}
	}
	f.hasMarker = !f.hasMarker
	if err := f.cache.Populate2(wire.TableUpdates2{markerTable: {markerID: update}}); err != nil {
		return nil, fmt.Errorf("mark the end of a transaction: %w", err)
	}
	select {
	case batch := <-f.batches:
		return batch, context.Cause(ctx)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (f *feed) follow(ctx context.Context, store Store) error {
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-f.dirty:
		}
		batch, err := f.next(ctx)
		if err != nil {
			return err
		}
		if len(batch) > 0 {
			store.Apply(batch)
		}
	}
}
