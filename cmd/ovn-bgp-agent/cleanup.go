package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/agent"
)

func newCleanupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cleanup",
		Short: "Remove everything that the agent has put on this node",
		Long: `Remove everything that the agent has put on this node. Its addresses stop being
reachable. Stop the agent first, and give the configuration that it ran with.

With --for-rollback, traffic goes on: the fast path is detached and each address
gets its own rule again, so that the Python agent or an earlier release can
take over.

The exit status is 0 if all is done, and 1 if not. It is safe to repeat.`,
		Example: "  ovn-bgp-agent cleanup --for-rollback --config-dir /etc/ovn-bgp-agent",
		Args:    cobra.NoArgs,
	}
	flags := addStandaloneFlags(cmd)
	forRollback := cmd.Flags().Bool("for-rollback", false, "only undo what the Python agent would not understand")
	succeeded := func(r state.Result) bool { return len(majorFaults(r.Faults)) == 0 }
	printResult := addOutput(cmd, printCleanup, succeeded)

	cmd.RunE = flags.withAgent(func(ctx context.Context, a *agent.Agent) error {
		var result state.Result
		var err error
		if *forRollback {
			result, err = a.PrepareRollback()
		} else {
			result, err = a.Cleanup(ctx)
		}
		if err != nil {
			return err
		}
		return printResult(result)
	})
	return cmd
}

func printCleanup(w io.Writer, r state.Result) error {
	t := newTable(w)
	t.row("Made %s.", countOf(len(r.Changes), "change", "changes"))
	printChanges(t, r.Changes)
	printFaults(t, r.Faults)
	return t.Flush()
}
