package driver

import (
	"net/netip"

	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// Needs collects the conditions that a View calls for, each with what its absence
// means for the Intent. Every row that a View relies on must meet one of them, or it
// is dropped before long.
type Needs struct {
	*demand
	// ahead is set for what does not concern the present Intent.
	ahead bool
}

type demand struct {
	clauses ovsdb.Conditions
	// answered is nil for a view that has whole tables.
	answered ovsdb.Conditions
	// undecided is set if no Intent can be made yet, and partial if it may lack something.
	undecided, partial bool
}

func newNeeds(answered ovsdb.Conditions) Needs {
	return Needs{demand: &demand{clauses: make(ovsdb.Conditions, len(answered)), answered: answered}}
}

func (d *demand) settled() bool { return !d.undecided && !d.partial }

// Ahead returns the Needs for what may soon be here, such as a gateway for which the
// chassis is on standby. The Intent waits for none of them.
func (n Needs) Ahead() Needs { return Needs{n.demand, true} }

// Keep asks for rows that the Intent does not wait for. It reports whether the view has them.
func (n Needs) Keep(c ovsdb.Clause) (answered bool) {
	n.clauses[c] = true
	return n.answered == nil || n.answered.Cover(c)
}

// Add is Keep for rows that can only add to the Intent.
func (n Needs) Add(c ovsdb.Clause) (answered bool) {
	answered = n.Keep(c)
	n.partial = n.partial || !answered && !n.ahead
	return answered
}

// Require is Keep for rows without which the Intent could hold something wrong.
func (n Needs) Require(c ovsdb.Clause) (answered bool) {
	answered = n.Keep(c)
	n.undecided = n.undecided || !answered && !n.ahead
	return answered
}

// Await holds the Intent back until a clause that has been asked for is answered.
func (n Needs) Await() { n.undecided = n.undecided || !n.ahead }

// Hold keeps a row that is at hand by a clause of its own. If a wider clause has it,
// the narrow one is only kept, since adding it would cost the server a scan.
func (n Needs) Hold(c ovsdb.Clause, byWider bool) {
	if !byWider || n.answered[c] {
		n.Keep(c)
	}
}

// NeedRow requires the row with a UUID, and returns it or nil.
func NeedRow[R Record](n Needs, table string, rows *Table[R], id string) (row R) {
	var none R
	if row = rows.Get(id); row != none {
		n.Keep(ovsdb.ByUUID(table, id))
	} else if id != "" {
		n.Require(ovsdb.ByUUID(table, id))
	}
	return row
}

// Related finds the ports that the judgement of a workload reads, by a function that
// needs a port.
func Related(p *Port, need func(name string) *Port) {
	if p.Parent != "" {
		need(p.Parent)
	}
	if p.Virtual == nil {
		return
	}
	for _, name := range p.Virtual.Parents {
		if parent := need(name); parent != nil && parent.Parent != "" {
			need(parent.Parent)
		}
	}
}

// Migrations selects the ports that Neutron is moving between any two chassis. OVSDB
// cannot match one name in their list of two.
func Migrations(table string) ovsdb.Clause {
	return ovsdb.Has(table, "options", "activation-strategy", "rarp")
}

// OnNetwork selects the ports of a network, or those of them with some more keys.
func OnNetwork(table, name string, pairs ...string) ovsdb.Clause {
	return ovsdb.Has(table, "external_ids", append([]string{"neutron:network_name", name}, pairs...)...)
}

// withdraws reports whether the next Intent lacks something of the last.
func withdraws(last, next *intent.Intent) bool {
	type item struct {
		prefix  netip.Prefix
		vpn     intent.VPN
		network intent.NetworkID
	}
	items := func(in *intent.Intent, yield func(item)) {
		for i := range in.Addresses {
			yield(item{Host(in.Addresses[i].IP), in.Addresses[i].VPN, in.Addresses[i].Network})
		}
		for _, s := range in.Subnets {
			yield(item{s.Prefix, s.VPN, s.Network})
		}
	}
	kept, lacks := make(map[item]bool, len(next.Addresses)), false
	items(next, func(i item) { kept[i] = true })
	items(last, func(i item) { lacks = lacks || !kept[i] })
	return lacks
}
