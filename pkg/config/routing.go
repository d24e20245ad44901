package config

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// Community is a BGP community (RFC 1997).
type Community uint32

// GracefulShutdown marks a route whose sender is about to go (RFC 8326).
const GracefulShutdown Community = 0xffff0000

// maxCommunities is the most of each size that a peer, or the sections for routes, may
// give a route. An UPDATE message has 4096 bytes, and must have room for its prefixes.
const maxCommunities = 100

var wellKnownCommunities = map[string]Community{
	"graceful-shutdown":   GracefulShutdown,
	"blackhole":           0xffff029a,
	"no-export":           0xffffff01,
	"no-advertise":        0xffffff02,
	"no-export-subconfed": 0xffffff03,
	"no-peer":             0xffffff04,
}

// LargeCommunity is a BGP large community (RFC 8092).
type LargeCommunity [3]uint32

// Tags are the communities of both sizes that go on a route.
type Tags struct {
	Communities      []Community
	LargeCommunities []LargeCommunity
}

// Attributes returns those of a route that has only these tags.
func (t Tags) Attributes() (a state.Attributes) {
	for _, c := range t.Communities {
		a.Communities = append(a.Communities, uint32(c))
	}
	for _, c := range t.LargeCommunities {
		a.LargeCommunities = append(a.LargeCommunities, c)
	}
	return a
}

func parseCommunity(s string) (Community, error) {
	if c, ok := wellKnownCommunities[s]; ok {
		return c, nil
	}
	n, err := colonSeparated(s, 2, 16)
	if err != nil {
		return 0, fmt.Errorf("%.60q is not a community such as 64999:100 or no-export", s)
	}
	return Community(n[0]<<16 | n[1]), nil
}

func parseLargeCommunity(s string) (LargeCommunity, error) {
	n, err := colonSeparated(s, 3, 32)
	if err != nil {
		return LargeCommunity{}, fmt.Errorf("%.60q is not a large community such as 64999:1:100", s)
	}
	return LargeCommunity(n), nil
}

func colonSeparated(s string, count, bits int) ([]uint32, error) {
	var numbers []uint32
	for part := range strings.SplitSeq(s, ":") {
		n, err := strconv.ParseUint(part, 10, bits)
		if err != nil {
			return nil, err
		}
		numbers = append(numbers, uint32(n))
	}
	if len(numbers) != count {
		return nil, errors.New("wrong number of parts")
	}
	return numbers, nil
}

// PrefixRange is a prefix and, with OrLonger, all the prefixes within it.
type PrefixRange struct {
	Prefix   netip.Prefix
	OrLonger bool
}

// Contains reports whether p is in the range.
func (r PrefixRange) Contains(p netip.Prefix) bool {
	return p == r.Prefix || r.OrLonger && p.Bits() > r.Prefix.Bits() && r.Prefix.Contains(p.Addr())
}

func (r PrefixRange) String() string {
	if r.OrLonger {
		return r.Prefix.String() + "+"
	}
	return r.Prefix.String()
}

func parseImport(s string) ([]PrefixRange, error) {
	if s == "none" {
		return nil, nil
	}
	return listOf(parsePrefixRange)(s)
}

func parsePrefixRange(s string) (PrefixRange, error) {
	text, orLonger := strings.CutSuffix(s, "+")
	prefix, err := parsePrefix(text)
	if err == nil && prefix != prefix.Masked() {
		err = fmt.Errorf("%s has host bits; did you mean %s?", prefix, prefix.Masked())
	}
	return PrefixRange{prefix, orLonger}, err
}

// RouteSource chooses the source addresses of learned routes. The zero value takes
// them from the host devices.
type RouteSource struct {
	// Given is set if Addresses, at most one of each family, are all that is wanted.
	Given     bool
	Addresses []netip.Addr
}

func parseRouteSource(s string) (RouteSource, error) {
	if s == "auto" || s == "" || s == "none" {
		return RouteSource{Given: s == "none"}, nil
	}
	addrs, err := listOf(parseAddr)(s)
	if err != nil {
		return RouteSource{}, fmt.Errorf("%w, nor auto or none", err)
	}
	for i, addr := range addrs {
		if !addr.IsGlobalUnicast() || addr.Zone() != "" {
			return RouteSource{}, fmt.Errorf("%s is not a global address", addr.WithZone(""))
		}
		if i > 1 || i == 1 && addr.Is4() == addrs[0].Is4() {
			return RouteSource{}, errors.New("give at most one address of each family")
		}
	}
	return RouteSource{Given: true, Addresses: addrs}, nil
}
