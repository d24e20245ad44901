package logging

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"ovn-bgp-agent/pkg/printable"
)

const timeLayout = "2006-01-02 15:04:05.000"

// entry is one thing logged.
type entry struct {
	time    time.Time
	pid     int
	level   slog.Level
	module  string
	message string
	fields  []field
}

// field holds its value as text, since the original may change while an entry is queued.
type field struct {
	key, text string
	json      json.RawMessage
}

func newField(key string, value slog.Value) field {
	f := field{key: key, text: value.String()}
	if value.Kind() == slog.KindTime {
		f.text = value.Time().Format(time.RFC3339Nano)
	}
	switch value.Any().(type) {
	case error, fmt.Stringer: // Their text says more than their members do.
	default:
		f.json, _ = json.Marshal(value.Any()) // What JSON cannot hold goes as text.
	}
	if f.json == nil {
		f.json, _ = json.Marshal(f.text) // A string always encodes.
	}
	return f
}

// size is about the memory that an entry takes.
func (e entry) size() int {
	size := 128 + len(e.message)
	for _, f := range e.fields {
		size += 56 + len(f.text) + len(f.json)
	}
	return size
}

// severity is a level as Python's logging and as syslog know it.
type severity struct {
	name     string
	number   int
	priority int
}

func (e entry) severity() severity {
	switch {
	case e.level >= slog.LevelError:
		return severity{"ERROR", 40, 3}
	case e.level >= slog.LevelWarn:
		return severity{"WARNING", 30, 4}
	case e.level >= slog.LevelInfo:
		return severity{"INFO", 20, 6}
	}
	return severity{"DEBUG", 10, 7}
}

// line is oslo.log's default format. "[-]" is where it puts a request context.
func (e entry) line() string {
	return fmt.Sprintf("%s %d %s %s [-] %s", e.time.Format(timeLayout), e.pid, e.severity().name, e.module, e.text())
}

// text is the message and its fields. It never holds a line break, so a name
// from a database cannot pass for a log line of its own.
func (e entry) text() string {
	var b strings.Builder
	b.WriteString(printable.Escape(e.message))
	for _, f := range e.fields {
		b.WriteString(" " + quote(f.key) + "=" + quote(f.text))
	}
	return b.String()
}

func needsQuotes(s string) bool {
	return s == "" || strings.ContainsAny(s, ` "=`) || strings.ContainsFunc(s, printable.Not)
}

func quote(s string) string {
	if needsQuotes(s) {
		return strconv.Quote(s)
	}
	return s
}

// json uses the member names of oslo.log's JSON formatter.
func (e entry) json() string {
	extra := make(map[string]json.RawMessage, len(e.fields))
	for _, f := range e.fields {
		extra[f.key] = f.json
	}
	out, _ := json.Marshal(struct { // Strings, integers and valid JSON always encode.
		Time      string                     `json:"asctime"`
		Created   json.Number                `json:"created"`
		Process   int                        `json:"process"`
		LevelName string                     `json:"levelname"`
		LevelNo   int                        `json:"levelno"`
		Name      string                     `json:"name"`
		Message   string                     `json:"message"`
		Extra     map[string]json.RawMessage `json:"extra"`
	}{
		e.time.Format(timeLayout), json.Number(fmt.Sprintf("%d.%06d", e.time.Unix(), e.time.Nanosecond()/1000)),
		e.pid, e.severity().name, e.severity().number, e.module, e.message, extra,
	})
	return string(out)
}
