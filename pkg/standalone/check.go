package standalone

import (
	"cmp"
	"context"
	"fmt"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/localovn"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/report"
	"ovn-bgp-agent/pkg/wiring"
)

// Check says what on this node would keep the agent from working, and changes nothing.
func (c Command) Check(ctx context.Context) []state.Finding {
	var list checklist
	list.tenants(c.Config)
	sources, err := databases.Open(c.Config, c.Log, func() {})
	if err != nil {
		list.add("databases", state.Failure, err.Error(), "correct ovsdb_connection and the TLS options")
		return list
	}
	defer sources.Close()
	v, err := c.awaitView(ctx, sources)
	list.databases(sources, v, err)
	list.unmatched(c.unmatched(ctx, sources, v))

	host, err := c.OpenHost()
	if err != nil {
		list.add("privileges", state.Failure, err.Error(), "the checks of the host need them too; run check as root to see those")
		return list
	}
	defer host.Close()
	list.add("privileges", state.OK, "the agent may configure the network", "")

	wired, err := c.reconciler(host).Desired(c.Config, v)
	var findings []state.Finding
	if err == nil {
		list.vlans(wired)
		list.wiring(c.Config, v, wired)
		list.unserved(wired)
		list.closed(wired)
		list.router(ctx, c.Config, wired.State.LocalOVN)
		findings, err = host.Check(ctx, state.Trial{Settings: mode.HostSettings(c.Config), State: wired.State})
	}
	if err != nil {
		list.add("kernel", state.Failure, err.Error(), "run check again; if that fails too, see the kernel's log")
	}
	return append(list, findings...)
}

type checklist []state.Finding

func (c *checklist) add(subject string, level state.Level, detail, remedy string) {
	*c = append(*c, state.Finding{Subject: subject, Level: level, Detail: detail, Remedy: remedy})
}

// tenants warns if any project can have the node announce a subnet of its choice.
func (c *checklist) tenants(cfg config.Config) {
	t, allow := cfg.Tenants, cfg.Admission.Allow
	exposed := t.ExposeAll || t.ExposeGUA || cfg.Driver == config.DriverStretchedL2
	confined := cfg.Driver == config.DriverEVPN || mode.UsesLocalOVN(cfg)
	if exposed && !confined && len(t.AddressScopes)+len(allow.Prefixes)+len(allow.Networks)+len(allow.Projects) == 0 {
		c.add("tenants", state.Warning, "any project can have this node announce a subnet of its choice",
			"set address_scopes, or allow_prefixes, allow_networks or allow_projects")
	}
}

const reachable = ", that the server listens there, and that this user may connect"

func (c *checklist) databases(sources *databases.Sources, v databases.View, viewErr error) {
	options := []string{"ovsdb_connection", "the remote and the TLS files in the section [ovn]"}
	for i, db := range sources.Databases() {
		switch {
		case db.Connected:
			c.add(db.Name, state.OK, fmt.Sprintf("connected to %s, schema %s", db.Remote, db.Schema), "")
			for _, feature := range db.Disabled {
				c.add(db.Name, state.Warning, "disabled: "+feature, "upgrade OVN, if you need that")
			}
		case db.Error != "":
			c.add(db.Name, state.Failure, db.Error, "check "+options[i]+reachable)
			return
		}
	}
	switch b := sources.Bindings(&v); {
	case b == nil:
	case b.Used:
		c.add(b.Database.Name, state.OK, "connected to "+b.Database.Remote+", for this chassis's bindings", "")
	case b.Reason != "":
		c.add(b.Database.Name, state.Warning, "ports are placed by the Northbound rows alone: "+cmp.Or(b.Database.Error, b.Reason),
			"set [ovn] ovn_sb_connection and its TLS files, so that virtual ports and migrations are followed exactly")
	}
	if viewErr != nil {
		c.add("databases", state.Failure, viewErr.Error(), "check the external_ids of Open vSwitch, and that the remote is this cloud's OVN")
	}
}

func (c *checklist) wiring(cfg config.Config, v databases.View, wired *wiring.Wired) {
	for _, f := range wired.Faults {
		level := state.Failure
		if f.Minor {
			level = state.Warning
		}
		c.add(f.Object, level, f.Cause, "make the host and the configuration agree, ovn-bridge-mappings included")
	}
	for _, f := range reconcile.RowFaults(v) {
		c.add(f.Object, state.Warning, f.Cause, "correct the row; until then it is skipped")
	}
	if n := len(wired.Refused); n > 0 {
		first := wired.Refused[0]
		c.add("admission", state.OK, fmt.Sprintf("%d refused, such as %s: %s", n, first.VPNPrefix, first.Detail), "")
	}
	if advice := report.RuleAdvice(len(wired.State.Rules), cfg.Dataplane.RuleScope); advice != "" {
		c.add("rules", state.Warning, advice, "set rule_scope = bridge")
	}
	if v.Local.GatewaysDrained {
		c.add("drain", state.Warning, "a drain has taken the chassis out of gateway duty", `run "ovn-bgp-agent undrain"`)
	}
	if wired.State.Drained {
		c.add("drain", state.Warning, "the node is drained, and announces nothing", `run "ovn-bgp-agent undrain"`)
	}
}

// router reads the node-local OVN as a pass would.
func (c *checklist) router(ctx context.Context, cfg config.Config, want state.LocalOVN) {
	if !mode.UsesLocalOVN(cfg) {
		return
	}
	if _, err := reconcile.PlanRouter(ctx, cfg, want, localovn.AddOnly); err != nil {
		c.add(reconcile.RouterName, state.Failure, err.Error(), "check [local_ovn_cluster] ovn_nb_connection"+reachable)
	} else {
		c.add(reconcile.RouterName, state.OK, "connected to "+string(cfg.LocalOVN.NB), "")
	}
}
