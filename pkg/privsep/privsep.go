// Package privsep gives the agent its dataplane with as little privilege as
// possible: in this process if it was started with CAP_NET_ADMIN, and otherwise
// in a helper that runs as root and takes only typed requests.
package privsep

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"ovn-bgp-agent/dataplane"
	"ovn-bgp-agent/dataplane/state"
)

// HelperCommand is the subcommand that must call Serve.
const HelperCommand = "helper"

// Host is the privilege boundary. Its methods are those of dataplane.Dataplane.
type Host interface {
	Configure(state.Settings) error
	Reread()
	Observe(state.Query) (state.Observed, error)
	Apply(context.Context, *state.State) (state.Result, error)
	ApplyPeering(state.Peering) (state.Result, error)
	Plan(context.Context, *state.State) (state.Result, error)
	PlanPeering(state.Peering) (state.Result, error)
	Check(context.Context, state.Trial) ([]state.Finding, error)
	Trace(context.Context, state.TraceQuery) (state.Trace, error)
	Drops(context.Context, []state.Device) (state.Drops, error)
	SetDrained(bool) error
	Retire(context.Context, *state.State) (state.Result, error)
	PrepareRollback() (state.Result, error)
	Health() state.Health
	Changed() <-chan struct{}
	Close()
}

// Options say how to become root, should that be needed.
type Options struct {
	// RootHelper is a command prefix, such as sudo.
	RootHelper []string
	// Version must equal that of the helper.
	Version string
	Log     *slog.Logger
}

// Open takes from the whole process every capability that it does not need.
func Open(opts Options) (Host, error) {
	able, err := canAdminNetwork()
	if err != nil {
		return nil, err
	}
	if able {
		return openHere(opts.Log)
	}
	program, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("find this program, to run it as a helper: %w", err)
	}
	r := newRemote(opts, program)
	if _, err := r.connect(); err != nil {
		return nil, unprivileged(program, err)
	}
	return r, nil
}

func openHere(log *slog.Logger) (Host, error) {
	if err := dropCapabilities(); err != nil {
		return nil, err
	}
	d, err := dataplane.Open(log)
	if err != nil {
		return nil, err
	}
	return d, nil
}
