package driver

import (
	"net/netip"

	"ovn-bgp-agent/pkg/ovsdb"
)

// Needs collects the clauses of the monitor conditions that select the rows a driver needs. A clause
// is answered once the server has sent all its rows. Require, Add and Keep all request a clause, and
// differ in what happens to the Intent until the answer is in.
//
// Each clause has an Owner, which For sets. Without one, the whole Intent waits for a required clause. That is
// right only for the few clauses that no tenant's change can bring about.
//
// Every row that a driver relies on must match a requested clause, even if the driver already has
// the row. The connection soon drops the clauses that are no longer requested, and their rows too.
type Needs struct {
	*request
	owner Owner
	step  Step
	// prefetch is set if the rows do not concern the present Intent.
	prefetch bool
}

// request is what a Needs has collected.
type request struct {
	clauses ovsdb.Needs
	// answered holds the clauses that the server has answered. It is nil if whole tables were loaded.
	answered ovsdb.Conditions
	missing  *missingRows
}

// newNeeds returns an empty Needs. previous is what was missing the last time.
func newNeeds(answered ovsdb.Conditions, previous *missingRows) Needs {
	clauses := make(ovsdb.Needs, 0, len(answered))
	r := &request{clauses: clauses, answered: answered, missing: previous.next()}
	return Needs{request: r, owner: wholeIntent, step: stepChassis}
}

// For returns a Needs that adds to the same clauses, for an owner and at a step.
func (n Needs) For(owner Owner, step Step) Needs {
	n.owner = owner
	n.step = step
	return n
}

// Next returns a Needs of the same owner, for the clauses to which the rows of n lead.
func (n Needs) Next() Needs {
	n.step++
	return n
}

// Prefetch returns a Needs that adds to the same clauses, but never delays the Intent. It is for what
// may soon move to this chassis, such as a gateway for which the chassis is on standby.
func (n Needs) Prefetch() Needs {
	n.prefetch = true
	return n
}

// Keep requests rows that the Intent does not wait for. It reports whether they have arrived.
func (n Needs) Keep(c ovsdb.Clause) (answered bool) {
	n.clauses = append(n.clauses, c)
	return n.answered == nil || n.answered.Cover(c)
}

// Add requests rows that can only add to the Intent, and reports whether they have arrived. Until
// then, nothing is withdrawn that those rows might bring back.
func (n Needs) Add(c ovsdb.Clause) (answered bool) { return n.await(c, false) }

// Require requests rows without which the owner's prefixes could be wrong, and reports whether they have
// arrived. It is like Add, but until then the owner also gets no new prefix.
func (n Needs) Require(c ovsdb.Clause) (answered bool) { return n.await(c, true) }

func (n Needs) await(c ovsdb.Clause, required bool) (answered bool) {
	answered = n.Keep(c)
	if !answered && !n.prefetch {
		n.missing.add(askedClause{c, n.step}, n.owner, required)
	}
	return answered
}

// Waits reports whether a row that has been required for an owner is missing.
func (n Needs) Waits(owner Owner) bool { return !n.prefetch && n.missing.requires(owner) }

// Depend makes the prefixes of a row wait for what has been required for another owner, such as their router.
// They wait only for the rows that were missing when they appeared, so a router that keeps changing still gets
// its prefixes.
func (n Needs) Depend(row *Row, owner Owner) {
	if n.Waits(owner) {
		n.missing.ownersOfRow[row.Name] = append(n.missing.ownersOfRow[row.Name], owner)
	}
}

// DependAt is like Depend, for one address of a row that has many.
func (n Needs) DependAt(ip netip.Addr, owner Owner) {
	if n.Waits(owner) {
		n.missing.ownersOfIP[ip] = append(n.missing.ownersOfIP[ip], owner)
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
func RequireParents(n Needs, p *Port, require func(n Needs, name string) *Port) {
	if p.Parent != "" {
		require(n, p.Parent)
	}
	if p.Virtual == nil {
		return
	}
	for _, name := range p.Virtual.Parents {
		parent := require(n, name)
		if parent != nil && parent.Parent != "" {
			require(n.Next(), parent.Parent)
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
