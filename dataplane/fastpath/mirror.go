package fastpath

import (
	"errors"
	"maps"
	"net/netip"
	"reflect"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/fastpath/host"
	"ovn-bgp-agent/dataplane/firewall"
	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// part is a set of the things that are read, or done, each as a whole.
type part uint16

const (
	partLinks part = 1 << iota
	partSysctls
	partRules
	partLocal // The local table.
	partMain
	partTables // The bridges' tables.
	partIPsec
	partNftables
	partLegacy
	// The rest is work that follows from a change. "Soon" is the same work at
	// the pace of bulkParts.
	partFilters
	partPlan
	partRulesSoon
	partPlanSoon

	allParts = partPlanSoon<<1 - 1
	// polledParts can change without an event.
	polledParts = partLinks | partSysctls | partLegacy
	// bulkParts change thousands of times in a burst, and can wait a little.
	bulkParts = partMain | partTables | partRulesSoon | partPlanSoon
)

// mirror is our copy of the host's state.
type mirror struct {
	links       map[int]host.Link
	sysctls     host.Sysctls
	rules       map[host.Rule]struct{}
	local, main []host.Route
	tables      map[tableRoute]struct{}
	ipsec       []host.Policy
	nftables    []firewall.Finding
	legacy      []firewall.Finding

	// rulesReadAt leaves out the dumps that have only confirmed an earlier one.
	rulesReadAt time.Time

	// complete has the parts whose last read succeeded, or was only interrupted
	// after one that did.
	complete part
	// failures has the error of each part that is not complete.
	failures map[part]error
}

// tableRoute is a route in a bridge's table.
type tableRoute struct {
	table   state.Table
	to      netip.Prefix
	device  int // Zero unless the route is plain.
	gateway bool
}

func newTableRoute(r host.Route) tableRoute {
	if !r.Plain {
		return tableRoute{table: r.Table, to: r.To}
	}
	return tableRoute{r.Table, r.To, r.Hops[0].Device, r.Hops[0].Gateway}
}

// read refreshes parts. It returns whether anything changed, and the parts to try again.
func (m *mirror) read(parts part, opts Options, bridges []state.FastBridge) (changed bool, again part) {
	if opts.BypassFirewall {
		parts &^= partNftables | partLegacy
	}
	confirming := parts&(partRules|partRulesSoon) == partRulesSoon
	if confirming {
		parts |= partRules
	}
	if m.failures == nil {
		m.failures = map[part]error{}
	}
	for p := partLinks; p < partFilters; p <<= 1 {
		if parts&p == 0 {
			continue
		}
		differs, err := m.readPart(p, bridges)
		for try := 0; try < 3 && errors.Is(err, nlsock.ErrInterrupted); try++ {
			differs, err = m.readPart(p, bridges)
		}
		if p == partRules && (differs || err != nil || !confirming) {
			m.rulesReadAt = time.Now()
		}
		switch {
		case err == nil:
			changed = changed || differs || m.complete&p == 0
			m.complete |= p
			delete(m.failures, p)
		case errors.Is(err, nlsock.ErrInterrupted) && m.complete&p != 0:
			again |= p
		default:
			changed = changed || m.failures[p] == nil
			again |= p
			m.complete &^= p
			m.failures[p] = err
		}
	}
	return changed, again
}

func (m *mirror) readPart(p part, bridges []state.FastBridge) (changed bool, err error) {
	routes := func(table state.Table) func() ([]host.Route, error) {
		return func() ([]host.Route, error) { return host.Routes(table) }
	}
	switch p {
	case partLinks:
		return update(&m.links, host.Links, maps.Equal)
	case partSysctls:
		return update(&m.sysctls, host.ReadSysctls, deepEqual)
	case partRules:
		return update(&m.rules, host.Rules, maps.Equal)
	case partLocal:
		return update(&m.local, routes(unix.RT_TABLE_LOCAL), deepEqual)
	case partMain:
		return update(&m.main, routes(unix.RT_TABLE_MAIN), deepEqual)
	case partTables:
		return update(&m.tables, func() (map[tableRoute]struct{}, error) { return readTables(bridges) }, maps.Equal)
	case partIPsec:
		return update(&m.ipsec, host.Policies, deepEqual)
	case partNftables:
		return update(&m.nftables, firewall.Nftables, deepEqual)
	default:
		return update(&m.legacy, firewall.Legacy, deepEqual)
	}
}

// update keeps the old value when the read fails: a failed read is not an empty set.
func update[T any](value *T, read func() (T, error), equal func(T, T) bool) (changed bool, err error) {
	fresh, err := read()
	if err != nil {
		return false, err
	}
	changed = !equal(*value, fresh)
	*value = fresh
	return changed, nil
}

func deepEqual[T any](a, b T) bool { return reflect.DeepEqual(a, b) }

func readTables(bridges []state.FastBridge) (map[tableRoute]struct{}, error) {
	all := map[tableRoute]struct{}{}
	for _, bridge := range bridges {
		routes, err := host.Routes(bridge.Table)
		if err != nil {
			return nil, err
		}
		for _, route := range routes {
			all[newTableRoute(route)] = struct{}{}
		}
	}
	return all, nil
}
