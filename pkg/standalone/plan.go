package standalone

import (
	"context"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/mode"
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
	sources, err := databases.Open(c.Config, c.Log, func() {})
	if err != nil {
		return status.Plan{}, err
	}
	defer sources.Close()
	v, err := c.awaitView(ctx, sources)
	if err != nil {
		return status.Plan{}, err
	}
	r := c.reconciler(host)
	wired, err := r.Desired(c.Config, v)
	if err != nil {
		return status.Plan{}, err
	}
	if wired.Unlisted != nil {
		return status.Plan{
			Changes: []state.Change{}, Exposed: []status.Exposed{}, FastPath: "the agent would stop before it changes anything",
			Faults: []state.Fault{{Object: "configuration", Cause: wired.Unlisted.Error()}},
		}, nil
	}
	// Only a running speaker knows which routes it will learn.
	wired.Peering.Partial = c.Config.BGP.Speaker == config.SpeakerGoBGP
	result, err := r.Plan(ctx, c.Config, wired)
	if err != nil {
		return status.Plan{}, err
	}
	findings, err := host.Check(ctx, state.Trial{Settings: mode.HostSettings(c.Config), State: wired.State, FastPathOnly: true})
	if err != nil {
		return status.Plan{}, err
	}
	var fastPath []string
	for _, f := range findings {
		fastPath = append(fastPath, f.Detail)
	}
	return status.Plan{
		Changes:  append([]state.Change{}, result.Changes...),
		Exposed:  report.Exposed(&reconcile.Outcome{Wired: wired, Applied: result}),
		Refused:  report.Refused(wired),
		Closed:   report.Closed(wired),
		FastPath: strings.Join(fastPath, "; "),
		Faults:   slices.Concat(wired.Faults, result.Faults, reconcile.RowFaults(v), c.unmatched(ctx, sources, v)),

		UnservedNetworks: report.Unserved(wired, &v.Intent),
	}, nil
}
