package speaker

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/speaker/bfd"
	"ovn-bgp-agent/pkg/speaker/bgp"
)

// session is one peer, across its connections. The lock of Embedded guards it.
type session struct {
	peer config.Peer
	// found is the address at which an unnumbered peer was heard.
	found netip.Addr
	// places has one for each address at which the peer may be.
	places    []place
	unlocated error // Why the places could not be refreshed.
	// shadowed is set if the peer's VRF keeps packets from the exposed addresses.
	shadowed bool

	links []*link
	// conn is the connection that is established, or about to be. It may be nil.
	conn *connection
	// helping is set if the last connection was lost because the peer restarts.
	helping bool

	learned learned
	// ways has how each next hop of a peer that is not on a link of ours is reached.
	ways   map[netip.Addr]*way
	logged PeerStatus
}

// established returns the connection if it is, and else nil.
func (c *session) established() *connection {
	if c.conn == nil || c.conn.upSince.IsZero() {
		return nil
	}
	return c.conn
}

// idle takes the lock, and reports whether there is reason to dial.
func (c *session) idle(s *Embedded) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return c.conn == nil
}

// consider keeps one of two connections. If each end has dialled, that is the one
// dialled by the higher router ID (RFC 4271, section 6.8).
func (c *session) consider(next *connection) {
	switch held, higher := c.conn, next.Peer.RouterID.Less(next.Local.RouterID); {
	case held == nil:
		c.conn = next
	case c.established() != nil:
		held.chores.probe = true
		held.work.Send()
		next.end(bgp.Collision)
	case held.link == next.link && held.dialled != next.dialled && next.dialled == higher:
		held.end(bgp.Collision)
		c.conn = next
	default:
		next.end(bgp.Collision)
	}
}

func (c *session) establish(conn *connection) {
	if c.conn != conn {
		return
	}
	conn.upSince = time.Now()
	conn.work.Send()
	for _, l := range c.links {
		l.fault = nil
	}
	for _, family := range bgp.Families {
		if !*conn.Peer.Accepts.Of(family) {
			c.learned.complete(family)
		}
	}
}

// lose keeps the peer's routes if it may be restarting.
func (c *session) lose(conn *connection, cause error) {
	if c.conn != conn {
		return
	}
	if c.established() != nil {
		keep := conn.Peer.RestartTime
		if _, notified := errors.AsType[*bgp.Notification](cause); notified && !errors.Is(cause, bgp.Collision) {
			keep = bgp.PerFamily[time.Duration]{}
		}
		c.learned.interrupt(time.Now(), keep)
		c.helping = keep != bgp.PerFamily[time.Duration]{}
	}
	c.conn, conn.link.fault = nil, withoutOwnPort(cause)
}

// followBFD drops the peer's routes if the path has failed. While the peer restarts,
// a BFD that has gone with its control plane proves nothing (RFC 5882, section 4.3.2).
func (c *session) followBFD(l *link, e bfd.Event) {
	l.bfd = e.State
	switch conn := c.established(); {
	case !e.Failed:
	case conn != nil && conn.link == l:
		conn.end(bgp.BFDDown)
		c.lose(conn, bgp.BFDDown)
	case conn == nil && e.Independent:
		c.learned.interrupt(time.Now(), bgp.PerFamily[time.Duration]{})
	}
}

// hear takes in a message.
func (c *session) hear(conn *connection, news bgp.News) {
	if c.conn != conn {
		return
	}
	for _, to := range news.Withdrawn {
		if covered(c.peer.Import, to) {
			c.learned.update(to, path{}, false)
		}
	}
	at := c.placeOf(conn.link)
	for _, r := range news.Routes {
		if covered(c.peer.Import, r.Prefix) {
			p, usable := pathOf(r, c.peer, at)
			c.learned.update(r.Prefix, p, usable)
			c.noteNextHop(p, usable && !at.direct)
		}
	}
	if news.EndOfRIB.IsValid() {
		c.learned.complete(news.EndOfRIB)
	}
	if news.Refresh.IsValid() {
		*conn.chores.resend.Of(news.Refresh) = true
		conn.work.Send()
	}
}

func covered(ranges []config.PrefixRange, prefix netip.Prefix) bool {
	return slices.ContainsFunc(ranges, func(r config.PrefixRange) bool { return r.Contains(prefix) })
}

// pathOf takes the peer itself for the gateway where that is named by its link,
// since what it gives there may be anything.
func pathOf(r bgp.Route, peer config.Peer, at place) (p path, usable bool) {
	gateway := r.NextHop
	switch session := at.to.Addr(); {
	case peer.Interface == "":
	case session.Is6() || r.Prefix.Addr().Is4():
		gateway = session
	case r.LinkLocal.IsLinkLocalUnicast():
		gateway = r.LinkLocal
	}
	p = path{hop: state.Hop{Gateway: gateway}, preference: r.Preference, length: r.Length}
	if at.direct && (gateway.Is6() && gateway.IsLinkLocalUnicast() || peer.Interface != "" || peer.VRF != "") {
		p.hop.Device = at.device
	}
	return p, gateway.IsValid() && gateway != at.self.V4 && gateway != at.self.V6
}

// placeOf falls back on what the link knows, if its address is no longer a candidate.
func (c *session) placeOf(l *link) place {
	if i := slices.IndexFunc(c.places, func(at place) bool { return at.ends == l.ends }); i >= 0 {
		return c.places[i]
	}
	at := place{ends: l.ends}
	*at.self.Of(l.from) = l.from
	return at
}

// nextHops returns this host's for each family, where it has one that the peer takes.
func (c *session) nextHops(conn *connection) bgp.PerFamily[netip.Addr] {
	at := c.placeOf(conn.link)
	hops := at.self
	if at.from.Is6() && conn.Peer.ExtendedNextHop && (c.peer.Interface != "" || !hops.V4.IsValid()) {
		hops.V4 = at.from
	}
	return hops
}

func (c *session) tags() state.Attributes {
	return config.Tags{Communities: c.peer.Communities, LargeCommunities: c.peer.LargeCommunities}.Attributes()
}

// adopt takes over the settings that need no new connection. It reports false if
// only a new one would have the peer send its routes again.
func (c *session) adopt(peer config.Peer) bool {
	same := slices.Equal(c.peer.Import, peer.Import)
	if c.peer = peer; same {
		return true
	}
	for _, paths := range []map[netip.Prefix]path{c.learned.fresh, c.learned.stale} {
		c.learned.changed = slices.AppendSeq(c.learned.changed, maps.Keys(paths))
		maps.DeleteFunc(paths, func(to netip.Prefix, _ path) bool { return !covered(peer.Import, to) })
	}
	conn := c.established()
	if conn != nil {
		conn.chores.askAgain = true
	}
	return conn == nil || conn.Peer.RouteRefresh
}

// expire ends the waits that are over. Without graceful restart, a peer need not
// say when it has sent everything.
func (c *session) expire(now time.Time) {
	const quietAfter = 5 * time.Second
	if conn := c.established(); conn != nil && !conn.Peer.GracefulRestart && now.Sub(conn.upSince) > quietAfter {
		for _, family := range bgp.Families {
			c.learned.complete(family)
		}
	}
	c.learned.expire(now)
}
