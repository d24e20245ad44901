package standalone

import (
	"context"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/privsep"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/report"
	"ovn-bgp-agent/pkg/status"
)

// Plan returns what a pass would do, and writes nothing.
func (c Command) Plan(ctx context.Context) (status.Plan, error) {
	host, err := c.OpenHost()
	if err != nil {
		return status.Plan{}, err
	}
	defer host.Close()
	sources, err := databases.Open(c.Config, c.Log, ignoreChange)
	if err != nil {
		return status.Plan{}, err
	}
	defer sources.Close()
	return c.plan(ctx, host, sources)
}

func (c Command) plan(ctx context.Context, host privsep.Host, sources sources) (status.Plan, error) {
	view, err := c.awaitView(ctx, sources)
	if err != nil {
		return status.Plan{}, err
	}
	reconciler := c.newReconciler(host)
	wired, err := reconciler.Desired(c.Config, view)
	if err != nil {
		return status.Plan{}, err
	}
	if wired.UnlistedVLANs != nil {
		return planThatStops(wired.UnlistedVLANs), nil //nolint:nilerr // The plan reports it as a fault.
	}

	// Only a running embedded speaker knows which routes it will learn. So the plan must not
	// list the learned routes in the kernel for removal.
	wired.Peering.KeepRoutes = c.Config.BGP.Speaker == config.SpeakerGoBGP
	result, err := reconciler.Plan(ctx, c.Config, wired)
	if err != nil {
		return status.Plan{}, err
	}
	fastPath, err := c.describeFastPath(ctx, host, wired.State)
	if err != nil {
		return status.Plan{}, err
	}

	rowFaults := reconcile.RowFaults(view)
	unmatchedFaults := c.unmatchedEntries(ctx, sources, view)
	return status.Plan{
		Changes:          append([]state.Change{}, result.Changes...), // Never nil, so that JSON shows a list.
		Exposed:          report.Exposed(&reconcile.Outcome{Wired: wired, Applied: result}),
		Refused:          report.Refused(wired),
		UnservedNetworks: report.Unserved(wired, &view.Intent),
		Closed:           report.BarrierRules(wired),
		FastPath:         fastPath,
		Faults:           slices.Concat(wired.Faults, result.Faults, rowFaults, unmatchedFaults),
	}, nil
}

// planThatStops is the plan of a configuration with which the agent would refuse to run.
func planThatStops(cause error) status.Plan {
	return status.Plan{
		Changes:  []state.Change{},
		Exposed:  []status.Exposed{},
		FastPath: "the agent would stop before it changes anything",
		Faults:   []state.Fault{{Object: "configuration", Cause: cause.Error()}},
	}
}

// describeFastPath says whether the host would use the fast path for a State.
func (c Command) describeFastPath(ctx context.Context, host privsep.Host, want state.State) (string, error) {
	query := state.CheckQuery{Settings: mode.HostSettings(c.Config), State: want, FastPathOnly: true}
	findings, err := host.Check(ctx, query)
	if err != nil {
		return "", err
	}
	var details []string
	for _, f := range findings {
		details = append(details, f.Detail)
	}
	return strings.Join(details, "; "), nil
}
