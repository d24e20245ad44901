package config

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"ovn-bgp-agent/pkg/config/internal/oslo"
)

const (
	peerPrefix = "peer:"
	bgpPort    = 179
)

var (
	peerKeys = []string{"address", "remote_as", "port", "local_address"}
	peerName = regexp.MustCompile(`^[a-z0-9][-a-z0-9_.]{0,62}$`)
)

type peerSection struct {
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
		if bgp.NIC == bgp.VRF {
			l.refuse(global("bgp_nic"), "%s is also the name of bgp_vrf (%s)", bgp.NIC, l.lookup(global("bgp_vrf")).where)
		}
		return
	}
	if len(l.peerSections) == 0 {
		l.refuse(speaker, "gobgp needs a [peer:NAME] section with address and remote_as")
		return
	}
	before := len(l.errs)
	bgp.Peers = l.peers(bgp.AS)
	overIPv4 := slices.ContainsFunc(bgp.Peers, func(p Peer) bool { return p.Address.Addr().Is4() })
	if len(l.errs) == before && !bgp.RouterID.IsValid() && !overIPv4 && !l.bad[global("bgp_router_id")] {
		l.refuse(speaker, "gobgp needs bgp_router_id when no peer has an IPv4 address")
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
	owner := map[netip.AddrPort]string{}
	for _, section := range slices.Sorted(maps.Keys(headers)) {
		p := l.peer(section, headers[section], ownAS)
		if other, taken := owner[p.Address]; taken && p.Address.IsValid() {
			l.refuse(key{section, "address"}, "[%s] has the same address and port", other)
		}
		owner[p.Address] = section
		peers = append(peers, p)
	}
	return peers
}

// refuseUnknownPeerKeys is stricter than the other sections are: a session
// without the password or the BFD that was asked for must not come up.
func (l *loader) refuseUnknownPeerKeys(s peerSection) {
	for _, e := range s.Entries {
		if slices.Contains(peerKeys, e.Key) {
			continue
		}
		advice := "use " + oneOf(peerKeys) + ", or bgp_speaker = frr"
		if near, ok := nearest(e.Key, peerKeys); ok {
			advice = "did you mean " + near + "?"
		}
		l.fail(place(s.path, e.Line), "%s: the embedded speaker does not support this option; %s", key{s.Name, e.Key}, advice)
	}
}

func (l *loader) peer(section, header string, ownAS uint32) Peer {
	p := Peer{Name: strings.TrimPrefix(section, peerPrefix)}
	if !peerName.MatchString(p.Name) {
		l.fail(header, "[%s]: a peer's name is up to 63 letters, digits and the signs - _ .", section)
	}
	read := func(name string, required bool, set func(string) error) {
		k := key{section, name}
		if l.lookup(k).text == "" {
			if required {
				l.fail(header, "%s is missing", k)
			}
		} else if err := l.apply(k, set); err != nil {
			l.refuse(k, "%w", err)
		}
	}
	var addr netip.Addr
	port := uint16(bgpPort)
	read("address", true, func(s string) (err error) {
		addr, err = parseSessionAddr(s)
		return err
	})
	read("port", false, func(s string) (err error) {
		port, err = parsePort(s)
		return err
	})
	read("remote_as", true, func(s string) (err error) {
		if p.RemoteAS = ownAS; s != "internal" {
			p.RemoteAS, err = parseAS(s)
		}
		return err
	})
	read("local_address", false, func(s string) (err error) {
		p.LocalAddress, err = parseSessionAddr(s)
		if err == nil && addr.IsValid() && addr.Is4() != p.LocalAddress.Is4() {
			return fmt.Errorf("%s is not of the same family as the peer's address %s", p.LocalAddress, addr)
		}
		return err
	})
	p.Address = netip.AddrPortFrom(addr, port)
	return p
}

func parseSessionAddr(s string) (netip.Addr, error) {
	addr, err := parseAddr(s)
	switch {
	case err != nil:
		return netip.Addr{}, err
	case addr.Zone() != "" || addr.Is6() && addr.IsLinkLocalUnicast():
		return netip.Addr{}, fmt.Errorf("%.60q is link-local, and the embedded speaker has no unnumbered peers; use bgp_speaker = frr", s)
	case addr.IsUnspecified() || addr.IsMulticast():
		return netip.Addr{}, fmt.Errorf("%s is not the address of one host", addr)
	}
	return addr, nil
}
