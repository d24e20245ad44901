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

// addFromAgent adds what only a running agent can know, because it takes watching the node for some time.
func (c *checklist) addFromAgent(running status.Status) {
	for _, problem := range running.Problems {
		hasSameCause := func(f state.Finding) bool { return f.Cause == problem.Cause }
		subject, detail, _ := strings.Cut(problem.Detail, ": ")
		failure := state.Finding{
			Subject: subject, Level: state.Failure, Cause: problem.Cause, Detail: detail, Remedy: problem.Remedy,
		}
		at := slices.IndexFunc(*c, hasSameCause)
		switch {
		case problem.Cause == state.CauseDatabaseBehind:
			*c = append(*c, failure)
		case problem.Cause == state.CauseDatabaseLost && at < 0 && problem.Remedy != "":
			*c = append(*c, failure) // The agent has lost bindings that it uses, and check has never had them.
		case problem.Cause == state.CauseController && at >= 0 && (*c)[at].Level == state.Warning:
			(*c)[at] = failure // The agent has seen the controller, which check cannot.
		}
	}

	if reload := running.FailedReload; reload != nil {
		c.addWarning("reload", "the running agent has refused it, and has its earlier settings: "+reload.Error,
			"correct the configuration, and reload or restart the agent")
	}
}
