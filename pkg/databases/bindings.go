package databases

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovn/sb"
	"ovn-bgp-agent/pkg/vswitch"
)

// bindings follows the Port_Binding rows that this chassis has claimed in the Southbound
// database. They tell the Northbound driver where a port really is, though that driver
// can do without them. The other drivers have a nil *bindings, whose methods do nothing.
type bindings struct {
	store *sb.Bindings
	conn  *Connection
}

func newBindings(cfg config.Config, log *slog.Logger, changed func()) *bindings {
	if cfg.Driver != config.DriverNB {
		return nil
	}
	store := sb.NewBindings(changed)
	return &bindings{store: store, conn: NewConnection(store, log, changed)}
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

	bound, err := b.store.Snapshot()
	switch {
	case err == nil:
		return bound, "", nil
	case !errors.Is(err, intent.ErrNotLoaded):
		return nil, err.Error(), nil
	case endpointErr != nil:
		return nil, endpointErr.Error(), nil //nolint:nilerr // The driver can do without.
	case b.conn.unreachable():
		return nil, "the database cannot be reached", nil
	}
	return nil, "", fmt.Errorf("OVN_Southbound: %w", err)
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
	}
}
