package driver

import "ovn-bgp-agent/pkg/ovsdb"

// Needs collects the clauses of the monitor conditions that select the rows a driver needs. A clause
// is answered once the server has sent all its rows. Require, Add and Keep all request a clause, and
// differ in what happens to the Intent until the answer is in.
//
// Every row that a driver relies on must match a requested clause, even if the driver already has
// the row. The connection soon drops the clauses that are no longer requested, and their rows too.
type Needs struct {
	*request
	// prefetch is set if the rows do not concern the present Intent.
	prefetch bool
}

// request is what a Needs has collected.
type request struct {
	clauses ovsdb.Needs
	// answered holds the clauses that the server has answered. It is nil if whole tables were loaded.
	answered ovsdb.Conditions
	// lacksRequired is set if no Intent can be derived yet, because it could be wrong.
	lacksRequired bool
	// lacksAdditions is set if an Intent can be derived, but may be incomplete.
	lacksAdditions bool
}

func newNeeds(answered ovsdb.Conditions) Needs {
	clauses := make(ovsdb.Needs, 0, len(answered))
	return Needs{request: &request{clauses: clauses, answered: answered}}
}

// complete reports whether all rows that the Intent depends on have arrived.
func (r *request) complete() bool { return !r.lacksRequired && !r.lacksAdditions }

// Prefetch returns a Needs that adds to the same clauses, but never delays the Intent. It is for what
// may soon move to this chassis, such as a gateway for which the chassis is on standby.
func (n Needs) Prefetch() Needs { return Needs{request: n.request, prefetch: true} }

// Keep requests rows that the Intent does not wait for. It reports whether they have arrived.
func (n Needs) Keep(c ovsdb.Clause) (answered bool) {
	n.clauses = append(n.clauses, c)
	return n.answered == nil || n.answered.Cover(c)
}

// Add requests rows that can only add to the Intent, and reports whether they have arrived. Until
// then, an Intent is used unless it is the first, or might withdraw something for lack of those rows.
func (n Needs) Add(c ovsdb.Clause) (answered bool) {
	answered = n.Keep(c)
	if !answered && !n.prefetch {
		n.lacksAdditions = true
	}
	return answered
}

// Require requests rows without which the Intent could be wrong, and reports whether they have
// arrived. Until then, there is no Intent.
func (n Needs) Require(c ovsdb.Clause) (answered bool) {
	answered = n.Keep(c)
	if !answered {
		n.DelayIntent()
	}
	return answered
}

// DelayIntent says that there is no Intent yet. The caller must have requested a clause that is still
// unanswered, so that the delay ends.
func (n Needs) DelayIntent() {
	if !n.prefetch {
		n.lacksRequired = true
	}
}

// KeepRow keeps a row that the driver already has, by a clause that selects just that row. If a wider
// clause selects the row too, the narrow clause is not newly added, since each change of conditions
// costs the server a scan of the table. If it is already in the conditions, it stays.
func (n Needs) KeepRow(narrow ovsdb.Clause, inWiderClause bool) {
	if !inWiderClause || n.answered[narrow] {
		n.Keep(narrow)
	}
}

// RequireRow requires the row with a UUID, unless the UUID is empty. It returns the row, or nil if the
// driver does not have it.
func RequireRow[R Record](n Needs, table string, rows *Table[R], id string) R {
	var none R
	row := rows.Get(id)
	if row != none {
		n.Keep(ovsdb.ByUUID(table, id))
	} else if id != "" {
		n.Require(ovsdb.ByUUID(table, id))
	}
	return row
}

// RequireParents requests the other ports that PortRules reads for a workload: the parent of a subport,
// the parents of a virtual port, and their own parents if those are subports. The function require
// requests one port by name, and returns it or nil.
func RequireParents(p *Port, require func(name string) *Port) {
	if p.Parent != "" {
		require(p.Parent)
	}
	if p.Virtual == nil {
		return
	}
	for _, name := range p.Virtual.Parents {
		parent := require(name)
		if parent != nil && parent.Parent != "" {
			require(parent.Parent)
		}
	}
}

// MigratingPorts selects every port of the cloud that is in a live migration. It cannot select only those
// of one chassis: requested-chassis is then a string with two names, and OVSDB cannot match part of it.
func MigratingPorts(table string) ovsdb.Clause {
	return ovsdb.IncludesPairs(table, "options", "activation-strategy", "rarp")
}

// PortsOfSwitch selects the ports of the switch with a name. Further external_ids, each key followed by
// its value, narrow the selection.
func PortsOfSwitch(table, name string, externalIDs ...string) ovsdb.Clause {
	pairs := append([]string{"neutron:network_name", name}, externalIDs...)
	return ovsdb.IncludesPairs(table, "external_ids", pairs...)
}
