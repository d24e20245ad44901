package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"ovn-bgp-agent/pkg/drain"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/report"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/task"
	"ovn-bgp-agent/pkg/vswitch"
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

// drainOptions takes a switch as set only if it is exactly "true".
func drainOptions(r *http.Request) (status.DrainOptions, error) {
	query := r.URL.Query()
	text := cmp.Or(query.Get("wait"), status.DefaultDrainWait.String())
	wait, err := time.ParseDuration(text)
	if err != nil || wait < 0 || wait > status.MaxDrainWait {
		return status.DrainOptions{}, fmt.Errorf("the wait %.40q is not a time between 0 and %v", text, status.MaxDrainWait)
	}
	return status.DrainOptions{
		Wait:     wait,
		Gateways: query.Get("gateways") == "true",
		Force:    query.Get("force") == "true",
	}, nil
}

func (m maintenance) withStatus(verdict status.DrainVerdict) status.DrainResult {
	return status.DrainResult{Status: m.node.Status(m.loop.Last()), Drain: &verdict}
}

func (m maintenance) planDrain(r *http.Request) (status.DrainResult, error) {
	opts, err := drainOptions(r)
	if err != nil {
		return status.DrainResult{}, err
	}
	verdict, err := m.loop.JudgeDrain(r.Context(), drain.FirstStep(opts), opts.Force)
	verdict.DryRun = true
	return m.withStatus(verdict), err
}

func (m maintenance) drain(r *http.Request) (status.DrainResult, error) {
	opts, err := drainOptions(r)
	if err != nil {
		return status.DrainResult{}, err
	}
	verdict, err := m.loop.Drain(r.Context(), opts)
	if err != nil || verdict.Refused {
		return m.withStatus(verdict), err
	}
	s, err := m.result(r.Context(), true)
	return status.DrainResult{Status: s, Drain: &verdict}, err
}

// drainGateways writes to the switch beside the loop, which must not wait for that.
// A VM that comes meanwhile loses nothing, and has the withdrawal refused.
func (m maintenance) drainGateways(r *http.Request) (status.DrainResult, error) {
	opts, err := drainOptions(r)
	if err != nil {
		return status.DrainResult{}, err
	}
	verdict, err := m.loop.JudgeDrain(r.Context(), drain.LeaveGatewayDuty, opts.Force)
	if err == nil && !verdict.Refused {
		err = m.setGatewaysDrained(r.Context(), true)
	}
	return m.withStatus(verdict), err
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
