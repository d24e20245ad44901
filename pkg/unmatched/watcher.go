package unmatched

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/task"
)

const (
	// maxWatchedIDs is the most IDs that a running agent looks up. All nodes of a cloud
	// may start at once, so a longer list is left to the check command.
	maxWatchedIDs = batchSize
	// A failed lookup is repeated after firstRetry, and the wait doubles up to lastRetry.
	firstRetry = 10 * time.Second
	lastRetry  = time.Hour
)

// Watcher finds the unmatched entries of a running agent. It looks the IDs up in the
// database once after a start or a reload, in the background. It is for one goroutine.
type Watcher struct {
	db      Database
	log     *slog.Logger
	changed func()

	// stop ends the lookup, and result receives the entries that it has not found. Both
	// are nil until the lookup has started.
	stop   func()
	result chan []config.NamedID
	// missing holds the entries of the last result that no Intent has had since.
	missing []config.NamedID
}

// NewWatcher returns a Watcher that has not asked the database yet. The function changed
// is called, from another goroutine, when a lookup has ended and Faults may have changed.
func NewWatcher(db Database, log *slog.Logger, changed func()) *Watcher {
	return &Watcher{db: db, log: log, changed: changed}
}

// Faults returns a fault for each entry that is so far known to match nothing. It never
// waits for the database. The first call with a complete View starts the lookup.
func (w *Watcher) Faults(cfg config.Config, view databases.View) []state.Fault {
	if w.stop == nil {
		w.startLookup(cfg, view)
	}
	select {
	case w.missing = <-w.result:
	default:
	}
	w.missing = notInIntent(w.missing, view.Intent)

	faults := Physnets(cfg.NamedPhysnets(), view.Local.Chassis)
	for _, fault := range idFaults(w.missing) {
		fault.Cause += ", as of the last start or reload"
		faults = append(faults, fault)
	}
	return faults
}

// Reset ends the lookup, so that the next call of Faults starts another.
func (w *Watcher) Reset() {
	if w.stop != nil {
		w.stop()
	}
	w.stop = nil
	w.result = nil
}

// startLookup starts the lookup if the View is complete. Until the new result arrives,
// the earlier one holds for the entries that are still configured.
func (w *Watcher) startLookup(cfg config.Config, view databases.View) {
	configured := cfg.NamedIDs()
	wasRemoved := func(entry config.NamedID) bool { return !slices.Contains(configured, entry) }
	w.missing = slices.DeleteFunc(w.missing, wasRemoved)
	if !view.Loaded || view.Incomplete != nil {
		return
	}

	entries := notInIntent(configured, view.Intent)
	if len(entries) > maxWatchedIDs {
		w.log.Info(`the configuration has too many IDs to look up on every node; "ovn-bgp-agent check" looks up all`,
			"ids", len(entries))
		entries = nil
		w.missing = nil
	}
	// The task is started even without entries, so that Faults does not come here again.
	result := make(chan []config.NamedID, 1)
	w.result = result
	w.stop = task.Start(func(ctx context.Context) { w.lookUp(ctx, cfg.Driver, entries, result) })
}

// lookUp sends the entries that no row has to result. It retries until the database
// answers or ctx ends, and does nothing if there are no entries.
func (w *Watcher) lookUp(
	ctx context.Context, d config.Driver, entries []config.NamedID, result chan<- []config.NamedID,
) {
	if len(entries) == 0 {
		return
	}
	delays := task.Backoff(firstRetry, lastRetry)
	for ctx.Err() == nil {
		missing, err := notInCloud(ctx, w.db, d, entries)
		if err == nil {
			result <- missing
			w.changed()
			return
		}
		if ctx.Err() == nil {
			w.log.Warn("cannot tell yet whether the configured IDs match anything", "error", err)
		}
		task.Sleep(ctx, delays.NextBackOff())
	}
}
