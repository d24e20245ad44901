package server

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"ovn-bgp-agent/internal/task"
	"ovn-bgp-agent/pkg/internal/mode"
	"ovn-bgp-agent/pkg/internal/report"
	"ovn-bgp-agent/pkg/internal/vswitch"
	"ovn-bgp-agent/pkg/status"
)

// maintenance takes the node out of service, and back.
type maintenance struct {
	node report.Node
	loop Loop
}

func withLongWait(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := http.NewResponseController(w)
		// These fail only for a client that has gone.
		_, _ = c.SetWriteDeadline(time.Now().Add(status.MaxDrainWait+writeTimeout)), c.SetReadDeadline(time.Time{})
		next.ServeHTTP(w, r)
	}
}

func (m maintenance) drain(r *http.Request) (status.Status, error) {
	wait := status.DefaultDrainWait
	if text := r.URL.Query().Get("wait"); text != "" {
		var err error
		if wait, err = time.ParseDuration(text); err != nil || wait < 0 || wait > status.MaxDrainWait {
			return status.Status{}, fmt.Errorf("the wait %.40q is not a time between 0 and %v", text, status.MaxDrainWait)
		}
	}
	if err := m.loop.Drain(r.Context(), wait); err != nil {
		return status.Status{}, err
	}
	return m.result(r.Context(), true)
}

func (m maintenance) drainGateways(r *http.Request) (status.Status, error) {
	err := m.setGatewaysDrained(r.Context(), true)
	return m.node.Status(m.loop.Last()), err
}

// undrain announces first, so that no router comes to a node that would not.
func (m maintenance) undrain(r *http.Request) (status.Status, error) {
	if err := m.loop.Undrain(r.Context()); err != nil {
		return status.Status{}, err
	}
	if s, err := m.result(r.Context(), false); err != nil {
		return s, err
	}
	// Most nodes have no duty to give back, and need no working switch for that.
	if err := m.setGatewaysDrained(r.Context(), false); err != nil && m.loop.Last().View.Local.GatewaysDrained {
		return status.Status{}, fmt.Errorf("the node announces again, but is not back on gateway duty: %w", err)
	}
	s := m.node.Status(m.loop.Last())
	s.GatewaysDrained = false // The agent's view of the switch may be a moment behind.
	return s, nil
}

func (m maintenance) setGatewaysDrained(ctx context.Context, drained bool) error {
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return vswitch.SetGatewaysDrained(ctx, mode.LocalDatabase(m.loop.Last().Config), drained)
}

// result waits for FRR in the EVPN modes, where a drain changes its lines.
func (m maintenance) result(ctx context.Context, drained bool) (status.Status, error) {
	const patience, pause = time.Minute, 50 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for m.loop.Last().Wired.State.Claims.EVPN && !m.node.Host.Health().FRR.Checked && task.Sleep(ctx, pause) {
	}
	s := m.node.Status(m.loop.Last())
	if s.Drained != drained {
		return s, fmt.Errorf("the mark was written, but has been changed since, or cannot be acted on yet: %s", strings.Join(s.NotReady, "; "))
	}
	return s, nil
}
