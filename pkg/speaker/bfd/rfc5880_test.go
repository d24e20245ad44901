package bfd

import (
	"testing"
	"time"

	"ovn-bgp-agent/pkg/config"
)

// This file has the requirements of RFC 5880 that concern an active end in asynchronous mode. The timers of a
// session never change, so the rules for that in section 6.8.3 are not among them.

func TestRFC5880_6_8_6_Transitions(t *testing.T) {
	// Each row has the next state for a packet that says AdminDown, Down, Init and Up.
	for from, row := range map[State][4]State{AdminDown: {AdminDown, AdminDown, AdminDown, AdminDown}, Down: {Down, Init, Up, Down}, Init: {Down, Init, Up, Up}, Up: {Down, Down, Up, Up}} {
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

func TestRFC5880_6_8_1_FirstPacket(t *testing.T) {
	play(t, usual, func(s *script) {
		want := packet{state: Down, flags: poll, detectMult: 3, myDiscriminator: ourID, desiredMinTx: time.Second, requiredMinRx: usual.Receive}
		if got := s.only(); got != want {
			s.Errorf("the first packet is %+v, want %+v", got, want)
		}
	})
}

func TestRFC5880_6_8_1_ForgetsASilentPeerInEveryState(t *testing.T) {
	for _, heard := range []State{AdminDown, Down, Init} {
		play(t, usual, func(s *script) {
			s.hear(heard, 0)
			s.sleep(detection - 1)
			if got := s.runner.handover().remote.myDiscriminator; got != peerID {
				s.Errorf("%v: the peer is %d within the detection time", heard, got)
			}
			s.sleep(1)
			s.take()
			s.sleep(time.Second)
			if got := s.take()[0]; got.yourDiscriminator != 0 || got.state != Down {
				s.Errorf("%v: sent %+v after the detection time", heard, got)
			}
		})
	}
}

func TestRFC5880_6_8_1_ThePeerIsRememberedByTheNextSession(t *testing.T) {
	for pause, want := range map[time.Duration]uint32{0: peerID, detection: 0} {
		play(t, usual, func(s *script) {
			s.bringUp()
			s.restartAfter(pause)
			if got := s.only(); got.state != Down || got.yourDiscriminator != want {
				s.Errorf("after %v, the first packet is %+v", pause, got)
			}
		})
	}
}

func TestRFC5880_6_8_3_SlowUnlessUp(t *testing.T) {
	for _, heard := range []State{AdminDown, Down} {
		play(t, usual, func(s *script) {
			s.hear(heard, 0)
			s.take()
			sent := s.keepHearing(heard, 0, time.Minute)
			s.expectInterval(sent, time.Second)
			if got := sent[0].desiredMinTx; got != time.Second {
				s.Errorf("%v: asks for %v", heard, got)
			}
		})
	}
}

func TestRFC5880_6_8_3_PollsUntilTheFinalWhenTheIntervalChanges(t *testing.T) {
	play(t, usual, func(s *script) {
		expectPolls := func(when string, heard State, want bool) {
			s.take()
			for _, p := range s.keepHearing(heard, 0, 3*time.Second) {
				if p.flags.has(poll) != want {
					s.Fatalf("%s: sent %+v", when, p)
				}
			}
		}
		s.hear(Init, final)
		expectPolls("after coming up", Up, true)
		s.hear(Init, final)
		expectPolls("after a late Final of the first Poll", Up, true)
		s.hear(Up, final)
		expectPolls("after the Final", Up, false)
		s.hear(AdminDown, 0)
		expectPolls("after going down", AdminDown, true)
		s.hear(AdminDown, final)
		expectPolls("after the next Final", AdminDown, false)
	})
}

func TestRFC5880_6_8_3_ThePeersIntervalCountsAtOnce(t *testing.T) {
	play(t, usual, func(s *script) {
		s.bringUp()
		s.peer.requiredMinRx = time.Minute
		s.hear(Up, 0)
		if sent := s.keepHearing(Up, 0, 10*time.Second); len(sent) != 0 {
			s.Errorf("sent %+v to a peer that wants a packet a minute", sent)
		}
		s.peer.requiredMinRx = usual.Receive
		s.hear(Up, 0)
		s.only()
	})
}

func TestRFC5880_6_8_4_DetectionTime(t *testing.T) {
	for _, tt := range []struct {
		peerTx     time.Duration
		multiplier uint8
		want       time.Duration
	}{{100 * time.Millisecond, 5, 1500 * time.Millisecond}, {500 * time.Millisecond, 2, time.Second}, {usual.Receive, 1, usual.Receive}} {
		play(t, usual, func(s *script) {
			s.peer.desiredMinTx, s.peer.detectMult = tt.peerTx, tt.multiplier
			s.bringUp()
			s.sleep(tt.want - 1)
			s.expect(Event{State: Up})
			s.take()
			s.sleep(1)
			s.expect(Event{State: Down, Failed: true})
			if got := s.only(); got.state != Down || got.diagnostic != detectionTimeExpired {
				s.Errorf("sent %+v", got)
			}
		})
	}
}

func TestRFC5880_6_8_6_Diagnostics(t *testing.T) {
	for heard, failed := range map[State]bool{Down: true, AdminDown: false} {
		play(t, usual, func(s *script) {
			s.bringUp()
			s.hear(heard, controlPlaneIndependent)
			s.expect(Event{State: Down, Failed: failed, SaidByPeer: failed, ControlPlaneIndependent: true})
			if got := s.only(); got.diagnostic != neighbourSignalledDown {
				s.Errorf("%v: sent %+v", heard, got)
			}
		})
	}
}

func TestRFC5880_6_8_6_APacketForAnotherSessionDoesNotCount(t *testing.T) {
	play(t, usual, func(s *script) {
		s.bringUp()
		s.peer.yourDiscriminator++
		s.hear(Down, poll)
		if sent := s.take(); len(sent) != 0 {
			s.Errorf("it was answered with %+v", sent)
		}
		s.keepHearing(Up, 0, detection)
		s.expect(Event{State: Down, Failed: true})
	})
}

func TestRFC5880_6_8_7_SlowerEndAndJitter(t *testing.T) {
	for _, tt := range []struct{ ours, peers, want time.Duration }{
		{300 * time.Millisecond, 100 * time.Millisecond, 300 * time.Millisecond},
		{300 * time.Millisecond, 500 * time.Millisecond, 500 * time.Millisecond},
		{2 * time.Second, 500 * time.Millisecond, 2 * time.Second},
	} {
		play(t, config.BFD{Transmit: tt.ours, Receive: usual.Receive, Multiplier: 3}, func(s *script) {
			s.peer.requiredMinRx = tt.peers
			s.bringUp()
			s.expectInterval(s.keepHearing(Up, 0, 100*tt.want), tt.want)
		})
	}
}

func TestRFC5880_6_8_7_APollGetsAFinalAtOnce(t *testing.T) {
	for _, heard := range []State{AdminDown, Down, Init} {
		play(t, usual, func(s *script) {
			s.peer.requiredMinRx = 0
			s.take()
			s.hear(heard, poll)
			if got := s.only(); got.flags != final {
				s.Errorf("%v: sent %+v", heard, got)
			}
		})
	}
}

func TestRFC5880_6_8_7_QuietForAPeerInDemandMode(t *testing.T) {
	play(t, usual, func(s *script) {
		s.bringUp()
		s.hear(Up, demand)
		if sent := s.keepHearing(Up, demand, 5*time.Second); len(sent) != 0 {
			s.Errorf("sent %+v", sent)
		}
		s.peer.myDiscriminator++
		if sent := s.keepHearing(Up, demand, time.Second); len(sent) == 0 || sent[0].flags != poll || sent[0].yourDiscriminator != peerID+1 {
			s.Errorf("for a new discriminator, sent %+v", sent)
		}
		s.hear(Up, final)
		s.expectInterval(s.keepHearing(Up, 0, time.Minute), usual.Transmit)
	})
}

func TestRFC5880_6_8_16_AdminDown(t *testing.T) {
	for answers, want := range map[bool]int{true: 1, false: 3} {
		play(t, usual, func(s *script) {
			s.bringUp()
			go s.stop()
			s.sleep(time.Millisecond)
			if answers {
				s.hear(Down, poll)
			}
			s.sleep(time.Minute)
			sent := s.take()
			if len(sent) != want {
				s.Errorf("to a peer that answers (%t), sent %+v", answers, sent)
			}
			for _, p := range sent {
				if p.state != AdminDown || p.diagnostic != administrativelyDown {
					s.Errorf("sent %+v", p)
				}
			}
		})
	}
}

func TestRFC5880_6_8_18_HeldDownOnlyWhileThePeerSends(t *testing.T) {
	play(t, usual, func(s *script) {
		s.peer.requiredMinRx = 0
		s.take()
		if sent := s.keepHearing(AdminDown, 0, time.Minute); len(sent) != 0 {
			s.Errorf("sent %+v", sent)
		}
		s.sleep(time.Minute)
		s.expectInterval(s.take(), time.Second)
	})
}
