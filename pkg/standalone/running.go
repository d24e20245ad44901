package standalone

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/api"
	"ovn-bgp-agent/pkg/status"
)

// This file adjusts the findings of check to whether an agent runs on the node.

// statusTimeout is how long check waits for the status of a running agent.
const statusTimeout = 3 * time.Second

func (c Command) considerRunningAgent(ctx context.Context, list *checklist) {
	if !api.IsLocked(cmp.Or(c.lockSocket, api.LockSocket)) {
		list.allowPythonAgent()
		return
	}

	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	running, err := status.Client{Socket: c.Config.StatusSocket}.Status(ctx)
	if err == nil { // The agent can work without its status socket, and check can without the agent.
		list.addFromAgent(running)
	}
}

// allowPythonAgent turns the failure about the Python agent into a warning. That is for a node on which this
// agent does not run yet, as when an operator prepares the migration.
func (c *checklist) allowPythonAgent() {
	for i := range *c {
		finding := &(*c)[i]
		if finding.Cause == state.CausePythonAgent && finding.Level == state.Failure {
			finding.Level = state.Warning
			finding.Remedy += ", before you start this agent"
		}
	}
}

// causesThatTakeWatching are those that check may miss. Only a running agent knows how long it has waited for a
// database, that it has lost bindings or a floating IP, and that a controller in another container was there.
var causesThatTakeWatching = []state.Cause{
	state.CauseDatabaseBehind, state.CauseDatabaseLost, state.CauseUnmappedPhysnet, state.CauseController,
}

// addFromAgent adds what only a running agent can know, because it takes watching the node for some time.
func (c *checklist) addFromAgent(running status.Status) {
	for _, problem := range running.Problems {
		subject, detail, _ := strings.Cut(problem.Detail, ": ")
		failure := state.Finding{
			Subject: subject, Level: state.Failure, Cause: problem.Cause, Detail: detail, Remedy: problem.Remedy,
		}
		failure.Remedy = cmp.Or(failure.Remedy, `see "ovn-bgp-agent status" and the agent's log`)
		isKnown := func(f state.Finding) bool { return f.Cause == problem.Cause && f.Level == state.Failure }
		if slices.Contains(causesThatTakeWatching, problem.Cause) && !slices.ContainsFunc(*c, isKnown) {
			*c = append(*c, failure)
		}
	}

	if reload := running.FailedReload; reload != nil {
		c.addWarning("reload", "the running agent has refused it, and has its earlier settings: "+reload.Error,
			"correct the configuration, and reload or restart the agent")
	}
}
