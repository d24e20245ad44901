package config

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

// This file checks the options that depend on the choice of BGP speaker.

// readSpeaker checks what the chosen speaker needs. For the embedded speaker, it also reads the peers.
func (l *loader) readSpeaker(bgp *BGP) {
	if l.refused[global("bgp_speaker")] {
		return
	}
	if bgp.Speaker == SpeakerFRR {
		l.checkFRR(bgp)
	} else {
		l.readEmbeddedSpeaker(bgp)
	}
}

// checkFRR warns of the settings that only the embedded speaker reads, and checks FRR's devices.
func (l *loader) checkFRR(bgp *BGP) {
	for _, section := range l.peerSections {
		const ignored = "[%s] is ignored: FRR takes its peers from frr.conf; set bgp_speaker = gobgp to use it"
		l.warn(section.header(), ignored, section.Name)
	}
	for _, name := range []string{"bgp_listen_port", "bgp_host_devices", "bgp_route_source"} {
		k := global(name)
		s := l.lookup(k)
		if s.text != "" && s.text != optionByKey[k].defaultText {
			l.warn(s.where, "%s has no effect with FRR, which takes that from frr.conf", k)
		}
	}
	if bgp.NIC == bgp.VRF {
		l.refuse(global("bgp_nic"), "%s is also the name of bgp_vrf (%s)", bgp.NIC, l.where(global("bgp_vrf")))
	}
}

// readEmbeddedSpeaker reads the peers, and checks that the speaker can have a session with each.
func (l *loader) readEmbeddedSpeaker(bgp *BGP) {
	speaker := global("bgp_speaker")
	if len(l.peerSections) == 0 {
		l.refuse(speaker, "gobgp needs a [peer:NAME] section with remote_as, and address or interface")
		return
	}

	errorsBefore := len(l.errs)
	bgp.Peers = l.readPeers(bgp.AS)
	peersAreValid := len(l.errs) == errorsBefore

	if peersAreValid && !l.refused[global("bgp_router_id")] && !hasRouterID(bgp) {
		l.refuse(speaker, "gobgp needs bgp_router_id or bgp_host_devices when no peer has an IPv4 address")
	}

	notListening := bgp.ListenPort == 0 && !l.refused[global("bgp_listen_port")]
	for _, peer := range bgp.Peers {
		if peer.Passive && notListening {
			k := key{peerPrefix + peer.Name, "passive"}
			l.refuse(k, "nothing would accept the peer; set bgp_listen_port = 179 in [DEFAULT]")
		}
	}
}

// hasRouterID reports whether the embedded speaker is given a router ID, or can take one from an address of
// a host device or from its own address towards an IPv4 peer.
func hasRouterID(bgp *BGP) bool {
	isIPv4 := func(peer Peer) bool { return peer.Address.Addr().Is4() }
	return bgp.RouterID.IsValid() || len(bgp.HostDevices) > 0 || slices.ContainsFunc(bgp.Peers, isIPv4)
}

// RouteSource is the option bgp_route_source, which chooses the source addresses of learned routes. The zero
// value is "auto", which takes them from the host devices.
type RouteSource struct {
	// Given is set if only Addresses are to be used. For "none", Given is set and Addresses is empty.
	Given bool
	// Addresses has at most one address of each family.
	Addresses []netip.Addr
}

// parseRouteSource reads "auto", "none" or a list of addresses.
func parseRouteSource(s string) (RouteSource, error) {
	switch s {
	case "", "auto":
		return RouteSource{}, nil
	case "none":
		return RouteSource{Given: true}, nil
	}

	parseAddrs := listOf(parseAddr)
	addrs, err := parseAddrs(s)
	if err != nil {
		return RouteSource{}, fmt.Errorf("%w, nor auto or none", err)
	}
	for i, addr := range addrs {
		if !addr.IsGlobalUnicast() || addr.Zone() != "" {
			return RouteSource{}, fmt.Errorf("%s is not a global address", addr.WithZone(""))
		}
		isSameFamily := func(earlier netip.Addr) bool { return earlier.Is4() == addr.Is4() }
		if slices.ContainsFunc(addrs[:i], isSameFamily) {
			return RouteSource{}, errors.New("give at most one address of each family")
		}
	}
	return RouteSource{Given: true, Addresses: addrs}, nil
}
