package driver

import (
	"math"
	"net/netip"

	"ovn-bgp-agent/pkg/ovsdb"
)

// This file keeps track of the clauses that the server has yet to answer: who waits for each, and since when.
// hold.go uses that to decide which changes of the Intent can be trusted already.
//
// While the cloud keeps changing, some clause may always be unanswered. So nothing waits until all are answered.
// A change waits only for the clauses that are as old as itself, and for those to which their rows lead.

// Step says how far from the chassis a clause is, on the way along the references. The rows of one step lead
// only to clauses of a later step. That is what ends every wait after a few round trips.
type Step uint8

// stepWidth leaves room after each Step for a short chain of references; see Needs.Next.
const stepWidth = 5

// These are the steps, in the order in which the drivers take them.
const (
	// stepChassis is for the clauses that depend on the configuration and the chassis's own row.
	stepChassis Step = iota * stepWidth
	// StepNetwork finds the switch of a localnet port, and what an EVPN needs to know about it.
	StepNetwork
	// StepWorkload finds a workload of this chassis, and its parents.
	StepWorkload
	// StepToRouter leads from a workload or a gateway to its router.
	StepToRouter
	// StepLink finds both sides of the links between a router and its switches.
	StepLink
	// StepBehindRouter finds the NAT rows, load balancers and tenant ports of a router.
	StepBehindRouter
	// StepTarget finds the ports that those rows refer to.
	StepTarget
	// stepProviderSubnets finds the ports that reveal the provider subnets.
	stepProviderSubnets
	stepCount
)

// An Owner is what waits for a clause. Usually it is the Name of a row, and stands for all that the Intent has
// with that row as its origin. It may also be any other key, for which Needs.Depend then names the rows.
type Owner string

// The names of rows have no spaces, so none of them equals one of these owners.
const (
	// wholeIntent owns every clause that has not been given another owner.
	wholeIntent Owner = ""
	// Nobody owns the clauses whose rows can only add to the Intent.
	Nobody Owner = "no row"
	// Networks owns the rows that describe the provider networks. Any new prefix may overlap one of those.
	Networks Owner = "all networks"
	// providerSubnets owns the rows without which Intent.ProviderSubnets is a mere guess.
	providerSubnets Owner = "provider subnets"
)

// A moment counts how often a driver has worked out its needs.
type moment uint64

// never is the moment of the oldest clause if there is no clause.
const never moment = math.MaxUint64

// askedClause is a clause at one step. The same clause may be needed at several steps.
type askedClause struct {
	clause ovsdb.Clause
	step   Step
}

// missingRows describes the clauses that the Intent depends on, and that are unanswered at one moment.
type missingRows struct {
	now moment
	// since holds the moment of the change that has led to each clause, and earlier the same of the previous moment.
	since, earlier map[askedClause]moment
	// inherited holds, for each step, the oldest moment in earlier among all steps before it. It is not known
	// which rows have led to a new clause, so that is assumed to be as old as any that could have.
	inherited [stepCount]moment

	// oldest is the oldest moment in since, and oldestRequired the same for the clauses of Needs.Require.
	oldest, oldestRequired moment
	// owners holds the owners that wait for a clause.
	owners map[Owner]*ownedClauses
	// ownersOfRow and ownersOfIP hold what Needs.Depend and Needs.DependAt have been told.
	ownersOfRow map[string][]Owner
	ownersOfIP  map[netip.Addr][]Owner
}

// ownedClauses describes the unanswered clauses of one Owner.
type ownedClauses struct {
	// required holds those of Needs.Require, and oldestRequired is the moment of the oldest of them.
	required       []ovsdb.Clause
	oldestRequired moment
	// restarted is the last moment at which a required row had gone again before it could be read.
	restarted moment
}

