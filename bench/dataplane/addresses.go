package dataplane

import (
	"fmt"
	"net/netip"

	"go4.org/netipx"

	"ovn-bgp-agent/bench/dataplane/result"
)

// subnets returns the provider subnets of the index-th arm, in the part of the
// benchmarking range that the lab leaves free.
func subnets(index int) map[result.Family]netip.Prefix {
	block := index + 1 // Each is a /18, and the lab has the first.
	return map[result.Family]netip.Prefix{
		result.IPv4: netip.PrefixFrom(netip.AddrFrom4([4]byte{198, byte(18 + block/4), byte(block % 4 * 64), 0}), 18),
		result.IPv6: netip.MustParsePrefix(fmt.Sprintf("2001:db8:%d::/64", 100+block)),
	}
}

// neverExposed returns an address of the subnet that is higher than any that an arm exposes.
func neverExposed(subnet netip.Prefix) netip.Addr { return netipx.PrefixLastIP(subnet).Prev() }

// sample divides the list into at most n equal parts, and picks the middle item of each.
// The picks must be spread, because an address costs more the later its rule is in the list.
func sample[T any](list []T, n int) []T {
	n = min(n, len(list))
	picked := make([]T, n)
	for i := range picked {
		picked[i] = list[(2*i+1)*len(list)/(2*n)]
	}
	return picked
}
