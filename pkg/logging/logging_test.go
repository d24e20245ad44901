package logging

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"log/syslog"
	"math"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coreos/go-systemd/v22/journal"
	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/pkg/config"
)

var osloLine = regexp.MustCompile(`^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3} \d+ ((?:DEBUG|INFO|WARNING|ERROR) \S+ \[-\] [^\r\n]*)\n$`)

type fakeJournal struct {
	absent   bool
	priority journal.Priority
	fields   map[string]string
}

func (j *fakeJournal) enabled() bool { return !j.absent }

func (j *fakeJournal) send(message string, priority journal.Priority, fields map[string]string) error {
	fields["MESSAGE"] = message
	j.priority, j.fields = priority, fields
	return nil
}

type rig struct {
	*Log
	log            *slog.Logger
	stdout, stderr bytes.Buffer
	journal        fakeJournal
}

// newRig works in a fresh directory, where it expects syslog at "log.sock".
func newRig(t *testing.T, cfg config.Logging) *rig {
	t.Helper()
	t.Chdir(t.TempDir())
	r := &rig{}
	var err error
	if r.Log, err = open(cfg, environment{&r.stdout, &r.stderr, "log.sock", journalClient{r.journal.enabled, r.journal.send}}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	// Each line is written by the time that its call returns.
	r.log = slog.New(handler{level: &r.level, module: rootModule, emit: func(e entry) {
		r.enqueue(e)
		r.queue.flush()
	}})
	return r
}

func lineCount(path string) int {
	data, _ := os.ReadFile(path) // A missing file has no lines.
	return bytes.Count(data, []byte("\n"))
}

func TestLineFormat(t *testing.T) {
	r := newRig(t, config.Logging{Debug: true})
	for want, write := range map[string]func(){
		`INFO ovn_bgp_agent [-] exposed ip=192.0.2.1 n=2 took=1s`: func() {
			r.log.Info("exposed", "ip", netip.MustParseAddr("192.0.2.1"), "n", 2, "took", time.Second)
		},
		`WARNING ovn_bgp_agent.speaker [-] down peer=a`: func() { r.log.With(ModuleKey, "speaker", "peer", "a").Warn("down") },
		`ERROR ovn_bgp_agent [-] a\nb error="x\ny" port=""`: func() {
			r.log.Error("a\nb", "error", errors.New("x\ny"), "port", "")
		},
		`DEBUG ovn_bgp_agent [-] m a=1 g.b=2 g.h.c="x y"`: func() {
			r.log.With("a", 1).WithGroup("g").With("b", 2).Debug("m", slog.Group("h", "c", "x y"))
		},
	} {
		r.stdout.Reset()
		write()
		if m := osloLine.FindStringSubmatch(r.stdout.String()); m == nil || m[1] != want {
			t.Errorf("got %q, want time, process and %q", r.stdout.String(), want)
		}
	}
}

func TestJSONFormat(t *testing.T) {
	r := newRig(t, config.Logging{JSON: true})
	r.log.Warn("m", "n", 2, "ok", true, "error", errors.New("x"), "list", []string{"a"}, "ratio", math.NaN())
	var got map[string]any
	if err := json.Unmarshal(r.stdout.Bytes(), &got); err != nil {
		t.Fatal(err)
	}
	want := map[string]any{
		"asctime": got["asctime"], "created": got["created"], "process": float64(os.Getpid()),
		"levelname": "WARNING", "levelno": 30.0, "name": "ovn_bgp_agent", "message": "m",
		"extra": map[string]any{"n": 2.0, "ok": true, "error": "x", "list": []any{"a"}, "ratio": "NaN"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestDestinations(t *testing.T) {
	for want, cfg := range map[string]config.Logging{
		"stdout":              {},
		"stderr":              {Stderr: true},
		"file":                {File: "a.log"},
		"journal":             {Journal: true},
		"stderr file journal": {Stderr: true, File: "a.log", Journal: true},
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t, cfg)
			r.log.Info("m")
			for name, used := range map[string]bool{
				"stdout": r.stdout.Len() > 0, "stderr": r.stderr.Len() > 0,
				"file": lineCount("a.log") > 0, "journal": r.journal.fields != nil,
			} {
				if used != strings.Contains(want, name) {
					t.Errorf("%s used: %v", name, used)
				}
			}
		})
	}
}

func TestJournalFields(t *testing.T) {
	r := newRig(t, config.Logging{Journal: true, Facility: syslog.LOG_DAEMON})
	r.log.Error("m", "rule.priority", 5)
	want := map[string]string{
		"MESSAGE": "m rule.priority=5", "BGP_RULE_PRIORITY": "5",
		"SYSLOG_IDENTIFIER": "ovn-bgp-agent", "SYSLOG_FACILITY": "3", "LOGGER_NAME": "ovn_bgp_agent",
	}
	if diff := cmp.Diff(want, r.journal.fields); diff != "" || r.journal.priority != journal.PriErr {
		t.Errorf("priority %d, fields:\n%s", r.journal.priority, diff)
	}
}

func TestSyslogMayStartLater(t *testing.T) {
	r := newRig(t, config.Logging{Syslog: true, Facility: syslog.LOG_LOCAL0})
	r.log.Info("early")
	if !strings.Contains(r.stdout.String(), "early") || !strings.Contains(r.stderr.String(), "early log_error=") {
		t.Errorf("without syslog: stdout %q, stderr %q", &r.stdout, &r.stderr)
	}
	daemon, err := net.ListenPacket("unixgram", "log.sock")
	if err != nil {
		t.Fatal(err)
	}
	defer daemon.Close()
	r.log.Warn("late", "k", "v")
	buf := make([]byte, 512)
	if err := daemon.SetReadDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	n, _, err := daemon.ReadFrom(buf)
	if !regexp.MustCompile(`^<132>.* ovn-bgp-agent\[\d+\]: late k=v\n$`).Match(buf[:n]) {
		t.Errorf("syslog got %q, %v", buf[:n], err)
	}
}

func TestRotation(t *testing.T) {
	for _, watch := range []bool{true, false} {
		cfg := config.Logging{File: "a.log", WatchFile: watch}
		r := newRig(t, cfg)
		r.log.Info("before")
		if err := os.Rename("a.log", "a.log.1"); err != nil {
			t.Fatal(err)
		}
		r.log.Info("after")
		if fresh := lineCount("a.log"); (fresh == 1) != watch || fresh+lineCount("a.log.1") != 2 {
			t.Errorf("watch %v: %d new and %d rotated lines", watch, fresh, lineCount("a.log.1"))
		}
		before := lineCount("a.log")
		if err := r.Reconfigure(cfg); err != nil {
			t.Fatal(err)
		}
		r.log.Info("reloaded")
		if got := lineCount("a.log"); got != before+1 {
			t.Errorf("watch %v: %d lines after a reload, want %d", watch, got, before+1)
		}
	}
}

func TestFailedReconfigureKeepsTheOld(t *testing.T) {
	r := newRig(t, config.Logging{File: "a.log"})
	r.journal.absent = true
	for _, bad := range []config.Logging{{Debug: true, File: filepath.Join("gone", "b.log")}, {Debug: true, Journal: true}} {
		if err := r.Reconfigure(bad); err == nil {
			t.Errorf("%+v is accepted", bad)
		}
	}
	r.log.Debug("hidden")
	r.log.Info("shown")
	if got := lineCount("a.log"); got != 1 {
		t.Errorf("the old file has %d lines, want 1", got)
	}
}

func TestReconfigureAndCloseLoseNoLine(t *testing.T) {
	const lines = 200
	r := newRig(t, config.Logging{File: "a.log"})
	derived := r.log.With("k", "v")
	var wg sync.WaitGroup
	wg.Go(func() {
		for range lines {
			derived.Info("m")
		}
	})
	for _, file := range []string{"b.log", "a.log", "b.log"} {
		if err := r.Reconfigure(config.Logging{File: file, Debug: true}); err != nil {
			t.Error(err)
		}
	}
	wg.Wait()
	derived.Debug("now shown")
	r.Close()
	derived.Info("after close")
	if got := lineCount("a.log") + lineCount("b.log"); got != lines+1 || !strings.Contains(r.stderr.String(), "after close") {
		t.Errorf("%d lines in the files, want %d; stderr %q", got, lines+1, &r.stderr)
	}
}

func FuzzEntryIsOneLine(f *testing.F) {
	f.Add("m\r\n2026-01-01 00:00:00.000 1 ERROR x [-] y", "module", "a b\n")
	f.Add("\xff\u2028", "k\n", "\x00")
	f.Fuzz(func(t *testing.T, message, key, value string) {
		var text, object bytes.Buffer
		l := &Log{sinks: []sink{streamSink{&text, entry.line}, streamSink{&object, entry.json}}}
		l.Logger().Info(message, key, value)
		l.queue.flush()
		if !osloLine.Match(text.Bytes()) {
			t.Errorf("not one oslo line: %q", &text)
		}
		if !json.Valid(object.Bytes()) || bytes.Count(object.Bytes(), []byte("\n")) != 1 {
			t.Errorf("not one JSON line: %q", &object)
		}
	})
}
