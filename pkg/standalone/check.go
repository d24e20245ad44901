package standalone

import (
	"context"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/privsep"
	"ovn-bgp-agent/pkg/reconcile"
)

// Check says what on this node would keep the agent from working, and changes nothing.
func (c Command) Check(ctx context.Context) []state.Finding {
	var list checklist
	list.checkTenantFilters(c.Config)

	sources, err := databases.Open(c.Config, c.Log, ignoreChange)
	if err != nil {
		list.addFailure("databases", err.Error(), "correct ovsdb_connection and the TLS options")
		return list
	}
	defer sources.Close()
	c.checkNode(ctx, &list, sources)
	return list
}

// checkNode checks the databases and then the host. It goes on to the host even if a database
// cannot be read, so that the operator learns of all problems in one run.
func (c Command) checkNode(ctx context.Context, list *checklist, sources sources) {
	view, viewErr := c.awaitView(ctx, sources)
	list.checkDatabases(sources, view, viewErr)
	*list = append(*list, reconcile.CheckMappings(c.Config, view, nil)...)
	list.addUnmatched(c.unmatchedEntries(ctx, sources, view))

	host, err := c.OpenHost()
	if err != nil {
		const remedy = "the checks of the host need them too; run check as root to see those"
		list.addFailure("privileges", err.Error(), remedy)
		return
	}
	defer host.Close()
	list.addOK("privileges", "the agent may configure the network")

	hostFindings, err := c.checkHost(ctx, list, host, view)
	if err != nil {
		list.addFailure("kernel", err.Error(), "run check again; if that fails too, see the kernel's log")
	}
	*list = append(*list, hostFindings...)
	c.considerRunningAgent(ctx, list)
}

// checkHost derives the State that a pass would apply, and adds what is notable about it to
// list. It returns the dataplane's own findings on that State.
func (c Command) checkHost(
	ctx context.Context, list *checklist, host privsep.Host, view databases.View,
) ([]state.Finding, error) {
	wired, err := c.newReconciler(host).Desired(c.Config, view)
	if err != nil {
		return nil, err
	}
	list.checkProviderVLANs(wired)
	list.checkFaults(view, wired)
	list.addRefused(wired)
	list.checkRuleCount(c.Config, wired)
	list.checkDrain(view, wired)
	list.addUnserved(wired)
	list.addBarrier(wired)
	list.checkLocalOVN(ctx, c.Config, wired.State.LocalOVN)

	return host.Check(ctx, state.CheckQuery{
		Settings:    mode.HostSettings(c.Config),
		State:       wired.State,
		Controllers: reconcile.Controllers(c.Config, view),
		Networks:    c.networkMTUs(ctx, list, view, wired),
	})
}
