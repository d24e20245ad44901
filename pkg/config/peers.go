package config

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config/oslo"
)

const peerPrefix = "peer:"

var (
	peerKeys = []string{
		"address", "interface", "remote_as", "port", "local_address", "vrf", "passive", "multihop", "password", "ttl_security",
		"hold_time", "keepalive_time", "bfd", "bfd_transmit_interval", "bfd_receive_interval", "bfd_multiplier",
		"communities", "large_communities", "import_prefixes",
	}
	peerDefaults = map[string]string{
		"port": "179", "passive": "false", "ttl_security": "false", "hold_time": "90", "import_prefixes": "0.0.0.0/0, ::/0",
		"bfd": "false", "bfd_transmit_interval": "300", "bfd_receive_interval": "300", "bfd_multiplier": "3",
	}
	peerName = regexp.MustCompile(`^[a-z0-9][-a-z0-9_.]{0,62}$`)
)

// Peer is a neighbour of the embedded speaker.
type Peer struct {
	Name string
	// Address has only a port if the peer is to be found on Interface.
	Address netip.AddrPort
	// Interface is set for a peer that is named by its link.
	Interface state.Device
	// RemoteAS is zero for any AS but this host's.
	RemoteAS uint32
	// LocalAddress is unset when the kernel should choose.
	LocalAddress netip.Addr
	// VRF is set if Address is to be looked up in one.
	VRF state.Device
	// Passive leaves the dialling to the peer.
	Passive bool
	// Multihop is how many hops away the peer may be, or zero.
	Multihop uint8
	// Password is the TCP MD5 key, or empty.
	Password    Secret
	TTLSecurity bool
	// KeepaliveTime is less than HoldTime, or zero for a third of it.
	HoldTime, KeepaliveTime time.Duration
	// BFD is zero for a peer without.
	BFD BFD
	// Communities and LargeCommunities go on every route sent to the peer.
	Communities      []Community
	LargeCommunities []LargeCommunity
	// Import says which of the peer's routes are installed.
	Import []PrefixRange
}

// BFD holds this end's timers of a BFD session. The peer may ask for longer ones.
type BFD struct {
	Transmit, Receive time.Duration
	// Multiplier is how many packets the peer may miss in a row.
	Multiplier uint8
}

// namedSection is one that an operator names, as a file has it.
type namedSection struct {
	path string
	oslo.Section
}

// checkSpeaker checks what the chosen speaker needs, and reads its peers.
func (l *loader) checkSpeaker(bgp *BGP) {
	speaker := global("bgp_speaker")
	if l.bad[speaker] {
		return
	}
	if bgp.Speaker == SpeakerFRR {
		for _, s := range l.peerSections {
			l.warn(place(s.path, s.Line), "[%s] is ignored: FRR takes its peers from frr.conf; set bgp_speaker = gobgp to use it", s.Name)
		}
		for _, name := range []string{"bgp_listen_port", "bgp_host_devices", "bgp_route_source"} {
			if k := global(name); !slices.Contains([]string{"", optionByKey[k].fallback}, l.lookup(k).text) {
				l.warn(l.lookup(k).where, "%s has no effect with FRR, which takes that from frr.conf", k)
			}
		}
		if bgp.NIC == bgp.VRF {
			l.refuse(global("bgp_nic"), "%s is also the name of bgp_vrf (%s)", bgp.NIC, l.lookup(global("bgp_vrf")).where)
		}
		return
	}
	if len(l.peerSections) == 0 {
		l.refuse(speaker, "gobgp needs a [peer:NAME] section with remote_as, and address or interface")
		return
	}
	before := len(l.errs)
	bgp.Peers = l.peers(bgp.AS)
	derivable := len(bgp.HostDevices) > 0 || slices.ContainsFunc(bgp.Peers, func(p Peer) bool { return p.Address.Addr().Is4() })
	if len(l.errs) == before && !bgp.RouterID.IsValid() && !derivable && !l.bad[global("bgp_router_id")] {
		l.refuse(speaker, "gobgp needs bgp_router_id or bgp_host_devices when no peer has an IPv4 address")
	}
	for _, p := range bgp.Peers {
		if p.Passive && bgp.ListenPort == 0 && !l.bad[global("bgp_listen_port")] {
			l.refuse(key{peerPrefix + p.Name, "passive"}, "nothing would accept the peer; set bgp_listen_port = 179 in [DEFAULT]")
		}
	}
}

func (l *loader) peers(ownAS uint32) []Peer {
	headers := map[string]string{}
	for _, s := range l.peerSections {
		if headers[s.Name] == "" {
			headers[s.Name] = place(s.path, s.Line)
		}
		l.refuseUnknownPeerKeys(s)
	}
	var peers []Peer
	for _, section := range slices.Sorted(maps.Keys(headers)) {
		p := l.peer(section, headers[section], ownAS)
		for _, other := range peers {
			switch {
			case p.Interface != "" && p.Interface == other.Interface:
				l.refuse(key{section, "interface"}, "[%s%s] has the same interface", peerPrefix, other.Name)
			case p.Interface == "" && p.Address.IsValid() && p.Address == other.Address && p.VRF == other.VRF:
				l.refuse(key{section, "address"}, "[%s%s] has the same address and port", peerPrefix, other.Name)
			}
		}
		peers = append(peers, p)
	}
	return peers
}

