package standalone

import (
	"context"
	"fmt"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/api"
	"ovn-bgp-agent/pkg/privsep"
)

// Cleanup removes everything that an agent with this configuration has put on the node.
func (c Command) Cleanup(ctx context.Context) (state.Result, error) {
	return c.alone(func(host privsep.Host) (state.Result, error) { return c.reconciler(host).Retire(ctx, c.Config) })
}

// PrepareRollback leaves the node as the Python agent expects it.
func (c Command) PrepareRollback() (state.Result, error) {
	return c.alone(privsep.Host.PrepareRollback)
}

// alone opens the host for work that a running agent would undo.
func (c Command) alone(work func(privsep.Host) (state.Result, error)) (state.Result, error) {
	unlock, err := api.Lock("a cleanup")
	if err == nil {
		defer unlock()
		err = api.RefuseRunningAgent(c.Config.StatusSocket)
	}
	if err != nil {
		return state.Result{}, fmt.Errorf("%w; stop it first, or it would put everything back", err)
	}
	host, err := c.OpenHost()
	if err != nil {
		return state.Result{}, err
	}
	defer host.Close()
	return work(host)
}
