package agent

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/status"
)

// Reload gives a running agent a new configuration. If it fails, the whole of the old
// configuration still applies.
func (a *Agent) Reload(ctx context.Context, cfg config.Config) error {
	return a.loop.betweenPasses(ctx, func() error { return a.loop.reload(cfg) })
}

// NoteReload has the status show how the last attempt to reload has ended, whichever of its steps has failed.
func (a *Agent) NoteReload(err error) {
	if err == nil {
		a.failedReload.Store(nil)
		return
	}
	a.failedReload.Store(&status.FailedReload{Time: time.Now(), Error: err.Error()})
}

func (l *loop) reload(cfg config.Config) error {
	if err := checkFixedOptions(l.cfg, cfg); err != nil {
		return err
	}
	if err := l.reconciler.CheckReload(cfg); err != nil {
		return err
	}
	if err := l.configure(cfg); err != nil {
		rollbackErr := l.configure(l.cfg)
		return errors.Join(err, rollbackErr)
	}

	if cfg.ReconcileInterval != l.cfg.ReconcileInterval {
		l.periodic.Reset(cfg.ReconcileInterval)
	}
	l.cfg = cfg
	l.unmatched.Reset()
	return nil
}

// checkFixedOptions fails if next changes an option that is fixed while the agent runs. The
// error names the first such option.
func checkFixedOptions(old, next config.Config) error {
	options := []struct {
		name    string
		changed bool
	}{
		{"driver", old.Driver != next.Driver},
		{"exposing_method", old.Method != next.Method},
		{"bgp_speaker", old.BGP.Speaker != next.BGP.Speaker},
		{"bgp_nic", old.BGP.NIC != next.BGP.NIC},
		{"bgp_vrf", old.BGP.VRF != next.BGP.VRF},
		{"status_socket", old.StatusSocket != next.StatusSocket},
		{"metrics_address", old.MetricsAddress != next.MetricsAddress},
	}
	for _, option := range options {
		if option.changed {
			return fmt.Errorf("changing %s needs a restart", option.name)
		}
	}
	return nil
}

// configure passes a configuration on to the host, the databases and the speaker. The speaker
// comes last, because rolling back its change would reset BGP sessions.
func (l *loop) configure(cfg config.Config) error {
	if err := l.host.Configure(mode.HostSettings(cfg)); err != nil {
		return err
	}
	if err := l.sources.Reconfigure(cfg); err != nil {
		return err
	}
	return l.speaker.Reconfigure(mode.SpeakerOptions(cfg))
}

// renewSwitchTLS configures the dataplane again if ovsdb_connection uses TLS and its files have
// changed. The dataplane is given only the contents of those files, and a renewed certificate
// must take effect without a reload.
func (l *loop) renewSwitchTLS() {
	settings := mode.HostSettings(l.cfg)
	database := settings.SwitchDatabase
	if !database.Servers.UsesTLS() || reflect.DeepEqual(database, l.switchDatabase) {
		return
	}

	// This fails only if the root helper cannot be reached. The pass that follows reports
	// that, and the pass after it tries again.
	err := l.host.Configure(settings)
	if err == nil {
		l.switchDatabase = database
	}
}
