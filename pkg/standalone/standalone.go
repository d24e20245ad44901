// Package standalone does the work of the subcommands check, plan and cleanup. They read the
// databases and the host themselves, and need no running agent.
package standalone

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/privsep"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/speaker"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/task"
	"ovn-bgp-agent/pkg/unmatched"
)

const (
	// connectTimeout is how long a command keeps trying after a database has first failed.
	connectTimeout = 3 * time.Second
	// viewPollInterval is how often a command looks whether the databases are loaded.
	viewPollInterval = 50 * time.Millisecond
)

// Command holds what each of the subcommands needs.
type Command struct {
	Config config.Config
	Log    *slog.Logger
	// OpenHost opens the dataplane. The subcommand closes it again.
	OpenHost func() (privsep.Host, error)

	// lockSocket replaces api.LockSocket in tests.
	lockSocket string
}

// sources is what a command needs of databases.Sources.
type sources interface {
	unmatched.Database
	Read(config.Config) databases.View
	Databases() []status.Database
	Bindings(*databases.View) *status.Bindings
}

// ignoreChange is the callback for changes in a database. A command polls, and needs none.
func ignoreChange() {}

// newReconciler uses speaker.FRR whatever the configuration says, because that speaker does
// nothing by itself. An embedded speaker would open sessions, and disturb those of a running agent.
func (c Command) newReconciler(host privsep.Host) *reconcile.Reconciler {
	return reconcile.New(c.Config, host, speaker.FRR{}, c.Log, ignoreChange)
}

// awaitView waits until the databases are loaded. Unlike a running agent, it gives up on a
// database that keeps failing. With an error, it still returns what it could read.
func (c Command) awaitView(ctx context.Context, sources sources) (databases.View, error) {
	var firstFailure time.Time
	for {
		view := sources.Read(c.Config)
		if !errors.Is(view.Incomplete, intent.ErrNotLoaded) {
			return view, view.Incomplete
		}

		if db, failing := firstFailing(sources.Databases()); failing {
			if firstFailure.IsZero() {
				firstFailure = time.Now()
			}
			if time.Since(firstFailure) > connectTimeout {
				return view, fmt.Errorf("cannot read %s at %s: %s", db.Name, db.Remote, db.Error)
			}
		}
		if !task.Sleep(ctx, viewPollInterval) {
			return view, fmt.Errorf("%w: %w", view.Incomplete, ctx.Err())
		}
	}
}

// firstFailing finds a database to which the last attempt to connect has failed.
func firstFailing(list []status.Database) (status.Database, bool) {
	for _, db := range list {
		if !db.Connected && db.Error != "" {
			return db, true
		}
	}
	return status.Database{}, false
}

// unmatchedEntries returns a minor fault for each physical network and each ID that the
// configuration names, and that does not exist.
func (c Command) unmatchedEntries(ctx context.Context, sources sources, view databases.View) []state.Fault {
	faults := unmatched.Physnets(c.Config.NamedPhysnets(), view.Local.Chassis)
	if !view.Loaded {
		return faults // The IDs cannot be looked up, and the caller already reports why.
	}
	idFaults, err := unmatched.IDs(ctx, sources, c.Config, view.Intent)
	if err != nil {
		return append(faults, state.Fault{Object: "configured IDs", Cause: err.Error(), Minor: true})
	}
	return append(faults, idFaults...)
}
