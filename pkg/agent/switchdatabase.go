package agent

import (
	"reflect"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/privsep"
)

// This file keeps the dataplane informed of ovsdb_connection, where a start and a reload do not.

// openHostForCommand opens the dataplane for a subcommand such as "plan" or "cleanup".
// It gives the dataplane the switch's database, and has it load no fast path.
func (a *Agent) openHostForCommand() (privsep.Host, error) {
	host, err := a.openHost()
	if err != nil {
		return nil, err
	}
	err = host.Configure(state.Settings{Mode: state.ModeOVS, SwitchDatabase: mode.SwitchDatabase(a.cfg)})
	if err != nil {
		host.Close()
		return nil, err
	}
	return host, nil
}

// renewSwitchTLS configures the dataplane again if the TLS files of an ssl: ovsdb_connection have
// changed. The dataplane has only their contents, and a renewed certificate must need no reload.
func (l *loop) renewSwitchTLS() {
	settings := mode.HostSettings(l.cfg)
	db := settings.SwitchDatabase
	if !db.Servers.UsesTLS() || reflect.DeepEqual(db, l.switchDatabase) {
		return
	}
	// Only a root helper that is away can fail here. The pass reports that, and the next tries again.
	err := l.host.Configure(settings)
	if err == nil {
		l.switchDatabase = db
	}
}
