package firewall

import "cmp"

// This file follows a sample packet through the chains of a table, along every path that it may take.
//
// The cache learns only from a packet that was accepted. So a step is an obstacle if a sample can reach it,
// and can be accepted afterwards. A log before a drop is none, but a limit before a drop is one, because the
// packets that do not match the limit go on.

// chainSource is a table of nftables or of iptables-legacy.
type chainSource interface {
	rules(chainID) []rule
	// describe names a rule, and the part of it that matters, as the subject of a sentence.
	describe(chain chainID, r rule, part string) string
}

type rule struct {
	// number is the rule's handle in nftables, and its place in the chain in iptables-legacy.
	number uint32
	steps  []step
}

// step is a part of a rule: an expression, a match or a target.
type step func(*trial) result

// trial is the passage of a sample through one rule.
type trial struct {
	*sample
	registers registers
}

// result is what a step does to a sample. The zero result lets it pass unchanged.
type result struct {
	// name is what the operator knows the step as.
	name   string
	passes chance
	traits traits
	// verdicts, if there are any, end the rule. A packet that passes gets one of them.
	verdicts []verdict
}

type traits uint8

const (
	// needsEveryPacket marks a step whose work the cache cannot repeat. One that passes byPacket has it too.
	needsEveryPacket traits = 1 << iota
	// rewrites marks a step that may change the packet or its metadata.
	rewrites
	readsState
	untracks
)

// unknown is the result of a step that may do anything.
func unknown(name string) result {
	verdicts := []verdict{{kind: accepts}}
	return result{name: name, passes: byPacket, traits: needsEveryPacket | rewrites, verdicts: verdicts}
}

// constant returns a step that does the same to every sample.
func constant(r result) step { return func(*trial) result { return r } }

func verdictStep(v verdict) step {
	if v.kind == queues {
		return constant(unknown("queue"))
	}
	return constant(result{verdicts: []verdict{v}})
}

// point is a place that the paths of a sample may lead to.
type point struct {
	isReached bool
	// suspect names the first forbidden step on some path that leads here.
	suspect string
}

func (p *point) reach(suspect string) {
	p.isReached = true
	p.suspect = cmp.Or(p.suspect, suspect)
}

// continueFrom adds the paths that lead to another point, after a path on which suspect was met.
func (p *point) continueFrom(other point, suspect string) {
	if other.isReached {
		p.reach(cmp.Or(suspect, other.suspect))
	}
}

// exits are the ways out of a chain, other than being dropped.
type exits struct{ accepted, returned point }

// walk follows one sample through one table. It visits each chain once.
type walk struct {
	table     chainSource
	forbidden traits
	trial     trial
	visited   map[chainID]exits
	// met holds the traits of all steps that the sample has reached.
	met traits
}

func newWalk(table chainSource, s *sample, forbidden traits) *walk {
	return &walk{table: table, forbidden: forbidden, trial: trial{sample: s}, visited: map[chainID]exits{}}
}

// obstacle names a forbidden step after which a base chain may accept the sample. It is empty if there is none.
func (w *walk) obstacle(base chainID, hasDropPolicy bool) string {
	out := w.chain(base)
	if !hasDropPolicy {
		out.accepted.continueFrom(out.returned, "")
	}
	return out.accepted.suspect
}

func (w *walk) chain(id chainID) exits {
	out, isVisited := w.visited[id]
	if isVisited {
		return out
	}
	w.visited[id] = exits{} // The kernel allows no loop, but the rules may change while they are read.

	next := point{isReached: true}
	for _, r := range w.table.rules(id) {
		next = w.rule(id, r, next.suspect, &out)
		if !next.isReached {
			break
		}
	}
	out.returned.continueFrom(next, "")
	w.visited[id] = out
	return out
}

// rule adds the paths that leave the chain to out, and returns those that lead to the next rule.
func (w *walk) rule(chain chainID, r rule, suspect string, out *exits) (next point) {
	w.trial.registers.reset()
	for _, step := range r.steps {
		result := step(&w.trial)
		if result.passes == byPacket {
			result.traits |= needsEveryPacket
		}
		w.met |= result.traits
		if suspect == "" && result.traits&w.forbidden != 0 {
			suspect = w.table.describe(chain, r, result.name)
		}

		if result.passes != always {
			next.reach(suspect)
		}
		if result.passes == never {
			return next
		}
		for _, v := range result.verdicts {
			w.follow(v, suspect, &next, out)
		}
		if len(result.verdicts) > 0 {
			return next
		}
	}
	next.reach(suspect)
	return next
}

func (w *walk) follow(v verdict, suspect string, next *point, out *exits) {
	switch v.kind {
	case continues:
		next.reach(suspect)
	case accepts, queues:
		out.accepted.reach(suspect)
	case returns:
		out.returned.reach(suspect)
	case jumps:
		called := w.chain(v.to)
		out.accepted.continueFrom(called.accepted, suspect)
		next.continueFrom(called.returned, suspect)
	case goes:
		called := w.chain(v.to)
		out.accepted.continueFrom(called.accepted, suspect)
		out.returned.continueFrom(called.returned, suspect)
	case drops:
	}
}
