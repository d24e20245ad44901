// Package barrier decides which addresses are closed to the packets that come from OVN.
// It does no I/O.
//
// On an L2 provider network, a VM's first hop is the operator's router and firewall. With
// this agent the first hop is the node, so a VM would reach whatever the node reaches. The
// barrier is a set of OpenFlow flows that prevents this. This package chooses their prefixes,
// and package wiring the ports at which they apply. docs/security.md has the operator's view.
package barrier

import (
	"cmp"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"ovn-bgp-agent/dataplane/state"
)

// Rule closes or opens a prefix, and says why.
type Rule struct {
	Prefix netip.Prefix
	// Open is set for an exception, which VMs may reach.
	Open bool
	// Why is shown to the operator.
	Why string
}

// onLinkRanges are the unspecified, link-local, multicast and broadcast addresses, at which
// only the node itself would answer a VM.
var onLinkRanges = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),
	netip.MustParsePrefix("224.0.0.0/4"),
	netip.MustParsePrefix("255.255.255.255/32"),
	netip.MustParsePrefix("::/128"),
	netip.MustParsePrefix("fe80::/10"),
	netip.MustParsePrefix("ff00::/8"),
}

// metadataAddress is not infrastructure, although it lies in state.ARPRange. OVN serves it, or
// else whatever the operator has put there.
var metadataAddress = netip.MustParsePrefix("169.254.169.254/32")

// Ranges holds the addresses that are closed and open on a Node. It is not safe for
// concurrent use.
type Ranges struct {
	// Rules explains the decision, except for the link-local and multicast ranges.
	Rules []Rule

	// These sets have the meanings of the fields of state.Barrier with the same names.
	closed, denied, opened, onLink *netipx.IPSet
	// closedOrDenied is the union of the first two sets as sorted ranges, for a binary search.
	closedOrDenied []netipx.IPRange

	// cached holds the prefixes that the last call of Fill worked out, and cachedHoles the
	// prefixes that it had to leave open. In a cloud of many chassis, working them out anew
	// would take longer than the rest of a pass.
	cached      *state.Barrier
	cachedHoles []netip.Prefix
}

// Decide works out what is closed to VMs: the node's infrastructure and vm_deny_prefixes, less
// vm_allow_prefixes and the node's addresses on provider networks.
func Decide(node Node) *Ranges {
	hosts := node.hostRules()
	subnets := node.connectedSubnetRules()
	exceptions := node.providerAddressRules()
	denyList := closeRules(node.Access.Deny, "vm_deny_prefixes")
	allowList := openRules(node.Access.Allow, "vm_allow_prefixes")

	// The node may have an address in a provider subnet. That subnet stays open to VMs, but
	// for the single hosts in it that are infrastructure.
	infrastructure := closedByLongestMatch(subnets, node.providerSubnetRules(outsideVNIs))
	for _, rule := range hosts {
		infrastructure.AddPrefix(rule.Prefix)
	}
	infrastructure.RemovePrefix(metadataAddress)

	// The deny list comes last, so it wins over a rule for the very same prefix. It does not
	// apply to the on-link ranges, where neighbour discovery and DHCP must go on working.
	denied := closedByLongestMatch(node.providerSubnetRules(alsoInVNIs), allowList, exceptions, denyList)
	onLink := closedByLongestMatch(closeRules(onLinkRanges, ""))
	denied.RemoveSet(toSet(onLink))

	closed := infrastructure.Clone()
	for _, rule := range slices.Concat(exceptions, allowList) {
		closed.RemovePrefix(rule.Prefix)
		onLink.RemovePrefix(rule.Prefix)
	}

	r := &Ranges{
		Rules:  slices.Concat(hosts, subnets, denyList, exceptions, allowList),
		denied: toSet(denied),
		onLink: toSet(onLink),
	}

	// The denied, closed and opened sets must not overlap.
	closed.RemoveSet(r.denied)
	r.closed = toSet(closed)

	opened := infrastructure
	opened.RemoveSet(r.denied)
	opened.RemoveSet(r.closed)
	r.opened = toSet(opened)

	closed.AddSet(r.denied)
	r.closedOrDenied = toSet(closed).Ranges()
	return r
}

