package speaker

import (
	"testing"
	"testing/synctest"
	"time"

	"ovn-bgp-agent/pkg/speaker/bfd"
	"ovn-bgp-agent/pkg/speaker/bgp"
)

func TestWhichFailureOfBFDEndsTheSession(t *testing.T) {
	for name, tt := range map[string]struct {
		sessionAge                 time.Duration
		saidByPeer, returns        bool
		endsAtOnce, endsEventually bool
	}{
		"silence":                       {endsAtOnce: true, endsEventually: true},
		"the peer's word":               {sessionAge: time.Minute, saidByPeer: true, endsAtOnce: true, endsEventually: true},
		"a renewal as BGP comes up":     {saidByPeer: true, returns: true},
		"a renewal that does not occur": {saidByPeer: true, endsEventually: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				sess := new(session)
				c := &connector{speaker: new(Embedded), session: sess}
				sess.conn = newConnection(c, new(bgp.Conn), true, time.Now())
				sess.conn.end = func(error) {}
				sess.conn.establishedAt = time.Now().Add(-tt.sessionAge)
				ended := func() bool { return c.holds(func() bool { return sess.conn == nil }) }

				c.withLock(func() { sess.bfdChanged(c, bfd.Event{State: bfd.Down, Failed: true, SaidByPeer: tt.saidByPeer}) })
				atOnce := ended()
				if tt.returns {
					c.withLock(func() { sess.bfdChanged(c, bfd.Event{State: bfd.Up}) })
				}
				time.Sleep(2 * bfdRenewalTime)
				if atOnce != tt.endsAtOnce || ended() != tt.endsEventually {
					t.Errorf("the session ended at once: %v, and eventually: %v", atOnce, ended())
				}
			})
		})
	}
}

func TestARefusedSecondConnectionLeavesNoRefusalBehind(t *testing.T) {
	sess := new(session)
	c := &connector{session: sess}
	sess.connectors = []*connector{c}
	sess.conn = newConnection(c, new(bgp.Conn), true, time.Now())
	sess.conn.establishedAt = time.Now()
	sess.challenger = newConnection(c, new(bgp.Conn), false, time.Now())

	sess.connectionEnded(sess.challenger, bgp.ConnectionRejected)
	if sess.challenger != nil || sess.refusal != nil || c.schedule.refused {
		t.Errorf("the session keeps the refusal %v and the schedule %+v", sess.refusal, c.schedule)
	}
}
