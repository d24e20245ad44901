package standalone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/barrier"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/localovn"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/report"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/wiring"
)

// checklist collects the findings of check, in the order in which they are printed.
type checklist []state.Finding

func (c *checklist) addOK(subject, detail string) {
	*c = append(*c, state.Finding{Subject: subject, Level: state.OK, Detail: detail})
}

func (c *checklist) addWarning(subject, detail, remedy string) {
	*c = append(*c, state.Finding{Subject: subject, Level: state.Warning, Detail: detail, Remedy: remedy})
}

func (c *checklist) addFailure(subject, detail, remedy string) {
	*c = append(*c, state.Finding{Subject: subject, Level: state.Failure, Detail: detail, Remedy: remedy})
}

func (c *checklist) addLostDatabase(name, detail, remedy string) {
	c.addFailure(name, detail, remedy)
	(*c)[len(*c)-1].Cause = state.CauseDatabaseLost
}

// checkTenantFilters warns if any project can have the node announce a subnet of its choice.
func (c *checklist) checkTenantFilters(cfg config.Config) {
	tenants := cfg.Tenants
	exposesTenants := tenants.ExposeAll || tenants.ExposeGUA || cfg.Driver == config.DriverStretchedL2
	// The EVPN driver keeps a tenant's subnet inside its VNI, and the node-local OVN exposes none.
	confined := cfg.Driver == config.DriverEVPN || mode.UsesLocalOVN(cfg)
	allow := cfg.Admission.Allow
	filters := len(tenants.AddressScopes) + len(allow.Prefixes) + len(allow.Networks) + len(allow.Projects)

	if exposesTenants && !confined && filters == 0 {
		c.addWarning("tenants", "any project can have this node announce a subnet of its choice",
			"set address_scopes, or allow_prefixes, allow_networks or allow_projects")
	}
}

// connectionRemedy is the remedy for a database that cannot be reached with the named options.
func connectionRemedy(options string) string {
	return "check " + options + ", that the server listens there, and that this user may connect"
}

// checkDatabases reports on each connection. viewErr is the error of awaitView.
func (c *checklist) checkDatabases(sources sources, view databases.View, viewErr error) {
	// Sources.Databases lists the local Open vSwitch first, and then OVN.
	options := []string{"ovsdb_connection", "the remote and the TLS files in the section [ovn]"}
	for i, db := range sources.Databases() {
		switch {
		case db.Connected:
			c.addOK(db.Name, fmt.Sprintf("connected to %s, schema %s", db.Remote, db.Schema))
			for _, feature := range db.Disabled {
				c.addWarning(db.Name, "disabled: "+feature, "upgrade OVN, if you need that")
			}
		case db.Error != "":
			c.addLostDatabase(db.Name, db.Error, connectionRemedy(options[i]))
			return // Any further finding would only be a consequence of this one.
		}
	}

	if bindings := sources.Bindings(&view); bindings != nil {
		c.checkBindings(*bindings)
	}
	if viewErr != nil {
		c.addFailure("databases", viewErr.Error(),
			"check the external_ids of Open vSwitch, and that the remote is this cloud's OVN")
	}
}

// checkBindings reports on the Northbound driver's extra connection to the Southbound database.
// The driver can start without it, so its absence is only a warning.
func (c *checklist) checkBindings(b status.Bindings) {
	switch {
	case b.Used:
		c.addOK(b.Database.Name, "connected to "+b.Database.Remote+", for this chassis's bindings")
	case b.Reason != "":
		cause := cmp.Or(b.Database.Error, b.Reason)
		c.addWarning(b.Database.Name, "ports are placed by the Northbound rows alone: "+cause,
			"set [ovn] ovn_sb_connection and its TLS files, so that virtual ports and migrations are followed exactly")
	}
}

// addUnmatched warns of the entries of the configuration that match nothing.
func (c *checklist) addUnmatched(faults []state.Fault) {
	for _, f := range faults {
		c.addWarning("configuration", f.Object+": "+f.Cause,
			"check the spelling; an entry that matches nothing allows and denies nothing")
	}
}

