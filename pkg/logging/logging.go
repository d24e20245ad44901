// Package logging owns the agent's log. It writes to the destinations that the configuration
// names, in the line format that OpenStack log collectors expect.
//
// Logging never blocks the caller. Entries wait in a queue of limited size, and are dropped
// and counted if a destination is too slow.
package logging

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"

	"github.com/coreos/go-systemd/v22/journal"

	"ovn-bgp-agent/pkg/config"
)

// ModuleKey is the attribute that says which part of the agent logs a line. Its value goes
// into the line's module column: log.With(ModuleKey, "speaker") gives "ovn_bgp_agent.speaker".
const ModuleKey = "module"

const rootModule = "ovn_bgp_agent"

// Log owns the open destinations. After Reconfigure, every logger that came from it writes
// to the new ones.
type Log struct {
	env   environment
	level slog.LevelVar
	queue queue

	// Only the queue's jobs use the fields below. Jobs run one at a time, so no lock is needed.
	sinks []sink
	// reportedDrops counts the dropped lines that the log has already warned of.
	reportedDrops uint64
}

// environment is what a Log uses of its process and host. Tests replace it.
type environment struct {
	stdout, stderr io.Writer
	// syslogSocket is the path of syslog's socket, or empty for the system's default.
	syslogSocket string
	journal      journalClient
}

// New opens the destinations that cfg names.
func New(cfg config.Logging) (*Log, error) {
	return open(cfg, environment{
		stdout:  os.Stdout,
		stderr:  os.Stderr,
		journal: journalClient{enabled: journal.Enabled, send: journal.Send},
	})
}

func open(cfg config.Logging, env environment) (*Log, error) {
	l := &Log{env: env}
	if err := l.Reconfigure(cfg); err != nil {
		return nil, err
	}
	return l, nil
}

// Logger returns a logger that writes to l.
func (l *Log) Logger() *slog.Logger {
	return slog.New(handler{level: &l.level, emit: l.enqueue, module: rootModule})
}

// Dropped counts the lines that were lost because a destination did not take them in time.
func (l *Log) Dropped() uint64 { return l.queue.droppedJobs() }

// Reconfigure switches to the settings of cfg. It reopens the log file even if the name is
// the same, as log rotation needs. After an error the old settings still hold.
func (l *Log) Reconfigure(cfg config.Logging) error {
	sinks, err := openSinks(cfg, l.env)
	if err != nil {
		return err
	}
	if cfg.Debug {
		l.level.Set(slog.LevelDebug)
	} else {
		l.level.Set(slog.LevelInfo)
	}
	l.replaceSinks(sinks)
	return nil
}

// Close writes the queued lines and closes the destinations. It gives up after flushTimeout
// if a destination has stalled. Lines that are logged after Close go to standard error.
func (l *Log) Close() {
	l.replaceSinks([]sink{streamSink{w: l.env.stderr, format: entry.line}})
	l.queue.flush()
}

// replaceSinks goes through the queue, so that earlier lines still reach the old sinks.
func (l *Log) replaceSinks(sinks []sink) {
	l.queue.add(0, func() {
		_ = closeSinks(l.sinks) // The new settings hold even if an old sink fails to close.
		l.sinks = sinks
	})
}

// enqueue queues an entry for writing. If lines were dropped just before it, a warning marks
// the gap.
func (l *Log) enqueue(e entry) {
	dropped := l.Dropped()
	l.queue.add(e.size(), func() {
		if dropped > l.reportedDrops {
			l.write(dropWarning(e, dropped-l.reportedDrops))
			l.reportedDrops = dropped
		}
		l.write(e)
	})
}

// dropWarning returns the entry which says that count lines were dropped before next.
func dropWarning(next entry, count uint64) entry {
	return entry{
		time:    next.time,
		pid:     next.pid,
		level:   slog.LevelWarn,
		module:  rootModule,
		message: "dropped log lines that were not read in time",
		fields:  []field{newField("count", slog.Uint64Value(count))},
	}
}

// write sends an entry to every sink. If any of them fails, the entry also goes to standard
// error, together with the failure.
func (l *Log) write(e entry) {
	var errs []error
	for _, s := range l.sinks {
		errs = append(errs, s.write(e))
	}
	if err := errors.Join(errs...); err != nil {
		failure := newField("log_error", slog.StringValue(err.Error()))
		e.fields = append(slices.Clip(e.fields), failure)
		fmt.Fprintln(l.env.stderr, e.line())
	}
}
