package speaker

import (
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/speaker/bgp"
)

// This file turns the routes that a peer sends into the paths of its Adj-RIB-In (ribin.go).

const (
	// maxRoutes limits the routes of one peer. It is more than the whole Internet has in both families.
	maxRoutes = 2_000_000
	// roomAgainAt is the number of routes at which a peer that was over the limit is asked for them again.
	roomAgainAt = maxRoutes * 9 / 10
)

// importUpdate stores the routes of a message, and removes those that it withdraws.
func (sess *session) importUpdate(conn *connection, message bgp.Message) {
	for _, prefix := range message.Withdrawn {
		sess.ribIn.withdraw(prefix)
	}
	at := sess.locationOf(conn.connector)
	sess.nextHops.setLink(at.endpoints)
	for _, r := range message.Routes {
		if sess.imports(r.Prefix) {
			sess.importRoute(conn, r.Prefix, pathOf(r, sess.peer, at))
		}
	}
}

// imports reports whether a prefix passes the peer's import filter.
func (sess *session) imports(prefix netip.Prefix) bool {
	return slices.ContainsFunc(sess.peer.Import, func(r config.PrefixRange) bool { return r.Contains(prefix) })
}

// importRoute stores a route of the peer, unless it would be one too many. A default route never is.
func (sess *session) importRoute(conn *connection, prefix netip.Prefix, p path) {
	if sess.ribIn.count() >= maxRoutes && prefix.Bits() > 0 {
		if _, replaces := sess.ribIn.pathTo(prefix); !replaces {
			sess.overLimit = conn
			return
		}
	}
	sess.ribIn.add(prefix, p)
}

// reviewRouteLimit asks a peer for the routes that were refused, once there is room. Without route
// refresh, they come only with the next connection.
func (sess *session) reviewRouteLimit() {
	conn := sess.overLimit
	switch {
	case conn == nil:
	case conn != sess.conn:
		sess.overLimit = nil
	case sess.ribIn.count() <= roomAgainAt && conn.Peer.RouteRefresh:
		sess.overLimit = nil
		conn.pending.requestRefresh = true
		conn.wakeSender.Send()
	}
}

// importProblem says why some of the peer's routes are not used, or returns "".
func (sess *session) importProblem() string {
	if sess.overLimit != nil {
		return fmt.Sprintf("it has sent more than %d routes, and the further ones were refused; "+
			"narrow import_prefixes, or the peer's export filter", maxRoutes)
	}
	return sess.nextHops.problem
}

// pathOf converts a route of a peer.
func pathOf(r bgp.Route, peer config.Peer, at location) path {
	return path{nextHop: nextHopOf(r, peer, at), localPref: r.LocalPref, asPathLength: r.ASPathLength}
}

// nextHopOf returns the next hop for a route of a peer. A peer that is configured by its interface is
// the next hop itself, since the one that such a peer sends may be any of its addresses, or none.
func nextHopOf(r bgp.Route, peer config.Peer, at location) nextHop {
	hop := nextHop{addr: r.NextHop, family: familyOf(r.Prefix)}
	if r.LinkLocal.Is6() && r.LinkLocal.IsLinkLocalUnicast() {
		hop.linkLocal = r.LinkLocal
	}
	if peer.Interface == "" {
		return hop
	}

	peerAddr := at.remote.Addr()
	switch {
	case peerAddr.Is6() || r.Prefix.Addr().Is4():
		return nextHop{addr: peerAddr, family: hop.family}
	case hop.linkLocal.IsValid():
		// An IPv6 route cannot have the IPv4 address of the session as its gateway.
		return nextHop{addr: hop.linkLocal, family: hop.family}
	}
	return hop
}
