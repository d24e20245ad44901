package speaker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"time"

	"ovn-bgp-agent/pkg/config"
)

// session is one peer and what it has been given. The lock of Embedded guards it.
type session struct {
	peer config.Peer

	// found is the address at which an unnumbered peer was heard.
	found netip.Addr

	place
	unlocated error // Why the place could not be refreshed.
	// noExtendedNextHop is what the last session told of the peer. Until there
	// has been one, hope is better: routes that came after the end-of-RIB would
	// be withdrawn at each restart.
	noExtendedNextHop bool
	noRouterID        bool

	// router is nil while there is no attempt at a session.
	router *router
	loaded routes
	// offered counts what is loaded, and heldBack what has no next hop.
	offered, heldBack perFamily[int]
	// current spares the supervisor a walk over routes that have not changed.
	current bool
	// retag is set while what is loaded may have the old communities.
	retag bool

	learned learned

	seen    peerState
	upSince time.Time
	failure error
	logged  PeerStatus
}

// address has only a port while an unnumbered peer has not been heard.
func (c *session) address() netip.AddrPort {
	return netip.AddrPortFrom(cmp.Or(c.peer.Address.Addr(), c.found), c.peer.Address.Port())
}

// adopt takes over the settings that need no new session.
func (c *session) adopt(peer config.Peer) {
	if !slices.Equal(c.peer.Communities, peer.Communities) || !slices.Equal(c.peer.LargeCommunities, peer.LargeCommunities) {
		c.retag, c.current = true, false
	}
	if c.peer = peer; c.router != nil {
		c.router.inbox.filter(peer.Import)
	}
}

