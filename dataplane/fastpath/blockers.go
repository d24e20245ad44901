package fastpath

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/fastpath/host"
	"ovn-bgp-agent/dataplane/state"
	loader "ovn-bgp-agent/loader/fastpath"
)

const (
	remedyRemove   = "remove it, or set dataplane = ovs"
	remedyFirewall = "if the firewall accepts provider traffic unchanged, set fastpath_bypass_firewall = true"

	// namedBlockers bounds how many blockers of one kind are named.
	namedBlockers = 5
)

// block adds blockers of one kind. Each subject is followed by the same words.
func (p *plan) block(subjects []string, predicate, remedy string) {
	slices.Sort(subjects)
	if more := len(subjects) - namedBlockers; more > 0 {
		subjects = subjects[:namedBlockers]
		subjects[namedBlockers-1] += fmt.Sprintf(", like %d more,", more)
	}
	for _, subject := range subjects {
		p.blockers = append(p.blockers, fmt.Sprintf("%s %s; %s", subject, predicate, remedy))
	}
}

func (p *planner) findBlockers(capacity int) {
	for _, failed := range slices.Sorted(maps.Keys(p.host.failures)) {
		p.blockers = append(p.blockers, fmt.Sprintf("the host cannot be checked: %v", p.host.failures[failed]))
	}
	p.blockOnRules()
	p.blockOnIPsec()
	p.blockOnFirewall()
	if len(p.targets) > capacity {
		p.block([]string{fmt.Sprintf("the address map is full: %d exposed and local prefixes", len(p.targets))},
			fmt.Sprintf("exceed its %d", capacity), "expose fewer, or set dataplane = ovs")
		p.targets = nil
	}
	if len(p.routes) > capacity {
		p.block([]string{fmt.Sprintf("the route map is full: %d distinct prefixes of the main table", len(p.routes))},
			fmt.Sprintf("exceed its %d", capacity), "learn fewer routes, or turn rp_filter off on the uplinks")
		p.routes = nil
	}
}

func (p *planner) blockOnRules() {
	// The programs take only what the main table routes, so a later rule changes nothing.
	mainAt, hasRules := map[int]uint32{}, map[int]bool{}
	var others []host.Rule
	for rule := range p.host.rules {
		if p.steers(rule) {
			continue
		}
		family, plain := host.Family(rule.To), !rule.Other && !rule.SkipsDefault && rule.To.Bits() == 0
		hasRules[family] = true
		switch {
		case rule.Inert, plain && rule.Table == unix.RT_TABLE_LOCAL:
		case plain && rule.Table == unix.RT_TABLE_MAIN && rule.Priority > state.RulePriority:
			if at, ok := mainAt[family]; !ok || rule.Priority < at {
				mainAt[family] = rule.Priority
			}
		default:
			others = append(others, rule)
		}
	}
	var foreign, missing []string
	for _, rule := range others {
		if at, ok := mainAt[host.Family(rule.To)]; ok && rule.Priority <= at {
			foreign = append(foreign, rule.String())
		}
	}
	for family := range hasRules {
		if _, ok := mainAt[family]; !ok {
			missing = append(missing, fmt.Sprintf("the default IPv%d policy rule for the main table", family))
		}
	}
	p.block(foreign, "can route forwarded packets", remedyRemove)
	p.block(missing, "is missing", "restore it, or set dataplane = ovs")
}

func (p *planner) blockOnRoutes(routes []tableRoute) {
	var subjects []string
	for _, route := range routes {
		subjects = append(subjects, fmt.Sprintf("the foreign route to %s in table %d", route.to, route.table))
	}
	p.block(subjects, "is in force under rule_scope = bridge", "remove it, or set rule_scope = address")
}

func (p *planner) blockOnIPsec() {
	// A policy for the host's own traffic, as OVN's tunnels have, meets no packet of ours.
	own := func(prefix netip.Prefix) bool { return prefix.IsSingleIP() && p.targets[prefix].Kind == loader.Host }
	var subjects []string
	for _, policy := range p.host.ipsec {
		if !own(policy.From) && !own(policy.To) {
			subjects = append(subjects, policy.String())
		}
	}
	p.block(subjects, "can act on forwarded packets", remedyRemove)
}

func (p *planner) blockOnFirewall() {
	taken := func(name string) bool {
		_, ok := p.devices[p.byName[state.Device(name)].Index]
		return ok
	}
	var subjects []string
	for _, finding := range slices.Concat(p.host.nftables, p.host.legacy) {
		if finding.Devices == nil || slices.ContainsFunc(finding.Devices, taken) {
			subjects = append(subjects, finding.What)
		}
	}
	p.block(subjects, "can act on forwarded packets", remedyFirewall)
}

// filterBlockers names the filters and programs that a redirect would skip:
// those behind ours, and all on the ingress of a bridge's VLAN device.
func filterBlockers(p plan) []string {
	var found plan
	var late, onVLAN []string
	priorities := func(name state.Device, ifindex int) []uint16 {
		all, err := loader.OtherFilters(ifindex)
		if err != nil {
			found.blockers = append(found.blockers, fmt.Sprintf("%s cannot be checked: %v", name, err))
		}
		return all
	}
	for _, h := range p.hooks {
		if h.ifindex == 0 {
			continue
		}
		for _, priority := range priorities(h.Device, h.ifindex) {
			if priority >= loader.Priority {
				late = append(late, fmt.Sprintf("the tc ingress filter with priority %d on %s", priority, h.Device))
			}
		}
	}
	for _, vlan := range p.vlans {
		for _, priority := range priorities(vlan.Name, vlan.Index) {
			onVLAN = append(onVLAN, fmt.Sprintf("the tc ingress filter with priority %d on %s", priority, vlan.Name))
		}
		programs, err := link.QueryPrograms(link.QueryOptions{Target: vlan.Index, Attach: ebpf.AttachTCXIngress})
		// Before Linux 6.6 there is no tcx, and a device may have just gone.
		if err != nil && !errors.Is(err, ebpf.ErrNotSupported) && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENODEV) {
			found.blockers = append(found.blockers, fmt.Sprintf("%s cannot be checked: %v", vlan.Name, err))
		}
		if vlan.XDP || err == nil && len(programs.Programs) > 0 {
			onVLAN = append(onVLAN, fmt.Sprintf("the eBPF program on the ingress of %s", vlan.Name))
		}
	}
	found.block(late, "would be skipped", fmt.Sprintf("give it a priority below %d", loader.Priority))
	found.block(onVLAN, "would be skipped", "move it to the bridge, or set dataplane = ovs")
	return found.blockers
}
