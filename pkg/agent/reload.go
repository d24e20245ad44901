package agent

import (
	"context"
	"errors"
	"fmt"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/mode"
)

// Reload hands new settings to a running agent. After an error, all of the old
// ones still hold.
func (a *Agent) Reload(ctx context.Context, cfg config.Config) error {
	return a.loop.betweenPasses(ctx, func() error { return a.loop.reload(cfg) })
}

// needsRestart names the first changed option that a running agent cannot follow.
func needsRestart(old, next config.Config) error {
	for _, option := range []struct {
		name string
		same bool
	}{
		{"driver", old.Driver == next.Driver},
		{"exposing_method", old.Method == next.Method},
		{"bgp_speaker", old.BGP.Speaker == next.BGP.Speaker},
		{"bgp_nic", old.BGP.NIC == next.BGP.NIC},
		{"bgp_vrf", old.BGP.VRF == next.BGP.VRF},
		{"status_socket", old.StatusSocket == next.StatusSocket},
		{"metrics_address", old.MetricsAddress == next.MetricsAddress},
	} {
		if !option.same {
			return fmt.Errorf("changing %s needs a restart", option.name)
		}
	}
	return nil
}

func (l *loop) reload(cfg config.Config) error {
	if err := needsRestart(l.cfg, cfg); err != nil {
		return err
	}
	if err := l.reconciler.CheckReload(cfg); err != nil {
		return err
	}
	if err := l.configure(cfg); err != nil {
		return errors.Join(err, l.configure(l.cfg))
	}
	l.cfg = cfg
	l.unmatched.Reset()
	return nil
}

// configure leaves the speaker for last, since undoing its change resets sessions.
func (l *loop) configure(cfg config.Config) error {
	if err := l.host.Configure(mode.HostSettings(cfg)); err != nil {
		return err
	}
	if err := l.sources.Reconfigure(cfg); err != nil {
		return err
	}
	return l.speaker.Reconfigure(mode.SpeakerOptions(cfg))
}
