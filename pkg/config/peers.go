package config

import (
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config/oslo"
)

// This file reads the [peer:NAME] sections.

const peerPrefix = "peer:"

// peerKeys lists the options of a peer.
var peerKeys = []string{
	"address", "interface", "remote_as", "port", "local_address", "vrf", "passive", "multihop",
	"password", "ttl_security", "hold_time", "keepalive_time",
	"bfd", "bfd_transmit_interval", "bfd_receive_interval", "bfd_multiplier",
	"communities", "large_communities", "import_prefixes",
}

// peerDefaults holds the defaults of those options that have one.
var peerDefaults = map[string]string{
	"port":                  "179",
	"passive":               "false",
	"ttl_security":          "false",
	"hold_time":             "90",
	"bfd":                   "false",
	"bfd_transmit_interval": "300",
	"bfd_receive_interval":  "300",
	"bfd_multiplier":        "3",
	"import_prefixes":       "0.0.0.0/0, ::/0",
}

// Peer is a BGP neighbour of the embedded speaker.
type Peer struct {
	// Name is the NAME of the peer's section.
	Name string
	// Address is the peer's address and TCP port. It has only the port if the peer's address is to be
	// discovered on Interface.
	Address netip.AddrPort
	// Interface is set for an unnumbered peer, which is reached at a link-local address on that device.
	Interface state.Device
	// RemoteAS is the peer's AS. Zero stands for "external": any AS other than this host's.
	RemoteAS uint32
	// LocalAddress is the session's source address. It is unset if the kernel should choose.
	LocalAddress netip.Addr
	// VRF is the VRF in which Address is reached. It is empty for the default VRF.
	VRF state.Device
	// Passive waits for the peer to connect, and never connects to it.
	Passive bool
	// Multihop is how many hops away the peer may be. It is zero if the option is not set.
	Multihop uint8
	// Password is the TCP MD5 key, or empty.
	Password Secret
	// TTLSecurity turns on GTSM (RFC 5082), which checks the TTL of the peer's packets.
	TTLSecurity bool
	// KeepaliveTime is less than HoldTime. Zero stands for a third of the hold time.
	HoldTime, KeepaliveTime time.Duration
	// BFD is the zero value if BFD is off for the peer.
	BFD BFD
	// Communities and LargeCommunities go on every route that is sent to the peer.
	Communities      []Community
	LargeCommunities []LargeCommunity
	// Import says which of the peer's routes are installed in the kernel.
	Import []PrefixRange
}

// BFD holds this end's timers of a BFD session. The peer may ask for longer intervals.
type BFD struct {
	// Transmit and Receive are the shortest intervals between two packets, in each direction.
	Transmit, Receive time.Duration
	// Multiplier is how many packets in a row the peer may miss before it takes the session down.
	Multiplier uint8
}

// readPeers returns the peers, sorted by name. ownAS is what "remote_as = internal" stands for.
func (l *loader) readPeers(ownAS uint32) []Peer {
	for _, section := range l.peerSections {
		l.refuseUnknownPeerKeys(section)
	}

	var peers []Peer
	headers := firstHeaders(l.peerSections)
	for _, section := range slices.Sorted(maps.Keys(headers)) {
		peer := l.readPeer(section, headers[section], ownAS)
		l.refuseDuplicatePeer(section, peer, peers)
		peers = append(peers, peer)
	}
	return peers
}

// refuseUnknownPeerKeys makes an error of each unknown option of a peer. In a fixed section that is only a
// warning, but a session must not come up without the password or the BFD that was asked for.
func (l *loader) refuseUnknownPeerKeys(section namedSection) {
	for _, entry := range section.Entries {
		if slices.Contains(peerKeys, entry.Key) {
			continue
		}
		// Only the first word is shown. If a line lacks its equals sign, the rest of what was taken for
		// its key may be part of a password.
		name := strings.Fields(entry.Key)[0]
		l.fail(location(section.path, entry.Line), "%s: %s", key{section.Name, name}, explainUnknownPeerKey(name))
	}
}

