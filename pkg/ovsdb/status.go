package ovsdb

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"ovn-bgp-agent/pkg/ovsdb/remote"
)

// Status is the state of a Conn.
type Status struct {
	// Connected is set while the Store has all its rows and follows a server.
	Connected bool
	// Since is when Connected last changed.
	Since time.Time
	// SilentSince is set while the server in use leaves probes unanswered.
	// Options.OnStatus is not called when it changes.
	SilentSince time.Time
	// BehindSince is set while the Store waits for changes that the server already has. It is when the
	// longest of those waits began. Options.OnStatus is not called when it changes.
	BehindSince time.Time
	// Remote is the server in use, or the whole list while there is none.
	Remote string
	// Error says why there is no connection. It is empty until an attempt fails.
	Error string
	// Unreachable is set once every server of the list has failed.
	Unreachable bool
	// Schema is the schema version of the last complete download.
	Schema string
	// Disabled names each feature that this schema is too old for.
	Disabled []string
	// Loads counts the complete downloads, and Resumes the connections that needed none.
	Loads, Resumes int
	// Rows is the number of rows that the connection follows.
	// Options.OnStatus is not called when it changes.
	Rows int
}

// Status returns the current state. It is safe for any goroutine.
func (c *Conn) Status() Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	status := c.status
	if status.Connected {
		status.SilentSince = c.session.silentSince()
		status.BehindSince = c.session.sub.lag.behindSince()
		status.Rows = int(c.session.rowCount.Load())
	}
	return status
}

// setConnected logs and publishes that the Store now follows a server.
func (c *Conn) setConnected(server remote.Server, s *session, resumed bool) {
	c.mu.Lock()
	c.session = s
	c.server = server
	status := Status{
		Connected: true,
		Since:     time.Now(),
		Remote:    server.String(),
		Schema:    s.sub.db.version,
		Disabled:  s.sub.db.disabled,
		Loads:     c.status.Loads,
		Resumes:   c.status.Resumes,
	}
	c.mu.Unlock()

	log := c.opts.Logger
	log.Info("connected to the database", "remote", status.Remote, "schema", status.Schema, "resumed", resumed)
	if resumed {
		status.Resumes++
	} else {
		status.Loads++
		for _, feature := range status.Disabled {
			log.Warn("the database schema disables a feature", "feature", feature)
		}
	}
	c.setStatus(status)
}

// setDisconnected logs and publishes why there is no connection. The list of failures
// has an entry for each member, which is empty if that member has not been tried yet.
func (c *Conn) setDisconnected(failures []string) {
	known := slices.DeleteFunc(slices.Clone(failures), func(failure string) bool { return failure == "" })
	reason := strings.Join(known, "; ")
	status := c.Status()
	if status.Error == reason {
		return
	}

	// Only the first failure of an outage is a warning. The reason may differ at each
	// later attempt, if only by a port number.
	level := slog.LevelDebug
	if status.Error == "" {
		level = slog.LevelWarn
	}
	c.opts.Logger.Log(context.Background(), level, "no connection to the database", "error", reason)

	if status.Connected {
		status.Since = time.Now()
	}
	status.Connected = false
	status.SilentSince = time.Time{}
	status.BehindSince = time.Time{}
	status.Remote = c.opts.Remote
	status.Error = reason
	status.Unreachable = len(known) == len(failures)
	c.setStatus(status)
}

func (c *Conn) setStatus(status Status) {
	c.mu.Lock()
	c.status = status
	c.mu.Unlock()
	if c.opts.OnStatus != nil {
		c.opts.OnStatus()
	}
}
