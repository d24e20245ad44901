package fastpath

import (
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/fastpath/host"
	"ovn-bgp-agent/dataplane/state"
	loader "ovn-bgp-agent/loader/fastpath"
)

// This file plans the targets. A target is a prefix that the main table does not route, with what the
// programs do with its packets. Most targets come from the entries, which are the prefixes that the
// agent routes to provider networks. The others are left to the kernel, such as the host's own
// addresses.

// planTargets flattens the local table, the agent's rules and the bridges' tables into one table for
// longest-prefix matches. For each address, that table either gives the kernel's answer or
// leaves the packet to the kernel. Each step may override the ones before.
func (p *planner) planTargets() {
	if p.targets == nil {
		p.targets = map[netip.Prefix]loader.Target{}
	}
	clear(p.targets)

	p.addEntries()
	wholeTables := p.compareWithRules()
	p.compareWithBridgeRoutes(wholeTables)
	p.markOverlaps()
	p.addHostAddresses()
}

// network identifies a provider network.
type network struct {
	bridge state.Device
	device state.Device
	vlan   state.VLAN
}

// addEntries adds a target for each wanted entry.
func (p *planner) addEntries() {
	networkTargets := map[network]loader.Target{}
	for _, entry := range p.want.Entries {
		n := network{bridge: entry.Bridge, device: entry.Device, vlan: entry.VLAN}
		target, known := networkTargets[n]
		if !known {
			target = p.planNetwork(n)
			networkTargets[n] = target
		}

		// In a subnet without a gateway, each address is its own next hop, so no one MAC serves.
		hasOneNextHop := entry.Prefix.IsSingleIP() || entry.Via.IsValid()
		if target.Kind == loader.Resolved && hasOneNextHop && !entry.MAC.IsZero() {
			target.Kind = loader.Permanent
			target.MAC = entry.MAC
		}
		// With rule_scope = address a rule sends a /0 to the bridge's table, but with bridge none does.
		if entry.Prefix.Bits() == 0 {
			target.Kind = loader.Unmanaged
		}

		prefix := entry.Prefix.Masked()
		other, taken := p.targets[prefix]
		if taken && other != target {
			target.Kind = loader.Overlap
		}
		if prefix.IsValid() {
			p.targets[prefix] = target
		}
	}
}

// planNetwork returns the part of a target that all entries of a provider network share.
// It also adds the network's VLAN device, if there is one, to the plan.
func (p *planner) planNetwork(n network) loader.Target {
	at := slices.IndexFunc(p.want.Bridges, func(b state.FastBridge) bool { return b.Name == n.bridge })
	if at < 0 {
		return loader.Target{Kind: loader.Unmanaged}
	}
	table := uint32(p.want.Bridges[at].Table)

	bridge := p.linksByName[n.bridge]
	device := p.linksByName[n.device]
	usable := whyUnusable(bridge) == "" && whyUnusable(device) == ""
	isFlat := n.vlan == 0 && device.Index == bridge.Index
	isTagged := n.vlan != 0 && device.Parent == bridge.Index && device.Tag == n.vlan
	if !usable || !isFlat && !isTagged {
		return loader.Target{Kind: loader.Unmanaged, Table: table}
	}

	if isTagged {
		p.addDevice(device, loader.Device{})
		p.vlans = append(p.vlans, device)
	}
	return loader.Target{
		Kind:   loader.Resolved,
		VLAN:   uint16(n.vlan),
		Bridge: bridge.Index,
		Device: device.Index,
		Table:  table,
	}
}

// isAgentRule reports whether a rule is one by which the agent sends packets to a bridge's table.
func (p *planner) isAgentRule(rule host.Rule) bool {
	_, isBridgeTable := p.bridgeOf[rule.Table]
	return isBridgeTable && hasAgentShape(rule)
}

// hasAgentShape reports whether a rule has one of the agent's shapes. The rule for a prefix is
// "to PREFIX lookup TABLE". That for a bridge is "not to 127.0.0.1 lookup TABLE suppress_prefixlength 0",
// which earlier releases wrote without the destination.
func hasAgentShape(rule host.Rule) bool {
	if rule.Priority != state.RulePriority {
		return false
	}
	// With this destination, a rule matches all forwarded packets if it is inverted, and none otherwise. So its
	// other options do not matter.
	if rule.To == state.FamilyOf(rule.To.Addr()).Loopback() {
		return rule.SkipsDefault
	}
	matchesAll := rule.To.Bits() == 0
	return !rule.HasOtherOptions && rule.SkipsDefault == matchesAll
}

// compareWithRules leaves to the kernel each prefix that has one of the agent's rules, but
// no entry. Every pass has such prefixes for a moment: a rule comes before its entry, and goes
// after it. The result holds the tables that a rule puts in force for all destinations.
func (p *planner) compareWithRules() (wholeTables map[state.Table]bool) {
	wholeTables = map[state.Table]bool{}
	for rule := range p.host.rules {
		if !p.isAgentRule(rule) {
			continue
		}
		if rule.SkipsDefault {
			wholeTables[rule.Table] = true
		} else {
			p.addRoutedToBridge(rule.To, rule.Table)
		}
	}
	return wholeTables
}

