package fastpath

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/fastpath/host"
	"ovn-bgp-agent/dataplane/state"
	loader "ovn-bgp-agent/loader/fastpath"
)

// This file finds the blockers. A blocker is something on the host, such as a firewall rule or an IPsec
// policy, that a redirected packet would bypass. While there is one, the fast path stands down: its
// programs leave every packet to the kernel.

const (
	remedyRemove   = "remove it, or set dataplane = ovs"
	remedyFirewall = "if the firewall accepts provider traffic unchanged, set fastpath_bypass_firewall = true"

	// maxBlockersOfAKind bounds how many blockers of one kind are named.
	maxBlockersOfAKind = 5
)

// Blockers names what on the host would keep the fast path down, each with its remedy.
// It changes nothing, and does not try whether the programs load.
func Blockers(opts Options, want state.FastPath) ([]string, error) {
	var s snapshot
	s.read(allParts, opts, want.Bridges)
	if len(s.failures) > 0 {
		failures := slices.Collect(maps.Values(s.failures))
		return nil, errors.Join(failures...)
	}
	p := makePlan(opts, want, &s, plan{}, mapCapacity)
	return append(p.blockers, findFilterBlockers(p)...), nil
}

// blockerList holds the reasons for standing down, each as a sentence for the operator.
type blockerList []string

// add adds blockers of one kind: a sentence for each subject, all with the same predicate and remedy.
func (b *blockerList) add(subjects []string, predicate, remedy string) {
	slices.Sort(subjects)
	unnamed := len(subjects) - maxBlockersOfAKind
	if unnamed > 0 {
		subjects = subjects[:maxBlockersOfAKind]
		subjects[maxBlockersOfAKind-1] += fmt.Sprintf(", like %d more,", unnamed)
	}
	for _, subject := range subjects {
		*b = append(*b, fmt.Sprintf("%s %s; %s", subject, predicate, remedy))
	}
}

// addUnchecked adds a blocker for a device that could not be read, unless err is nil.
func (b *blockerList) addUnchecked(device state.Device, err error) {
	if err != nil {
		*b = append(*b, fmt.Sprintf("%s cannot be checked: %v", device, err))
	}
}

// findBlockers runs last, because it needs the planned targets, routes and devices.
func (p *planner) findBlockers(capacity int) {
	for _, failed := range slices.Sorted(maps.Keys(p.host.failures)) {
		p.blockers = append(p.blockers, fmt.Sprintf("the host cannot be checked: %v", p.host.failures[failed]))
	}
	p.blockOnRules()
	p.blockOnIPsec()
	p.blockOnFirewall()
	p.blockOnFullMaps(capacity)
}

// blockOnRules adds a blocker for each foreign rule that the kernel tries before the main
// table's rule, and for a family that lacks the main table's rule. A later rule changes
// nothing, because the programs forward only what the main table has a route for.
func (p *planner) blockOnRules() {
	hasRules := map[int]bool{}       // By family.
	mainPriority := map[int]uint32{} // By family, the priority of the first rule for the main table.
	var foreign []host.Rule
	for rule := range p.host.rules {
		if p.isAgentRule(rule) {
			continue
		}
		family := host.Family(rule.To)
		hasRules[family] = true

		matchesAll := rule.To.Bits() == 0 && !rule.HasOtherOptions && !rule.SkipsDefault
		isLocalRule := matchesAll && rule.Table == unix.RT_TABLE_LOCAL
		isMainRule := matchesAll && rule.Table == unix.RT_TABLE_MAIN && rule.Priority > state.RulePriority
		switch {
		case rule.Inert || isLocalRule:
		case isMainRule:
			priority, found := mainPriority[family]
			if !found || rule.Priority < priority {
				mainPriority[family] = rule.Priority
			}
		default:
			foreign = append(foreign, rule)
		}
	}

	var beforeMain []string
	for _, rule := range foreign {
		priority, found := mainPriority[host.Family(rule.To)]
		if found && rule.Priority <= priority {
			beforeMain = append(beforeMain, rule.String())
		}
	}
	p.blockers.add(beforeMain, "can route forwarded packets", remedyRemove)

	var missing []string
	for family := range hasRules {
		_, found := mainPriority[family]
		if !found {
			missing = append(missing, fmt.Sprintf("the default IPv%d policy rule for the main table", family))
		}
	}
	p.blockers.add(missing, "is missing", "restore it, or set dataplane = ovs")
}

func (p *planner) blockOnRoutes(routes []bridgeRoute) {
	var subjects []string
	for _, route := range routes {
		subjects = append(subjects, fmt.Sprintf("the foreign route to %s in table %d", route.to, route.table))
	}
	p.blockers.add(subjects, "is in force under rule_scope = bridge", "remove it, or set rule_scope = auto")
}

// blockOnIPsec ignores a policy for one of the host's own addresses, such as those of OVN's
// tunnels. The programs forward no packet from or to such an address.
func (p *planner) blockOnIPsec() {
	var subjects []string
	for _, policy := range p.host.ipsec {
		if !p.isHostAddress(policy.From) && !p.isHostAddress(policy.To) {
			subjects = append(subjects, policy.String())
		}
	}
	p.blockers.add(subjects, "can act on forwarded packets", remedyRemove)
}

func (p *planner) isHostAddress(prefix netip.Prefix) bool {
	return prefix.IsSingleIP() && p.targets[prefix].Kind == loader.Host
}

// blockOnFirewall ignores an ingress chain that is only on devices which the programs do not use.
func (p *planner) blockOnFirewall() {
	isInPlan := func(name string) bool {
		link := p.linksByName[state.Device(name)]
		_, found := p.devices[link.Index]
		return found
	}
	var subjects []string
	for _, finding := range slices.Concat(p.host.nftables, p.host.iptablesLegacy) {
		if finding.Devices == nil || slices.ContainsFunc(finding.Devices, isInPlan) {
			subjects = append(subjects, finding.What)
		}
	}
	p.blockers.add(subjects, "can act on forwarded packets", remedyFirewall)
}

// blockOnFullMaps also drops from the plan what does not fit, so that the maps can be written.
func (p *planner) blockOnFullMaps(capacity int) {
	exceeds := fmt.Sprintf("exceed its %d", capacity)
	if len(p.targets) > capacity {
		subject := fmt.Sprintf("the address map is full: %d exposed and local prefixes", len(p.targets))
		p.blockers.add([]string{subject}, exceeds, "expose fewer, or set dataplane = ovs")
		p.targets = nil
	}
	if len(p.routes) > capacity {
		subject := fmt.Sprintf("the route map is full: %d distinct prefixes of the main table", len(p.routes))
		p.blockers.add([]string{subject}, exceeds, "learn fewer routes, or turn rp_filter off on the uplinks")
		p.routes = nil
	}
}
