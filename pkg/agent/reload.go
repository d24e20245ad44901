package agent

import (
	"context"
	"errors"
	"fmt"

	"ovn-bgp-agent/pkg/config"
)

// Reload hands new settings to a running agent. After an error, all of the old
// ones still hold.
func (a *Agent) Reload(ctx context.Context, cfg config.Config) (err error) {
	if gone := a.inLoop(ctx, func() { err = a.reload(cfg) }); gone != nil {
		return gone
	}
	return err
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

func (a *Agent) reload(cfg config.Config) error {
	if err := needsRestart(a.cfg, cfg); err != nil {
		return err
	}
	if err := a.configure(cfg); err != nil {
		return errors.Join(err, a.configure(a.cfg))
	}
	a.cfg = cfg
	return nil
}

// configure leaves the speaker for last, since undoing its change resets sessions.
func (a *Agent) configure(cfg config.Config) error {
	if err := a.host.Configure(hostSettings(cfg)); err != nil {
		return err
	}
	if err := a.local.use(localOptions(cfg)); err != nil {
		return err
	}
	if a.speaker != nil {
		return a.speaker.Reconfigure(a.speakerOptions(cfg))
	}
	return nil
}