// next returns an empty missingRows for the moment after m.
func (m *missingRows) next() *missingRows {
	next := &missingRows{now: m.now + 1, earlier: m.since, oldest: never, oldestRequired: never}

	for step := range next.inherited {
		next.inherited[step] = next.now
	}
	for asked, since := range m.since {
		next.inherited[asked.step+1] = min(next.inherited[asked.step+1], since)
	}
	for step := Step(1); step < stepCount; step++ {
		next.inherited[step] = min(next.inherited[step], next.inherited[step-1])
	}
	return next
}

// add notes that an owner waits for a clause.
func (m *missingRows) add(asked askedClause, owner Owner, required bool) {
	if m.since == nil { // Most of the time nothing is missing.
		m.since = map[askedClause]moment{}
		m.owners = map[Owner]*ownedClauses{}
		m.ownersOfRow = map[string][]Owner{}
		m.ownersOfIP = map[netip.Addr][]Owner{}
	}

	since := m.inherited[asked.step]
	if earlier, wasMissing := m.earlier[asked]; wasMissing {
		since = min(since, earlier)
	}
	m.since[asked] = since
	m.oldest = min(m.oldest, since)

	owned := m.owners[owner]
	if owned == nil {
		owned = &ownedClauses{oldestRequired: never}
		m.owners[owner] = owned
	}
	if required {
		owned.required = append(owned.required, asked.clause)
		owned.oldestRequired = min(owned.oldestRequired, since)
		m.oldestRequired = min(m.oldestRequired, since)
	}
}

// noteRestarts finds the owners that still wait, and have stopped needing a clause that they required at the
// previous moment. Its row was never read, and may have been replaced by a newer one that says the same.
func (m *missingRows) noteRestarts(previous *missingRows, needs ovsdb.Needs) {
	dropped := ovsdb.Conditions{}
	for owner, owned := range m.owners {
		if before := previous.owners[owner]; before != nil {
			owned.restarted = before.restarted
			for _, c := range before.required {
				dropped[c] = true
			}
		}
	}
	if len(dropped) == 0 {
		return
	}

	for _, c := range needs {
		delete(dropped, c)
	}
	for owner, owned := range m.owners {
		for _, c := range ovsdb.Value(previous.owners[owner]).required {
			if dropped[c] {
				owned.restarted = m.now
			}
		}
	}
}

// requires reports whether an owner waits for a clause of Needs.Require.
func (m *missingRows) requires(owner Owner) bool {
	owned := m.owners[owner]
	return owned != nil && len(owned.required) > 0
}

// An obstacle sums up the unanswered clauses that could make one change of the Intent wrong.
type obstacle struct {
	// oldest is the moment of the oldest of them. A change from before that moment need not wait.
	oldest moment
	// restarted is the moment from which an older change has to wait anew.
	restarted moment
}

var (
	noObstacle = obstacle{oldest: never}
	// obstacleToAll holds up a change of any age.
	obstacleToAll = obstacle{}
)

// and returns the obstacle that holds up whatever o or other does.
func (o obstacle) and(other obstacle) obstacle {
	return obstacle{oldest: min(o.oldest, other.oldest), restarted: max(o.restarted, other.restarted)}
}

// ofNetworks returns the obstacle that the provider networks are to any new prefix. It never restarts, since
// any tenant can make networks come and go.
func (m *missingRows) ofNetworks() obstacle {
	o := noObstacle
	for _, owner := range []Owner{Networks, providerSubnets} {
		if owned := m.owners[owner]; owned != nil {
			o.oldest = min(o.oldest, owned.oldestRequired)
		}
	}
	return o
}

// ofRow returns the obstacle to a new prefix whose origin is a row. The IP is unset for a subnet.
func (m *missingRows) ofRow(row string, ip netip.Addr) obstacle {
	if m.oldestRequired == never {
		return noObstacle
	}
	if m.requires(Owner(row)) {
		return obstacleToAll
	}

	o := noObstacle
	for _, owners := range [][]Owner{m.ownersOfRow[row], m.ownersOfIP[ip]} {
		for _, owner := range owners {
			owned := m.owners[owner]
			o = o.and(obstacle{oldest: owned.oldestRequired, restarted: owned.restarted})
		}
	}
	return o
}
