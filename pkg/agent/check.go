package agent

import (
	"context"
	"fmt"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/internal/intent"
	"ovn-bgp-agent/pkg/internal/wiring"
)

// Check says what on this node would keep the agent from working, and changes
// nothing. It takes the place of Run, and is safe beside any running agent.
func (a *Agent) Check(ctx context.Context) []state.Finding {
	var c checklist
	if err := a.openDatabases(); err != nil {
		c.add("databases", state.Failure, err.Error(), "correct ovsdb_connection and the TLS options")
		return c
	}
	defer a.closeDatabases()
	c.databases(a, a.awaitView(ctx))

	if err := a.openHost(); err != nil {
		c.add("privileges", state.Failure, err.Error(), "the checks of the host need them too; run check as root to see those")
		return c
	}
	defer a.host.Close()
	c.add("privileges", state.OK, "the agent may configure the network", "")

	wired, err := a.wire()
	var host []state.Finding
	if err == nil {
		c.wiring(a, wired)
		c = append(c, a.checkRouter(ctx)...)
		host, err = a.host.Check(ctx, state.Trial{Settings: hostSettings(a.cfg), State: wired.State})
	}
	if err != nil {
		c.add("kernel", state.Failure, err.Error(), "run check again; if that fails too, see the kernel's log")
	}
	return append(c, host...)
}

type checklist []state.Finding

func (c *checklist) add(subject string, level state.Level, detail, remedy string) {
	*c = append(*c, state.Finding{Subject: subject, Level: level, Detail: detail, Remedy: remedy})
}

func (c *checklist) databases(a *Agent, viewErr error) {
	const trust = ", that the server listens there, and that this user may connect"
	for _, conn := range []struct {
		*connection
		option string
	}{{a.local, "ovsdb_connection"}, {a.ovn, "the remote and the TLS files in the section [ovn]"}} {
		switch db := conn.status(); {
		case db.Connected:
			c.add(db.Name, state.OK, fmt.Sprintf("connected to %s, schema %s", db.Remote, db.Schema), "")
			for _, feature := range db.Disabled {
				c.add(db.Name, state.Warning, "disabled: "+feature, "upgrade OVN, if you need that")
			}
		case db.Error != "":
			c.add(db.Name, state.Failure, db.Error, "check "+conn.option+trust)
			return
		}
	}
	if viewErr != nil {
		c.add("databases", state.Failure, viewErr.Error(), "check the external_ids of Open vSwitch, and that the remote is this cloud's OVN")
	}
}

func (c *checklist) wiring(a *Agent, wired *wiring.Wired) {
	for _, f := range wired.Faults {
		level := state.Failure
		if f.Minor {
			level = state.Warning
		}
		c.add(f.Object, level, f.Cause, "make the host and the configuration agree, ovn-bridge-mappings included")
	}
	for _, faults := range [][]intent.Fault{a.memory.local.Skipped, a.memory.intent.Faults} {
		for _, f := range faults {
			c.add(f.Origin.Table+" "+f.Origin.Row, state.Warning, f.Origin.Why, "correct the row; until then it is skipped")
		}
	}
	if advice := ruleAdvice(len(wired.State.Rules), a.cfg.Dataplane.RuleScope); advice != "" {
		c.add("rules", state.Warning, advice, "set rule_scope = bridge")
	}
	if wired.State.Drained {
		c.add("drain", state.Warning, "the node is drained, and announces nothing", `run "ovn-bgp-agent undrain"`)
	}
}
