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

var errNoJournal = errors.New(
	"use_journal is set, and the journal's socket /run/systemd/journal/socket does not answer")

// sink is one open destination of the log.
type sink interface {
	write(entry) error
	close() error
}

// openSinks opens the destinations that cfg names. Standard output is used if cfg names none,
// or only syslog.
func openSinks(cfg config.Logging, env environment) ([]sink, error) {
	fullFormat := entry.line
	// Syslog and the journal add the time, the level and the process ID themselves.
	shortFormat := entry.text
	if cfg.JSON {
		fullFormat = entry.json
		shortFormat = entry.json
	}

	var sinks []sink
	if cfg.Journal {
		if !env.journal.enabled() {
			return nil, errNoJournal
		}
		sinks = append(sinks, journalSink{client: env.journal, facility: cfg.Facility, format: shortFormat})
	}
	if cfg.Stderr {
		sinks = append(sinks, streamSink{w: env.stderr, format: fullFormat})
	}
	if cfg.File != "" {
		file := &fileSink{path: cfg.File, watch: cfg.WatchFile, format: fullFormat}
		if err := file.open(); err != nil {
			return nil, err
		}
		sinks = append(sinks, file)
	}
	if len(sinks) == 0 {
		sinks = append(sinks, streamSink{w: env.stdout, format: fullFormat})
	}
	if cfg.Syslog {
		sinks = append(sinks, &syslogSink{socket: env.syslogSocket, facility: cfg.Facility, format: shortFormat})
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

// streamSink writes lines to a stream that it does not own, such as standard error.
type streamSink struct {
	w      io.Writer
	format func(entry) string
}

func (s streamSink) write(e entry) error {
	_, err := io.WriteString(s.w, s.format(e)+"\n")
	return err
}

func (streamSink) close() error { return nil }

// fileSink appends lines to a file.
type fileSink struct {
	path string
	// watch makes the sink reopen the path once log rotation has moved or removed the file.
	watch  bool
	format func(entry) string

	file *os.File
	// identity holds the device and the inode of the open file.
	identity os.FileInfo
}

// open opens the path anew. If that fails, the sink keeps the file that it has.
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
	s.file = file
	s.identity = identity
	return nil
}

func (s *fileSink) write(e entry) error {
	if s.watch && s.wasRotated() {
		if err := s.open(); err != nil {
			return err
		}
	}
	return streamSink{w: s.file, format: s.format}.write(e)
}

// wasRotated reports whether the path no longer leads to the open file.
func (s *fileSink) wasRotated() bool {
	current, err := os.Stat(s.path)
	return err != nil || !os.SameFile(current, s.identity)
}

func (s *fileSink) close() error { return s.file.Close() }

// syslogSink writes to the syslog daemon. Like syslog(3), it connects only when it has a line
// to write, so the agent can start before the daemon.
type syslogSink struct {
	socket   string
	facility syslog.Priority
	format   func(entry) string

	w *syslog.Writer
}

func (s *syslogSink) connect() error {
	network := "" // With no network and no address, syslog.Dial finds the system's socket.
	if s.socket != "" {
		network = "unixgram"
	}
	w, err := syslog.Dial(network, s.socket, s.facility, programName)
	if err != nil {
		return fmt.Errorf("syslog: %w", err)
	}
	s.w = w
	return nil
}

func (s *syslogSink) write(e entry) error {
	if s.w == nil {
		if err := s.connect(); err != nil {
			return err
		}
	}

	text := s.format(e)
	switch {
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

// journalClient holds the functions that reach systemd's journal, so that tests can replace them.
type journalClient struct {
	enabled func() bool
	send    func(message string, priority journal.Priority, fields map[string]string) error
}

// journalSink writes to systemd's journal. Each field of an entry also becomes a journal field.
type journalSink struct {
	client   journalClient
	facility syslog.Priority
	format   func(entry) string
}

func (s journalSink) write(e entry) error {
	// A syslog.Priority keeps its three low bits for the severity.
	facilityNumber := int(s.facility >> 3)
	fields := map[string]string{
		"SYSLOG_IDENTIFIER": programName,
		"SYSLOG_FACILITY":   strconv.Itoa(facilityNumber),
		"LOGGER_NAME":       e.module,
	}
	for _, f := range e.fields {
		fields[journalFieldName(f.key)] = f.text
	}
	return s.client.send(s.format(e), e.severity().priority, fields)
}

func (journalSink) close() error { return nil }

// journalFieldName turns a key into a name that the journal accepts: capitals, digits and
// underscores. The prefix keeps a key such as "priority" from replacing a field of the
// journal's own.
func journalFieldName(key string) string {
	replaceInvalid := func(r rune) rune {
		isCapital := r >= 'A' && r <= 'Z'
		isDigit := r >= '0' && r <= '9'
		if isCapital || isDigit {
			return r
		}
		return '_'
	}
	return "BGP_" + strings.Map(replaceInvalid, strings.ToUpper(key))
}
