package databases

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovn/sb"
	"ovn-bgp-agent/pkg/vswitch"
)

// longLoss is how long the bindings must have been lost before the driver asks for the further rows that it
// needs without them. That costs the Northbound server scans, which every node would cause at each reconnect.
const longLoss = 5 * time.Second

// bindings follows the Port_Binding rows that this chassis has claimed in the Southbound
// database. They tell the Northbound driver where a port really is, though that driver
// can do without them. The other drivers have a nil *bindings, whose methods do nothing.
type bindings struct {
	store   *sb.Bindings
	conn    *Connection
	changed func()

	// lostAt is the last moment at which the store's rows were current. It is zero while they are.
	lostAt time.Time
	// longLossTimer calls changed when the loss has lasted for longLoss. It may be nil.
	longLossTimer *time.Timer
}

func newBindings(cfg config.Config, log *slog.Logger, changed func()) *bindings {
	if cfg.Driver != config.DriverNB {
		return nil
	}
	store := sb.NewBindings(changed)
	return &bindings{store: store, conn: NewConnection(store, log, changed), changed: changed}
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
	b.store.SetChassis(local.Chassis.ID)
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
		longLost := time.Since(b.lostAt) >= longLoss
		return &intent.Bindings{Ports: bound.Ports, LostAt: b.lostAt, LongLost: longLost}, "", nil
	case !errors.Is(err, intent.ErrNotLoaded):
		return nil, err.Error(), nil
	case endpointErr != nil:
		return nil, endpointErr.Error(), nil //nolint:nilerr // The driver can do without.
	case b.conn.unreachable():
		return nil, "the database cannot be reached", nil
	}
	return nil, "", fmt.Errorf("OVN_Southbound: %w", err)
}

// current is ovsdb.Conn.Current of the connection, which need not exist.
func (b *bindings) current() (current bool, until time.Time) {
	conn := b.conn.conn.Load()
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
	endpoint := bindingsEndpoint(cfg, local)
	if endpoint.Remote == "" {
		return errors.New("neither [ovn] ovn_sb_connection nor external_ids:ovn-remote says where it is")
	}
	return b.conn.Use(endpoint)
}

// bindingsEndpoint says where the Southbound database is. A remote that comes from the
// local database gets the TLS files of the Northbound one, since a configuration for the
// Northbound driver need not have any others.
func bindingsEndpoint(cfg config.Config, local vswitch.Snapshot) Endpoint {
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

func (b *bindings) close() {
	if b != nil {
		b.conn.Close()
		b.setLostAt(time.Time{})
	}
}