// checkProviderVLANs fails if the agent would stop because provider_vlans is not set. Keep the
// subject as it is: the scripts of the distribution packages look for it before they restart
// an agent.
func (c *checklist) checkProviderVLANs(wired *wiring.Wired) {
	if unlisted, ok := errors.AsType[reconcile.UnlistedVLANs](wired.UnlistedVLANs); ok {
		c.addFailure("configuration", reconcile.UnlistedProblem, unlisted.Remedy())
	}
}

// checkFaults reports what the wiring cannot do on this host, and the rows that cannot be used.
func (c *checklist) checkFaults(view databases.View, wired *wiring.Wired) {
	const remedy = "make the host and the configuration agree, ovn-bridge-mappings included"
	for _, f := range wired.Faults {
		if f.Minor {
			c.addWarning(f.Object, f.Cause, remedy)
		} else {
			c.addFailure(f.Object, f.Cause, remedy)
		}
	}
	for _, f := range reconcile.RowFaults(view) {
		c.addWarning(f.Object, f.Cause, "correct the row; until then it is skipped")
	}
}

// addRefused counts the refused prefixes. They are no problem of the node, so the finding is OK.
func (c *checklist) addRefused(wired *wiring.Wired) {
	if len(wired.Refused) == 0 {
		return
	}
	first := wired.Refused[0]
	c.addOK("admission", fmt.Sprintf("%d refused, such as %s: %s", len(wired.Refused), first.VPNPrefix, first.Detail))
}

func (c *checklist) checkRuleCount(cfg config.Config, wired *wiring.Wired) {
	problem, remedy := report.RuleAdvice(cfg, wired)
	if problem != "" {
		c.addWarning("rules", problem, remedy)
	}
}

func (c *checklist) checkDrain(view databases.View, wired *wiring.Wired) {
	const remedy = `run "ovn-bgp-agent undrain"`
	if view.Local.GatewaysDrained {
		c.addWarning("drain", "a drain has taken the chassis out of gateway duty", remedy)
	}
	if wired.State.Drained {
		c.addWarning("drain", "the node is drained, and announces nothing", remedy)
	}
}

// addUnserved lists the networks that admission has refused.
func (c *checklist) addUnserved(wired *wiring.Wired) {
	for _, n := range wired.Unserved {
		c.addOK("network "+string(n.Neutron), "it is left alone: "+n.Detail)
	}
}

// addBarrier lists the prefixes that are closed to VMs, and then the exceptions.
func (c *checklist) addBarrier(wired *wiring.Wired) {
	var closed, open []barrier.Rule
	for _, rule := range wired.BarrierRules {
		if rule.Open {
			open = append(open, rule)
		} else {
			closed = append(closed, rule)
		}
	}
	if len(closed) > 0 {
		c.addOK("closed to VMs", describeByReason(closed))
	}
	if len(open) > 0 {
		c.addOK("open to VMs", describeByReason(open))
	}
}

// describeByReason returns a line for each reason, with its prefixes. The reasons keep the
// order in which they first appear.
func describeByReason(rules []barrier.Rule) string {
	var reasons []string
	prefixes := map[string][]string{}
	for _, rule := range rules {
		if prefixes[rule.Why] == nil {
			reasons = append(reasons, rule.Why)
		}
		prefixes[rule.Why] = append(prefixes[rule.Why], rule.Prefix.String())
	}

	var lines []string
	for _, reason := range reasons {
		lines = append(lines, reason+": "+joinFirstFew(prefixes[reason]))
	}
	return strings.Join(lines, "\n")
}

func joinFirstFew(prefixes []string) string {
	const maxShown = 8
	if len(prefixes) <= maxShown {
		return strings.Join(prefixes, ", ")
	}
	shown := strings.Join(prefixes[:maxShown], ", ")
	return fmt.Sprintf(`%s and %d more, which "plan --all" lists`, shown, len(prefixes)-maxShown)
}

// checkLocalOVN reads the node-local OVN as a pass would, if the mode has one.
func (c *checklist) checkLocalOVN(ctx context.Context, cfg config.Config, want state.LocalOVN) {
	if !mode.UsesLocalOVN(cfg) {
		return
	}
	if _, err := reconcile.PlanRouter(ctx, cfg, want, localovn.AddOnly); err != nil {
		c.addFailure(reconcile.RouterName, err.Error(), connectionRemedy("[local_ovn_cluster] ovn_nb_connection"))
		return
	}
	c.addOK(reconcile.RouterName, "connected to "+string(cfg.LocalOVN.NB))
}
