package speaker

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	gobgplog "github.com/osrg/gobgp/v3/pkg/log"
	"github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// routerLog takes GoBGP's log, which is the only place where it says why a
// session fails. It repeats that at every attempt, so its warnings are passed on
// at debug level, and the session reports the cause once.
type routerLog struct {
	log *slog.Logger

	mu        sync.Mutex
	up        bool
	lastFault string
	// notified is set once a notification has gone either way.
	notified bool
}

// fault returns the latest reason for a failure since the session was last up.
func (l *routerLog) fault(established bool) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.up = established; established {
		l.lastFault = ""
	}
	return l.lastFault
}

// takeNotified reports whether there has been a notification since the last call.
func (l *routerLog) takeNotified() (notified bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	notified, l.notified = l.notified, false
	return notified
}

func (l *routerLog) note(msg string, fields gobgplog.Fields) {
	var fault string
	switch msg {
	case "failed to connect":
		fault = fmt.Sprint(fields["Error"])
	case "sent notification", "received notification":
		fault = msg + ": " + describeNotification(fields)
	case "hold timer expired":
		fault = msg
	default:
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastFault = fault
	l.notified = l.notified || l.up && msg != "failed to connect"
}

func describeNotification(fields gobgplog.Fields) string {
	if err, ok := fields["Data"].(error); ok {
		return err.Error()
	}
	code, _ := fields["Code"].(uint8)
	subcode, _ := fields["Subcode"].(uint8)
	return strings.TrimSpace(bgp.NewNotificationErrorCode(code, subcode).String())
}

func (l *routerLog) pass(level slog.Level, msg string, fields gobgplog.Fields) {
	l.note(msg, fields)
	if !l.log.Enabled(context.Background(), level) {
		return
	}
	attrs := []slog.Attr{slog.String("event", msg)}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		attrs = append(attrs, slog.Any(strings.ToLower(key), fields[key]))
	}
	l.log.LogAttrs(context.Background(), level, "GoBGP", attrs...)
}

// Debug is a line for each message sent, which is too much even for a debug log.
func (l *routerLog) Debug(msg string, fields gobgplog.Fields) { l.note(msg, fields) }

func (l *routerLog) Info(msg string, fields gobgplog.Fields) { l.pass(slog.LevelDebug, msg, fields) }

func (l *routerLog) Warn(msg string, fields gobgplog.Fields) { l.pass(slog.LevelDebug, msg, fields) }

func (l *routerLog) Error(msg string, fields gobgplog.Fields) { l.pass(slog.LevelError, msg, fields) }
func (l *routerLog) Fatal(msg string, fields gobgplog.Fields) { l.Panic(msg, fields) }

func (l *routerLog) Panic(msg string, fields gobgplog.Fields) {
	l.Error(msg, fields)
	panic("GoBGP: " + msg)
}

func (*routerLog) SetLevel(gobgplog.LogLevel) {}

// GetLevel asks for debug messages while the session is down, as a failure to
// connect is one of those.
func (l *routerLog) GetLevel() gobgplog.LogLevel {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.up {
		return gobgplog.InfoLevel
	}
	return gobgplog.DebugLevel
}
