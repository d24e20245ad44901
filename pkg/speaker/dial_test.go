package speaker

import (
	"io"
	"testing"
	"time"

	"ovn-bgp-agent/pkg/speaker/bgp"
)

func TestRFC4486Section4PausesBetweenAttempts(t *testing.T) {
	outageMillis := []time.Duration{0, 200, 2000, 4000, 60_000}
	quick := []time.Duration{10, 25, 250, 500, 1000}
	slow := []time.Duration{1000, 1000, 2000, 4000, 8000}
	outOfTurn := &bgp.Notification{Code: 5, Received: true}
	wrongAS := &bgp.Notification{Code: 2, Subcode: 2}
	for cause, wantMillis := range map[error][]time.Duration{
		io.EOF: quick, bgp.Collision: quick, bgp.AdministrativeReset: quick, bgp.ConfigurationChange: quick,
		bgp.HoldTimerExpired: quick, bgp.BFDDown: quick, outOfTurn: quick,
		bgp.AdministrativeShutdown: slow, bgp.Deconfigured: slow, bgp.ConnectionRejected: slow,
		bgp.OutOfResources: slow, bgp.MaxPrefixes: slow, wrongAS: slow,
	} {
		c := new(connector)
		sess := session{connectors: []*connector{c}}
		start := time.Now()
		next := cause
		for attempt, millis := range wantMillis {
			now := start.Add(outageMillis[attempt] * time.Millisecond)
			sess.scheduleAfter(c, next, now)
			next = io.EOF // The peer gives its reason only once.
			want := millis * time.Millisecond
			if got := c.schedule.due.Sub(now); got > want || got < want*3/4 {
				t.Errorf("after %v, pause %d is %v, want %v less up to a quarter", cause, attempt, got, want)
			}
		}
		c.dialNow()
		if c.schedule.due.After(start) || c.schedule.refused {
			t.Errorf("after %v, dialNow leaves the schedule %+v", cause, c.schedule)
		}
	}
}

func TestEarlierFailuresDoNotLengthenABackOff(t *testing.T) {
	c := new(connector)
	sess := session{connectors: []*connector{c}}
	now := time.Now()
	sess.scheduleAfter(c, io.EOF, now.Add(-time.Hour))
	sess.scheduleAfter(c, bgp.AdministrativeShutdown, now)
	if pause := c.schedule.due.Sub(now); pause > shortestBackOff {
		t.Errorf("the first pause after a refusal is %v", pause)
	}
}
