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
	// maxAsked is how many IDs a running agent asks about. All nodes of a cloud may
	// start at once, so a longer list is left to the check command.
	maxAsked = batchSize
	// A failed inquiry is repeated after firstRetry, doubling up to lastRetry.
	firstRetry = 10 * time.Second
	lastRetry  = time.Hour
)

// Watcher finds the unmatched entries of a running agent. It asks the database once
// after a start or a reload, in the background. It is for one goroutine.
type Watcher struct {
	db      Database
	log     *slog.Logger
	changed func()

	// stop and answer are nil until the inquiry has begun.
	stop   func()
	answer chan []config.NamedID
	// missing holds the entries that the inquiry has not found, and no Intent has shown since.
	missing []config.NamedID
}

// NewWatcher asks nothing yet. It has changed called when Faults has more to tell.
func NewWatcher(db Database, log *slog.Logger, changed func()) *Watcher {
	return &Watcher{db: db, log: log, changed: changed}
}

// Faults returns what is known so far, and never waits for the database.
// The first call with a complete view begins the inquiry.
func (w *Watcher) Faults(cfg config.Config, v databases.View) []state.Fault {
	if w.stop == nil {
		w.begin(cfg, v)
	}
	select {
	case w.missing = <-w.answer:
	default:
	}
	w.missing = notInIntent(w.missing, v.Intent)

	faults := Physnets(cfg.NamedPhysnets(), v.Local.Chassis)
	for _, fault := range idFaults(w.missing) {
		fault.Cause += ", as of the last start or reload"
		faults = append(faults, fault)
	}
	return faults
}

// Reset ends the inquiry, so that the next call of Faults begins another.
func (w *Watcher) Reset() {
	if w.stop != nil {
		w.stop()
	}
	w.stop = nil
	w.answer = nil
}

// begin starts the inquiry if the view is complete. Until that is answered, the
// earlier answer holds for the entries that are still configured.
func (w *Watcher) begin(cfg config.Config, v databases.View) {
	named := cfg.NamedIDs()
	w.missing = slices.DeleteFunc(w.missing, func(e config.NamedID) bool { return !slices.Contains(named, e) })
	if !v.Loaded || v.Incomplete != nil {
		return
	}
	entries := notInIntent(named, v.Intent)
	if len(entries) > maxAsked {
		w.log.Info(`the configuration has too many IDs to look up on every node; "ovn-bgp-agent check" looks up all`, "ids", len(entries))
		entries = nil
		w.missing = nil
	}
	answer := make(chan []config.NamedID, 1)
	w.answer = answer
	w.stop = task.Start(func(ctx context.Context) { w.inquire(ctx, cfg.Driver, entries, answer) })
}

// inquire sends the entries that no row has. It does nothing if there is none to ask about.
func (w *Watcher) inquire(ctx context.Context, d config.Driver, entries []config.NamedID, answer chan<- []config.NamedID) {
	if len(entries) == 0 {
		return
	}
	delays := task.Backoff(firstRetry, lastRetry)
	for ctx.Err() == nil {
		missing, err := notInCloud(ctx, w.db, d, entries)
		if err == nil {
			answer <- missing
			w.changed()
			return
		}
		if ctx.Err() == nil {
			w.log.Warn("cannot tell yet whether the configured IDs match anything", "error", err)
		}
		task.Sleep(ctx, delays.NextBackOff())
	}
}
