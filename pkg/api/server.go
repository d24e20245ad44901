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
	maxHeaderBytes = 16 << 10
	readTimeout    = 10 * time.Second
	// writeTimeout includes the time in the handler, which may have to wait for a pass.
	writeTimeout = 2 * time.Minute
	idleTimeout  = 2 * time.Minute
)

// Serve runs an HTTP server in the background, until the returned function is called. With a
// nil listener it does nothing.
func Serve(listener net.Listener, handler http.Handler, log *slog.Logger) (stop func()) {
	if listener == nil {
		return func() {}
	}
	server := &http.Server{
		Handler:        handler,
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ConnState:      new(connectionLimiter).track,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelWarn),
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

// connectionLimiter keeps a server within maxConnections. At the limit, it closes an old
// connection to make room for a new one. If it stopped accepting instead, idle clients could
// shut out a health probe.
type connectionLimiter struct {
	mu sync.Mutex
	// open is ordered by the time of the last change of state, oldest first.
	open []connection
}

type connection struct {
	conn  net.Conn
	state http.ConnState
}

// track is the server's ConnState hook.
func (l *connectionLimiter) track(conn net.Conn, state http.ConnState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if state == http.StateNew {
		if len(l.open) == maxConnections {
			l.evict()
		}
		l.open = append(l.open, connection{conn: conn, state: state})
		return
	}

	i := slices.IndexFunc(l.open, func(c connection) bool { return c.conn == conn })
	if i < 0 {
		return // The connection was evicted.
	}
	l.open = slices.Delete(l.open, i, i+1)
	if state != http.StateClosed {
		l.open = append(l.open, connection{conn: conn, state: state})
	}
}

// evict closes the oldest connection that is not in the middle of a request. If they all are,
// it closes the oldest of them.
func (l *connectionLimiter) evict() {
	i := slices.IndexFunc(l.open, func(c connection) bool { return c.state != http.StateActive })
	if i < 0 {
		i = 0
	}
	l.open[i].conn.Close()
	l.open = slices.Delete(l.open, i, i+1)
}
