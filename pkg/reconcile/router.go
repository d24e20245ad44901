package reconcile

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/localovn"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/ovsdb"
	"ovn-bgp-agent/pkg/status"
)

// This file connects a pass to the node-local OVN. With exposing_method = ovn, a logical
// router in that second OVN does the routing that the kernel does otherwise.

// RouterName is what the node-local OVN's database is called in reports.
const RouterName = "local OVN_Northbound"

// routerTimeout is how long a pass waits for a write to the database. The write then goes on
// in the background, so that a hung database does not delay the next withdrawal.
const routerTimeout = 2 * time.Second

var (
	// errRouterDisconnected does not count as a fault of the pass. The status already shows
	// the lost connection, and a reconnect causes a new pass.
	errRouterDisconnected = errors.New("the database is not connected")
	errRouterTimeout      = fmt.Errorf("it has not answered within %v", routerTimeout)
)

// routerWriter is what a Reconciler needs of a Router.
type routerWriter interface {
	sync(context.Context, config.Config, state.LocalOVN, localovn.Scope) ([]state.Change, error)
	write(context.Context, config.Config, state.LocalOVN, localovn.Scope) ([]state.Change, error)
	sessionFaults(state.LocalOVN) []state.Fault
}

// Router writes State.LocalOVN to the node-local OVN's Northbound database, and monitors that
// database for drift.
type Router struct {
	writer *localovn.Writer
	conn   *databases.Connection
	// changed asks for a pass.
	changed func()
	// background is the write for which an earlier pass has stopped waiting, or nil. Nothing
	// else may use the writer until that write is done.
	background *routerWrite
}

// routerWrite is a write that runs in its own goroutine. changes and err may be read once
// done is closed.
type routerWrite struct {
	done    chan struct{}
	changes []state.Change
	err     error
}

func newRouter(log *slog.Logger, changed func()) *Router {
	writer := localovn.NewWriter(changed)
	return &Router{
		writer:  writer,
		conn:    databases.NewConnection(writer, log.With("cluster", "local"), changed),
		changed: changed,
	}
}

// Database returns the state of the connection. It is safe for any goroutine.
func (r *Router) Database() status.Database {
	db := r.conn.Status()
	db.Name = RouterName
	return db
}

// routerOptions says where the node-local OVN's database is, and how to reach it.
func routerOptions(cfg config.Config) ovsdb.Options {
	return ovsdb.Options{Remote: string(cfg.LocalOVN.NB), TLS: mode.TLS(cfg, cfg.OVN.NB)}
}

// sync is the write of a pass. It keeps the database monitored, and waits no longer than
// routerTimeout. Its changes include those of a background write that has ended meanwhile.
func (r *Router) sync(
	ctx context.Context, cfg config.Config, want state.LocalOVN, scope localovn.Scope,
) ([]state.Change, error) {
	options := routerOptions(cfg)
	if err := r.conn.Use(databases.Endpoint{Remote: options.Remote, TLS: options.TLS}); err != nil {
		return nil, err
	}

	// A database that is known to be unreachable must not delay every pass.
	db := r.conn.Status()
	if !db.Connected && db.Error != "" {
		return nil, errRouterDisconnected
	}

	timeout := routerTimeout
	var earlierChanges []state.Change
	if r.background != nil {
		if !r.background.isDone() {
			return nil, errRouterTimeout
		}
		earlierChanges = r.background.changes
		if errors.Is(r.background.err, context.DeadlineExceeded) {
			timeout = 0 // The server most likely still hangs, so do not wait for it again.
		}
	}

	write := r.startWrite(ctx, cfg, want, scope)
	select {
	case <-write.done:
		r.background = nil
		return append(earlierChanges, write.changes...), write.err
	case <-time.After(timeout):
		r.background = write
		go func() {
			<-write.done
			r.changed()
		}()
		return earlierChanges, errRouterTimeout
	}
}

func (r *Router) startWrite(
	ctx context.Context, cfg config.Config, want state.LocalOVN, scope localovn.Scope,
) *routerWrite {
	write := &routerWrite{done: make(chan struct{})}
	go func() {
		defer close(write.done)
		write.changes, write.err = r.write(ctx, cfg, want, scope)
	}()
	return write
}

func (w *routerWrite) isDone() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

// write makes the database equal to want, and waits until that is done. It works without
// the monitor's connection.
func (r *Router) write(
	ctx context.Context, cfg config.Config, want state.LocalOVN, scope localovn.Scope,
) ([]state.Change, error) {
	return r.writer.Sync(ctx, routerOptions(cfg), want, scope)
}

// PlanRouter returns the writes that would make the node-local OVN equal to want. It writes nothing.
func PlanRouter(
	ctx context.Context, cfg config.Config, want state.LocalOVN, scope localovn.Scope,
) ([]state.Change, error) {
	return localovn.Plan(ctx, routerOptions(cfg), want, scope)
}

// sessionFaults returns a fault for each peer whose BFD session is not up. The faults are
// minor as long as the session with another peer is up.
func (r *Router) sessionFaults(want state.LocalOVN) []state.Fault {
	if r.background != nil {
		return nil // The background write may be using the writer.
	}
	sessions := r.writer.Sessions(want)
	anyUp := slices.ContainsFunc(sessions, localovn.Session.Up)

	var faults []state.Fault
	for _, session := range sessions {
		if !session.Up() {
			faults = append(faults, state.Fault{
				Object: "peer " + session.Peer.String(),
				Cause:  fmt.Sprintf("its BFD session is %s, so OVN sends it no traffic", session.Status),
				Minor:  anyUp,
			})
		}
	}
	return faults
}
