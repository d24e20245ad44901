package agent

import (
	"context"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/privsep"
	"ovn-bgp-agent/pkg/standalone"
	"ovn-bgp-agent/pkg/status"
)

// This file has the entry points of the subcommands that run no loop. A program calls one of
// them instead of Run.

// Check returns what would keep the agent from working on this node. It changes nothing, and
// is safe while another agent runs.
func (a *Agent) Check(ctx context.Context) []state.Finding {
	return a.command().Check(ctx)
}

// Plan returns what Run would write. It changes nothing, and is safe while another agent runs.
// It waits for the databases until ctx ends.
func (a *Agent) Plan(ctx context.Context) (status.Plan, error) {
	return a.command().Plan(ctx)
}

// Cleanup removes everything that an agent with this configuration has put on the node. It
// needs no central database.
func (a *Agent) Cleanup(ctx context.Context) (state.Result, error) {
	return a.command().Cleanup(ctx)
}

// PrepareRollback leaves the node as the Python agent expects it: without the fast path, and
// with a rule for each address.
func (a *Agent) PrepareRollback() (state.Result, error) {
	return a.command().PrepareRollback()
}

func (a *Agent) command() standalone.Command {
	return standalone.Command{Config: a.cfg, Log: a.log, OpenHost: a.openHostForCommand}
}

// openHostForCommand opens the dataplane for a subcommand. It tells the dataplane where the
// switch's database is, and chooses the mode that loads no fast path.
func (a *Agent) openHostForCommand() (privsep.Host, error) {
	host, err := a.openHost()
	if err != nil {
		return nil, err
	}
	settings := state.Settings{Mode: state.ModeOVS, SwitchDatabase: mode.SwitchDatabase(a.cfg)}
	if err := host.Configure(settings); err != nil {
		host.Close()
		return nil, err
	}
	return host, nil
}

// HelperCommand is the subcommand under which a program that runs an Agent must call
// ServeHelper. An agent without CAP_NET_ADMIN starts that subcommand through root_helper.
const HelperCommand = privsep.HelperCommand

// ServeHelper runs the root helper. It does the privileged work of the agent that is at the
// other end of the standard input and output. That agent must be of the same version.
func ServeHelper(version string) error {
	return privsep.Serve(version)
}
