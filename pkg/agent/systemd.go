package agent

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// systemd sends the service manager the messages of sd_notify(3).
type systemd struct {
	log *slog.Logger
	// lastStatus is the STATUS= line that was sent last.
	lastStatus string
}

// notify sends one message. It does nothing unless systemd has started the agent.
func (s *systemd) notify(message string) {
	if _, err := daemon.SdNotify(false, message); err != nil {
		s.log.Debug("cannot notify systemd", "error", err)
	}
}

// notifyStatus sets the line that "systemctl status" shows, if that has changed.
func (s *systemd) notifyStatus(exposed int, notReady []string) {
	line := fmt.Sprintf("STATUS=ready, %d exposed", exposed)
	if len(notReady) > 0 {
		line = fmt.Sprintf("STATUS=not ready: %.200q", notReady[0])
	}
	if line != s.lastStatus {
		s.lastStatus = line
		s.notify(line)
	}
}

// feedWatchdog sends keep-alive messages whenever alive succeeds, until ctx ends. It returns at
// once if the unit has no WatchdogSec=.
func (s *systemd) feedWatchdog(ctx context.Context, alive func() error) {
	timeout, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		s.log.Warn("cannot read the watchdog's settings", "error", err)
	}
	if timeout == 0 {
		return
	}

	ticks := time.Tick(timeout / 3)
	for {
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
