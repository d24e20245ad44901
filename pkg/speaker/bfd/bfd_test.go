package bfd

import (
	"context"
	"encoding/hex"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/task"
)

var usual = config.BFD{Transmit: 300 * time.Millisecond, Receive: 300 * time.Millisecond, Multiplier: 3}

func TestWireFormat(t *testing.T) {
	p := packet{diagnostic: detectionTimeExpired, state: Up, flags: poll, detectMult: 3, myDiscriminator: 1, yourDiscriminator: 2, desiredMinTx: time.Second, requiredMinRx: 300 * time.Millisecond}
	if got, want := hex.EncodeToString(p.encode()), "21e003180000000100000002000f4240000493e000000000"; got != want {
		t.Errorf("encoded %s, want %s", got, want)
	}
	if got, ok := decode(p.encode()); !ok || got != p {
		t.Errorf("decoded %+v, %t", got, ok)
	}
	for name, spoil := range map[string]func([]byte) []byte{
		"cut short":             func(b []byte) []byte { return b[:23] },
		"another version":       func(b []byte) []byte { b[0] = 0; return b },
		"authenticated":         func(b []byte) []byte { b[1] |= 4; return b },
		"multipoint":            func(b []byte) []byte { b[1] |= 1; return b },
		"no multiplier":         func(b []byte) []byte { b[2] = 0; return b },
		"longer than it is":     func(b []byte) []byte { b[3] = 25; return b },
		"no own discriminator":  func(b []byte) []byte { b[7] = 0; return b },
		"up without knowing us": func(b []byte) []byte { b[11] = 0; return b },
	} {
		if _, ok := decode(spoil(p.encode())); ok {
			t.Errorf("a packet that is %s was taken", name)
		}
	}
}

func TestTransitions(t *testing.T) {
	// Each row has the next state for a packet that says AdminDown, Down, Init and Up.
	for from, row := range map[State][4]State{Down: {Down, Init, Up, Down}, Init: {Down, Init, Up, Up}, Up: {Down, Down, Up, Up}} {
		for heard, want := range row {
			m := newMachine(usual, 1)
			m.state = from
			failed := m.receive(packet{state: State(heard)})
			if m.state != want || failed != (from == Up && State(heard) == Down) {
				t.Errorf("%v hears %v: %v, failed: %t", from, State(heard), m.state, failed)
			}
		}
	}
}

// end is a session on a clock that the test controls.
type end struct {
	in   chan packet
	cut  atomic.Bool
	stop func()

	mu             sync.Mutex
	last           Event
	heard, changed time.Time
	sent           []time.Time
	settled        bool
}

func (e *end) locked(work func()) {
	synctest.Wait()
	e.mu.Lock()
	defer e.mu.Unlock()
	work()
}

func (e *end) start(t *testing.T, timers config.BFD, other *end) {
	note := func(work func()) { e.mu.Lock(); defer e.mu.Unlock(); work() }
	s := Session{
		Timers:          timers,
		Changed:         func(event Event) { note(func() { e.last, e.changed = event, time.Now() }) },
		OldSessionEnded: func() { note(func() { e.settled = true }) },
	}
	e.stop = task.Start(func(ctx context.Context) {
		s.run(ctx, e.in, func(p packet) {
			if note(func() { e.sent = append(e.sent, time.Now()) }); e.cut.Load() {
				return
			}
			other.mu.Lock()
			other.heard = time.Now()
			other.mu.Unlock()
			other.in <- p
		})
	})
	t.Cleanup(e.stop)
}

func pair(t *testing.T, timersA, timersB config.BFD) (a, b *end) {
	a, b = &end{in: make(chan packet, 1000)}, &end{in: make(chan packet, 1000)}
	a.start(t, timersA, b)
	b.start(t, timersB, a)
	time.Sleep(10 * time.Second)
	a.expect(t, Event{State: Up})
	b.expect(t, Event{State: Up})
	return a, b
}

func (e *end) expect(t *testing.T, want Event) {
	t.Helper()
	e.locked(func() {
		if e.last != want {
			t.Errorf("the last event is %+v, want %+v", e.last, want)
		}
	})
}

func TestSilenceIsNoticedAfterTheDetectionTime(t *testing.T) {
	slow := config.BFD{Transmit: 100 * time.Millisecond, Receive: 500 * time.Millisecond, Multiplier: 5}
	for _, tt := range []struct {
		peer                config.BFD
		interval, detection time.Duration
	}{{usual, 300 * time.Millisecond, 900 * time.Millisecond}, {slow, 500 * time.Millisecond, 1500 * time.Millisecond}} {
		synctest.Test(t, func(t *testing.T) {
			a, b := pair(t, usual, tt.peer)
			a.locked(func() {
				for last := range slices.Chunk(a.sent[len(a.sent)-10:], 2) {
					if gap := last[1].Sub(last[0]); gap > tt.interval || gap < tt.interval*3/4 {
						t.Errorf("%v between two packets, want 75 to 100%% of %v", gap, tt.interval)
					}
				}
			})
			b.cut.Store(true)
			time.Sleep(5 * time.Second)
			a.expect(t, Event{State: Down, Failed: true})
			a.locked(func() {
				if got := a.changed.Sub(a.heard); got != tt.detection {
					t.Errorf("noticed after %v, want %v", got, tt.detection)
				}
			})
			b.cut.Store(false)
			time.Sleep(5 * time.Second)
			a.expect(t, Event{State: Up})
		})
	}
}

func TestShuttingDownIsNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := pair(t, usual, usual)
		b.stop()
		time.Sleep(5 * time.Second)
		a.expect(t, Event{State: Down})
	})
}

func TestSettlesOnlyOnceThePeerHasGivenUpTheLastProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &end{in: make(chan packet, 1000)}
		e.cut.Store(true)
		e.start(t, usual, nil)
		expect := func(want bool) {
			t.Helper()
			if e.locked(func() {}); e.settled != want {
				t.Fatalf("settled is %t", e.settled)
			}
		}
		for range 20 {
			e.in <- packet{state: Up, detectMult: 3, myDiscriminator: 7, yourDiscriminator: 8}
			time.Sleep(usual.Receive)
			expect(false)
		}
		time.Sleep(time.Second)
		expect(true)
	})
}
