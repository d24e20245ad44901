package agent

import (
	"context"
	"fmt"
	"strings"

	"ovn-bgp-agent/pkg/status"
)

// setDrained returns the status after the pass that has acted on the mark.
func (a *Agent) setDrained(ctx context.Context, drained bool) (status.Status, error) {
	var err error
	if gone := a.inLoop(ctx, func() { err = a.host.SetDrained(drained) }); gone != nil {
		return status.Status{}, gone
	}
	if err != nil {
		return status.Status{}, err
	}
	// The loop runs a pass between two calls.
	if err := a.inLoop(ctx, func() {}); err != nil {
		return status.Status{}, err
	}
	s := a.status()
	if s.Drained != drained {
		return s, fmt.Errorf("the mark is written, but the agent cannot act on it yet: %s", strings.Join(s.NotReady, "; "))
	}
	return s, nil
}
