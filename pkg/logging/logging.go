// Package logging sends the agent's log where the configuration says, in the
// line format that OpenStack log collectors expect.
package logging

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"

	"github.com/coreos/go-systemd/v22/journal"

	"ovn-bgp-agent/pkg/config"
)

// ModuleKey is the attribute that names the part of the agent that speaks. It
// goes into the line's module column: log.With(ModuleKey, "speaker") gives
// "ovn_bgp_agent.speaker".
const ModuleKey = "module"

const rootModule = "ovn_bgp_agent"

// Log owns the destinations. Loggers derived from it follow Reconfigure, and
// never wait for a destination.
type Log struct {
	env   environment
	level slog.LevelVar
	queue queue

	// These belong to the jobs of the queue.
	sinks []sink
	// reported counts the dropped lines that the log has told of.
	reported uint64
}

// environment is what a Log takes from its process and host.
type environment struct {
	stdout, stderr io.Writer
	// syslogSocket is empty for the system's own.
	syslogSocket string
	journal      journalClient
}

// New opens the destinations that cfg names.
func New(cfg config.Logging) (*Log, error) {
	return open(cfg, environment{stdout: os.Stdout, stderr: os.Stderr, journal: journalClient{journal.Enabled, journal.Send}})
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

// Reconfigure switches to cfg, and reopens the log file even if its name is the
// same. After an error the old settings still hold.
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
	l.swap(sinks)
	return nil
}

// Close writes what is queued, unless a destination has stalled, and closes the
// destinations. What is logged later goes to standard error.
func (l *Log) Close() {
	l.swap([]sink{streamSink{l.env.stderr, entry.line}})
	l.queue.flush()
}

func (l *Log) swap(sinks []sink) {
	l.queue.add(0, func() {
		_ = closeSinks(l.sinks) // The new settings hold whether or not the old sinks close well.
		l.sinks = sinks
	})
}

func (l *Log) enqueue(e entry) {
	dropped := l.Dropped()
	l.queue.add(e.size(), func() {
		if dropped > l.reported {
			l.write(entry{
				time: e.time, pid: e.pid, level: slog.LevelWarn, module: rootModule, message: "dropped log lines that were not read in time",
				fields: []field{newField("count", slog.Uint64Value(dropped-l.reported))},
			})
			l.reported = dropped
		}
		l.write(e)
	})
}

// write falls back to standard error.
func (l *Log) write(e entry) {
	var errs []error
	for _, s := range l.sinks {
		errs = append(errs, s.write(e))
	}
	if err := errors.Join(errs...); err != nil {
		e.fields = append(slices.Clip(e.fields), newField("log_error", slog.StringValue(err.Error())))
		fmt.Fprintln(l.env.stderr, e.line())
	}
}

// handler flattens records into entries.
type handler struct {
	level  slog.Leveler
	emit   func(entry)
	module string
	prefix string // The open groups, each followed by a dot.
	fields []field
}

func (h handler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= h.level.Level()
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.fields = slices.Clip(h.fields)
	for _, a := range attrs {
		h.add(h.prefix, a)
	}
	return h
}

func (h handler) WithGroup(name string) slog.Handler {
	if name != "" {
		h.prefix += name + "."
	}
	return h
}

func (h handler) Handle(_ context.Context, r slog.Record) error {
	h.fields = slices.Clip(h.fields)
	for a := range r.Attrs {
		h.add(h.prefix, a)
	}
	h.emit(entry{
		time: r.Time, pid: os.Getpid(), level: r.Level, module: h.module, message: r.Message, fields: h.fields,
	})
	return nil
}

func (h *handler) add(prefix string, a slog.Attr) {
	value := a.Value.Resolve()
	switch {
	case value.Kind() == slog.KindGroup:
		if a.Key != "" {
			prefix += a.Key + "."
		}
		for _, member := range value.Group() {
			h.add(prefix, member)
		}
	case a.Key == "":
	case prefix+a.Key == ModuleKey && !needsQuotes(value.String()):
		h.module = rootModule + "." + value.String()
	default:
		h.fields = append(h.fields, newField(prefix+a.Key, value))
	}
}
