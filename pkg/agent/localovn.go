package agent

import (
	"context"
	"fmt"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/internal/intent"
	"ovn-bgp-agent/pkg/internal/localovn"
	"ovn-bgp-agent/pkg/internal/ovsdb"
	"ovn-bgp-agent/pkg/internal/vswitch"
	"ovn-bgp-agent/pkg/internal/wiring"
	"ovn-bgp-agent/pkg/status"
)

const localNBName = "local OVN_Northbound"

// localRouter is the part of the wiring that lives in the node-local OVN. In
// other modes it is nil, and its methods do nothing.
type localRouter struct {
	writer *localovn.Writer
	conn   *connection
	// want goes with the State that was wired last.
	want wiring.Cluster
	// wired is set if this pass has found or put want in the database.
	wired bool
}

func usesLocalOVN(cfg config.Config) bool {
	return cfg.Driver == config.DriverNB && cfg.Method == config.MethodOVN
}

func localOVNWiring(cfg config.Config, announcer wiring.Announcer) wiring.Wiring {
	c := cfg.LocalOVN
	return wiring.LocalOVN{Announcer: announcer, Chassis: c.ChassisID, NICs: c.NICs, Peers: c.Peers, Pools: c.Pools}
}

func localNB(cfg config.Config) ovsdb.Options {
	return ovsdb.Options{Remote: string(cfg.LocalOVN.NB), TLS: tlsOptions(cfg, cfg.OVN.NB)}
}

func (a *Agent) newLocalRouter() *localRouter {
	if !usesLocalOVN(a.cfg) {
		return nil
	}
	writer := localovn.NewWriter(a.poke)
	return &localRouter{writer: writer, conn: &connection{store: writer, log: a.log.With("cluster", "local"), changed: a.poke}}
}

func (r *localRouter) close() {
	if r != nil {
		r.conn.close()
	}
}

// databases is safe for any goroutine.
func (r *localRouter) databases() []status.Database {
	if r == nil {
		return nil
	}
	db := r.conn.status()
	db.Name = localNBName
	return []status.Database{db}
}

func (r *localRouter) derive(how wiring.Wiring, in intent.Intent, local vswitch.Snapshot, seen state.Observed) {
	if l, ok := how.(wiring.LocalOVN); ok {
		r.want = l.Cluster(in, local, seen)
	}
}

// wireRouter precedes Apply. If it fails, no further address is announced.
func (a *Agent) wireRouter(ctx context.Context, out *outcome, want *state.State) {
	r := a.router
	if r == nil {
		return
	}
	scope, at := localovn.KeepBindings, localNB(a.cfg)
	if want.Partial {
		scope = localovn.AddOnly
	}
	r.wired = false
	if err := r.conn.use(endpoint{remote: at.Remote, tls: at.TLS}); err != nil {
		out.fail(localNBName, err)
	} else if db := r.conn.status(); db.Connected || db.Error == "" {
		// A database that is known to be away must not delay every pass.
		r.wired = a.syncRouter(ctx, out, scope)
	}
	if r.wired {
		out.faults = append(out.faults, sessionFaults(r.writer.Sessions(r.want))...)
		return
	}
	for i := range want.Announcements {
		want.Announcements[i].Path.Unconfirmed = true
	}
}

// unwireRouter follows the withdrawals.
func (a *Agent) unwireRouter(ctx context.Context, out *outcome, want *state.State) {
	if a.router != nil && a.router.wired && !want.Partial {
		a.syncRouter(ctx, out, localovn.Everything)
	}
}

func (a *Agent) syncRouter(ctx context.Context, out *outcome, scope localovn.Scope) bool {
	changes, err := a.router.writer.Sync(ctx, localNB(a.cfg), a.router.want, scope)
	a.wrote(out, changes)
	if err != nil {
		out.fail(localNBName, err)
	}
	return err == nil
}

// sessionFaults are minor while one peer is left.
func sessionFaults(sessions []localovn.Session) []state.Fault {
	var faults []state.Fault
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

// planRouter adds the writes that a pass would make to the local database.
func (a *Agent) planRouter(ctx context.Context, result *state.Result) {
	if a.router != nil {
		changes, err := localovn.Plan(ctx, localNB(a.cfg), a.router.want, localovn.Everything)
		addRouterResult(result, changes, err)
	}
}

// checkRouter reads the local database as a pass would.
func (a *Agent) checkRouter(ctx context.Context) []state.Finding {
	if a.router == nil {
		return nil
	}
	if _, err := localovn.Plan(ctx, localNB(a.cfg), a.router.want, localovn.AddOnly); err != nil {
		return []state.Finding{{
			Subject: localNBName, Level: state.Failure, Detail: err.Error(),
			Remedy: "check [local_ovn_cluster] ovn_nb_connection, that the server listens there, and that this user may connect",
		}}
	}
	return []state.Finding{{Subject: localNBName, Level: state.OK, Detail: "connected to " + localNB(a.cfg).Remote}}
}

// removeRouter deletes the agent's rows, and needs no open database.
func (a *Agent) removeRouter(ctx context.Context, result *state.Result) {
	if usesLocalOVN(a.cfg) {
		changes, err := localovn.Remove(ctx, localNB(a.cfg))
		addRouterResult(result, changes, err)
	}
}

func addRouterResult(result *state.Result, changes []state.Change, err error) {
	result.Changes = append(result.Changes, changes...)
	if err != nil {
		result.Faults = append(result.Faults, state.Fault{Object: localNBName, Cause: err.Error()})
	}
}
