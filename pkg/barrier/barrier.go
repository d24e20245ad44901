// Package barrier decides which addresses are closed to the packets that come from OVN.
//
// On an L2 provider network a VM's first hop is the operator's router and firewall. With
// this agent it is the node, so a VM would reach whatever the node reaches. The package
// does no I/O.
package barrier

import (
	"cmp"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// Node is all that the decision rests on.
type Node struct {
	Underlay state.Underlay
	// The node's daemons connect to these.
	Peers, Databases, Tunnels []netip.Addr
	// Networks are those that the node serves.
	Networks []intent.Network
	// ProviderSubnets are those of the cloud, as far as they are known.
	ProviderSubnets []intent.ProviderSubnet
	Access          config.VMAccess
}

// Rule is one reason why addresses are closed or open.
type Rule struct {
	Prefix netip.Prefix
	// Open is set for an exception.
	Open bool
	Why  string
}

var (
	onLink = prefixes("0.0.0.0/8", "224.0.0.0/4", "255.255.255.255/32", "::/128", "fe80::/10", "ff00::/8")
	// metadata is served by OVN, or else by whatever the operator has put there.
	metadata = netip.MustParsePrefix("169.254.169.254/32")
)

func prefixes(texts ...string) (list []netip.Prefix) {
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

// Ranges is the decision for a Node. It is for one goroutine.
type Ranges struct {
	// Rules explains it, without the link-local and multicast ranges.
	Rules []Rule

	closed, denied, opened, onLink *netipx.IPSet
	closedRanges, deniedRanges     []netipx.IPRange
	// last has the result of the last Fill, which had to leave out holes. Working it out
	// takes longer than the rest of a pass in a cloud of many chassis.
	last  *state.Barrier
	holes []netip.Prefix
}

// Decide closes the node's infrastructure and what the operator adds.
func Decide(n Node) *Ranges {
	subnets, hosts, exceptions := n.connectedSubnets(), n.hosts(), n.exceptions()
	denials, allowances := rules(n.Access.Deny, false, "vm_deny_prefixes"), rules(n.Access.Allow, true, "vm_allow_prefixes")

	// The node may have a leg in a provider network, which stays open to VMs.
	infrastructure := longestMatch(subnets, n.providerSubnets(false))
	for _, r := range hosts {
		infrastructure.AddPrefix(r.Prefix)
	}
	infrastructure.RemovePrefix(metadata)
	// Of two rules of one length, the later one counts.
	denied := longestMatch(n.providerSubnets(true), allowances, exceptions, denials)
	link := longestMatch(rules(onLink, false, ""))
	denied.RemoveSet(finish(link))

	closed := infrastructure.Clone()
	for _, r := range slices.Concat(exceptions, allowances) {
		closed.RemovePrefix(r.Prefix)
		link.RemovePrefix(r.Prefix)
	}
	r := &Ranges{Rules: slices.Concat(hosts, subnets, denials, exceptions, allowances), denied: finish(denied), onLink: finish(link)}
	closed.RemoveSet(r.denied)
	r.closed = finish(closed)
	infrastructure.RemoveSet(r.denied)
	infrastructure.RemoveSet(r.closed)
	r.opened = finish(infrastructure)
	r.closedRanges, r.deniedRanges = r.closed.Ranges(), r.denied.Ranges()
	return r
}

// Fill gives a Barrier its prefixes, which it must not modify. Those that the node routes
// to OVN are the cloud's own, and are never closed.
func (r *Ranges) Fill(b *state.Barrier, routedToOVN []netip.Prefix) {
	var holes []netip.Prefix
	for _, p := range routedToOVN {
		if overlaps(r.closedRanges, p) || overlaps(r.deniedRanges, p) {
			holes = append(holes, p)
		}
	}
	if r.last == nil || !slices.Equal(holes, r.holes) {
		r.holes = holes
		r.last = &state.Barrier{
			Closed: without(r.closed, holes), Denied: without(r.denied, holes), Opened: r.opened.Prefixes(), OnLink: r.onLink.Prefixes(),
		}
	}
	b.Closed, b.Denied, b.Opened, b.OnLink = r.last.Closed, r.last.Denied, r.last.Opened, r.last.OnLink
}

// overlaps searches sorted ranges. An IPSet would look at each of them.
func overlaps(ranges []netipx.IPRange, p netip.Prefix) bool {
	i, _ := slices.BinarySearchFunc(ranges, p.Addr(), func(r netipx.IPRange, ip netip.Addr) int { return r.To().Compare(ip) })
	return i < len(ranges) && ranges[i].Overlaps(netipx.RangeOfPrefix(p))
}

func without(set *netipx.IPSet, holes []netip.Prefix) []netip.Prefix {
	var rest netipx.IPSetBuilder
	rest.AddSet(set)
	for _, p := range holes {
		rest.RemovePrefix(p)
	}
	return finish(&rest).Prefixes()
}

func finish(b *netipx.IPSetBuilder) *netipx.IPSet {
	set, _ := b.IPSet() // Its only error is for an invalid prefix, which it has skipped.
	return set
}

// longestMatch collects the addresses whose longest rule closes them.
func longestMatch(lists ...[]Rule) *netipx.IPSetBuilder {
	all := slices.Concat(lists...)
	slices.SortStableFunc(all, func(a, b Rule) int { return cmp.Compare(a.Prefix.Bits(), b.Prefix.Bits()) })
	closed := new(netipx.IPSetBuilder)
	for _, r := range all {
		if r.Open {
			closed.RemovePrefix(r.Prefix)
		} else {
			closed.AddPrefix(r.Prefix)
		}
	}
	return closed
}

func rules(prefixes []netip.Prefix, open bool, why string) (list []Rule) {
	for _, p := range prefixes {
		list = append(list, Rule{Prefix: p, Open: open, Why: why})
	}
	return list
}

// isOnProviderNetwork reports whether the operator has put an address of the node on a
// network that it serves.
func (n Node) isOnProviderNetwork(a state.Address) bool {
	return slices.ContainsFunc(n.Networks, func(network intent.Network) bool {
		inSubnet := slices.ContainsFunc(network.Subnets, a.Prefix.Overlaps)
		return a.Device == network.Device() || inSubnet && network.NamesDevice(a.Device)
	})
}

// hosts lists the single machines, and the node's own addresses.
func (n Node) hosts() []Rule {
	list := []Rule{
		{Prefix: state.ARPRange, Why: "the node's addresses on provider networks"},
		{Prefix: state.NDPRange, Why: "the node's addresses on provider networks"},
	}
	for _, a := range slices.Concat(n.Underlay.Addresses, n.Underlay.InVRFs) {
		list = append(list, Rule{Prefix: state.HostPrefix(a.Prefix.Addr()), Why: "the node's address on " + string(a.Device)})
	}
	for _, a := range n.Underlay.LocalRoutes {
		list = append(list, Rule{Prefix: a.Prefix, Why: "a local route of the node on " + string(a.Device)})
	}
	add := func(ips []netip.Addr, why string) {
		for _, ip := range slices.Compact(slices.SortedFunc(slices.Values(ips), netip.Addr.Compare)) {
			if !ip.IsLoopback() && !ip.IsLinkLocalUnicast() {
				list = append(list, Rule{Prefix: state.HostPrefix(ip), Why: why})
			}
		}
	}
	add(slices.Concat(n.Underlay.Peers, n.Peers), "a BGP peer")
	add(n.Databases, "a database server")
	add(n.Tunnels, "a tunnel endpoint")
	return list
}

func (n Node) connectedSubnets() (list []Rule) {
	seen := map[netip.Prefix]bool{}
	add := func(a state.Address) {
		subnet := a.Prefix.Masked()
		if subnet.Bits() > 0 && !seen[subnet] && !n.isOnProviderNetwork(a) {
			seen[subnet] = true
			list = append(list, Rule{Prefix: subnet, Why: "the subnet on " + string(a.Device)})
		}
	}
	for _, a := range slices.Concat(n.Underlay.Addresses, n.Underlay.InVRFs) {
		if !a.Prefix.IsSingleIP() {
			add(a)
		}
	}
	for _, route := range n.Underlay.ConnectedRoutes {
		add(route)
	}
	return list
}

func (n Node) exceptions() (list []Rule) {
	for _, a := range n.Underlay.Addresses {
		if n.isOnProviderNetwork(a) {
			list = append(list, Rule{Prefix: state.HostPrefix(a.Prefix.Addr()), Open: true, Why: "the node's address on a provider network"})
		}
	}
	return list
}

// providerSubnets lists those of the served networks.
func (n Node) providerSubnets(inVNIsToo bool) (list []Rule) {
	served := map[intent.NeutronNetwork]bool{}
	for _, network := range n.Networks {
		if network.EVPN == nil || inVNIsToo {
			served[network.Neutron] = true
			list = append(list, rules(network.Subnets, true, "")...)
		}
	}
	for _, s := range n.ProviderSubnets {
		if served[s.Network] {
			list = append(list, Rule{Prefix: s.Prefix, Open: true})
		}
	}
	return list
}
