package logging

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"log/syslog"
	"os"
	"strconv"
	"strings"

	"github.com/coreos/go-systemd/v22/journal"

	"ovn-bgp-agent/pkg/config"
)

const programName = "ovn-bgp-agent"

// sink is one destination.
type sink interface {
	write(entry) error
	close() error
}

func openSinks(cfg config.Logging, env environment) ([]sink, error) {
	// Syslog and the journal add their own time, level and process.
	full, short := entry.line, entry.text
	if cfg.JSON {
		full, short = entry.json, entry.json
	}
	var sinks []sink
	if cfg.Journal {
		if !env.journal.enabled() {
			return nil, errors.New("use_journal is set, and the journal's socket /run/systemd/journal/socket does not answer")
		}
		sinks = append(sinks, journalSink{env.journal, cfg.Facility, short})
	}
	if cfg.Stderr {
		sinks = append(sinks, streamSink{env.stderr, full})
	}
	if cfg.File != "" {
		file := &fileSink{path: cfg.File, watch: cfg.WatchFile, format: full}
		if err := file.open(); err != nil {
			return nil, err
		}
		sinks = append(sinks, file)
	}
	if len(sinks) == 0 {
		sinks = append(sinks, streamSink{env.stdout, full})
	}
	if cfg.Syslog {
		sinks = append(sinks, &syslogSink{socket: env.syslogSocket, facility: cfg.Facility, format: short})
	}
	return sinks, nil
}

func closeSinks(sinks []sink) error {
	var errs []error
	for _, s := range sinks {
		errs = append(errs, s.close())
	}
	return errors.Join(errs...)
}

type streamSink struct {
	w      io.Writer
	format func(entry) string
}

func (s streamSink) write(e entry) error {
	_, err := io.WriteString(s.w, s.format(e)+"\n")
	return err
}

func (streamSink) close() error { return nil }

type fileSink struct {
	path   string
	watch  bool
	format func(entry) string

	file     *os.File
	identity os.FileInfo
}

// open keeps the file it has if it cannot get a new one.
func (s *fileSink) open() error {
	file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return fmt.Errorf("log file: %w", err)
	}
	identity, err := file.Stat()
	if err != nil {
		return errors.Join(fmt.Errorf("log file: %w", err), file.Close())
	}
	if s.file != nil {
		s.file.Close()
	}
	s.file, s.identity = file, identity
	return nil
}

func (s *fileSink) write(e entry) error {
	if s.watch {
		if now, err := os.Stat(s.path); err != nil || !os.SameFile(now, s.identity) {
			if err := s.open(); err != nil {
				return err
			}
		}
	}
	return streamSink{s.file, s.format}.write(e)
}

func (s *fileSink) close() error { return s.file.Close() }

// syslogSink connects when it has something to say, as syslog(3) does, so the
// agent can start before the syslog daemon.
type syslogSink struct {
	socket   string
	facility syslog.Priority
	format   func(entry) string

	w *syslog.Writer
}

func (s *syslogSink) write(e entry) (err error) {
	if s.w == nil {
		network := ""
		if s.socket != "" {
			network = "unixgram"
		}
		if s.w, err = syslog.Dial(network, s.socket, s.facility, programName); err != nil {
			return fmt.Errorf("syslog: %w", err)
		}
	}
	switch text := s.format(e); {
	case e.level >= slog.LevelError:
		return s.w.Err(text)
	case e.level >= slog.LevelWarn:
		return s.w.Warning(text)
	case e.level >= slog.LevelInfo:
		return s.w.Info(text)
	default:
		return s.w.Debug(text)
	}
}

func (s *syslogSink) close() error {
	if s.w == nil {
		return nil
	}
	return s.w.Close()
}

// journalClient has the two functions of the package journal.
type journalClient struct {
	enabled func() bool
	send    func(message string, priority journal.Priority, fields map[string]string) error
}

type journalSink struct {
	client   journalClient
	facility syslog.Priority
	format   func(entry) string
}

func (s journalSink) write(e entry) error {
	fields := map[string]string{
		"SYSLOG_IDENTIFIER": programName,
		"SYSLOG_FACILITY":   strconv.Itoa(int(s.facility >> 3)),
		"LOGGER_NAME":       e.module,
	}
	for _, f := range e.fields {
		fields[journalName(f.key)] = f.text
	}
	return s.client.send(s.format(e), journal.Priority(e.severity().priority), fields)
}

func (journalSink) close() error { return nil }

// journalName has a prefix so that a field such as "priority" cannot replace
// one of the journal's own.
func journalName(key string) string {
	return "BGP_" + strings.Map(func(r rune) rune {
		if r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToUpper(key))
}
