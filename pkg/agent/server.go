package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"time"

	"ovn-bgp-agent/pkg/status"
)

var errAlreadyRunning = errors.New("another agent is running")

// refuseRunningAgent keeps two writers from undoing each other's work.
func refuseRunningAgent(socket string) error {
	if conn, err := net.DialTimeout("unix", socket, time.Second); err == nil {
		conn.Close()
		return fmt.Errorf("%w: it answers on %s", errAlreadyRunning, socket)
	}
	return nil
}

// listen opens the status socket, for the agent's user and group.
func listen(path string) (net.Listener, error) {
	if err := refuseRunningAgent(path); err != nil {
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

// commands answers status.Client.
func (a *Agent) commands() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /v1/status", answer(func(*http.Request) (status.Status, error) { return a.status(), nil }))
	mux.Handle("POST /v1/drain", answer(func(r *http.Request) (status.Status, error) { return a.setDrained(r.Context(), true) }))
	mux.Handle("POST /v1/undrain", answer(func(r *http.Request) (status.Status, error) { return a.setDrained(r.Context(), false) }))
	mux.Handle("GET /v1/explain/{ip}", answer(func(r *http.Request) (x status.Explanation, err error) {
		ip, err := netip.ParseAddr(r.PathValue("ip"))
		if err == nil {
			err = a.inLoop(r.Context(), func() { x = a.explain(r.Context(), ip.Unmap().WithZone("")) })
		}
		return x, err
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

// serve works until the returned function is called. The listener may be nil.
func (a *Agent) serve(listener net.Listener, handler http.Handler) (stop func()) {
	if listener == nil {
		return func() {}
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			a.log.Error("cannot answer any more", "address", listener.Addr(), "error", err)
		}
	})
	return func() {
		server.Close()
		wg.Wait()
	}
}
