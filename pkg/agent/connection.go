package agent

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"ovn-bgp-agent/pkg/internal/ovsdb"
	"ovn-bgp-agent/pkg/status"
)

// endpoint is where a database is, and how to reach it.
type endpoint struct {
	remote  string
	tls     ovsdb.TLS
	timeout time.Duration
}

// connection feeds a store from an endpoint that may change. The store keeps
// its rows meanwhile.
type connection struct {
	store   ovsdb.Store
	log     *slog.Logger
	changed func()

	at   endpoint
	stop func()
	conn atomic.Pointer[ovsdb.Conn]
}

// use does nothing if the endpoint is the same. After an error, the earlier one
// stays in use.
func (c *connection) use(at endpoint) error {
	if at == c.at {
		return nil
	}
	conn, err := ovsdb.New(c.store, ovsdb.Options{
		Remote: at.remote, TLS: at.tls, Timeout: at.timeout, Logger: c.log.With("module", "ovsdb"), OnStatus: c.changed,
	})
	if err != nil {
		return fmt.Errorf("%s: %w", c.store.Database().Name, err)
	}
	c.close()
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { conn.Run(ctx) })
	c.at, c.stop = at, func() { cancel(); wg.Wait() }
	c.conn.Store(conn)
	return nil
}

func (c *connection) close() {
	if c.stop != nil {
		c.stop()
	}
}

// status is safe for any goroutine.
func (c *connection) status() status.Database {
	db := status.Database{Name: c.store.Database().Name}
	if conn := c.conn.Load(); conn != nil {
		s := conn.Status()
		db.Remote, db.Connected, db.Since, db.Error = s.Remote, s.Connected, s.Since, s.Error
		db.Schema, db.Disabled, db.SilentSince = s.Schema, s.Disabled, s.SilentSince
	}
	return db
}
