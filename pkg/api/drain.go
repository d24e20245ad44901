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
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/task"
	"ovn-bgp-agent/pkg/vswitch"
)

// This file has the routes that take the node out of service, and back.

const (
	// gatewayDutyTimeout limits a write to the local Open vSwitch database.
	gatewayDutyTimeout = 10 * time.Second
	// frrTimeout limits the wait for FRR after a drain or an undrain.
	frrTimeout      = time.Minute
	frrPollInterval = 50 * time.Millisecond
)

// withDrainDeadline extends the server's deadlines for one request, since a drain may wait for
// up to status.MaxDrainWait before it answers.
func withDrainDeadline(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		controller := http.NewResponseController(w)
		deadline := time.Now().Add(status.MaxDrainWait + writeTimeout)
		// These two fail only if the client has gone.
		_ = controller.SetWriteDeadline(deadline)
		_ = controller.SetReadDeadline(time.Time{})
		next.ServeHTTP(w, r)
	}
}

// parseDrainOptions reads the query of a request. A flag is set only if its value is exactly "true".
func parseDrainOptions(r *http.Request) (status.DrainOptions, error) {
	query := r.URL.Query()
	text := cmp.Or(query.Get("wait"), status.DefaultDrainWait.String())
	wait, err := time.ParseDuration(text)
	if err != nil || wait < 0 || wait > status.MaxDrainWait {
		return status.DrainOptions{}, fmt.Errorf("the wait %.40q is not a time between 0 and %v",
			text, status.MaxDrainWait)
	}
	return status.DrainOptions{
		Wait:     wait,
		Gateways: query.Get("gateways") == "true",
		Force:    query.Get("force") == "true",
	}, nil
}

// drainResult joins a verdict with the current status.
func (h handlers) drainResult(verdict status.DrainVerdict) status.DrainResult {
	return status.DrainResult{Status: h.currentStatus(), Drain: &verdict}
}

// planDrain is the dry run of a drain.
func (h handlers) planDrain(r *http.Request) (status.DrainResult, error) {
	opts, err := parseDrainOptions(r)
	if err != nil {
		return status.DrainResult{}, err
	}
	verdict, err := h.loop.AssessDrain(r.Context(), drain.FirstStep(opts), opts.Force)
	verdict.DryRun = true
	return h.drainResult(verdict), err
}

func (h handlers) drain(r *http.Request) (status.DrainResult, error) {
	opts, err := parseDrainOptions(r)
	if err != nil {
		return status.DrainResult{}, err
	}
	verdict, err := h.loop.Drain(r.Context(), opts)
	if err != nil || verdict.Refused {
		return h.drainResult(verdict), err
	}
	s, err := h.confirmDrained(r.Context(), true)
	return status.DrainResult{Status: s, Drain: &verdict}, err
}

// drainGateways takes the chassis out of gateway duty.
//
// It writes to Open vSwitch from the request's goroutine, because the loop must not wait for
// that. So a VM may arrive between the verdict and the write. That does no harm: this step
// withdraws nothing, and the next one is then refused.
func (h handlers) drainGateways(r *http.Request) (status.DrainResult, error) {
	opts, err := parseDrainOptions(r)
	if err != nil {
		return status.DrainResult{}, err
	}
	verdict, err := h.loop.AssessDrain(r.Context(), drain.LeaveGatewayDuty, opts.Force)
	if err == nil && !verdict.Refused {
		err = h.setGatewaysDrained(r.Context(), true)
	}
	return h.drainResult(verdict), err
}

// undrain announces the routes again, and only then gives back the gateway duty. In the other
// order, Neutron could place a router on a node that does not announce it.
func (h handlers) undrain(r *http.Request) (status.Status, error) {
	ctx := r.Context()
	if err := h.loop.Undrain(ctx); err != nil {
		return status.Status{}, err
	}
	if _, err := h.confirmDrained(ctx, false); err != nil {
		return status.Status{}, err
	}

	// Most nodes have no duty to get back. For them, a failure to reach Open vSwitch is no error.
	err := h.setGatewaysDrained(ctx, false)
	if err != nil && h.loop.Last().View.Local.GatewaysDrained {
		return status.Status{}, fmt.Errorf("the node announces again, but is not back on gateway duty: %w", err)
	}

	s := h.currentStatus()
	s.GatewaysDrained = false // The agent's monitor of Open vSwitch may not have seen the write yet.
	return s, nil
}

func (h handlers) setGatewaysDrained(ctx context.Context, drained bool) error {
	ctx, cancel := context.WithTimeout(ctx, gatewayDutyTimeout)
	defer cancel()
	database := mode.LocalDatabase(h.loop.Last().Config)
	return vswitch.SetGatewaysDrained(ctx, database, drained)
}

// confirmDrained returns the status after a drain or an undrain. It fails unless the status
// shows the node as drained or as in service, whichever is wanted.
func (h handlers) confirmDrained(ctx context.Context, want bool) (status.Status, error) {
	h.awaitFRR(ctx)
	s := h.currentStatus()
	if s.Drained != want {
		reasons := strings.Join(s.NotReady, "; ")
		return s, fmt.Errorf("the mark was written, but has been changed since, or cannot be acted on yet: %s", reasons)
	}
	return s, nil
}

// awaitFRR waits until FRR's configuration has been checked, or until frrTimeout. It waits
// only in the EVPN modes, where a drain changes that configuration, which is written after
// the pass has ended.
func (h handlers) awaitFRR(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, frrTimeout)
	defer cancel()
	for {
		usesEVPN := h.loop.Last().Wired.State.Claims.EVPN
		if !usesEVPN || h.node.Host.Health().FRR.Checked {
			return
		}
		if !task.Sleep(ctx, frrPollInterval) {
			return
		}
	}
}