func explainUnknownPeerKey(name string) string {
	if strings.Contains(strings.ToLower(name), "evpn") {
		return "the embedded speaker has no EVPN; use bgp_speaker = frr"
	}
	if meant, ok := closestSpelling(name, peerKeys); ok {
		return "unknown option; did you mean " + meant + "?"
	}
	return "the embedded speaker does not support this option; use " + oneOf(peerKeys) + ", or bgp_speaker = frr"
}

// refuseDuplicatePeer refuses a peer that is the same neighbour as one of the earlier peers.
func (l *loader) refuseDuplicatePeer(section string, peer Peer, earlier []Peer) {
	unnumbered := peer.Interface != ""
	for _, other := range earlier {
		sameAddress := peer.Address.IsValid() && peer.Address == other.Address && peer.VRF == other.VRF
		switch {
		case unnumbered && peer.Interface == other.Interface:
			l.refuse(key{section, "interface"}, "[%s%s] has the same interface", peerPrefix, other.Name)
		case !unnumbered && sameAddress:
			l.refuse(key{section, "address"}, "[%s%s] has the same address and port", peerPrefix, other.Name)
		}
	}
}

// readPeer reads and checks one peer. header is the place of its section's first header.
func (l *loader) readPeer(section, header string, ownAS uint32) Peer {
	name := strings.TrimPrefix(section, peerPrefix)
	if !validSectionName.MatchString(name) {
		l.fail(header, "[%s]: a peer's name is up to 63 letters, digits and the signs - _ .", section)
	}

	isSet := func(option string) bool { return l.lookup(key{section, option}).text != "" }
	if !isSet("address") && !isSet("interface") {
		l.fail(header, "[%s] needs address or interface", section)
	}
	if !isSet("remote_as") {
		l.fail(header, "%s is missing", key{section, "remote_as"})
	}

	errorsBefore := len(l.errs)
	address := sectionOption(l, section, "address", parseSessionAddr)
	port := sectionOption(l, section, "port", parsePort)
	peer := Peer{
		Name:             name,
		Address:          netip.AddrPortFrom(address, port),
		Interface:        sectionOption(l, section, "interface", state.ParseDevice),
		RemoteAS:         sectionOption(l, section, "remote_as", remoteAS(ownAS)),
		VRF:              sectionOption(l, section, "vrf", state.ParseDevice),
		Passive:          sectionOption(l, section, "passive", oslo.Bool),
		Multihop:         uint8(sectionOption(l, section, "multihop", integer(1, math.MaxUint8))),
		BFD:              l.readBFD(section),
		LocalAddress:     sectionOption(l, section, "local_address", parseSessionAddr),
		TTLSecurity:      sectionOption(l, section, "ttl_security", oslo.Bool),
		HoldTime:         sectionOption(l, section, "hold_time", seconds(3, math.MaxUint16)),
		KeepaliveTime:    sectionOption(l, section, "keepalive_time", seconds(1, math.MaxUint16)),
		Communities:      sectionOption(l, section, "communities", listOf(parseCommunity)),
		LargeCommunities: sectionOption(l, section, "large_communities", listOf(parseLargeCommunity)),
		Import:           sectionOption(l, section, "import_prefixes", parseImport),
		Password:         l.readPassword(section),
	}

	eachIsValid := len(l.errs) == errorsBefore
	if eachIsValid {
		l.checkPeerAddresses(section, peer)
		l.checkPeerSession(section, peer)
	}
	return peer
}

// readPassword takes a peer's password as it is written, and does not fill in references to other options.
// The error about a "$" that is no such reference would quote part of the password.
func (l *loader) readPassword(section string) Secret {
	k := key{section, "password"}
	password, err := parsePassword(l.lookup(k).text)
	if err != nil {
		l.refuse(k, "%v", err)
	}
	return password
}

