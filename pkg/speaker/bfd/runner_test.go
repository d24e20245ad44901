package bfd

import (
	"slices"
	"testing"
	"time"
)

func TestPacketsThatWaitInTheSocketCount(t *testing.T) {
	play(t, usual, func(s *script) {
		// The session sends nothing, so only the end of the detection time wakes it.
		s.peer.requiredMinRx = time.Hour
		s.sleep(slowInterval)
		s.bringUp()
		s.locked(func() { s.waiting = slices.Repeat([]packet{s.fromPeer(Up, 0)}, 500) })
		s.sleep(2*detection - 1)
		s.expect(Event{State: Up})
		s.sleep(1)
		s.expect(Event{State: Down, Failed: true})
	})
}

func TestAFailureBehindManyWaitingPacketsIsNotLost(t *testing.T) {
	play(t, usual, func(s *script) {
		s.bringUp()
		s.locked(func() { s.waiting = append(slices.Repeat([]packet{s.fromPeer(Up, 0)}, 500), s.fromPeer(Down, 0)) })
		s.sleep(usual.Transmit)
		s.expect(Event{State: Down, Failed: true, SaidByPeer: true})
	})
}

func TestABlockedListenerDelaysNoPacketAndMissesNoFailure(t *testing.T) {
	play(t, usual, func(s *script) {
		blocked := make(chan struct{})
		s.locked(func() { s.blocked, s.events = blocked, nil })
		s.bringUp()
		s.expectInterval(s.keepHearing(Up, 0, time.Minute), usual.Transmit)
		for range 100 {
			s.hear(Down, 0)
			s.hear(Down, 0)
			s.hear(Up, 0)
		}
		close(blocked)
		s.sleep(0)
		if want := []Event{{State: Up}, {State: Down, Failed: true, SaidByPeer: true}, {State: Up}}; !slices.Equal(s.events, want) {
			s.Errorf("the events are %+v, want %+v", s.events, want)
		}
	})
}

func TestNothingIsSentWithoutACarrier(t *testing.T) {
	play(t, usual, func(s *script) {
		s.bringUp()
		s.linkUp <- false
		s.sleep(5 * time.Second)
		s.expect(Event{State: Down, Failed: true})
		s.linkUp <- true
		s.sleep(0)
		if got := s.only(); got.state != Down || got.flags != poll {
			s.Errorf("when the link returned, sent %+v", got)
		}

		s.bringUp()
		s.linkUp <- false
		before := time.Now()
		s.stop()
		if sent := s.take(); len(sent) != 0 || time.Since(before) != 0 {
			s.Errorf("the shutdown took %v, and sent %+v", time.Since(before), sent)
		}
	})
}

func TestTheNeighbourIsConfirmedOnlyWhileBothEndsAreUp(t *testing.T) {
	play(t, usual, func(s *script) {
		for _, heard := range []State{Down, Init, Up, AdminDown} {
			s.hear(heard, 0)
			s.take()
			for _, p := range s.keepHearing(heard, 0, 2*time.Second) {
				if p.confirm != (heard == Up) {
					s.Errorf("with the peer %v, sent %+v", heard, p)
				}
			}
		}
	})
}

func TestWaitForTheOldSession(t *testing.T) {
	claimOldSession := func(s *script) {
		s.peer.yourDiscriminator = ourID + 1
		s.keepHearing(Up, 0, 5*time.Second)
		s.hear(Up, 0)
	}
	for name, test := range map[string]func(*script){
		"a silent peer": func(s *script) { s.expectOldSessionToEndIn(time.Second) },
		"a peer without one": func(s *script) {
			s.hear(Init, final)
			s.sleep(settleTime / 2)
			s.hear(Up, 0)
			s.expectOldSessionToEndIn(settleTime / 2)
		},
		"a peer that has one, and falls silent": func(s *script) {
			claimOldSession(s)
			s.expectOldSessionToEndIn(time.Second)
		},
		"a peer that has one, and gives it up": func(s *script) {
			claimOldSession(s)
			s.hear(Down, 0)
			s.expectOldSessionToEndIn(settleTime)
		},
		"a successor, while the peer may still be up": func(s *script) {
			s.bringUp()
			s.linkUp <- false
			s.restartAfter(0)
			s.expectOldSessionToEndIn(detection + settleTime)
		},
		"a successor, once the peer must be down": func(s *script) {
			s.bringUp()
			s.restartAfter(detection + settleTime)
			s.expectOldSessionToEndIn(0)
		},
		"a successor of a session that was still waiting": func(s *script) {
			claimOldSession(s)
			s.restartAfter(0)
			s.expectOldSessionToEndIn(time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) { play(t, usual, test) })
	}
}
