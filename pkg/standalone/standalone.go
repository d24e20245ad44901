// Package standalone does the work of the subcommands that need no running agent.
package standalone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/privsep"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/speaker"
)

// Command is what each of them starts from.
type Command struct {
	Config   config.Config
	Log      *slog.Logger
	OpenHost func() (privsep.Host, error)
}

// reconciler starts no embedded speaker, whose sessions would disturb those of
// a running agent. The one for FRR does nothing by itself.
func (c Command) reconciler(host privsep.Host) *reconcile.Reconciler {
	return reconcile.New(c.Config, host, speaker.FRR{}, c.Log, func() {})
}

// awaitView, unlike a running agent, gives up on a database after a few failed attempts.
func (c Command) awaitView(ctx context.Context, sources *databases.Sources) (databases.View, error) {
	const patience = 3 * time.Second
	var failingSince time.Time
	for ticks := time.Tick(50 * time.Millisecond); ; {
		v := sources.Read(c.Config)
		if !errors.Is(v.Incomplete, intent.ErrNotLoaded) {
			return v, v.Incomplete
		}
		for _, db := range sources.Databases() {
			if db.Connected || db.Error == "" {
				continue
			}
			if failingSince = cmp.Or(failingSince, time.Now()); time.Since(failingSince) > patience {
				return v, fmt.Errorf("cannot read %s at %s: %s", db.Name, db.Remote, db.Error)
			}
		}
		select {
		case <-ctx.Done():
			return v, fmt.Errorf("%w: %w", v.Incomplete, ctx.Err())
		case <-ticks:
		}
	}
}
