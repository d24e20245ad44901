package admission

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file holds the safety rules, which apply without any configuration.

// checkSafety applies all the safety rules to a prefix. Fewer of them apply in a VNI, whose VRF
// keeps the prefix apart from the node's own routes.
func (ad *admitter) checkSafety(c *candidate) refusal {
	if c.VNI != 0 {
		return cmp.Or(ad.checkReserved(c), ad.checkNodeAddressInVNI(c), ad.checkProviderOverlap(c))
	}
	return cmp.Or(ad.checkNodeTraffic(c), ad.checkLength(c), ad.checkReserved(c), ad.checkProviderOverlap(c))
}

// checkNodeTraffic refuses a prefix that would send the node's own traffic to OVN, because it
// covers a protected address or overlaps one of the node's subnets.
func (ad *admitter) checkNodeTraffic(c *candidate) refusal {
	for _, group := range ad.node.protected {
		if ip, covered := group.firstIn(c.Prefix); covered {
			return refusal{intent.OwnPath, fmt.Sprintf("it would take the traffic of %s %s", group.role, ip)}
		}
	}

	// The node may well have an address in a provider network that the operator has made.
	if ad.rankOf(c) > rankVLAN {
		return refusal{}
	}
	for _, own := range ad.node.addresses {
		if !own.Prefix.Overlaps(c.Prefix) {
			continue
		}
		// A VLAN network may share the subnet of a device that is named after it, like bond0.100.
		onSameVLAN := !c.behindRouter && c.provider.MatchesDeviceName(own.Device)
		if !onSameVLAN {
			detail := fmt.Sprintf("it overlaps %s, the node's own subnet on %s", own.Prefix.Masked(), own.Device)
			return refusal{intent.OwnPath, detail}
		}
	}
	return refusal{}
}

// checkNodeAddressInVNI refuses a single address in a VNI that the node has too. The kernel
// looks at its table of local addresses before a VRF's table, so no packet would reach the VM.
// A subnet that contains such an address is admitted, because the rest of the subnet works.
func (ad *admitter) checkNodeAddressInVNI(c *candidate) refusal {
	if c.VNI == 0 || !c.Prefix.IsSingleIP() {
		return refusal{}
	}
	compare := func(own state.Address, ip netip.Addr) int { return own.Prefix.Addr().Compare(ip) }
	i, found := slices.BinarySearchFunc(ad.node.addresses, c.Prefix.Addr(), compare)
	if !found {
		return refusal{}
	}
	const detail = "it is also the node's own address on %s, which the kernel prefers to any route in a VRF"
	return refusal{intent.OwnPath, fmt.Sprintf(detail, ad.node.addresses[i].Device)}
}

// minPrefixLength returns the length of the largest subnet that a tenant may have in the
// address family of a prefix.
func minPrefixLength(prefix netip.Prefix) int {
	if prefix.Addr().Is4() {
		return 8
	}
	return 32
}

// checkLength refuses a subnet that is too large, unless allow_prefixes names exactly that one.
func (ad *admitter) checkLength(c *candidate) refusal {
	minLength := minPrefixLength(c.Prefix)
	if c.Prefix.Bits() >= minLength || ad.allowsExactly(c.Prefix) {
		return refusal{}
	}
	detail := fmt.Sprintf("it is shorter than /%d; name it in allow_prefixes to admit it", minLength)
	return refusal{intent.TooShort, detail}
}

// allowsExactly reports whether allow_prefixes has this very prefix, without "+".
func (ad *admitter) allowsExactly(prefix netip.Prefix) bool {
	return slices.Contains(ad.rules.Allow.Prefixes, config.PrefixRange{Prefix: prefix})
}

// reservedRanges holds the ranges that no fabric routes.
var reservedRanges = []struct {
	prefix netip.Prefix
	// allowable is set if allow_prefixes can admit prefixes in the range. The host itself uses
	// the other ranges, so nothing admits those.
	allowable bool
}{
	{prefix: netip.MustParsePrefix("0.0.0.0/8"), allowable: true},   // "This network"
	{prefix: netip.MustParsePrefix("127.0.0.0/8")},                  // Loopback
	{prefix: netip.MustParsePrefix("169.254.0.0/16")},               // Link-local
	{prefix: netip.MustParsePrefix("224.0.0.0/4")},                  // Multicast
	{prefix: netip.MustParsePrefix("240.0.0.0/4"), allowable: true}, // The former class E
	{prefix: netip.MustParsePrefix("::/8"), allowable: true},        // Reserved by the IETF
	{prefix: netip.MustParsePrefix("fe80::/10")},                    // Link-local
	{prefix: netip.MustParsePrefix("fec0::/10"), allowable: true},   // The former site-local range
	{prefix: netip.MustParsePrefix("ff00::/8")},                     // Multicast
	{prefix: state.NDPRange},                                        // The agent's addresses on provider devices
}

// checkReserved refuses a prefix that overlaps a reserved range.
func (ad *admitter) checkReserved(c *candidate) refusal {
	for _, reserved := range reservedRanges {
		if !maskedOverlap(reserved.prefix, c.Prefix) {
			continue
		}
		if reserved.allowable && ad.allowsWithin(reserved.prefix, c.Prefix) {
			continue
		}
		detail := fmt.Sprintf("it overlaps %s, which a fabric does not route", reserved.prefix)
		return refusal{intent.Reserved, detail}
	}
	return refusal{}
}

// allowsWithin reports whether an entry of allow_prefixes matches a prefix and is no larger than
// the reserved range that the prefix overlaps. A wider entry, such as 0.0.0.0/0+, does not show
// that the operator means that range.
func (ad *admitter) allowsWithin(reserved, prefix netip.Prefix) bool {
	return slices.ContainsFunc(ad.rules.Allow.Prefixes, func(entry config.PrefixRange) bool {
		return entry.Contains(prefix) && entry.Prefix.Bits() >= reserved.Bits()
	})
}
