package peering

import (
	"fmt"
	"testing"
	"time"
)

func TestWhenAdvertisementsAreDue(t *testing.T) {
	var s advertSchedule
	now := time.Now()
	expectIntervals := func(when, want string, count int) {
		t.Helper()
		var got []time.Duration
		for range count {
			s.sent(now)
			got = append(got, s.due.Sub(now))
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s: the intervals are %v, want %s", when, got, want)
		}
	}
	expectDue := func(when string, want time.Duration) {
		t.Helper()
		if got := s.due.Sub(now); got != want {
			t.Errorf("%s: the next is due %v after the last, want %v", when, got, want)
		}
	}

	expectIntervals("in the search", "[20ms 40ms 80ms 160ms 320ms 640ms 1s 1s]", 8)
	s.heardPeer(now)
	expectIntervals("with a peer", "[2s 4s 8s 10s 10s]", 5)

	s.heardPeer(now.Add(time.Millisecond))
	expectDue("after what may be an answer", steadyInterval)
	s.heardPeer(now.Add(time.Second))
	expectDue("after an advertisement", answerInterval)
	s.sent(now)
	s.solicited()
	expectDue("after a solicitation", answerInterval)
}
