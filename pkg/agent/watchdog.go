package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// stuckAfter is longer than any timeout within a pass.
const stuckAfter = 5 * time.Minute

// alive fails only if a restart would help. A database or a peer that is away
// is no reason for one.
func (a *Agent) alive() error {
	if since := a.busySince.Load(); since != nil && time.Since(*since) > stuckAfter {
		return fmt.Errorf("a pass has been running since %s", since.Format(time.RFC3339))
	}
	return nil
}

// notify does nothing unless systemd has started the agent.
func (a *Agent) notify(message string) {
	if _, err := daemon.SdNotify(false, message); err != nil {
		a.log.Debug("cannot notify systemd", "error", err)
	}
}

// notifyStatus gives "systemctl status" its line.
func (a *Agent) notifyStatus(out *outcome, notReady []string) {
	line := fmt.Sprintf("STATUS=ready, %d exposed", out.exposed.count())
	if len(notReady) > 0 {
		line = fmt.Sprintf("STATUS=not ready: %.200q", notReady[0])
	}
	if line != a.notified {
		a.notified = line
		a.notify(line)
	}
}

// feedWatchdog works until ctx ends, if the unit has a watchdog.
func (a *Agent) feedWatchdog(ctx context.Context) {
	interval, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		a.log.Warn("cannot read the watchdog's settings", "error", err)
	}
	if interval == 0 {
		return
	}
	for ticks := time.Tick(interval / 3); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if err := a.alive(); err != nil {
			a.log.Error("leaving the watchdog to restart the agent", "error", err)
		} else {
			a.notify(daemon.SdNotifyWatchdog)
		}
	}
}
