package standalone

import (
	"cmp"
	"context"
	"fmt"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/api"
	"ovn-bgp-agent/pkg/privsep"
)

// Cleanup removes everything that an agent with this configuration has put on the node.
func (c Command) Cleanup(ctx context.Context) (state.Result, error) {
	return c.exclusively(func(host privsep.Host) (state.Result, error) {
		return c.newReconciler(host).Cleanup(ctx, c.Config)
	})
}

// PrepareRollback undoes only what the Python agent would not understand, so that it can take
// the node over.
func (c Command) PrepareRollback() (state.Result, error) {
	return c.exclusively(privsep.Host.PrepareRollback)
}

// exclusively runs work on the host while it holds the agent's lock. It refuses if an agent is
// running, since that agent would undo the work.
func (c Command) exclusively(work func(privsep.Host) (state.Result, error)) (state.Result, error) {
	unlock, err := api.LockAt(cmp.Or(c.lockSocket, api.LockSocket), "a cleanup")
	if err == nil {
		defer unlock()
		// An agent of an earlier version does not take the lock.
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
