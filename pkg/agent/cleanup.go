package agent

import (
	"context"
	"fmt"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/internal/intent"
	"ovn-bgp-agent/pkg/internal/vswitch"
)

// Cleanup removes everything that an agent with this configuration has put on
// the node. It takes the place of Run, and needs no central database.
func (a *Agent) Cleanup(ctx context.Context) (state.Result, error) {
	return a.alone(func() (state.Result, error) {
		// Wiring nothing tells what the mode claims, and what it adds to FRR.
		how := newWiring(a.cfg, false)
		seen, err := a.host.Observe(how.Query(intent.Intent{}, vswitch.Snapshot{}))
		if err != nil {
			return state.Result{}, err
		}
		result, err := a.host.Retire(ctx, &how.Wire(intent.Intent{}, vswitch.Snapshot{}, seen).State)
		if err == nil {
			a.removeRouter(ctx, &result)
		}
		return result, err
	})
}

// PrepareRollback leaves the node as the Python agent expects it: without the
// fast path, and with a rule for each address. It takes the place of Run.
func (a *Agent) PrepareRollback() (state.Result, error) {
	return a.alone(func() (state.Result, error) { return a.host.PrepareRollback() })
}

// alone opens the host for work that a running agent would undo.
func (a *Agent) alone(work func() (state.Result, error)) (state.Result, error) {
	if err := refuseRunningAgent(a.cfg.StatusSocket); err != nil {
		return state.Result{}, fmt.Errorf("%w; stop it first, or it would put everything back", err)
	}
	if err := a.openHost(); err != nil {
		return state.Result{}, err
	}
	defer a.host.Close()
	return work()
}
