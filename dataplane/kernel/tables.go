package kernel

import (
	"cmp"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// This file chooses the routing table of each provider bridge.

// lastFreeTable is the highest number below the kernel's own tables: default, main and local.
const lastFreeTable state.Table = unix.RT_TABLE_DEFAULT - 1

func isSystemTable(t state.Table) bool {
	return t == 0 || (t >= unix.RT_TABLE_DEFAULT && t <= unix.RT_TABLE_LOCAL)
}

// assignTables returns a table for each bridge. It prefers the table that rt_tables names after the
// bridge, then one that the bridge is using without a name, and then a free one. It writes nothing.
func (s *snapshot) assignTables(bridges []state.Device, reserved state.Table) map[state.Device]state.Table {
	taken := set[state.Table]{reserved: true}
	for _, l := range s.links {
		if l.Kind == state.KindVRF {
			taken[l.Table] = true
		}
	}

	// All bridges get their first choice before any gets its second.
	choices := []func(state.Device) []state.Table{s.namedTables, s.unnamedTables, s.freeTables}
	assigned := map[state.Device]state.Table{}
	for _, candidates := range choices {
		for _, bridge := range bridges {
			if assigned[bridge] != 0 {
				continue
			}
			for _, table := range candidates(bridge) {
				if !taken[table] {
					assigned[bridge] = table
					taken[table] = true
					break
				}
			}
		}
	}
	return assigned
}

// tablesOf returns every table that an agent has set up for a bridge.
func (s *snapshot) tablesOf(bridge state.Device) []state.Table {
	return append(s.namedTables(bridge), s.unnamedTables(bridge)...)
}

// namedTables returns the tables that have a bridge's name in rt_tables.
func (s *snapshot) namedTables(bridge state.Device) []state.Table {
	var tables []state.Table
	for _, entry := range s.tables {
		if entry.name == bridge && !isSystemTable(entry.table) {
			tables = append(tables, entry.table)
		}
	}
	return tables
}

// unnamedTables returns the tables that an agent has set up for a bridge, and whose names were lost
// with the rt_tables of that agent's container. The table with the most rules comes first.
//
// Such a table is recognised by its default route onto a bridge that has an agent's address.
func (s *snapshot) unnamedTables(bridge state.Device) []state.Table {
	// A table is someone else's if it has a name, or if a rule of another shape leads to it.
	excluded := set[state.Table]{}
	for _, entry := range s.tables {
		excluded[entry.table] = true
	}
	for rule := range s.foreignRules {
		excluded[rule.Table] = true
	}

	var tables []state.Table
	for table := state.Table(1); table <= lastFreeTable; table++ {
		if !excluded[table] && s.hasDefaultRoute(table, bridge) {
			tables = append(tables, table)
		}
	}
	if len(tables) == 0 || !s.hasARPOrNDPAddress(bridge) {
		return nil
	}

	ruleCount := map[state.Table]int{}
	for rule := range s.rules.all() {
		ruleCount[rule.Table]++
	}
	for rule := range s.oldBridgeRules {
		ruleCount[rule.Table]++
	}
	slices.SortStableFunc(tables, func(a, b state.Table) int { return cmp.Compare(ruleCount[b], ruleCount[a]) })
	return tables
}

// hasDefaultRoute reports whether a table has the IPv4 default route that an agent gives a bridge.
func (s *snapshot) hasDefaultRoute(table state.Table, bridge state.Device) bool {
	return s.hasRoute(state.Route{Table: table, To: state.IPv4.Default(), Device: bridge})
}

// freeTables returns the tables that have no name, route or rule. The highest comes first, because
// operators tend to pick low numbers.
func (s *snapshot) freeTables(state.Device) []state.Table {
	used := set[state.Table]{}
	for _, entry := range s.tables {
		used[entry.table] = true
	}
	for key := range s.routes.all() {
		used[key.table] = true
	}
	for rule := range s.rules.all() {
		used[rule.Table] = true
	}
	for rule := range s.oldBridgeRules {
		used[rule.Table] = true
	}
	for rule := range s.foreignRules {
		used[rule.Table] = true
	}

	var tables []state.Table
	for table := lastFreeTable; table > 0; table-- {
		if !used[table] {
			tables = append(tables, table)
		}
	}
	return tables
}
