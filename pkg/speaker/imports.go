package speaker

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/speaker/bgp"
)

// This file turns the routes that a peer sends into the paths of its Adj-RIB-In (ribin.go).

// importUpdate stores the routes of a message, and removes those that it withdraws.
func (sess *session) importUpdate(conn *connection, message bgp.Message) {
	for _, prefix := range message.Withdrawn {
		if sess.imports(prefix) {
			sess.ribIn.withdraw(prefix)
		}
	}
	at := sess.locationOf(conn.connector)
	for _, r := range message.Routes {
		if sess.imports(r.Prefix) {
			sess.importRoute(r, at)
		}
	}
}

// imports reports whether a prefix passes the peer's import filter.
func (sess *session) imports(prefix netip.Prefix) bool {
	return slices.ContainsFunc(sess.peer.Import, func(r config.PrefixRange) bool { return r.Contains(prefix) })
}

// importRoute stores a route of the peer. A route that cannot be used counts as a withdrawal.
func (sess *session) importRoute(r bgp.Route, at location) {
	p, usable := pathOf(r, sess.peer, at)
	if !usable {
		sess.ribIn.withdraw(r.Prefix)
		return
	}
	sess.ribIn.add(r.Prefix, p)
	if !at.onLink {
		sess.trackNextHop(p.hop.Gateway)
	}
}

// pathOf converts a route of a peer. The path is not usable without a gateway, or if the gateway is this
// host.
func pathOf(r bgp.Route, peer config.Peer, at location) (p path, usable bool) {
	gateway := gatewayOf(r, peer, at)
	p = path{
		hop:          state.Hop{Gateway: gateway},
		localPref:    r.LocalPref,
		asPathLength: r.ASPathLength,
	}

	// In these cases the kernel cannot find the gateway's device in the main table.
	isLinkLocal := gateway.Is6() && gateway.IsLinkLocalUnicast()
	needsDevice := isLinkLocal || peer.Interface != "" || peer.VRF != ""
	if at.onLink && needsDevice {
		p.hop.Device = at.device
	}

	isThisHost := gateway == at.ownAddresses.V4 || gateway == at.ownAddresses.V6
	return p, gateway.IsValid() && !isThisHost
}

// gatewayOf returns the gateway for a route of a peer. A peer that is configured by its interface is
// the gateway itself, since the next hop that such a peer sends may be any of its addresses, or none.
func gatewayOf(r bgp.Route, peer config.Peer, at location) netip.Addr {
	if peer.Interface == "" {
		return r.NextHop
	}
	peerAddr := at.remote.Addr()
	if peerAddr.Is6() || r.Prefix.Addr().Is4() {
		return peerAddr
	}
	// An IPv6 route cannot have the IPv4 address of the session as its gateway.
	if r.LinkLocal.IsLinkLocalUnicast() {
		return r.LinkLocal
	}
	return r.NextHop
}
