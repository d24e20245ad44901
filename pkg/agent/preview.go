package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/internal/intent"
	"ovn-bgp-agent/pkg/status"
)

// Plan returns what Run would do, and writes nothing. It takes the place of Run,
// and is safe beside any running agent. It waits for the databases until ctx ends.
func (a *Agent) Plan(ctx context.Context) (status.Plan, error) {
	if err := a.openHost(); err != nil {
		return status.Plan{}, err
	}
	defer a.host.Close()
	if err := a.openDatabases(); err != nil {
		return status.Plan{}, err
	}
	defer a.closeDatabases()
	if err := a.awaitView(ctx); err != nil {
		return status.Plan{}, err
	}
	wired, err := a.wire()
	if err != nil {
		return status.Plan{}, err
	}
	result, err := a.host.Plan(ctx, &wired.State)
	if err != nil {
		return status.Plan{}, err
	}
	a.planRouter(ctx, &result)
	findings, err := a.host.Check(ctx, state.Trial{Settings: hostSettings(a.cfg), State: wired.State})
	if err != nil {
		return status.Plan{}, err
	}
	out := &outcome{exposed: &exposedList{list: wired.Exposed}, held: result.Held, drained: wired.State.Drained, faults: slices.Concat(wired.Faults, result.Faults)}
	out.rowFaults(a.memory.local.Skipped)
	out.rowFaults(a.memory.intent.Faults)
	exposed := report{outcome: out, unsent: func(netip.Prefix) string { return "" }}.exposed()
	return status.Plan{
		Changes:  append([]state.Change{}, result.Changes...),
		Exposed:  exposed,
		FastPath: fastPathOutlook(findings),
		Faults:   out.faults,
	}, nil
}

func fastPathOutlook(findings []state.Finding) string {
	var details []string
	for _, f := range findings {
		if f.Subject == state.SubjectFastPath {
			details = append(details, f.Detail)
		}
	}
	return strings.Join(details, "; ")
}

// awaitView reads the databases into the memory. Unlike a running agent, it
// gives up on a database after a few failed attempts.
func (a *Agent) awaitView(ctx context.Context) error {
	const patience = 3 * time.Second
	var failingSince time.Time
	for ticks := time.Tick(50 * time.Millisecond); ; {
		err := a.readDatabases()
		if err == nil || !errors.Is(err, intent.ErrNotLoaded) {
			return err
		}
		for _, db := range []status.Database{a.local.status(), a.ovn.status()} {
			if db.Connected || db.Error == "" {
				continue
			}
			if failingSince = cmp.Or(failingSince, time.Now()); time.Since(failingSince) > patience {
				return fmt.Errorf("cannot read %s at %s: %s", db.Name, db.Remote, db.Error)
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", err, ctx.Err())
		case <-ticks:
		}
	}
}