// Fill sets the four lists of prefixes in a Barrier. The lists are shared between calls, so the
// caller must not modify them.
//
// The prefixes that the node routes to OVN are the cloud's own, and are never closed.
func (r *Ranges) Fill(barrier *state.Barrier, routedToOVN []netip.Prefix) {
	var holes []netip.Prefix
	for _, prefix := range routedToOVN {
		if overlaps(r.closedOrDenied, prefix) {
			holes = append(holes, prefix)
		}
	}

	if r.cached == nil || !slices.Equal(holes, r.cachedHoles) {
		r.cachedHoles = holes
		r.cached = &state.Barrier{
			Closed: prefixesWithout(r.closed, holes),
			Denied: prefixesWithout(r.denied, holes),
			Opened: r.opened.Prefixes(),
			OnLink: r.onLink.Prefixes(),
		}
	}

	barrier.Closed = r.cached.Closed
	barrier.Denied = r.cached.Denied
	barrier.Opened = r.cached.Opened
	barrier.OnLink = r.cached.OnLink
}

// overlaps reports whether a prefix overlaps any of the sorted ranges. It is a binary search,
// whereas IPSet.OverlapsPrefix looks at every range.
func overlaps(ranges []netipx.IPRange, prefix netip.Prefix) bool {
	compareEnd := func(r netipx.IPRange, ip netip.Addr) int { return r.To().Compare(ip) }
	i, _ := slices.BinarySearchFunc(ranges, prefix.Addr(), compareEnd)
	if i == len(ranges) {
		return false
	}
	// This range ends at or after the prefix's first address. So it overlaps the prefix
	// unless it begins after the prefix's last.
	start := ranges[i].From()
	return start.Compare(prefix.Addr()) <= 0 || prefix.Contains(start)
}

// prefixesWithout returns the prefixes that cover a set, apart from the holes.
func prefixesWithout(set *netipx.IPSet, holes []netip.Prefix) []netip.Prefix {
	var rest netipx.IPSetBuilder
	rest.AddSet(set)
	for _, hole := range holes {
		rest.RemovePrefix(hole)
	}
	return toSet(&rest).Prefixes()
}

// toSet returns what a builder holds at present. The builder can still be used afterwards.
func toSet(builder *netipx.IPSetBuilder) *netipx.IPSet {
	set, _ := builder.IPSet() // The only error is for an invalid prefix, which was skipped.
	return set
}

// closedByLongestMatch collects the addresses whose most specific rule closes them. Of two rules
// for the same prefix, the later one counts.
func closedByLongestMatch(lists ...[]Rule) *netipx.IPSetBuilder {
	rules := slices.Concat(lists...)
	slices.SortStableFunc(rules, func(a, b Rule) int { return cmp.Compare(a.Prefix.Bits(), b.Prefix.Bits()) })

	closed := new(netipx.IPSetBuilder)
	for _, rule := range rules {
		if rule.Open {
			closed.RemovePrefix(rule.Prefix)
		} else {
			closed.AddPrefix(rule.Prefix)
		}
	}
	return closed
}

// closeRules returns a rule for each prefix that closes it.
func closeRules(prefixes []netip.Prefix, why string) []Rule {
	var rules []Rule
	for _, prefix := range prefixes {
		rules = append(rules, Rule{Prefix: prefix, Why: why})
	}
	return rules
}

// openRules returns a rule for each prefix that opens it.
func openRules(prefixes []netip.Prefix, why string) []Rule {
	rules := closeRules(prefixes, why)
	for i := range rules {
		rules[i].Open = true
	}
	return rules
}
