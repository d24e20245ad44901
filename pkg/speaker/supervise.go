package speaker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"ovn-bgp-agent/pkg/speaker/bgp"
)

// headStart is how long the sessions wait for the first Announce. They must not wait
// for ever, since their routes may be the way to OVN. But a peer drops what it has
// kept of ours if a session ends before its end-of-RIB, so that time is best avoided.
const headStart = 3 * time.Second

// supervise keeps a link to each address of each peer, and publishes their news.
func (s *Embedded) supervise(ctx context.Context) {
	var tick <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-tick:
		}
		s.mu.Lock()
		if now := time.Now(); s.observed {
			if now.Sub(s.located) >= s.pause() {
				s.located = now
				s.locate()
			}
			for _, c := range s.sessions {
				if s.want != nil || now.After(s.opening) {
					s.keepLinks(c)
				}
				c.expire(now)
			}
			s.publish()
			tick = time.After(time.Until(s.located.Add(s.pause())))
		}
		s.mu.Unlock()
	}
}

// pause is the time between two looks at the host's addresses and routes.
func (s *Embedded) pause() time.Duration {
	const unsettled, settled = 500 * time.Millisecond, 5 * time.Second
	if slices.ContainsFunc(s.sessions, func(c *session) bool {
		return c.established() == nil || c.learned.awaited != bgp.PerFamily[time.Time]{} || len(c.ways) > 0
	}) {
		return unsettled
	}
	return settled
}

// relocate has the next look taken at once.
func (s *Embedded) relocate() {
	s.located = time.Time{}
	s.wake.Send()
}

// locate finds this host's addresses towards each peer. Where it cannot, the
// last answer stands.
func (s *Embedded) locate() {
	sample := s.want.lowestOwn()
	for _, c := range s.sessions {
		c.findWays()
		device := cmp.Or(c.peer.Interface, c.peer.VRF)
		c.shadowed = device != "" && sample.IsValid() && vrfTakes(device, sample)
		places, err := findPlaces(c.peer, c.found)
		if c.unlocated = err; err != nil {
			continue
		}
		if !slices.Equal(places, c.places) {
			c.places = places
			s.offerAnew()
		}
		if !s.derived.IsValid() && overIPv4(c.peer) {
			s.derived = places[0].from
		}
	}
}

// keepLinks lets a link that has a connection outlast its place.
func (s *Embedded) keepLinks(c *session) {
	s.stopLinks(c, errSuspended, func(l *link) bool {
		return (c.conn == nil || c.conn.link != l) && !slices.ContainsFunc(c.places, func(at place) bool { return at.ends == l.ends })
	})
	for _, at := range c.places {
		if local := s.identity(); local.routerID.IsValid() && !slices.ContainsFunc(c.links, func(l *link) bool { return l.to == at.to }) {
			c.links = append(c.links, s.startLink(c, at.ends, local))
		}
	}
}

func (s *Embedded) stopLinks(c *session, cause error, goes func(*link) bool) {
	c.links = slices.DeleteFunc(c.links, func(l *link) bool {
		if l.stopped = goes(l); l.stopped {
			l.stop(cause)
			s.stopping = append(s.stopping, l.done)
		}
		return l.stopped
	})
}

// suspend ends a session in a way that lets both ends keep the other's routes.
func (s *Embedded) suspend(c *session) {
	if c.established() != nil {
		c.learned.interrupt(time.Now(), s.patience())
	}
	s.stopLinks(c, errSuspended, func(*link) bool { return true })
	c.conn, c.helping = nil, false
}

func (s *Embedded) stillStopping() []chan struct{} {
	s.stopping = slices.DeleteFunc(s.stopping, func(done chan struct{}) bool {
		select {
		case <-done:
			return true
		default:
			return false
		}
	})
	return slices.Clone(s.stopping)
}
