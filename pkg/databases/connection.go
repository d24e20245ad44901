package databases

import (
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"ovn-bgp-agent/pkg/ovsdb"
	"ovn-bgp-agent/pkg/ovsdb/remote"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/task"
)

// Endpoint is where a database is, and how to reach it.
type Endpoint struct {
	// Remote is one server or a list of them, as the Open vSwitch tools take it.
	Remote string
	TLS    remote.TLSFiles
	// timeout limits a download. If it is zero, the default of package ovsdb applies.
	timeout time.Duration
	// chassis is set if the store selects its rows by the chassis's name. A new name then
	// makes a different Endpoint, and so a new download.
	chassis string
}

// Connection feeds a store from an endpoint that may change. The store keeps its rows
// until the new endpoint has been downloaded. Use and Close are for one goroutine.
type Connection struct {
	store ovsdb.Store
	// name is that of the store's database.
	name    string
	log     *slog.Logger
	changed func()

	// These are unset until Use has succeeded. The function stop ends the Run of conn.
	endpoint Endpoint
	conn     atomic.Pointer[ovsdb.Conn]
	stop     func()
}

// NewConnection returns a Connection that connects once Use is called. The function
// changed is called whenever Status has changed.
func NewConnection(store ovsdb.Store, log *slog.Logger, changed func()) *Connection {
	return &Connection{store: store, name: store.Database().Name, log: log, changed: changed}
}

// Use moves the connection to an endpoint, in the background. It does nothing if that is
// the endpoint in use. If the remote is not valid, it fails and the earlier one stays.
func (c *Connection) Use(endpoint Endpoint) error {
	if endpoint == c.endpoint {
		return nil
	}
	conn, err := ovsdb.New(c.store, ovsdb.Options{
		Remote:   endpoint.Remote,
		TLS:      endpoint.TLS,
		Timeout:  endpoint.timeout,
		Logger:   c.log.With("module", "ovsdb"),
		OnStatus: c.changed,
	})
	if err != nil {
		return fmt.Errorf("%s: %w", c.name, err)
	}

	c.Close()
	c.endpoint = endpoint
	c.stop = task.Start(conn.Run)
	c.conn.Store(conn)
	return nil
}

// Close ends the connection, if there is one.
func (c *Connection) Close() {
	if c.stop != nil {
		c.stop()
	}
}

// unreachable reports whether every server of the endpoint has failed. Use must have
// succeeded before.
func (c *Connection) unreachable() bool { return c.conn.Load().Status().Unreachable }

// Status returns the state of the connection. It is safe for any goroutine.
func (c *Connection) Status() status.Database {
	conn := c.conn.Load()
	if conn == nil {
		return status.Database{Name: c.name}
	}
	s := conn.Status()
	return status.Database{
		Name:        c.name,
		Remote:      s.Remote,
		Connected:   s.Connected,
		Since:       s.Since,
		Error:       s.Error,
		Schema:      s.Schema,
		Disabled:    s.Disabled,
		SilentSince: s.SilentSince,
		BehindSince: s.BehindSince,
		Rows:        s.Rows,
	}
}
