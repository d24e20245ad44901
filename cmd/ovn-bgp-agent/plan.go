package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/pkg/agent"
	"ovn-bgp-agent/pkg/status"
)

func newPlanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show the changes that a run would make, and write nothing",
		Long: `Show the changes that a run would make, and write nothing. It is safe beside a
running agent, the Python one included.

The exit status is 0 if the plan is whole, and 1 if a run would meet a fault.`,
		Example: "  ovn-bgp-agent plan --config-dir /etc/ovn-bgp-agent",
		Args:    cobra.NoArgs,
	}
	flags := addStandaloneFlags(cmd)
	all := cmd.Flags().Bool("all", false, "list every prefix and network, however many there are")
	printText := func(w io.Writer, p status.Plan) error { return printPlan(w, p, *all) }
	succeeded := func(p status.Plan) bool { return len(majorFaults(p.Faults)) == 0 }
	printResult := addOutput(cmd, printText, succeeded)

	cmd.RunE = flags.withAgent(func(ctx context.Context, a *agent.Agent) error {
		plan, err := a.Plan(ctx)
		if err != nil {
			return err
		}
		return printResult(plan)
	})
	return cmd
}

func printPlan(w io.Writer, p status.Plan, all bool) error {
	t := newTable(w)
	t.row("A run would make %s.", countOf(len(p.Changes), "change", "changes"))
	printChanges(t, p.Changes)
	t.row("\nFast path: %s.", p.FastPath)
	t.row("Prefixes afterwards: %s.", countByStage(p.Exposed))
	printExposed(t, p.Exposed, all)
	printRefused(t, p.Refused, all)
	printUnserved(t, p.UnservedNetworks, all)
	printBarrier(t, p.Closed, all)
	printFaults(t, p.Faults)
	return t.Flush()
}
