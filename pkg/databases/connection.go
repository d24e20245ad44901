package databases

import (
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"ovn-bgp-agent/pkg/ovsdb"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/task"
)

// Endpoint is where a database is, and how to reach it.
type Endpoint struct {
	Remote  string
	TLS     ovsdb.TLS
	timeout time.Duration
	// chassis is set if the monitor selects the rows of one.
	chassis string
}

// Connection feeds a store from an endpoint that may change. The store keeps
// its rows meanwhile.
type Connection struct {
	store   ovsdb.Store
	log     *slog.Logger
	changed func()

	at   Endpoint
	stop func()
	conn atomic.Pointer[ovsdb.Conn]
}

// NewConnection connects to nothing yet. It calls changed when Status has changed.
func NewConnection(store ovsdb.Store, log *slog.Logger, changed func()) *Connection {
	return &Connection{store: store, log: log, changed: changed}
}

// Use does nothing if the endpoint is the same. After an error, the earlier one
// stays in use.
func (c *Connection) Use(at Endpoint) error {
	if at == c.at {
		return nil
	}
	conn, err := ovsdb.New(c.store, ovsdb.Options{
		Remote: at.Remote, TLS: at.TLS, Timeout: at.timeout, Logger: c.log.With("module", "ovsdb"), OnStatus: c.changed,
	})
	if err != nil {
		return fmt.Errorf("%s: %w", c.store.Database().Name, err)
	}
	c.Close()
	c.at, c.stop = at, task.Start(conn.Run)
	c.conn.Store(conn)
	return nil
}

// Close ends the connection, if there is one.
func (c *Connection) Close() {
	if c.stop != nil {
		c.stop()
	}
}

func (c *Connection) unreachable() bool { return c.conn.Load().Status().Unreachable }

// Status is safe for any goroutine.
func (c *Connection) Status() status.Database {
	db := status.Database{Name: c.store.Database().Name}
	if conn := c.conn.Load(); conn != nil {
		s := conn.Status()
		db.Remote, db.Connected, db.Since, db.Error = s.Remote, s.Connected, s.Since, s.Error
		db.Schema, db.Disabled, db.SilentSince, db.Rows = s.Schema, s.Disabled, s.SilentSince, s.Rows
	}
	return db
}
