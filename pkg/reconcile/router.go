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

// RouterName is what the node-local OVN's database is called in reports.
const RouterName = "local OVN_Northbound"

// errAway is no fault of a pass: the status tells of the connection, and its
// return causes the next pass.
var errAway = errors.New("the database is away")

// patience is how long a pass waits for the database. The write then goes on in the
// background, so that the next withdrawal need not wait for it.
const patience = 2 * time.Second

var errSlow = fmt.Errorf("it has not answered within %v", patience)

// Router writes State.LocalOVN, and watches that database for drift.
type Router struct {
	writer  *localovn.Writer
	conn    *databases.Connection
	changed func()
	// running is the write that a pass has left behind, if any. It owns the writer.
	running *routerWrite
}

// routerWrite has its results once done is closed.
type routerWrite struct {
	done    chan struct{}
	changes []state.Change
	err     error
}

func newRouter(log *slog.Logger, changed func()) *Router {
	writer := localovn.NewWriter(changed)
	return &Router{writer: writer, conn: databases.NewConnection(writer, log.With("cluster", "local"), changed), changed: changed}
}

// Database is safe for any goroutine.
func (r *Router) Database() status.Database {
	db := r.conn.Status()
	db.Name = RouterName
	return db
}

func routerAt(cfg config.Config) ovsdb.Options {
	return ovsdb.Options{Remote: string(cfg.LocalOVN.NB), TLS: mode.TLS(cfg, cfg.OVN.NB)}
}

func (r *Router) sync(ctx context.Context, cfg config.Config, want state.LocalOVN, scope localovn.Scope) ([]state.Change, error) {
	at := routerAt(cfg)
	if err := r.conn.Use(databases.Endpoint{Remote: at.Remote, TLS: at.TLS}); err != nil {
		return nil, err
	}
	// A database that is known to be away must not delay every pass.
	if db := r.conn.Status(); !db.Connected && db.Error != "" {
		return nil, errAway
	}
	wait, earlier := patience, []state.Change(nil)
	if last := r.running; last != nil {
		select {
		case <-last.done:
		default:
			return nil, errSlow
		}
		if earlier = last.changes; errors.Is(last.err, context.DeadlineExceeded) {
			wait = 0 // It is most likely frozen still.
		}
	}
	w := &routerWrite{done: make(chan struct{})}
	go func() {
		defer close(w.done)
		w.changes, w.err = r.write(ctx, cfg, want, scope)
	}()
	select {
	case <-w.done:
		r.running = nil
		return append(earlier, w.changes...), w.err
	case <-time.After(wait):
		r.running = w
		go func() {
			<-w.done
			r.changed()
		}()
		return earlier, errSlow
	}
}

// write needs no standing connection.
func (r *Router) write(ctx context.Context, cfg config.Config, want state.LocalOVN, scope localovn.Scope) ([]state.Change, error) {
	return r.writer.Sync(ctx, routerAt(cfg), want, scope)
}

// PlanRouter returns the writes to the node-local OVN that a State needs.
func PlanRouter(ctx context.Context, cfg config.Config, want state.LocalOVN, scope localovn.Scope) ([]state.Change, error) {
	return localovn.Plan(ctx, routerAt(cfg), want, scope)
}

// sessionFaults are minor while one peer is left.
func (r *Router) sessionFaults(want state.LocalOVN) (faults []state.Fault) {
	if r.running != nil {
		return nil
	}
	sessions := r.writer.Sessions(want)
	for _, s := range sessions {
		if !s.Up() {
			faults = append(faults, state.Fault{
				Object: "peer " + s.Peer.String(),
				Cause:  fmt.Sprintf("its BFD session is %s, so OVN sends it no traffic", s.Status),
				Minor:  slices.ContainsFunc(sessions, localovn.Session.Up),
			})
		}
	}
	return faults
}
