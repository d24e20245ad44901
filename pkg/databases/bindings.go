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

// bindings follows this chassis's own Southbound rows for the Northbound driver,
// which can do without them. With other drivers it is nil.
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

// bindingsEndpoint lends ovn-remote the TLS files of the Northbound database,
// since a configuration for this driver need not have any others.
func bindingsEndpoint(cfg config.Config, local vswitch.Snapshot) Endpoint {
	db := cfg.OVN.SB
	if db.Remote == "" {
		db = cfg.OVN.NB
	}
	return Endpoint{
		Remote: cmp.Or(string(cfg.OVN.SB.Remote), local.SBRemote), TLS: mode.TLS(cfg, db), timeout: cfg.OVN.Timeout,
		chassis: local.Chassis.ID,
	}
}

// read returns the bindings, or else why the driver must do without. It fails
// until each server has been tried: deciding otherwise for a moment could
// withdraw a route.
func (b *bindings) read(cfg config.Config, local vswitch.Snapshot) (_ *intent.Bindings, without string, err error) {
	if b == nil {
		return nil, "", nil
	}
	b.store.SetChassis(local.Chassis.ID)
	at := bindingsEndpoint(cfg, local)
	noAccess := errors.New("neither [ovn] ovn_sb_connection nor external_ids:ovn-remote says where it is")
	if at.Remote != "" {
		noAccess = b.conn.Use(at)
	}
	bound, err := b.store.Snapshot()
	switch {
	case err == nil:
		return bound, "", nil
	case !errors.Is(err, intent.ErrNotLoaded):
		return nil, err.Error(), nil
	case noAccess != nil:
		return nil, noAccess.Error(), nil //nolint:nilerr // The driver can do without.
	case b.conn.unreachable():
		return nil, "the database cannot be reached", nil
	}
	return nil, "", fmt.Errorf("OVN_Southbound: %w", err)
}

func (b *bindings) close() {
	if b != nil {
		b.conn.Close()
	}
}
