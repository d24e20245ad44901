// Package api holds the agent's listening sockets: the one that answers
// status.Client, the one for monitoring, and the lock of the network namespace.
package api

import (
	"context"
	"encoding/json"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"

	"ovn-bgp-agent/pkg/drain"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/report"
	"ovn-bgp-agent/pkg/status"
)

// Listen opens the status socket, for the agent's user and group.
func Listen(path string) (net.Listener, error) {
	if err := RefuseRunningAgent(path); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o660); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

// Loop is the agent's, as far as a command needs it.
type Loop interface {
	// Last returns the outcome of the latest pass at once.
	Last() *reconcile.Outcome
	// JudgeDrain judges a step by the present view, and changes nothing.
	JudgeDrain(_ context.Context, _ drain.Step, force bool) (status.DrainVerdict, error)
	// Drain returns at once if it refuses. Otherwise it lowers the routes' preference,
	// waits, and returns its verdict on the node after the pass that has withdrawn them.
	Drain(context.Context, status.DrainOptions) (status.DrainVerdict, error)
	// Undrain returns after the pass that has announced them.
	Undrain(context.Context) error
}

// Commands answers status.Client.
func Commands(node report.Node, loop Loop) http.Handler {
	m := maintenance{node, loop}
	mux := http.NewServeMux()
	mux.Handle("GET /v1/status", answer(func(*http.Request) (status.Status, error) { return node.Status(loop.Last()), nil }))
	mux.Handle("GET /v1/drain", answer(m.planDrain))
	mux.Handle("POST /v1/drain", withLongWait(answer(m.drain)))
	mux.Handle("POST /v1/drain/gateways", answer(m.drainGateways))
	mux.Handle("POST /v1/undrain", answer(m.undrain))
	mux.Handle("GET /v1/explain/{ip}", answer(func(r *http.Request) (x status.Explanation, err error) {
		ip, err := netip.ParseAddr(r.PathValue("ip"))
		if err == nil {
			x = node.Explain(r.Context(), loop.Last(), ip.Unmap().WithZone(""))
		}
		return x, err
	}))
	mux.Handle("GET /v1/resources/{id}", answer(func(r *http.Request) (status.ResourceExplanation, error) {
		return node.ExplainResource(r.Context(), loop.Last(), r.PathValue("id")), nil
	}))
	return mux
}

func answer[T any](reply func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := reply(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value) // Only a client that has gone makes it fail.
	}
}
