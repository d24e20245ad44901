package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/status"
)

const drainedReason = `the node is drained; "ovn-bgp-agent undrain" ends that`

const bindingsRemedy = "check that the server runs, and the way there; until then, only the changes that " +
	"the Northbound database shows are followed"

// NotReady gives each reason why the agent is not ready. It equals that field of the status,
// but costs less, because it does not build the list of prefixes.
func (n Node) NotReady(out *reconcile.Outcome) []string {
	return inLines(n.snapshot(out).whyNotReady())
}

func inLines(problems []status.Problem) (lines []string) {
	for _, problem := range problems {
		lines = append(lines, problem.String())
	}
	return lines
}

// because returns a problem with a cause for each of some details.
func because(cause state.Cause, details ...string) (problems []status.Problem) {
	for _, detail := range details {
		problems = append(problems, status.Problem{Cause: cause, Detail: detail})
	}
	return problems
}

// problemsAt converts the findings that have a level.
func problemsAt(level state.Level, findings []state.Finding) (problems []status.Problem) {
	for _, finding := range findings {
		if finding.Level == level {
			problems = append(problems, status.ProblemOf(finding))
		}
	}
	return problems
}

// findings returns the warnings and failures of the checks that the subcommand check runs too.
func (s snapshot) findings() []state.Finding {
	return slices.Concat(s.health.Prerequisites.Findings, reconcile.CheckMappings(s.Config, s.View, s.LostFloatingIPs))
}

func (s snapshot) whyNotReady() []status.Problem {
	var problems []status.Problem
	if s.Wired.State.Drained || s.Draining {
		problems = because(state.CauseDrained, drainedReason)
	}
	problems = slices.Concat(
		problems,
		s.whyNotFollowing(),
		problemsAt(state.Failure, s.findings()),
		s.whyNotConverged(),
	)
	if s.speaker.Error != "" {
		problems = append(problems, because(state.CauseSpeaker, "FRR: "+s.speaker.Error)...)
	}
	problems = append(problems, because(state.CauseFastPath, s.whyEBPFIsDown()...)...)
	problems = append(problems, because(state.CauseNotAdvertised, s.summariseStage(status.NotAdvertised)...)...)

	if len(problems) == 0 && s.health.Prerequisites.Pending {
		return because(state.CauseStarting, "the routes, the sysctls and the daemons have not all been checked yet")
	}
	if len(problems) == 0 && s.health.FastPath.Loading {
		return because(state.CauseStarting, "the fast path is still being loaded")
	}
	return problems
}

// whyNotFollowing names each database whose changes do not reach the agent, or reach it late.
func (s snapshot) whyNotFollowing() (problems []status.Problem) {
	for i, db := range status.AllDatabases(s.databases, s.bindings) {
		switch {
		case db.Remote == "":
			// The database has not been dialled yet. The incomplete view says why.
		case !db.Connected:
			lost := status.Problem{Cause: state.CauseDatabaseLost, Detail: db.NotConnectedReason()}
			if isBindings := i == len(s.databases); isBindings {
				lost.Remedy = bindingsRemedy
			}
			problems = append(problems, lost)
		case db.Lag(time.Now()) > status.MaxLag:
			problems = append(problems, describeLag(db))
		}
	}
	return problems
}

func describeLag(db status.Database) status.Problem {
	detail := fmt.Sprintf("%s: a change has been waiting for its rows for more than %s", db.Name, status.MaxLag)
	if !db.SilentSince.IsZero() {
		detail = fmt.Sprintf("%s: the server has not answered for more than %s", db.Name, status.MaxLag)
	}
	remedy := "check the load of " + db.Remote + ", and the way there"
	return status.Problem{Cause: state.CauseDatabaseBehind, Detail: detail, Remedy: remedy}
}

// whyNotConverged gives each reason why the host may not match the databases. Minor faults do
// not count.
func (s snapshot) whyNotConverged() []status.Problem {
	var problems []status.Problem
	if s.View.Incomplete != nil {
		problems = because(state.CauseIncompleteView, s.View.Incomplete.Error())
	}
	major := slices.DeleteFunc(slices.Clone(s.Faults), func(f state.Fault) bool { return f.Minor })
	if len(major) > 0 {
		first := major[0].Object + ": " + major[0].Cause
		problems = append(problems, because(state.CauseFault, firstOfMany(first, len(major)))...)
	}
	return append(problems, because(state.CauseHeld, s.summariseStage(status.Held)...)...)
}

// whyEBPFIsDown gives reasons only if the operator has demanded the mode ebpf. In any other
// mode, forwarding by the classic path is good enough to be ready. The flow cache counts only if
// it is demanded too.
func (s snapshot) whyEBPFIsDown() []string {
	if s.Config.Dataplane.Mode != state.ModeEBPF {
		return nil
	}
	var reasons []string
	if fastPath := s.health.FastPath; !fastPath.Active {
		reasons = append(reasons, "the dataplane is set to ebpf, but the fast path is down: "+fastPath.Reason)
	}
	cacheIsRequired := s.Config.Dataplane.FlowCache.Mode == state.FlowCacheOn
	if cache := s.health.FlowCache; cacheIsRequired && cache != nil && !cache.Active {
		reasons = append(reasons, "the dataplane is set to ebpf, but the flow cache is down: "+cache.Reason)
	}
	return reasons
}

// summariseStage returns one line about the prefixes at a stage, or nothing if there are none.
// The line names the lowest prefix, so that it does not change from one pass to the next.
func (s snapshot) summariseStage(want status.Stage) []string {
	var lowest state.VPNPrefix
	var lowestReason string
	count := 0
	for i := range s.Wired.Exposed {
		e := &s.Wired.Exposed[i]
		stage, reason := s.stage(e)
		if stage != want {
			continue
		}
		count++
		if count == 1 || e.VPNPrefix().Compare(lowest) < 0 {
			lowest = e.VPNPrefix()
			lowestReason = reason
		}
	}
	if count == 0 {
		return nil
	}

	stageInWords := strings.ReplaceAll(string(want), "-", " ")
	first := fmt.Sprintf("%s is %s: %s", lowest, stageInWords, lowestReason)
	return []string{firstOfMany(first, count)}
}

// firstOfMany lets the first of count problems stand for them all.
func firstOfMany(first string, count int) string {
	if count == 1 {
		return first
	}
	return fmt.Sprintf("%s (and %d more)", first, count-1)
}
