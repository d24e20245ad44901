package logging

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/journal"

	"ovn-bgp-agent/pkg/printable"
)

const timeLayout = "2006-01-02 15:04:05.000"

// entry is one log record, with its attributes flattened into fields.
type entry struct {
	time    time.Time
	pid     int
	level   slog.Level
	module  string
	message string
	fields  []field
}

// field is one attribute of an entry. The value is encoded at once, in both formats, because
// the caller may change the original while the entry waits in the queue.
type field struct {
	key  string
	text string
	json json.RawMessage
}

func newField(key string, value slog.Value) field {
	f := field{key: key, text: value.String()}
	if value.Kind() == slog.KindTime {
		f.text = value.Time().Format(time.RFC3339Nano)
	}

	switch value.Any().(type) {
	case error, fmt.Stringer:
		// The text of these says more than their struct members would.
	default:
		f.json, _ = json.Marshal(value.Any())
	}
	// A value that JSON cannot hold, such as NaN, is logged as its text too.
	if f.json == nil {
		f.json, _ = json.Marshal(f.text) // A string always encodes.
	}
	return f
}

// size estimates how many bytes of memory the entry takes.
func (e entry) size() int {
	const (
		entryOverhead = 128
		fieldOverhead = 56
	)
	size := entryOverhead + len(e.message)
	for _, f := range e.fields {
		size += fieldOverhead + len(f.text) + len(f.json)
	}
	return size
}

// severity is a log level in the terms of other logging systems.
type severity struct {
	// name and number are those of Python's logging module.
	name   string
	number int
	// priority is that of syslog and the journal.
	priority journal.Priority
}

func (e entry) severity() severity {
	switch {
	case e.level >= slog.LevelError:
		return severity{name: "ERROR", number: 40, priority: journal.PriErr}
	case e.level >= slog.LevelWarn:
		return severity{name: "WARNING", number: 30, priority: journal.PriWarning}
	case e.level >= slog.LevelInfo:
		return severity{name: "INFO", number: 20, priority: journal.PriInfo}
	}
	return severity{name: "DEBUG", number: 10, priority: journal.PriDebug}
}

// line formats the entry in oslo.log's default format. "[-]" stands where oslo.log would put
// a request context.
func (e entry) line() string {
	timestamp := e.time.Format(timeLayout)
	return fmt.Sprintf("%s %d %s %s [-] %s", timestamp, e.pid, e.severity().name, e.module, e.text())
}

// text formats the message and its fields. The result never holds a line break, so a name
// from a database cannot forge a log line.
func (e entry) text() string {
	var b strings.Builder
	b.WriteString(printable.Escape(e.message))
	for _, f := range e.fields {
		b.WriteString(" " + quoteIfNeeded(f.key) + "=" + quoteIfNeeded(f.text))
	}
	return b.String()
}

// needsQuotes reports whether s would be ambiguous or unsafe as one side of key=value.
func needsQuotes(s string) bool {
	return s == "" || strings.ContainsAny(s, ` "=`) || strings.ContainsFunc(s, printable.NeedsEscape)
}

func quoteIfNeeded(s string) string {
	if needsQuotes(s) {
		return strconv.Quote(s)
	}
	return s
}

// osloRecord has the member names of oslo.log's JSON formatter.
type osloRecord struct {
	Time      string                     `json:"asctime"`
	Created   json.Number                `json:"created"`
	Process   int                        `json:"process"`
	LevelName string                     `json:"levelname"`
	LevelNo   int                        `json:"levelno"`
	Name      string                     `json:"name"`
	Message   string                     `json:"message"`
	Extra     map[string]json.RawMessage `json:"extra"`
}

// json formats the entry as one line of JSON.
func (e entry) json() string {
	extra := make(map[string]json.RawMessage, len(e.fields))
	for _, f := range e.fields {
		extra[f.key] = f.json
	}
	unixSeconds := fmt.Sprintf("%d.%06d", e.time.Unix(), e.time.Nanosecond()/1000)
	record := osloRecord{
		Time:      e.time.Format(timeLayout),
		Created:   json.Number(unixSeconds),
		Process:   e.pid,
		LevelName: e.severity().name,
		LevelNo:   e.severity().number,
		Name:      e.module,
		Message:   e.message,
		Extra:     extra,
	}
	out, _ := json.Marshal(record) // Strings, integers and valid JSON always encode.
	return string(out)
}