// compareWithBridgeRoutes leaves to the kernel each prefix that a bridge's table routes
// otherwise than the entries say. It adds a blocker for a foreign route in a table that is
// in force as a whole.
func (p *planner) compareWithBridgeRoutes(wholeTables map[state.Table]bool) {
	lengths := subnetLengths(p.targets)
	var foreignInForce []bridgeRoute
	for route := range p.host.bridgeRoutes {
		tableIsInForce := wholeTables[route.table]
		if route.to.Bits() == 0 {
			// A bridge's rule skips a default route, but not one that rejects packets.
			if route.rejects && tableIsInForce {
				foreignInForce = append(foreignInForce, route)
			}
			continue
		}
		isForeign := p.isForeign(route)
		if isForeign && tableIsInForce {
			foreignInForce = append(foreignInForce, route)
		}

		usesTable := func(t loader.Target) bool { return t.Table == uint32(route.table) }
		target, exists := p.targets[route.to]
		switch {
		case exists && usesTable(target):
			if isForeign || route.device != target.Device {
				target.Kind = loader.Unmanaged
				p.targets[route.to] = target
			}
		case tableIsInForce || p.isInsideTarget(route.to, lengths, usesTable):
			p.addRoutedToBridge(route.to, route.table)
		}
	}
	p.blockOnRoutes(foreignInForce)
}

// isForeign reports whether a route in a bridge's table is not of the agent's making.
func (p *planner) isForeign(route bridgeRoute) bool {
	isPlain := route.device != 0
	hasOneNextHop := route.hasGateway || route.to.IsSingleIP()
	if !isPlain || !hasOneNextHop {
		return true
	}
	bridge := p.bridgeOf[route.table]
	if route.device == bridge {
		return false
	}
	// A device that the snapshot lacks is coming or going, and its event is on the way.
	link, known := p.host.links[route.device]
	return known && link.Parent != bridge
}

// addRoutedToBridge notes that the kernel sends a prefix to a bridge's table. Unless the prefix has
// a target for that same table, its packets are left to the kernel.
func (p *planner) addRoutedToBridge(prefix netip.Prefix, table state.Table) {
	target, exists := p.targets[prefix]
	switch {
	case !exists:
		p.targets[prefix] = loader.Target{Kind: loader.Unmanaged, Table: uint32(table)}
	case target.Table != uint32(table):
		target.Kind = loader.Overlap
		p.targets[prefix] = target
	}
}

// markOverlaps leaves to the kernel each prefix that is inside a prefix of another bridge.
// Between bridges, the kernel goes by the order of the rules and not by the longest match.
func (p *planner) markOverlaps() {
	if len(p.bridgeOf) < 2 {
		return
	}
	lengths := subnetLengths(p.targets)
	if len(lengths) == 0 {
		return
	}
	for prefix, target := range p.targets {
		conflicts := func(outer loader.Target) bool {
			return outer.Table != target.Table || outer.Kind == loader.Overlap
		}
		if p.isInsideTarget(prefix, lengths, conflicts) {
			target.Kind = loader.Overlap
			p.targets[prefix] = target
		}
	}
}

// addHostAddresses lets the host's own prefixes win over every target inside them, as the
// local table does in the kernel.
func (p *planner) addHostAddresses() {
	hostTarget := loader.Target{Kind: loader.Host}
	var lengths []int
	for prefix := range p.hostPrefixes {
		if !neverForwarded(prefix) {
			p.targets[prefix] = hostTarget
			lengths = withSubnetLength(lengths, prefix)
		}
	}
	if len(lengths) == 0 {
		return
	}

	isHost := func(t loader.Target) bool { return t.Kind == loader.Host }
	for prefix := range p.targets {
		if p.isInsideTarget(prefix, lengths, isHost) {
			p.targets[prefix] = hostTarget
		}
	}
}

// hostPrefixes lists the destinations in the local table, and those of the same types of
// route in the main table. The kernel refuses the latter's addresses as a source too.
func (p *planner) hostPrefixes(yield func(netip.Prefix) bool) {
	for i := range p.host.localTable {
		if !yield(p.host.localTable[i].To) {
			return
		}
	}
	for i := range p.host.mainTable {
		route := &p.host.mainTable[i]
		switch route.Type {
		case unix.RTN_LOCAL, unix.RTN_BROADCAST, unix.RTN_ANYCAST, unix.RTN_MULTICAST:
			if !yield(route.To) {
				return
			}
		}
	}
}

// isInsideTarget reports whether a prefix lies inside a shorter one whose target matches.
// It tries only the given prefix lengths.
func (p *planner) isInsideTarget(prefix netip.Prefix, lengths []int, matches func(loader.Target) bool) bool {
	for _, length := range lengths {
		if length >= prefix.Bits() {
			continue
		}
		target, exists := p.targets[shorten(prefix, length)]
		if exists && matches(target) {
			return true
		}
	}
	return false
}

// shorten returns the prefix of a given length that contains another.
func shorten(prefix netip.Prefix, length int) netip.Prefix {
	return netip.PrefixFrom(prefix.Addr(), length).Masked()
}

// subnetLengths returns each length that a target has, except those of single addresses.
func subnetLengths(targets map[netip.Prefix]loader.Target) []int {
	var lengths []int
	for prefix := range targets {
		lengths = withSubnetLength(lengths, prefix)
	}
	return lengths
}

func withSubnetLength(lengths []int, prefix netip.Prefix) []int {
	if prefix.IsSingleIP() || slices.Contains(lengths, prefix.Bits()) {
		return lengths
	}
	return append(lengths, prefix.Bits())
}

// neverForwardedRanges are the loopback, link-local and multicast ranges.
var neverForwardedRanges = []netip.Prefix{
	netip.MustParsePrefix("127.0.0.0/8"),
	netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("224.0.0.0/4"),
	netip.MustParsePrefix("fe80::/10"),
	netip.MustParsePrefix("ff00::/8"),
}

// neverForwarded reports whether the programs leave all of a prefix to the kernel without
// looking it up. Keeping such prefixes out of the plan leaves the subnet maps empty on most hosts.
func neverForwarded(prefix netip.Prefix) bool {
	return slices.ContainsFunc(neverForwardedRanges, func(r netip.Prefix) bool {
		return r.Bits() <= prefix.Bits() && r.Contains(prefix.Addr())
	})
}
