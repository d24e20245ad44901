package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// T is the part of testing.TB that the lab uses. [Run] provides one to
// programs that are not tests.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

// A Lab owns the hosts and processes of one test. They end with the test, and
// if it failed the end of each log is shown.
type Lab struct {
	t     T
	dir   string
	local *Host

	mu        sync.Mutex
	hosts     []*Host
	processes []*Process
}

// serial keeps names and ports apart among all labs of this process.
var serial atomic.Int32

func next() int { return int(serial.Add(1)) }

// New returns an empty lab. Labs share nothing, so tests may run in parallel.
func New(t T) *Lab {
	t.Helper()
	if !Inside() {
		t.Fatalf("not inside the lab: call lab.Main from TestMain, or lab.Run from main")
	}
	l := &Lab{t: t, dir: fmt.Sprintf("/lab/%d", next())}
	l.local = &Host{Name: "lab", lab: l, t: t}
	l.must(os.MkdirAll(l.dir, 0o755))
	t.Cleanup(l.close)
	return l
}

// Dir is a directory that every host sees under the same name.
func (l *Lab) Dir() string { return l.dir }

// Local is the host on which the test's own goroutines run. It has only a
// loopback device and, unlike other hosts, is common to all tests.
func (l *Lab) Local() *Host { return l.local }

func (l *Lab) close() {
	if s, ok := l.t.(interface{ Skipped() bool }); ok && s.Skipped() {
		l.t.Errorf("a test that uses the lab must not skip")
	}
	if l.t.Failed() {
		for _, p := range l.processes {
			p.showLog()
		}
	}
	l.KillProcesses()
	for _, h := range l.hosts {
		h.close()
	}
	os.RemoveAll(l.dir)
}

// KillProcesses ends every process that the lab has started.
func (l *Lab) KillProcesses() {
	for _, p := range l.processes {
		p.Kill()
	}
}

// path returns an unused file name in the lab's directory.
func (l *Lab) path(name string) string {
	return filepath.Join(l.dir, fmt.Sprintf("%d-%s", next(), name))
}

func (l *Lab) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatalf("%v", err)
	}
}

// Scale stretches a deadline to suit the guest, where emulation makes
// everything slower.
func Scale(d time.Duration) time.Duration {
	if InGuest() {
		return 6 * d
	}
	return d
}

// patience bounds every wait and every command. It is long because it only
// matters when something is broken, and machines are often shared.
func patience() time.Duration { return Scale(40 * time.Second) }

// Eventually waits until check returns nil, and fails with its last error if
// that takes too long.
func (l *Lab) Eventually(what string, check func() error) {
	l.t.Helper()
	deadline := time.Now().Add(patience())
	for pause := Scale(5 * time.Millisecond); ; pause = min(pause*3/2, Scale(150*time.Millisecond)) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			l.t.Fatalf("waited %v for %s: %v", patience(), what, err)
		}
		time.Sleep(pause)
	}
}

// Until is [Lab.Eventually] for a condition that has no more to say than no.
func (l *Lab) Until(what string, cond func() bool) {
	l.t.Helper()
	l.Eventually(what, func() error {
		if !cond() {
			return fmt.Errorf("it did not happen")
		}
		return nil
	})
}

// Parallel runs the functions at once and waits for them all. Unlike plain
// goroutines they may call Fatalf, which then ends the caller too.
func Parallel(fns ...func()) {
	var wg sync.WaitGroup
	var returned atomic.Int32
	for _, fn := range fns {
		wg.Go(func() {
			fn()
			returned.Add(1)
		})
	}
	wg.Wait()
	if int(returned.Load()) != len(fns) {
		runtime.Goexit()
	}
}
