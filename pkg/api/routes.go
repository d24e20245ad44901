// Package api owns the agent's listening sockets: the status socket with the HTTP routes that
// status.Client calls, the HTTP server for monitoring, and the socket that locks the network
// namespace against a second agent.
package api

import (
	"context"
	"encoding/json"
	"net/http"
	"net/netip"

	"ovn-bgp-agent/pkg/drain"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/report"
	"ovn-bgp-agent/pkg/status"
)

// Loop is what the routes need of the agent's loop. Its methods are called from any goroutine.
type Loop interface {
	// Last returns the outcome of the latest pass, without waiting.
	Last() *reconcile.Outcome
	// AssessDrain says whether a step of a drain is safe at present. It changes nothing.
	AssessDrain(ctx context.Context, step drain.Step, force bool) (status.DrainVerdict, error)
	// Drain lowers the routes' preference, waits, and withdraws them. Its verdict is on the
	// node as it is after the withdrawal. If it refuses the drain, it returns at once.
	Drain(context.Context, status.DrainOptions) (status.DrainVerdict, error)
	// Undrain ends a drain, and returns after the pass that announces the routes again.
	Undrain(context.Context) error
}

// handlers has a method for each route of the status socket.
type handlers struct {
	node report.Node
	loop Loop
}

// StatusHandler returns the handler of the status socket, which answers status.Client.
func StatusHandler(node report.Node, loop Loop) http.Handler {
	h := handlers{node: node, loop: loop}
	mux := http.NewServeMux()
	mux.Handle("GET /v1/status", serveJSON(h.status))
	mux.Handle("GET /v1/explain/{ip}", serveJSON(h.explainAddress))
	mux.Handle("GET /v1/resources/{id}", serveJSON(h.explainResource))
	mux.Handle("GET /v1/drain", serveJSON(h.planDrain))
	mux.Handle("POST /v1/drain", withDrainDeadline(serveJSON(h.drain)))
	mux.Handle("POST /v1/drain/gateways", serveJSON(h.drainGateways))
	mux.Handle("POST /v1/undrain", serveJSON(h.undrain))
	return mux
}

// serveJSON makes a handler that sends the result of reply as JSON. Any error is sent as plain
// text, with status 500.
func serveJSON[T any](reply func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := reply(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value) // This fails only if the client has gone.
	}
}

func (h handlers) currentStatus() status.Status { return h.node.Status(h.loop.Last()) }

func (h handlers) status(*http.Request) (status.Status, error) { return h.currentStatus(), nil }

func (h handlers) explainAddress(r *http.Request) (status.Explanation, error) {
	ip, err := netip.ParseAddr(r.PathValue("ip"))
	if err != nil {
		return status.Explanation{}, err
	}
	// No prefix contains an IPv4-mapped address, or an address with a zone.
	ip = ip.Unmap().WithZone("")
	return h.node.Explain(r.Context(), h.loop.Last(), ip), nil
}

func (h handlers) explainResource(r *http.Request) (status.ResourceExplanation, error) {
	return h.node.ExplainResource(r.Context(), h.loop.Last(), r.PathValue("id")), nil
}