// converge brings the router and its routes in line. Routes are loaded before
// the peer is dialled, since GoBGP ends the initial update with what it has.
func (c *session) converge(ctx context.Context, local identity, want routes, log *slog.Logger, wake func()) error {
	if c.router == nil {
		if c.noRouterID = !local.routerID.IsValid(); c.noRouterID || c.self == (ownAddresses{}) || !c.address().IsValid() {
			return nil
		}
		peer := c.peer
		peer.Address = c.address()
		r, err := startRouter(local, peer, log, wake)
		if err != nil {
			return err
		}
		c.router, c.loaded, c.current = r, routes{}, false
	}
	var loadErr error
	if !c.current {
		loadErr = c.load(ctx, want)
		c.current, c.retag = loadErr == nil, c.retag && loadErr != nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	// Once its context has ended, GoBGP lists nothing and reports no error. A
	// stop would then look like a lost session, or a withdrawal by the peer.
	ctx = context.WithoutCancel(ctx)
	was := c.seen
	var err error
	c.seen, err = c.router.keepDialling(ctx)
	switch now := time.Now(); {
	case c.seen.lost && c.seen.notified:
		c.learned.interrupt(now, perFamily[time.Duration]{})
	case c.seen.lost:
		c.learned.interrupt(now, was.restartTime)
	case c.seen.established:
		if !was.established {
			c.upSince = now
		}
		if c.noExtendedNextHop == c.seen.extendedNextHop {
			c.noExtendedNextHop, c.current = !c.seen.extendedNextHop, false
			wake()
		}
		err = c.listen(ctx, now)
	}
	return errors.Join(loadErr, err)
}

// listen takes in what the peer has sent.
func (c *session) listen(ctx context.Context, now time.Time) error {
	// Without graceful restart, a peer need not say when it has sent everything.
	const quietAfter = 5 * time.Second
	news, ended := c.router.inbox.take()
	if news.all {
		paths, err := c.router.received(ctx, c.peer.Import, c.place)
		if err != nil {
			c.router.inbox.filter(c.peer.Import)
			return fmt.Errorf("read its routes: %w", err)
		}
		// GoBGP empties the table when the session goes, which is no withdrawal.
		if st, err := c.router.readState(ctx); err != nil || !st.established {
			c.router.inbox.filter(c.peer.Import)
			return err
		}
		c.learned.replace(paths)
	} else {
		for to, update := range news.updates {
			p, offered := c.router.pathOf(update, c.place)
			c.learned.update(to, p, offered)
		}
	}
	quiet := !c.seen.gracefulRestart && now.Sub(c.upSince) > quietAfter
	for _, family := range eachFamily {
		if quiet || *ended.of(family) || !*c.seen.accepts.of(family) {
			c.learned.complete(family)
		}
	}
	return nil
}

func (c *session) load(ctx context.Context, want routes) error {
	var errs []error
	tags := tagsFor(c.peer)
	c.offered, c.heldBack = perFamily[int]{}, perFamily[int]{}
	for prefix, asked := range want {
		if err := ctx.Err(); err != nil {
			return err
		}
		hop := c.nextHop(prefix, asked)
		if !hop.IsValid() {
			*c.heldBack.of(prefix.Addr())++
			continue
		}
		if c.loaded[prefix] != hop || c.retag {
			if err := c.router.add(ctx, prefix, hop, tags); err != nil {
				errs = append(errs, fmt.Errorf("announce %s: %w", prefix, err))
				continue
			}
			c.loaded[prefix] = hop
		}
		*c.offered.of(prefix.Addr())++
	}
	// Withdrawals come last, so that a subnet is there before its hosts go.
	return errors.Join(append(errs, c.unload(ctx, func(prefix netip.Prefix) bool {
		asked, wanted := want[prefix]
		return !wanted || !c.nextHop(prefix, asked).IsValid()
	}))...)
}

// unload withdraws the loaded routes that are to go.
func (c *session) unload(ctx context.Context, goes func(netip.Prefix) bool) error {
	var errs []error
	for prefix, hop := range c.loaded {
		if !goes(prefix) {
			continue
		}
		if err := c.router.remove(ctx, prefix, hop); err != nil {
			errs = append(errs, fmt.Errorf("withdraw %s: %w", prefix, err))
			continue
		}
		delete(c.loaded, prefix)
	}
	return errors.Join(errs...)
}

// nextHop is unset if this host has no address that the peer would take.
func (c *session) nextHop(prefix netip.Prefix, asked netip.Addr) netip.Addr {
	is4, unnumbered := prefix.Addr().Is4(), c.peer.Interface != ""
	switch {
	case asked.IsValid():
		return asked
	case is4 && !overIPv4(c.peer) && !c.noExtendedNextHop && (unnumbered || !c.self.v4.IsValid()):
		return c.self.v6
	case is4 != overIPv4(c.peer) || unnumbered:
		return *c.self.of(prefix.Addr())
	// GoBGP replaces the unspecified address with that of the connection.
	case is4:
		return netip.IPv4Unspecified()
	default:
		return netip.IPv6Unspecified()
	}
}

// suspend stops the session in a way that makes the peer keep our routes. We
// keep the peer's for the given time.
func (c *session) suspend(keep time.Duration) error {
	if c.router == nil {
		return nil
	}
	if err := cutConnection(c.router.peer.Address, c.index); err != nil {
		// Stopping now would send a Cease. The process's exit will not.
		return fmt.Errorf("disconnect from peer %s: %w", c.peer.Name, err)
	}
	c.learned.interrupt(time.Now(), perFamily[time.Duration]{keep, keep})
	return c.end()
}

// end stops the session with a Cease, on which the peer drops the routes.
func (c *session) end() error {
	r := c.router
	if r == nil {
		return nil
	}
	c.router, c.loaded, c.seen = nil, nil, peerState{}
	if err := r.stop(); err != nil {
		return fmt.Errorf("stop session with peer %s: %w", c.peer.Name, err)
	}
	return nil
}

func (c *session) status(wanted bool) PeerStatus {
	st := PeerStatus{
		Name:            c.peer.Name,
		Address:         c.address().Addr(),
		Interface:       c.peer.Interface,
		Learned:         len(c.learned.all()),
		State:           cmp.Or(c.seen.name, "idle"),
		Established:     c.seen.established,
		GracefulRestart: c.seen.gracefulRestart,
	}
	if c.seen.synced && c.seen.accepts.v4 {
		st.Advertised += c.offered.v4
		st.CarriesIPv4 = c.heldBack.v4 == 0
	}
	if c.seen.synced && c.seen.accepts.v6 {
		st.Advertised += c.offered.v6
		st.CarriesIPv6 = c.heldBack.v6 == 0
	}
	if wanted {
		st.Problem = c.problem()
	}
	return st
}

// sent reports whether the present session has carried the prefix.
func (c *session) sent(prefix netip.Prefix) bool {
	_, loaded := c.loaded[prefix]
	return loaded && c.seen.synced && *c.seen.accepts.of(prefix.Addr())
}

func (c *session) problem() string {
	switch {
	case c.failure != nil:
		return c.failure.Error()
	case !c.seen.established && c.unlocated != nil:
		return c.unlocated.Error()
	case !c.address().IsValid():
		return fmt.Sprintf("no router advertisement has come from the peer on %s", c.peer.Interface)
	case c.noRouterID:
		return "no router ID: set bgp_router_id, or wait for a route to an IPv4 peer"
	case !c.seen.established && strings.HasSuffix(c.seen.lastFault, "i/o timeout"):
		return c.seen.lastFault + "; the peer is unreachable, or differs in password or TTL security"
	case !c.seen.established:
		return c.seen.lastFault
	case c.seen.accepts.v4 && c.heldBack.v4 > 0:
		return fmt.Sprintf("IPv4 routes are held back: the device of %s has no IPv4 address to be their next hop, and the peer takes no IPv6 one", c.self.v6)
	case c.seen.accepts.v6 && c.heldBack.v6 > 0:
		return fmt.Sprintf("IPv6 routes are held back: the device of %s has no global IPv6 address to be their next hop", c.self.v4)
	}
	return ""
}

// logChange stays quiet while a peer keeps failing in the same way.
func (c *session) logChange(log *slog.Logger, now PeerStatus) {
	peer := []any{"peer", now.Name, "address", now.Address}
	if now.Interface != "" {
		peer = []any{"peer", now.Name, "interface", now.Interface}
	}
	switch {
	case now.Established && !c.logged.Established:
		log.Info("BGP session is up", append(peer, "graceful_restart", now.GracefulRestart)...)
	case !now.Established && c.logged.Established:
		log.Info("BGP session is down", peer...)
	}
	if now.Problem != "" && now.Problem != c.logged.Problem {
		log.Warn("BGP peer lacks routes", append(peer, "reason", now.Problem)...)
	}
	c.logged = now
}
