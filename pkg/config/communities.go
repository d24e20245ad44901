package config

import (
	"fmt"
	"strconv"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// Community is a BGP community (RFC 1997).
type Community uint32

// LargeCommunity is a BGP large community (RFC 8092).
type LargeCommunity [3]uint32

// GracefulShutdown is the community that marks a route whose sender is about to go (RFC 8326).
const GracefulShutdown Community = 0xffff0000

// These are the communities of RFC 1997 that limit where a router may send a route.
const (
	noExport          Community = 0xffffff01
	noAdvertise       Community = 0xffffff02
	noExportSubconfed Community = 0xffffff03
)

// wellKnownCommunities holds the communities that an option can give by name.
var wellKnownCommunities = map[string]Community{
	"graceful-shutdown":   GracefulShutdown,
	"blackhole":           0xffff029a,
	"no-export":           noExport,
	"no-advertise":        noAdvertise,
	"no-export-subconfed": noExportSubconfed,
	"no-peer":             0xffffff04,
}

// maxCommunities is the most communities that a peer's section may give a route, and also the most that all
// [routes:NAME] sections together may. Large communities have the same limits. A BGP UPDATE message has 4096
// bytes, and must still have room for its prefixes.
const maxCommunities = 100

// RouteCommunities holds the communities and the large communities that go on a route.
type RouteCommunities struct {
	Communities      []Community
	LargeCommunities []LargeCommunity
}

// Attributes returns the attributes of a route that has these communities and nothing else.
func (c RouteCommunities) Attributes() state.Attributes {
	var attributes state.Attributes
	for _, community := range c.Communities {
		attributes.Communities = append(attributes.Communities, uint32(community))
	}
	for _, community := range c.LargeCommunities {
		attributes.LargeCommunities = append(attributes.LargeCommunities, community)
	}
	return attributes
}

// stopsExport reports whether a community keeps a router from sending a route to its eBGP peers.
func stopsExport(community uint32) bool {
	c := Community(community)
	return c == noExport || c == noAdvertise || c == noExportSubconfed
}

// parseCommunity reads AS:VALUE, or the name of a well-known community.
func parseCommunity(s string) (Community, error) {
	if community, ok := wellKnownCommunities[s]; ok {
		return community, nil
	}
	numbers, ok := colonSeparated(s, 16)
	if !ok || len(numbers) != 2 {
		return 0, fmt.Errorf("%.60q is not a community such as 64999:100 or no-export", s)
	}
	return Community(numbers[0]<<16 | numbers[1]), nil
}

// parseLargeCommunity reads AS:VALUE:VALUE.
func parseLargeCommunity(s string) (LargeCommunity, error) {
	numbers, ok := colonSeparated(s, 32)
	if !ok || len(numbers) != 3 {
		return LargeCommunity{}, fmt.Errorf("%.60q is not a large community such as 64999:1:100", s)
	}
	return LargeCommunity(numbers), nil
}

// colonSeparated reads decimal numbers that are separated by colons. Each must fit in the given bits.
func colonSeparated(s string, bits int) (numbers []uint32, ok bool) {
	for part := range strings.SplitSeq(s, ":") {
		n, err := strconv.ParseUint(part, 10, bits)
		if err != nil {
			return nil, false
		}
		numbers = append(numbers, uint32(n))
	}
	return numbers, true
}
