package databases

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/vswitch"
)

// Sources holds the connections to the databases, and the last View of them. Read,
// Reconfigure and Close must be called from one goroutine. The other methods are safe
// for any.
type Sources struct {
	// Driver holds the rows of the central OVN database, which ovn feeds to it.
	Driver driver.Driver
	ovn    *Connection
	// vswitch holds the rows of the local database, which local feeds to it.
	vswitch *vswitch.Store
	local   *Connection
	// bindings is nil except with the Northbound driver.
	bindings *bindings
	// routerFlows stays unconnected until the Northbound driver wants some.
	routerFlows *routerFlows
	resolver    *resolver

	last View
	// inquireMu lets only one call of Inquire load the server at a time.
	inquireMu sync.Mutex
}

// Open starts to connect to the local database. OVN follows at a later Read, because
// the local database names the chassis and may say where OVN is.
//
// The function changed is called, from any goroutine, when the state of a connection,
// the chassis's bindings or the servers' addresses have changed. It must not block.
func Open(cfg config.Config, log *slog.Logger, changed func()) (*Sources, error) {
	hostname, err := os.Hostname()
	if err != nil {
		return nil, fmt.Errorf("read the host name: %w", err)
	}
	s := &Sources{
		Driver:      mode.Driver(cfg),
		vswitch:     vswitch.New(hostname),
		bindings:    newBindings(cfg, log, changed),
		routerFlows: newRouterFlows(log, changed),
		resolver:    newResolver(changed),
	}
	s.ovn = NewConnection(s.Driver, log, changed)
	s.local = NewConnection(s.vswitch, log, changed)
	return s, s.Reconfigure(cfg)
}

// Reconfigure moves the local connection to the database that cfg names. The other
// connections follow the configuration at each Read.
func (s *Sources) Reconfigure(cfg config.Config) error {
	opts := mode.LocalDatabase(cfg)
	return s.local.Use(Endpoint{Remote: opts.Remote, TLS: opts.TLS})
}

// Close ends all connections.
func (s *Sources) Close() {
	s.local.Close()
	s.ovn.Close()
	s.bindings.close()
	s.routerFlows.close()
	s.resolver.close()
}

// Changed returns a channel for each database, which receives after a change of rows
// that may change the View.
func (s *Sources) Changed() (local, ovn <-chan struct{}) {
	return s.vswitch.Changed(), s.Driver.Changed()
}

// Databases returns the state of the local connection, and then that of OVN's.
func (s *Sources) Databases() []status.Database {
	return []status.Database{s.local.Status(), s.ovn.Status()}
}

// Bindings says whether a View has the chassis's Southbound bindings. It returns nil
// for a driver that needs none.
func (s *Sources) Bindings(view *View) *status.Bindings {
	if s.bindings == nil {
		return nil
	}
	return &status.Bindings{
		Used:     view.Local.Chassis.Bound != nil,
		Reason:   view.WithoutBindings,
		Database: s.bindings.conn.Status(),
	}
}

// connectToOVN points the driver's connection at the configured remote, or else at the
// one that the local database names.
func (s *Sources) connectToOVN(cfg config.Config, local vswitch.Snapshot) error {
	db := cfg.OVN.SB
	fallback := local.SBRemote
	option := "ovn_sb_connection"
	key := "ovn-remote"
	if cfg.Driver == config.DriverNB {
		db = cfg.OVN.NB
		fallback = local.NBRemote
		option = "ovn_nb_connection"
		key = "ovn-nb-remote"
	}

	remote := cmp.Or(string(db.Remote), fallback)
	if remote == "" {
		return fmt.Errorf("neither [ovn] %s nor the local database's external_ids:%s says where OVN is", option, key)
	}
	return s.ovn.Use(Endpoint{Remote: remote, TLS: mode.TLS(cfg, db), timeout: cfg.OVN.Timeout})
}
