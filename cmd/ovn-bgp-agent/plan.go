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
	s := newStandalone(cmd)
	all := cmd.Flags().Bool("all", false, "list every prefix and network, however many there are")
	show := addOutput(cmd,
		func(w io.Writer, p status.Plan) error { return printPlan(w, p, *all) },
		func(p status.Plan) bool { return len(majorFaults(p.Faults)) == 0 })
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return s.run(cmd.Context(), func(ctx context.Context, a *agent.Agent) error {
			plan, err := a.Plan(ctx)
			if err != nil {
				return err
			}
			return show(plan)
		})
	}
	return cmd
}

func printPlan(w io.Writer, p status.Plan, all bool) error {
	t := newTable(w)
	t.row("A run would make %s.", count(len(p.Changes), "change", "changes"))
	t.changes(p.Changes)
	t.row("\nFast path: %s.", p.FastPath)
	t.row("Prefixes afterwards: %s.", stages(p.Exposed))
	printExposed(t, p.Exposed, all)
	t.refused(p.Refused, all)
	t.unserved(p.UnservedNetworks, all)
	t.closed(p.Closed, all)
	t.faults(p.Faults)
	return t.Flush()
}
