package fastpath

import (
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/fastpath/host"
	"ovn-bgp-agent/dataplane/state"
	loader "ovn-bgp-agent/loader/fastpath"
)

// planTargets flattens the local table, our rules and the bridges' tables into
// one longest-prefix table that gives the kernel's answer, or defers to it.
func (p *planner) planTargets() {
	if p.targets == nil {
		p.targets = map[netip.Prefix]loader.Target{}
	}
	clear(p.targets)
	p.addEntries()
	p.addStrays()
	p.markOverlaps()
	p.addHostAddresses()
}

func (p *planner) addEntries() {
	type network struct {
		bridge, device state.Device
		vlan           state.VLAN
	}
	networks := map[network]loader.Target{}
	for _, entry := range p.want.Entries {
		key := network{entry.Bridge, entry.Device, entry.VLAN}
		target, ok := networks[key]
		if !ok {
			target = p.networkTarget(entry)
			networks[key] = target
		}
		// A subnet without a gateway has a next hop for each address.
		if target.Kind == loader.Resolved && !entry.MAC.IsZero() && (entry.Prefix.IsSingleIP() || entry.Via.IsValid()) {
			target.Kind, target.MAC = loader.Permanent, entry.MAC
		}
		if entry.Prefix.Bits() == 0 {
			target.Kind = loader.Unmanaged // The two rule scopes disagree on a /0.
		}
		prefix := entry.Prefix.Masked()
		if other, twice := p.targets[prefix]; twice && other != target {
			target.Kind = loader.Overlap
		}
		if prefix.IsValid() {
			p.targets[prefix] = target
		}
	}
}

// networkTarget returns what the entries of one provider network have in common.
func (p *planner) networkTarget(entry state.FastEntry) loader.Target {
	i := slices.IndexFunc(p.want.Bridges, func(b state.FastBridge) bool { return b.Name == entry.Bridge })
	if i < 0 {
		return loader.Target{Kind: loader.Unmanaged}
	}
	bridge, device := p.byName[entry.Bridge], p.byName[entry.Device]
	target := loader.Target{Kind: loader.Unmanaged, Table: uint32(p.want.Bridges[i].Table)}
	flat := entry.VLAN == 0 && device.Index == bridge.Index
	tagged := entry.VLAN != 0 && device.Parent == bridge.Index && device.Tag == entry.VLAN
	if unusable(bridge) != "" || unusable(device) != "" || !flat && !tagged {
		return target
	}
	if tagged {
		p.addDevice(device, loader.Device{})
		p.vlans = append(p.vlans, device)
	}
	target.Kind, target.Bridge, target.Device, target.VLAN = loader.Resolved, bridge.Index, device.Index, uint16(entry.VLAN)
	return target
}

// steers reports whether a rule has one of the two shapes that the agent writes.
func (p *planner) steers(rule host.Rule) bool {
	_, ours := p.bridgeOf[rule.Table]
	return ours && agentShaped(rule)
}

func agentShaped(rule host.Rule) bool {
	return rule.Priority == state.RulePriority && !rule.Other && rule.SkipsDefault == (rule.To.Bits() == 0)
}

// foreign reports whether a route in a bridge's table is not of the agent's making.
func (p *planner) foreign(route tableRoute) bool {
	bridge := p.bridgeOf[route.table]
	// An unknown device is one that is coming or going: its event is on the way.
	link, known := p.host.links[route.device]
	onBridge := route.device != 0 && (!known || link.Index == bridge || link.Parent == bridge)
	return !onBridge || !route.gateway && !route.to.IsSingleIP()
}

