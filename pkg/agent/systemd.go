package agent

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// systemd keeps the service manager informed.
type systemd struct {
	log *slog.Logger
	// status is the line that was sent last.
	status string
}

// notify does nothing unless systemd has started the agent.
func (s *systemd) notify(message string) {
	if _, err := daemon.SdNotify(false, message); err != nil {
		s.log.Debug("cannot notify systemd", "error", err)
	}
}

// notifyStatus gives "systemctl status" its line.
func (s *systemd) notifyStatus(exposed int, notReady []string) {
	line := fmt.Sprintf("STATUS=ready, %d exposed", exposed)
	if len(notReady) > 0 {
		line = fmt.Sprintf("STATUS=not ready: %.200q", notReady[0])
	}
	if line != s.status {
		s.status = line
		s.notify(line)
	}
}

// feedWatchdog works until ctx ends, if the unit has a watchdog.
func (s *systemd) feedWatchdog(ctx context.Context, alive func() error) {
	interval, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		s.log.Warn("cannot read the watchdog's settings", "error", err)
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
		if err := alive(); err != nil {
			s.log.Error("leaving the watchdog to restart the agent", "error", err)
		} else {
			s.notify(daemon.SdNotifyWatchdog)
		}
	}
}
