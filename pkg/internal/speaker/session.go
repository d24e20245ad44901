package speaker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"

	"ovn-bgp-agent/pkg/config"
)

// session is one peer and what it has been given. The Speaker's lock guards it.
type session struct {
	peer config.Peer

	self      ownAddresses
	unlocated error // Why self could not be refreshed.

	// router is nil while there is no attempt at a session.
	router *router
	loaded routes
	// offered counts what is loaded, and heldBack what has no next hop.
	offered, heldBack perFamily[int]
	// current spares the supervisor a walk over routes that have not changed.
	current bool

	seen    peerState
	failure error
	logged  PeerStatus
}

// perFamily holds one value for IPv4 and one for IPv6.
type perFamily[T any] struct{ v4, v6 T }

func (f *perFamily[T]) of(addr netip.Addr) *T {
	if addr.Is4() {
		return &f.v4
	}
	return &f.v6
}

// converge brings the router and its routes in line. Routes are loaded before
// the peer is dialled, since GoBGP ends the initial update with what it has.
func (c *session) converge(ctx context.Context, local identity, want routes, log *slog.Logger, wake func()) error {
	if c.router == nil {
		if c.self == (ownAddresses{}) || !local.routerID.IsValid() {
			return nil
		}
		r, err := startRouter(local, c.peer, log, wake)
		if err != nil {
			return err
		}
		c.router, c.loaded, c.current = r, routes{}, false
	}
	var loadErr error
	if !c.current {
		loadErr = c.load(ctx, want)
		c.current = loadErr == nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	var err error
	c.seen, err = c.router.keepDialling(ctx)
	return errors.Join(loadErr, err)
}

func (c *session) load(ctx context.Context, want routes) error {
	var errs []error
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
		if c.loaded[prefix] != hop {
			if err := c.router.add(ctx, prefix, hop); err != nil {
				errs = append(errs, fmt.Errorf("announce %s: %w", prefix, err))
				continue
			}
			c.loaded[prefix] = hop
		}
		*c.offered.of(prefix.Addr())++
	}
	// Withdrawals come last, so that a subnet is there before its hosts go.
	for prefix, hop := range c.loaded {
		if asked, ok := want[prefix]; ok && c.nextHop(prefix, asked).IsValid() {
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

// nextHop is unset if this host has no address of the prefix's family to offer.
func (c *session) nextHop(prefix netip.Prefix, asked netip.Addr) netip.Addr {
	switch {
	case asked.IsValid():
		return asked
	case prefix.Addr().Is4() != overIPv4(c.peer):
		return *c.self.of(prefix.Addr())
	// GoBGP replaces the unspecified address with that of the connection.
	case prefix.Addr().Is4():
		return netip.IPv4Unspecified()
	default:
		return netip.IPv6Unspecified()
	}
}

// suspend stops the session in a way that makes the peer keep the routes.
func (c *session) suspend() error {
	if c.router == nil {
		return nil
	}
	if err := cutConnection(c.peer.Address); err != nil {
		// Stopping now would send a Cease. The process's exit will not.
		return fmt.Errorf("disconnect from peer %s: %w", c.peer.Name, err)
	}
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
		Address:         c.peer.Address.Addr(),
		State:           cmp.Or(c.seen.name, "idle"),
		Established:     c.seen.established,
		GracefulRestart: c.seen.gracefulRestart,
	}
	if c.seen.synced && c.seen.accepts.v4 {
		st.Advertised += c.offered.v4
	}
	if c.seen.synced && c.seen.accepts.v6 {
		st.Advertised += c.offered.v6
	}
	if wanted {
		st.Problem = c.problem()
	}
	return st
}

func (c *session) problem() string {
	switch {
	case c.failure != nil:
		return c.failure.Error()
	case !c.seen.established && c.unlocated != nil:
		return c.unlocated.Error()
	case c.router == nil && c.self != ownAddresses{}:
		return "no router ID: set bgp_router_id, or wait for a route to an IPv4 peer"
	case !c.seen.established:
		return c.seen.lastFault
	case c.seen.accepts.v4 && c.heldBack.v4 > 0:
		return fmt.Sprintf("IPv4 routes are held back: the device of %s has no IPv4 address to be their next hop", c.self.v6)
	case c.seen.accepts.v6 && c.heldBack.v6 > 0:
		return fmt.Sprintf("IPv6 routes are held back: the device of %s has no global IPv6 address to be their next hop", c.self.v4)
	}
	return ""
}

// logChange stays quiet while a peer keeps failing in the same way.
func (c *session) logChange(log *slog.Logger, now PeerStatus) {
	peer := []any{"peer", now.Name, "address", now.Address}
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
