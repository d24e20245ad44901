package kernel

import (
	"errors"
	"fmt"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// This file plans the objects that lead traffic to OVN: addresses, sysctls, routes, neighbours, rules
// and NDP proxy entries.

// addWiring plans to add what is missing. The rules come after the routes and the neighbours, so
// that a rule only ever leads traffic onto a finished path.
func (p *planner) addWiring() {
	for _, bridge := range p.want.Bridges {
		if bridge.Table != 0 && !p.have.tables.has(bridge.Table, bridge.Name) {
			p.wire(state.Add, tableName{table: bridge.Table, name: bridge.Name, marked: true})
		}
	}
	for _, a := range p.want.Addresses {
		_, exists := p.have.addresses.markWanted(a)
		if !exists {
			p.wire(state.Add, a)
		}
		if state.NDPRange.Contains(a.Prefix.Addr()) {
			p.addLinkLocal(a.Device)
		}
	}
	for _, sysctl := range p.want.Sysctls {
		if !p.have.sysctls[sysctl] {
			p.wire(state.Add, sysctl)
		}
	}

	isOurs := func(r route) bool { return p.ownsBridgeRoute(r) || p.ownsEVPNRoute(r) }
	p.plan.Wire = append(p.plan.Wire, p.addRoutes(p.want.Routes, isOurs)...)
	p.addNeighbours()
	p.addRules()

	for _, proxy := range p.want.Proxies {
		if !p.have.proxies[proxy] {
			p.wire(state.Add, proxy)
		}
	}
}

// addLinkLocal plans the spare link-local address for a provider bridge or a VLAN device that has no
// other. Once added, it stays for as long as the device is wired.
func (p *planner) addLinkLocal(device state.Device) {
	if p.bridgeOfDevice[device] == "" {
		return // The State lists the link-local address of a VNI's device itself.
	}
	spare := state.Address{Device: device, Prefix: state.SpareLinkLocal}
	_, exists := p.have.addresses.markWanted(spare)
	// The kernel makes its own address when the device comes up, after which the agent plans again.
	isUp := p.have.links[device].up
	if !exists && isUp && !p.have.hasLinkLocal[device] {
		p.wire(state.Add, spare)
	}
}

// wire appends one step to the wiring.
func (p *planner) wire(op state.Op, object fmt.Stringer) {
	p.plan.Wire = append(p.plan.Wire, Step{Op: op, Object: object})
}

// addRoutes returns the steps for the routes that are missing or differ. It refuses to replace a
// route unless isOurs accepts it.
//
// The routes without a gateway come first, because the kernel accepts a gateway only once it has a
// route to it.
func (p *planner) addRoutes(routes []state.Route, isOurs func(route) bool) []Step {
	var onLink, viaGateway []Step
	for _, want := range routes {
		got, exists := p.have.routes.markWanted(keyOf(want))
		// Any unreachable default route serves, whoever has made it.
		if exists && (got == asWritten(want) || got.Unreachable) {
			continue
		}

		step := Step{Op: state.Update, Object: want}
		if !exists {
			step.Op = state.Add
		} else if !isOurs(got) {
			step.Refused = fmt.Errorf("%s of protocol %d is in its place and is not the agent's", got, got.protocol)
		}

		if want.Via.IsValid() {
			viaGateway = append(viaGateway, step)
		} else {
			onLink = append(onLink, step)
		}
	}
	return append(onLink, viaGateway...)
}

func (p *planner) addNeighbours() {
	for _, n := range p.want.Neighbours {
		mac, exists := p.have.neighbours.markWanted(neighbourKey{n.Device, n.IP})
		if !exists {
			p.wire(state.Add, n)
		} else if mac != n.MAC {
			p.wire(state.Update, n)
		}
	}
	for _, n := range p.want.MovedNeighbours {
		isPermanent := p.have.neighbours.has(neighbourKey{n.Device, n.IP})
		if !isPermanent {
			p.wire(state.Update, dynamicNeighbour{n})
		}
	}
}

// addRules plans to add the wanted rules that the kernel lacks. The Python agent leaves the host bits
// in a subnet's rule. Such a rule has the same effect as the wanted one, and is accepted in its place.
func (p *planner) addRules() {
	var absent []state.Rule
	for _, rule := range p.want.Rules {
		_, exists := p.have.rules.markWanted(rule)
		if !exists {
			absent = append(absent, rule)
			p.absentRules[rule] = true
		}
	}

	hasEquivalent := set[state.Rule]{}
	for rule := range p.have.rules.unwanted() {
		hasEquivalent[withoutHostBits(rule)] = true
	}
	for _, rule := range absent {
		// A partial State does not tell which of the table's routes should be in force.
		isTooEarly := rule.IsForBridge() && p.want.Partial
		if hasEquivalent[rule] || isTooEarly {
			continue
		}
		if rule.IsForBridge() && !p.have.oldBridgeRules[rule] {
			p.removeDormantRoutes(rule, hasEquivalent)
		}
		p.wire(state.Add, rule)
	}
}

// removeDormantRoutes plans to remove the unwanted routes that a new rule for their whole bridge would put
// in force. The Python agent leaves such routes behind when it removes their rules. A route that has a rule
// is in force already, and goes later with it.
func (p *planner) removeDormantRoutes(bridgeRule state.Rule, unwantedRules set[state.Rule]) {
	steps := p.removeRoutes(func(r route) bool {
		isCovered := r.Table == bridgeRule.Table && r.To.Bits() > 0 && bridgeRule.To.Contains(r.To.Addr())
		return isCovered && p.ownsBridgeRoute(r) && !unwantedRules[state.Rule{To: r.To, Table: r.Table}]
	})
	for _, step := range steps {
		p.have.routes.markWanted(step.Object.(route).key()) // The route must not be planned a second time.
	}
	p.plan.Wire = append(p.plan.Wire, steps...)
}

func withoutHostBits(r state.Rule) state.Rule {
	return state.Rule{To: r.To.Masked(), Table: r.Table}
}

// removeWiring plans to remove the agent's wiring that is not wanted. A neighbour entry goes before
// its route, because only that route may show the entry to be the agent's.
func (p *planner) removeWiring() {
	p.plan.Unwire = slices.Concat(
		p.removeRules(),
		p.removeNeighbours(),
		p.removeProxies(),
		p.removeRoutes(p.ownsBridgeRoute),
	)
}

var errShadowed = errors.New(
	"the kernel would delete an operator's rule with the same priority, destination and table instead")

// removeRules returns the steps that leave exactly one rule for each wanted one. A rule with host
// bits stays only if the kernel does not have the form without them.
func (p *planner) removeRules() []Step {
	// surplus says how many copies of each rule must go.
	surplus := map[state.Rule]int{}
	for rule, copies := range p.have.rules.all() {
		if copies > 1 {
			surplus[rule] = copies - 1
		}
	}
	for rule := range p.have.rules.unwanted() {
		servesForWantedRule := p.absentRules[withoutHostBits(rule)]
		if !servesForWantedRule {
			surplus[rule]++
		}
	}

	var steps []Step
	for rule, copies := range surplus {
		if !p.ownsRule(rule) {
			continue
		}
		step := removal(rule)
		if p.have.shadowed[rule] {
			step.Refused = errShadowed
		}
		for range copies {
			steps = append(steps, step)
		}
	}
	for rule := range p.have.oldBridgeRules {
		if p.ownsRule(rule) {
			steps = append(steps, removal(oldBridgeRule{rule}))
		}
	}
	return sortByText(steps)
}

func (p *planner) removeNeighbours() []Step {
	var steps []Step
	for key, mac := range p.have.neighbours.unwanted() {
		if p.ownsNeighbour(key, mac) {
			steps = append(steps, removal(state.Neighbour{Device: key.device, IP: key.ip, MAC: mac}))
		}
	}
	return sortByText(steps)
}

func (p *planner) removeProxies() []Step {
	wanted := setOf(p.want.Proxies)
	var steps []Step
	for proxy := range p.have.proxies {
		if !wanted[proxy] && p.ownsProxy(proxy) {
			steps = append(steps, removal(proxy))
		}
	}
	return sortByText(steps)
}

// removeAddresses returns a step for each address that is not wanted, and that isOurs accepts.
func (p *planner) removeAddresses(isOurs func(state.Address) bool) []Step {
	var steps []Step
	for a := range p.have.addresses.unwanted() {
		if isOurs(a) {
			steps = append(steps, removal(a))
		}
	}
	return sortByText(steps)
}

// removeRoutes returns a step for each route that is not wanted, and that isOurs accepts. The default
// routes go last, because a bridge's table is recognised by its default route.
func (p *planner) removeRoutes(isOurs func(route) bool) []Step {
	var specific, defaults []Step
	for _, r := range p.have.routes.unwanted() {
		if !isOurs(r) {
			continue
		}
		if r.To.Bits() == 0 {
			defaults = append(defaults, removal(r))
		} else {
			specific = append(specific, removal(r))
		}
	}
	return append(sortByText(specific), sortByText(defaults)...)
}
