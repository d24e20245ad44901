package bfd

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/task"
)

var usual = config.BFD{Transmit: 300 * time.Millisecond, Receive: 300 * time.Millisecond, Multiplier: 3}

const (
	detection     = 900 * time.Millisecond // With the usual timers.
	ourID, peerID = 11, 77
)

// script plays the peer of one session, on a clock that the test controls.
type script struct {
	*testing.T
	timers config.BFD
	runner *runner
	stop   func()
	linkUp chan bool
	// peer has the fields of the packets that hear sends.
	peer packet

	mu sync.Mutex
	// waiting are the packets in the socket that no one has read.
	waiting         []packet
	sent            []sentPacket
	events          []Event
	oldSessionEnded bool
	// blocked, if it is set, holds up Changed until it is closed.
	blocked chan struct{}
}

type sentPacket struct {
	packet
	at      time.Time
	confirm bool
}

func play(t *testing.T, timers config.BFD, test func(*script)) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{T: t, timers: timers, linkUp: make(chan bool)}
		s.peer = packet{detectMult: 3, myDiscriminator: peerID, yourDiscriminator: ourID, desiredMinTx: usual.Transmit, requiredMinRx: usual.Receive}
		s.start(nil)
		test(s)
	})
}

func (s *script) locked(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	work()
}

func (s *script) start(previous *handover) {
	session := Session{
		Timers: s.timers,
		LinkUp: s.linkUp,
		Changed: func(event Event) {
			var blocked chan struct{}
			s.locked(func() { s.events, blocked = append(s.events, event), s.blocked })
			if blocked != nil {
				<-blocked
			}
		},
		OldSessionEnded: func() { s.locked(func() { s.oldSessionEnded = true }) },
	}
	r := newRunner(session, ourID, func(p packet, confirm bool) {
		s.locked(func() { s.sent = append(s.sent, sentPacket{p, time.Now(), confirm}) })
	})
	if previous != nil {
		r.takeOver(*previous)
	}
	drain := func() {
		var waiting []packet
		s.locked(func() { waiting, s.waiting = s.waiting, nil })
		for _, p := range waiting {
			r.receive(p)
		}
	}
	s.runner, s.stop = r, task.Start(func(ctx context.Context) { r.run(ctx, drain) })
	s.Cleanup(s.stop)
	synctest.Wait()
}

// restartAfter ends the session, and starts its successor after a pause.
func (s *script) restartAfter(pause time.Duration) {
	s.stop()
	previous := s.runner.handover()
	s.sleep(pause)
	s.take()
	s.locked(func() { s.oldSessionEnded = false })
	s.start(&previous)
}

func (s *script) sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (s *script) fromPeer(state State, f flags) packet {
	p := s.peer
	p.state, p.flags = state, f
	return p
}

func (s *script) hear(state State, f flags) {
	s.runner.receive(s.fromPeer(state, f))
	synctest.Wait()
}

// keepHearing repeats a packet for some time, and then takes what has been sent.
func (s *script) keepHearing(state State, f flags, d time.Duration) []sentPacket {
	const interval = 100 * time.Millisecond
	for range d / interval {
		s.hear(state, f)
		s.sleep(interval)
	}
	return s.take()
}

func (s *script) bringUp() {
	s.Helper()
	s.hear(Init, final)
	s.hear(Up, final)
	s.expect(Event{State: Up})
	s.take()
}

// take returns the packets that have been sent since the last call.
func (s *script) take() (sent []sentPacket) {
	s.locked(func() { sent, s.sent = s.sent, nil })
	return sent
}

func (s *script) only() packet {
	s.Helper()
	sent := s.take()
	if len(sent) != 1 {
		s.Fatalf("sent %+v, want one packet", sent)
	}
	return sent[0].packet
}

func (s *script) expect(want Event) {
	s.Helper()
	var last Event
	s.locked(func() { last = s.events[len(s.events)-1] })
	if last != want {
		s.Errorf("the last event is %+v, want %+v", last, want)
	}
}

// expectInterval checks that the gaps are spread between 75% and 100% of an interval.
func (s *script) expectInterval(sent []sentPacket, interval time.Duration) {
	s.Helper()
	var gaps []time.Duration
	for i := 1; i < len(sent); i++ {
		gaps = append(gaps, sent[i].at.Sub(sent[i-1].at))
	}
	if len(gaps) < 50 || slices.Min(gaps) < interval*3/4 || slices.Max(gaps) > interval || slices.Max(gaps)-slices.Min(gaps) < interval/8 {
		s.Errorf("the gaps are %v, want many between 75%% and 100%% of %v", gaps, interval)
	}
}

// expectOldSessionToEndIn checks that OldSessionEnded is called after exactly that long.
func (s *script) expectOldSessionToEndIn(d time.Duration) {
	s.Helper()
	var early, ended bool
	if d > 0 {
		s.sleep(d - 1)
		s.locked(func() { early = s.oldSessionEnded })
		s.sleep(1)
	}
	s.locked(func() { ended = s.oldSessionEnded })
	if early || !ended {
		s.Errorf("the old session has ended before %v: %t, and by then: %t", d, early, ended)
	}
}