// readBFD returns a peer's BFD timers, or the zero value if BFD is off. The timers are checked either way.
func (l *loader) readBFD(section string) BFD {
	interval := duration(time.Millisecond, 10, 60_000)
	timers := BFD{
		Transmit:   sectionOption(l, section, "bfd_transmit_interval", interval),
		Receive:    sectionOption(l, section, "bfd_receive_interval", interval),
		Multiplier: uint8(sectionOption(l, section, "bfd_multiplier", integer(2, math.MaxUint8))),
	}
	enabled := sectionOption(l, section, "bfd", oslo.Bool)
	if !enabled {
		return BFD{}
	}
	return timers
}

// checkPeerAddresses refuses an address, an interface and a local address that do not go together.
func (l *loader) checkPeerAddresses(section string, peer Peer) {
	addressKey := key{section, "address"}
	localKey := key{section, "local_address"}

	address := peer.Address.Addr()
	local := peer.LocalAddress
	unnumbered := peer.Interface != ""
	linkLocal := address.Is6() && address.IsLinkLocalUnicast()

	switch {
	case !unnumbered && linkLocal:
		l.refuse(addressKey, "%s is link-local, so it needs interface", address)
	case unnumbered && address.IsValid() && !linkLocal:
		l.refuse(addressKey, "%s is not link-local; leave out either address or interface", address)
	case unnumbered && local.IsValid():
		l.refuse(localKey, "an unnumbered session uses the link-local address of %s", peer.Interface)
	case local.IsValid() && address.IsValid() && address.Is4() != local.Is4():
		l.refuse(localKey, "%s is not of the same family as the peer's address %s", local, address)
	}
}

// checkPeerSession refuses the other options of a peer that do not go together, or that are too long a list.
func (l *loader) checkPeerSession(section string, peer Peer) {
	if peer.Multihop > 1 {
		switch {
		case peer.Interface != "":
			l.refuse(key{section, "multihop"}, "a peer on %s is one hop away; give its address instead", peer.Interface)
		case peer.BFD != BFD{}:
			l.refuse(key{section, "bfd"}, "it works over one hop only, and multihop is %d", peer.Multihop)
		}
	}
	if peer.KeepaliveTime >= peer.HoldTime {
		const tooLong = "it must be less than hold_time, which is %.0f"
		l.refuse(key{section, "keepalive_time"}, tooLong, peer.HoldTime.Seconds())
	}
	if len(peer.Communities) > maxCommunities {
		l.refuse(key{section, "communities"}, "there are more than %d", maxCommunities)
	}
	if len(peer.LargeCommunities) > maxCommunities {
		l.refuse(key{section, "large_communities"}, "there are more than %d", maxCommunities)
	}
}

// remoteAS returns the parser of remote_as, which is an AS number, "internal" or "external".
func remoteAS(ownAS uint32) parser[uint32] {
	return func(s string) (uint32, error) {
		switch s {
		case "internal":
			return ownAS, nil
		case "external":
			return 0, nil
		}
		as, err := parseAS(s)
		if err != nil {
			return 0, fmt.Errorf("%w, nor internal or external", err)
		}
		return as, nil
	}
}

// parseSessionAddr reads the address of either end of a BGP session.
func parseSessionAddr(s string) (netip.Addr, error) {
	addr, err := parseAddr(s)
	switch {
	case err != nil:
		return netip.Addr{}, err
	case addr.Zone() != "":
		return netip.Addr{}, fmt.Errorf("%.60q has a zone; name the device with interface", s)
	case addr.IsUnspecified() || addr.IsMulticast():
		return netip.Addr{}, fmt.Errorf("%s is not the address of one host", addr)
	}
	return addr, nil
}

// parseImport reads import_prefixes: a list of prefix ranges, or "none".
func parseImport(s string) ([]PrefixRange, error) {
	if s == "none" {
		return nil, nil
	}
	parseRanges := listOf(parsePrefixRange)
	return parseRanges(s)
}