// refuseUnknownPeerKeys is stricter than the other sections are: a session
// without the password or the BFD that was asked for must not come up.
func (l *loader) refuseUnknownPeerKeys(s namedSection) {
	for _, e := range s.Entries {
		if slices.Contains(peerKeys, e.Key) {
			continue
		}
		// Without an equals sign, the rest of a key may be part of a password.
		name := strings.Fields(e.Key)[0]
		why := "the embedded speaker does not support this option; use " + oneOf(peerKeys) + ", or bgp_speaker = frr"
		if strings.Contains(strings.ToLower(name), "evpn") {
			why = "the embedded speaker has no EVPN; use bgp_speaker = frr"
		} else if near, ok := nearest(name, peerKeys); ok {
			why = "unknown option; did you mean " + near + "?"
		}
		l.fail(place(s.path, e.Line), "%s: %s", key{s.Name, name}, why)
	}
}

func (l *loader) peer(section, header string, ownAS uint32) Peer {
	p := Peer{Name: strings.TrimPrefix(section, peerPrefix)}
	if !peerName.MatchString(p.Name) {
		l.fail(header, "[%s]: a peer's name is up to 63 letters, digits and the signs - _ .", section)
	}
	given := func(name string) bool { return l.lookup(key{section, name}).text != "" }
	if !given("address") && !given("interface") {
		l.fail(header, "[%s] needs address or interface", section)
	}
	if !given("remote_as") {
		l.fail(header, "%s is missing", key{section, "remote_as"})
	}
	before := len(l.errs)
	p.Address = netip.AddrPortFrom(sectionOption(l, section, "address", parseSessionAddr), sectionOption(l, section, "port", parsePort))
	p.Interface = sectionOption(l, section, "interface", state.ParseDevice)
	p.RemoteAS = sectionOption(l, section, "remote_as", func(s string) (uint32, error) {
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
	})
	p.VRF = sectionOption(l, section, "vrf", state.ParseDevice)
	p.Passive = sectionOption(l, section, "passive", oslo.Bool)
	p.Multihop = uint8(sectionOption(l, section, "multihop", integer(1, math.MaxUint8)))
	p.BFD = l.bfd(section)
	p.LocalAddress = sectionOption(l, section, "local_address", parseSessionAddr)
	p.TTLSecurity = sectionOption(l, section, "ttl_security", oslo.Bool)
	p.HoldTime = sectionOption(l, section, "hold_time", seconds(3, math.MaxUint16))
	p.KeepaliveTime = sectionOption(l, section, "keepalive_time", seconds(1, math.MaxUint16))
	p.Communities = sectionOption(l, section, "communities", listOf(parseCommunity))
	p.LargeCommunities = sectionOption(l, section, "large_communities", listOf(parseLargeCommunity))
	p.Import = sectionOption(l, section, "import_prefixes", parseImport)
	// A password is taken as written: an error about a reference would quote it.
	var err error
	if p.Password, err = parsePassword(l.lookup(key{section, "password"}).text); err != nil {
		l.refuse(key{section, "password"}, "%w", err)
	}
	if len(l.errs) == before {
		l.checkPeer(section, p)
	}
	return p
}

// bfd checks the timers even of a peer that has it off.
func (l *loader) bfd(section string) BFD {
	interval := func(name string) time.Duration {
		return time.Duration(sectionOption(l, section, name, integer(10, 60_000))) * time.Millisecond
	}
	timers := BFD{
		Transmit: interval("bfd_transmit_interval"), Receive: interval("bfd_receive_interval"),
		Multiplier: uint8(sectionOption(l, section, "bfd_multiplier", integer(2, math.MaxUint8))),
	}
	if !sectionOption(l, section, "bfd", oslo.Bool) {
		return BFD{}
	}
	return timers
}

// sectionOption gives the zero value for an option that is bad, or that is empty
// and has no default.
func sectionOption[T any](l *loader, section, name string, parse func(string) (T, error)) (value T) {
	k := key{section, name}
	err := l.apply(k, func(text string) (err error) {
		value, err = optional(parse)(cmp.Or(text, peerDefaults[name]))
		return err
	})
	if err != nil {
		l.refuse(k, "%w", err)
	}
	return value
}

// checkPeer refuses options that are each good and do not go together.
func (l *loader) checkPeer(section string, p Peer) {
	addr := p.Address.Addr()
	linkLocal := addr.Is6() && addr.IsLinkLocalUnicast()
	switch {
	case p.Interface == "" && linkLocal:
		l.refuse(key{section, "address"}, "%s is link-local, so it needs interface", addr)
	case p.Interface != "" && addr.IsValid() && !linkLocal:
		l.refuse(key{section, "address"}, "%s is not link-local; leave out either address or interface", addr)
	case !p.LocalAddress.IsValid():
	case p.Interface != "":
		l.refuse(key{section, "local_address"}, "an unnumbered session uses the link-local address of %s", p.Interface)
	case addr.IsValid() && addr.Is4() != p.LocalAddress.Is4():
		l.refuse(key{section, "local_address"}, "%s is not of the same family as the peer's address %s", p.LocalAddress, addr)
	}
	switch {
	case p.Multihop <= 1:
	case p.Interface != "":
		l.refuse(key{section, "multihop"}, "a peer on %s is one hop away; give its address instead", p.Interface)
	case p.BFD != BFD{}:
		l.refuse(key{section, "bfd"}, "it works over one hop only, and multihop is %d", p.Multihop)
	}
	if p.KeepaliveTime >= p.HoldTime {
		l.refuse(key{section, "keepalive_time"}, "it must be less than hold_time, which is %.0f", p.HoldTime.Seconds())
	}
	if len(p.Communities) > maxCommunities {
		l.refuse(key{section, "communities"}, "there are more than %d", maxCommunities)
	}
	if len(p.LargeCommunities) > maxCommunities {
		l.refuse(key{section, "large_communities"}, "there are more than %d", maxCommunities)
	}
}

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
