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

// This file holds the rules that need no configuration.

// reserved holds the ranges that no fabric routes. The host itself uses the firm ones.
var reserved = []struct {
	netip.Prefix
	firm bool
}{
	{netip.MustParsePrefix("0.0.0.0/8"), false},
	{netip.MustParsePrefix("127.0.0.0/8"), true},
	{netip.MustParsePrefix("169.254.0.0/16"), true},
	{netip.MustParsePrefix("224.0.0.0/4"), true},
	{netip.MustParsePrefix("240.0.0.0/4"), false},
	{netip.MustParsePrefix("::/8"), false},
	{netip.MustParsePrefix("fe80::/10"), true},
	{netip.MustParsePrefix("fec0::/10"), false},
	{netip.MustParsePrefix("ff00::/8"), true},
	{state.NDPRange, true},
}

// overlap is Prefix.Overlaps for prefixes without host bits, which need no masking.
func overlap(a, b netip.Prefix) bool {
	if a.Bits() > b.Bits() {
		a, b = b, a
	}
	return a.Contains(b.Addr())
}

// shortest is the length of the largest subnet that a tenant may have.
func shortest(p netip.Prefix) int {
	if p.Addr().Is4() {
		return 8
	}
	return 32
}

// safety lets a subnet in a VNI overlap anything outside it, since it is in a VRF of its own.
func (j *judge) safety(c *claim) verdict {
	if c.VNI != 0 {
		return cmp.Or(j.reservation(c), j.ownAddressInVNI(c), j.providerOverlap(c))
	}
	return cmp.Or(j.ownPath(c), j.length(c), j.reservation(c), j.providerOverlap(c))
}

func (j *judge) ownPath(c *claim) verdict {
	for _, p := range j.node.paths {
		if ip, covered := p.covered(c.Prefix); covered {
			return verdict{intent.OwnPath, fmt.Sprintf("it would take the traffic of %s %s", p.what, ip)}
		}
	}
	// The node may well have an address in a provider network that the operator has made.
	if j.rankOf(c) > rankVLAN {
		return verdict{}
	}
	for _, link := range j.node.links {
		if link.Prefix.Overlaps(c.Prefix) && (c.routed || !c.way.NamesDevice(link.Device)) {
			return verdict{intent.OwnPath, fmt.Sprintf("it overlaps %s, the node's own subnet on %s", link.Prefix.Masked(), link.Device)}
		}
	}
	return verdict{}
}

func (j *judge) length(c *claim) verdict {
	if c.Prefix.Bits() < shortest(c.Prefix) && !j.allowsExactly(c.Prefix) {
		return verdict{intent.TooShort, fmt.Sprintf("it is shorter than /%d; name it in allow_prefixes to admit it", shortest(c.Prefix))}
	}
	return verdict{}
}

func (j *judge) reservation(c *claim) verdict {
	for _, r := range reserved {
		// An entry such as 0.0.0.0/0+ does not speak of the range.
		lifts := func(entry config.PrefixRange) bool {
			return entry.Contains(c.Prefix) && entry.Prefix.Bits() >= r.Bits()
		}
		if overlap(r.Prefix, c.Prefix) && (r.firm || !slices.ContainsFunc(j.rules.Allow.Prefixes, lifts)) {
			return verdict{intent.Reserved, fmt.Sprintf("it overlaps %s, which a fabric does not route", r.Prefix)}
		}
	}
	return verdict{}
}

func (j *judge) allowsExactly(p netip.Prefix) bool {
	return slices.Contains(j.rules.Allow.Prefixes, config.PrefixRange{Prefix: p})
}

func (j *judge) providerOverlap(c *claim) verdict {
	if len(j.providers.subnets) == 0 || j.allowsExactly(c.Prefix) {
		return verdict{}
	}
	if lost := j.outranked[c.network]; lost.reason != "" && !c.routed {
		return lost
	}
	var other intent.ProviderSubnet
	var overlaps bool
	switch {
	case c.routed && c.VNI == 0:
		other, overlaps = j.providers.ofAnother(c.network, c.Prefix)
	case !c.routed: // Its own subnet may be unknown, and so cannot have lost.
		other, overlaps = j.served.overlapping(c.VNI, c.Prefix)
		overlaps = overlaps && other.Network != c.network && j.providers.ranks[other.Network] >= j.rankOf(c)
	}
	if !overlaps {
		return verdict{}
	}
	return verdict{intent.ProviderOverlap, fmt.Sprintf("it overlaps %s, a subnet of the provider network %s", other.Prefix, other.Network)}
}

func (j *judge) rankOf(c *claim) rank {
	if c.routed {
		return rankRouted
	}
	if r, known := j.providers.ranks[c.network]; known {
		return r
	}
	return rankOf(intent.ProviderSubnet{Network: c.network, Flat: c.way.VLAN == 0}, j.rules)
}
