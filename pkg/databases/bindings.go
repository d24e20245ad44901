package databases

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovn/sb"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/vswitch"
)

// longLoss is how long the bindings must have been lost before the driver asks for the further rows that it
// needs without them. That costs the Northbound server scans, which every node would cause at each reconnect.
const longLoss = 5 * time.Second

// bindings follows the Port_Binding rows that this chassis has claimed in the Southbound
// database. They tell the Northbound driver where a port really is, though that driver
// can do without them. The other drivers have a nil *bindings, whose methods do nothing.
type bindings struct {
	log     *slog.Logger
	changed func()

	// store and conn are nil while ovn_nb_only is set.
	store *sb.Bindings
	conn  atomic.Pointer[Connection]

	// lostAt is the last moment at which the store's rows were current. It is zero while they are.
	lostAt time.Time
	// longLossTimer calls changed when the loss has lasted for longLoss. It may be nil.
	longLossTimer *time.Timer
}

func newBindings(cfg config.Config, log *slog.Logger, changed func()) *bindings {
	if cfg.Driver != config.DriverNB {
		return nil
	}
	return &bindings{log: log, changed: changed}
}

// read returns the chassis's bindings, or else the reason why the driver must do without.
//
// Until the bindings have arrived or every server has failed, read returns an error
// instead, and the driver has to wait. Deciding without bindings for only a moment could
// withdraw a route that the previous agent had announced.
func (b *bindings) read(cfg config.Config, local vswitch.Snapshot) (_ *intent.Bindings, whyNot string, _ error) {
	if b == nil {
		return nil, "", nil
	}
	if cfg.OVN.IgnoreBindings {
		b.close()
		return nil, "[ovn] ovn_nb_only is set", nil
	}
	endpointErr := b.connect(cfg, local)

	// The connection is asked first. Rows that are read afterwards are at least as new as it says.
	current, until := b.current()
	bound, err := b.store.Snapshot()
	switch {
	case err == nil && current:
		b.setLostAt(time.Time{})
		return bound, "", nil
	case err == nil:
		// A connection to a new endpoint does not know when the rows of the old one were lost.
		b.setLostAt(cmp.Or(until, b.lostAt, time.Now()))
		return &intent.Bindings{Ports: bound.Ports, LostAt: b.lostAt, LongLost: time.Since(b.lostAt) >= longLoss}, "", nil
	case !errors.Is(err, intent.ErrNotLoaded):
		return nil, err.Error(), nil
	case endpointErr != nil:
		return nil, endpointErr.Error(), nil //nolint:nilerr // The driver can do without.
	case b.conn.Load().unreachable():
		return nil, "the database cannot be reached", nil
	}
	return nil, "", fmt.Errorf("OVN_Southbound: %w", err)
}

// current is ovsdb.Conn.Current of the connection, which need not exist.
func (b *bindings) current() (current bool, until time.Time) {
	conn := b.conn.Load().conn.Load()
	if conn == nil {
		return false, time.Time{}
	}
	return conn.Current()
}

func (b *bindings) setLostAt(lostAt time.Time) {
	if lostAt.Equal(b.lostAt) {
		return
	}
	b.lostAt = lostAt
	if b.longLossTimer != nil {
		b.longLossTimer.Stop()
	}
	if !lostAt.IsZero() {
		b.longLossTimer = time.AfterFunc(longLoss-time.Since(lostAt), b.changed)
	}
}

// connect points the connection at the configured Southbound remote, or else at the one
// that the local database names.
func (b *bindings) connect(cfg config.Config, local vswitch.Snapshot) error {
	if b.store == nil {
		b.store = sb.NewBindings(b.changed)
		b.conn.Store(NewConnection(b.store, b.log, b.changed))
	}
	b.store.SetChassis(local.Chassis.ID)

	endpoint := bindingsEndpoint(cfg, local)
	if endpoint.Remote == "" {
		return errors.New("neither [ovn] ovn_sb_connection nor external_ids:ovn-remote says where it is")
	}
	return b.conn.Load().Use(endpoint)
}

// bindingsEndpoint says where the Southbound database is. A remote that comes from the
// local database gets the TLS files of the Northbound one, since a configuration for the
// Northbound driver need not have any others. With ovn_nb_only, there is no remote.
func bindingsEndpoint(cfg config.Config, local vswitch.Snapshot) Endpoint {
	if cfg.OVN.IgnoreBindings {
		return Endpoint{}
	}
	credentials := cfg.OVN.SB
	if cfg.OVN.SB.Remote == "" {
		credentials = cfg.OVN.NB
	}
	return Endpoint{
		Remote:  cmp.Or(string(cfg.OVN.SB.Remote), local.SBRemote),
		TLS:     mode.TLS(cfg, credentials),
		timeout: cfg.OVN.Timeout,
		chassis: local.Chassis.ID,
	}
}

// status describes the connection. Its Remote is empty only if the node is not meant to have one.
func (b *bindings) status(view *View) status.Database {
	conn := b.conn.Load()
	if conn == nil {
		return status.Database{Name: "OVN_Southbound"}
	}
	db := conn.Status()
	if db.Remote == "" && view.Local.SBRemote != "" {
		// The local database names a remote that cannot be used.
		db.Remote = view.Local.SBRemote
		db.Error = view.WithoutBindings
	}
	return db
}

// close ends the connection, and forgets the rows.
func (b *bindings) close() {
	if b == nil || b.store == nil {
		return
	}
	b.conn.Swap(nil).Close()
	b.store = nil
	b.setLostAt(time.Time{})
}
