// Package privsep gives the agent its dataplane with as little privilege as possible.
//
// If the agent was started with CAP_NET_ADMIN, the dataplane runs in the agent's own process.
// Otherwise it runs in the root helper, a second process of the same program. The agent sends
// the helper typed requests, as JSON-RPC over the helper's standard input and output.
//
// The agent's side is in remote.go, process.go and heartbeat.go. The helper's side is in
// helper.go, service.go and validate.go. The helper stores nothing, so it can be replaced at
// any time.
package privsep

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"ovn-bgp-agent/dataplane"
	"ovn-bgp-agent/dataplane/state"
)

// HelperCommand is the subcommand that starts the root helper. It must call Serve.
const HelperCommand = "helper"

// Host is the privilege boundary: it lists everything that the agent can ask of the dataplane.
// The methods are those of dataplane.Dataplane, and are documented there.
type Host interface {
	Configure(state.Settings) error
	Reread()
	Observe(state.Query) (state.Observed, error)
	Apply(context.Context, *state.State) (state.Result, error)
	ApplyPeering(state.Peering) (state.Result, error)
	ReadLearned() (state.LearnedTable, error)
	WriteLearned([]state.LearnedWrite) (state.LearnedResult, error)
	Plan(context.Context, *state.State) (state.Result, error)
	PlanPeering(state.Peering) (state.Result, error)
	Check(context.Context, state.CheckQuery) ([]state.Finding, error)
	Trace(context.Context, state.TraceQuery) (state.Trace, error)
	Drops(context.Context, []state.Device) (state.Drops, error)
	SetDrained(bool) error
	Cleanup(context.Context, *state.State) (state.Result, error)
	PrepareRollback() (state.Result, error)
	Health() state.Health
	Changed() <-chan struct{}
	Close()
}

// Options say how to start the root helper, if one is needed.
type Options struct {
	// RootHelper is the command that runs a program as root, such as sudo.
	RootHelper []string
	// Version is the agent's version. A helper of another version is refused.
	Version string
	// Log receives the dataplane's messages, also those from a helper.
	Log *slog.Logger
}

// Open returns the node's dataplane, which the caller must close. If this process has
// CAP_NET_ADMIN, Open drops every capability that the dataplane does not need, for the whole
// process. Otherwise it starts the root helper.
func Open(opts Options) (Host, error) {
	privileged, err := hasNetAdmin()
	if err != nil {
		return nil, err
	}
	if privileged {
		return openInProcess(opts.Log)
	}

	program, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("find this program, to run it as a helper: %w", err)
	}
	r := newRemote(opts, program)
	if _, err := r.connect(); err != nil {
		return nil, unprivilegedError(program, err)
	}
	return r, nil
}

// openInProcess opens the dataplane in the calling process.
func openInProcess(log *slog.Logger) (Host, error) {
	if err := dropCapabilities(); err != nil {
		return nil, err
	}
	d, err := dataplane.Open(log)
	if err != nil {
		return nil, err
	}
	return d, nil
}