// addStrays leaves to the kernel what is steered without an entry, as during
// every pass, and what a foreign route in a bridge's table takes from an entry.
func (p *planner) addStrays() {
	wholeTable := map[state.Table]bool{}
	for rule := range p.host.rules {
		if !p.steers(rule) {
			continue
		}
		if rule.SkipsDefault {
			wholeTable[rule.Table] = true
		} else {
			p.addStray(rule.To, rule.Table)
		}
	}

	lengths := subnetLengths(p.targets)
	var foreignRoutes []tableRoute
	for route := range p.host.tables {
		if route.to.Bits() == 0 {
			continue
		}
		foreign, inForce := p.foreign(route), wholeTable[route.table] || p.want.Scope == state.ScopeBridge
		if foreign && inForce {
			foreignRoutes = append(foreignRoutes, route)
		}
		target, exact := p.targets[route.to]
		if exact && target.Table == uint32(route.table) {
			if foreign || route.device != target.Device {
				target.Kind = loader.Unmanaged
				p.targets[route.to] = target
			}
		} else if inForce || p.within(route.to, lengths, func(t loader.Target) bool { return t.Table == uint32(route.table) }) {
			p.addStray(route.to, route.table)
		}
	}
	p.blockOnRoutes(foreignRoutes)
}

func (p *planner) addStray(prefix netip.Prefix, table state.Table) {
	switch target, ok := p.targets[prefix]; {
	case !ok:
		p.targets[prefix] = loader.Target{Kind: loader.Unmanaged, Table: uint32(table)}
	case target.Table != uint32(table):
		target.Kind = loader.Overlap
		p.targets[prefix] = target
	}
}

// markOverlaps finds prefixes inside one of another bridge. Between bridges the
// kernel goes by the order of the rules, and not by the longest match.
func (p *planner) markOverlaps() {
	lengths := subnetLengths(p.targets)
	if len(p.bridgeOf) < 2 || len(lengths) == 0 {
		return
	}
	for prefix, target := range p.targets {
		if p.within(prefix, lengths, func(t loader.Target) bool { return t.Table != target.Table || t.Kind == loader.Overlap }) {
			target.Kind = loader.Overlap
			p.targets[prefix] = target
		}
	}
}

// addHostAddresses lets the local table win over anything inside its prefixes,
// as it does in the kernel.
func (p *planner) addHostAddresses() {
	var lengths []int
	own := func(prefix netip.Prefix) {
		if neverForwarded(prefix) {
			return
		}
		p.targets[prefix] = loader.Target{Kind: loader.Host}
		if !prefix.IsSingleIP() && !slices.Contains(lengths, prefix.Bits()) {
			lengths = append(lengths, prefix.Bits())
		}
	}
	for _, route := range p.host.local {
		own(route.To)
	}
	// Such a route in the main table makes its addresses invalid as a source.
	for _, route := range p.host.main {
		if slices.Contains([]uint8{unix.RTN_LOCAL, unix.RTN_BROADCAST, unix.RTN_ANYCAST, unix.RTN_MULTICAST}, route.Type) {
			own(route.To)
		}
	}
	if len(lengths) == 0 {
		return
	}
	for prefix := range p.targets {
		if p.within(prefix, lengths, func(t loader.Target) bool { return t.Kind == loader.Host }) {
			p.targets[prefix] = loader.Target{Kind: loader.Host}
		}
	}
}

// within reports whether a matching target, of one of the lengths, contains a
// prefix and is not that prefix.
func (p *planner) within(prefix netip.Prefix, lengths []int, matches func(loader.Target) bool) bool {
	for _, length := range lengths {
		if length < prefix.Bits() {
			if target, ok := p.targets[netip.PrefixFrom(prefix.Addr(), length).Masked()]; ok && matches(target) {
				return true
			}
		}
	}
	return false
}

func subnetLengths(targets map[netip.Prefix]loader.Target) (lengths []int) {
	for prefix := range targets {
		if !prefix.IsSingleIP() && !slices.Contains(lengths, prefix.Bits()) {
			lengths = append(lengths, prefix.Bits())
		}
	}
	return lengths
}

var neverForwardedRanges = []netip.Prefix{
	netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("169.254.0.0/16"), netip.MustParsePrefix("224.0.0.0/4"),
	netip.MustParsePrefix("fe80::/10"), netip.MustParsePrefix("ff00::/8"),
}

// neverForwarded reports whether the programs refuse all of a prefix by
// themselves. Leaving those out keeps the subnet maps empty on most hosts.
func neverForwarded(prefix netip.Prefix) bool {
	return slices.ContainsFunc(neverForwardedRanges, func(r netip.Prefix) bool {
		return r.Bits() <= prefix.Bits() && r.Contains(prefix.Addr())
	})
}
