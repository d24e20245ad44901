package kernel

import (
	"cmp"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// lastFreeTable is the highest number below the kernel's own tables.
const lastFreeTable state.Table = unix.RT_TABLE_DEFAULT - 1

func isSystemTable(t state.Table) bool {
	return t == 0 || t >= unix.RT_TABLE_DEFAULT && t <= unix.RT_TABLE_LOCAL
}

// assignTables gives each bridge the table that rt_tables names for it, else
// the one that is in service for it, else a free one. It writes nothing.
func (s *snapshot) assignTables(bridges []state.Device, reserved state.Table) map[state.Device]state.Table {
	taken := set[state.Table]{reserved: true}
	for _, l := range s.links {
		if l.Kind == state.KindVRF {
			taken[l.Table] = true
		}
	}
	assigned := map[state.Device]state.Table{}
	for _, candidates := range []func(state.Device) []state.Table{s.namedTables, s.unnamedTables, s.freeTables} {
		for _, bridge := range bridges {
			if assigned[bridge] != 0 {
				continue
			}
			for _, t := range candidates(bridge) {
				if !taken[t] {
					assigned[bridge], taken[t] = t, true
					break
				}
			}
		}
	}
	return assigned
}

func (s *snapshot) namedTables(bridge state.Device) []state.Table {
	var tables []state.Table
	for _, n := range s.tables {
		if n.name == bridge && !isSystemTable(n.table) {
			tables = append(tables, n.table)
		}
	}
	return tables
}

// unnamedTables finds the tables that an agent set up for a bridge and whose
// names were lost with its container, the busiest first.
func (s *snapshot) unnamedTables(bridge state.Device) []state.Table {
	named := set[state.Table]{}
	for _, n := range s.tables {
		named[n.table] = true
	}
	for r := range s.foreignRules {
		named[r.Table] = true
	}
	var tables []state.Table
	for t := state.Table(1); t <= lastFreeTable; t++ {
		fallback := state.Route{Table: t, To: state.IPv4.Default(), Device: bridge}
		if !named[t] && s.routes.get(keyOf(fallback)) == plainRoute(fallback) {
			tables = append(tables, t)
		}
	}
	if len(tables) == 0 || !s.hasARPOrNDPAddress(bridge) {
		return nil
	}
	rules := map[state.Table]int{}
	for r := range s.rules.all() {
		rules[r.Table]++
	}
	slices.SortStableFunc(tables, func(a, b state.Table) int { return cmp.Compare(rules[b], rules[a]) })
	return tables
}

func (s *snapshot) hasARPOrNDPAddress(device state.Device) bool {
	for a := range s.addresses.all() {
		if a.Device == device && isARPOrNDPAddress(a.Prefix) {
			return true
		}
	}
	return false
}

// freeTables counts down, away from the low numbers that people pick.
func (s *snapshot) freeTables(state.Device) []state.Table {
	used := set[state.Table]{}
	for _, n := range s.tables {
		used[n.table] = true
	}
	for key := range s.routes.all() {
		used[key.table] = true
	}
	for r := range s.rules.all() {
		used[r.Table] = true
	}
	for r := range s.foreignRules {
		used[r.Table] = true
	}
	var tables []state.Table
	for t := lastFreeTable; t > 0; t-- {
		if !used[t] {
			tables = append(tables, t)
		}
	}
	return tables
}
