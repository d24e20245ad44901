package lab

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
)

// Run is [Main] for a plain program: it runs fn inside the lab, and exits
// with status 1 if fn failed. Whatever main does before Run happens twice,
// outside and inside, so it should only parse flags.
func Run(fn func(T), opts ...Option) {
	if !Inside() {
		os.Exit(exitStatus(Exec(os.Args[1:], opts...)))
	}
	t := new(programT)
	t.call(func() { fn(t) })
	for _, cleanup := range slices.Backward(t.cleanups) {
		t.call(cleanup)
	}
	if t.Failed() {
		os.Exit(1)
	}
	os.Exit(0)
}

// Exec starts this program again inside the lab with the given arguments, and
// waits for it. There it finds [Inside] true and should call [Run]. Exec is
// for a program that enters the lab more than once; results come back through
// files under the working directory.
func Exec(args []string, opts ...Option) error {
	l, err := newLauncher(opts)
	if err != nil {
		return err
	}
	defer l.close()
	return l.run(l.kernel, args)
}

// programT is the T of a program that is not a test.
type programT struct {
	mu       sync.Mutex
	failed   bool
	cleanups []func()
}

// call runs fn on a goroutine that Fatalf can end.
func (t *programT) call(fn func()) {
	var wg sync.WaitGroup
	wg.Go(fn)
	wg.Wait()
}

func (t *programT) Helper() {}

func (t *programT) Logf(format string, args ...any) {
	fmt.Fprintln(os.Stderr, fmt.Sprintf(format, args...))
}

func (t *programT) Errorf(format string, args ...any) {
	t.Logf(format, args...)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failed = true
}

func (t *programT) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	runtime.Goexit()
}

func (t *programT) Failed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failed
}

func (t *programT) Cleanup(fn func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, fn)
}
