package api

import (
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// The limits of each HTTP server.
const (
	maxConnections = 64
	maxHeader      = 16 << 10
	readTimeout    = 10 * time.Second
	// writeTimeout includes the handler, which may wait for a pass.
	writeTimeout = 2 * time.Minute
	idleTimeout  = 2 * time.Minute
)

// Serve works until the returned function is called. The listener may be nil.
func Serve(listener net.Listener, handler http.Handler, log *slog.Logger) (stop func()) {
	if listener == nil {
		return func() {}
	}
	server := &http.Server{
		Handler: handler, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeader,
		ConnState: new(connections).track, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("cannot answer any more", "address", listener.Addr(), "error", err)
		}
	})
	return func() {
		server.Close()
		wg.Wait()
	}
}

// connections keeps a server within maxConnections. It makes room rather than
// stop accepting, since idle clients would then shut out a health probe.
type connections struct {
	mu sync.Mutex
	// open has the longest unchanged first.
	open []connection
}

type connection struct {
	net.Conn
	state http.ConnState
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.IndexFunc(c.open, func(o connection) bool { return o.Conn == conn })
	if state == http.StateNew && len(c.open) == maxConnections {
		at = max(0, slices.IndexFunc(c.open, func(o connection) bool { return o.state != http.StateActive }))
		c.open[at].Close()
	}
	if at >= 0 {
		c.open = slices.Delete(c.open, at, at+1)
	}
	if state == http.StateNew || at >= 0 && state != http.StateClosed {
		c.open = append(c.open, connection{conn, state})
	}
}
