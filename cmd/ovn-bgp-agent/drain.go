package main

import (
	"context"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
)

func newDrainCommand() *cobra.Command {
	return drainQuestion(true).attach(&cobra.Command{
		Use:   "drain",
		Short: "Withdraw this node's announcements, and keep its wiring",
		Long: `Withdraw this node's announcements, and keep its wiring.

Packets that still arrive are forwarded. FRR's own settings stay as they are. The
node stays drained until "undrain" or a reboot; a restart of the agent does not end it.

The exit status is 0 once that is done, 1 if a withdrawal failed, and 3 if no agent
is running. Other faults are listed, and do not count.`,
		Args: cobra.NoArgs,
	})
}

func newUndrainCommand() *cobra.Command {
	return drainQuestion(false).attach(&cobra.Command{
		Use:   "undrain",
		Short: "Announce this node's addresses again",
		Long: `Announce this node's addresses again.

The exit status is 0 once that is done, 1 if an announcement failed, and 3 if no
agent is running. Other faults are listed, and do not count.`,
		Args: cobra.NoArgs,
	})
}

func drainQuestion(drained bool) question[status.Status] {
	return question[status.Status]{
		ask: func(ctx context.Context, c status.Client) (status.Status, error) {
			return c.SetDrained(ctx, drained)
		},
		text: printDrain,
		good: func(s status.Status) bool {
			return !slices.ContainsFunc(s.Faults, func(f state.Fault) bool { return f.Announcement })
		},
	}
}

func majorFaults(faults []state.Fault) []state.Fault {
	return slices.DeleteFunc(slices.Clone(faults), func(f state.Fault) bool { return f.Minor })
}

func printDrain(w io.Writer, s status.Status) error {
	t := newTable(w)
	if s.Drained {
		t.row("The node is drained. Prefixes: %s.", stages(s.Exposed))
	} else {
		t.row("The node is in service. Prefixes: %s.", stages(s.Exposed))
	}
	t.faults(majorFaults(s.Faults))
	return t.Flush()
}
