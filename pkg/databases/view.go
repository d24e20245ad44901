// Package databases follows the databases that the agent reads, and keeps their last
// complete view: the local Open vSwitch's, and the central OVN's.
package databases

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/vswitch"
)

// View is what the databases ask of this node. It is never modified.
type View struct {
	Local   vswitch.Snapshot
	Servers Servers
	// Intent is the last complete one, if Loaded is set.
	Intent intent.Intent
	Loaded bool
	// WithoutBindings says why the Northbound driver has no Southbound bindings.
	WithoutBindings string
	// Incomplete says why the view does not follow the databases at present.
	Incomplete error
}

// Sources holds the connections. Read, Reconfigure and Close are for one goroutine.
type Sources struct {
	Driver     driver.Driver
	vswitch    *vswitch.Store
	local, ovn *Connection
	bindings   *bindings
	resolver   resolver
	last       View
	inquiring  sync.Mutex
}

// Open connects to the local database, which may say where OVN is. It has
// changed called when a connection or the chassis's bindings have changed.
func Open(cfg config.Config, log *slog.Logger, changed func()) (*Sources, error) {
	hostname, err := os.Hostname()
	if err != nil {
		return nil, fmt.Errorf("read the host name: %w", err)
	}
	s := &Sources{Driver: mode.Driver(cfg), vswitch: vswitch.New(hostname), bindings: newBindings(cfg, log, changed)}
	s.resolver.changed = changed
	s.local, s.ovn = NewConnection(s.vswitch, log, changed), NewConnection(s.Driver, log, changed)
	return s, s.Reconfigure(cfg)
}

// Reconfigure is for the local database. The other connections follow the
// configuration at each Read.
func (s *Sources) Reconfigure(cfg config.Config) error {
	at := mode.LocalDatabase(cfg)
	return s.local.Use(Endpoint{Remote: at.Remote, TLS: at.TLS})
}

// Close ends all connections.
func (s *Sources) Close() {
	s.local.Close()
	s.ovn.Close()
	s.bindings.close()
	s.resolver.close()
}

// Changed receives after a change of rows that may change the View.
func (s *Sources) Changed() (local, ovn <-chan struct{}) {
	return s.vswitch.Changed(), s.Driver.Changed()
}

// Read runs the driver. What cannot be read at present stays as it last was.
func (s *Sources) Read(cfg config.Config) View {
	s.last.Incomplete = s.update(cfg, &s.last)
	s.last.Servers = s.resolver.read(string(cfg.OVSDB), string(cfg.OVN.NB.Remote), string(cfg.OVN.SB.Remote), string(cfg.LocalOVN.NB),
		s.last.Local.NBRemote, s.last.Local.SBRemote)
	return s.last
}

func (s *Sources) update(cfg config.Config, v *View) error {
	local, err := s.vswitch.Snapshot()
	if errors.Is(err, intent.ErrNotLoaded) {
		return fmt.Errorf("Open_vSwitch: %w", err)
	} else if err != nil {
		return err
	}
	var bindingsErr error
	local.Chassis.Bound, v.WithoutBindings, bindingsErr = s.bindings.read(cfg, local)
	v.Local = local
	// The download runs beside that of the bindings, and expects them to arrive.
	expected := local.Chassis
	if bindingsErr != nil {
		expected.Bound = &intent.Bindings{}
	}
	s.Driver.Follow(expected, mode.Policy(cfg))
	at, remoteErr := ovnEndpoint(cfg, local)
	if remoteErr == nil {
		remoteErr = s.ovn.Use(at)
	}
	if bindingsErr != nil {
		return cmp.Or(remoteErr, bindingsErr)
	}
	switch in, err := s.Driver.Intent(local.Chassis, mode.Policy(cfg)); {
	case err == nil:
		v.Intent, v.Loaded = in, true
	case remoteErr == nil && (!v.Loaded || !errors.Is(err, intent.ErrWidening)):
		return fmt.Errorf("%s: %w", s.Driver.Database().Name, err)
	}
	return remoteErr
}

// Inquire asks the database about rows that the driver need not have. It is safe for
// any goroutine, and puts one question at a time.
func (s *Sources) Inquire(ctx context.Context, about driver.Subject) (*driver.Inquiry, error) {
	s.inquiring.Lock()
	defer s.inquiring.Unlock()
	q, conn := s.Driver.Inquiry(about), s.ovn.conn.Load()
	if conn == nil {
		return q, errors.New("there is no connection yet")
	}
	return q, conn.Inquire(ctx, q, q.Searches()...)
}

// ovnEndpoint falls back to the remote that the local database names.
func ovnEndpoint(cfg config.Config, local vswitch.Snapshot) (Endpoint, error) {
	db, option, key, fallback := cfg.OVN.SB, "ovn_sb_connection", "ovn-remote", local.SBRemote
	if cfg.Driver == config.DriverNB {
		db, option, key, fallback = cfg.OVN.NB, "ovn_nb_connection", "ovn-nb-remote", local.NBRemote
	}
	remote := cmp.Or(string(db.Remote), fallback)
	if remote == "" {
		return Endpoint{}, fmt.Errorf("neither [ovn] %s nor the local database's external_ids:%s says where OVN is", option, key)
	}
	return Endpoint{Remote: remote, TLS: mode.TLS(cfg, db), timeout: cfg.OVN.Timeout}, nil
}

// Databases returns the state of the local connection, and then of OVN's.
func (s *Sources) Databases() []status.Database {
	return []status.Database{s.local.Status(), s.ovn.Status()}
}

// Bindings says whether a View has the chassis's Southbound bindings. It is nil
// for a driver that needs none.
func (s *Sources) Bindings(v *View) *status.Bindings {
	if s.bindings == nil {
		return nil
	}
	return &status.Bindings{Used: v.Local.Chassis.Bound != nil, Reason: v.WithoutBindings, Database: s.bindings.conn.Status()}
}
