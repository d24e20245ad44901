// Command ovn-bgp-agent announces a node's OVN addresses over BGP, and forwards
// their traffic.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/pkg/agent"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/printable"
)

// version is set by the build.
var version = "devel"

// exitCode is an error that has been reported already.
type exitCode int

// The exit codes, besides zero.
const (
	exitFailure    exitCode = 1
	exitUsage      exitCode = 2
	exitNotRunning exitCode = 3
)

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

func main() {
	root := newRootCommand()
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	cmd, err := root.ExecuteC()
	var code exitCode
	switch {
	case err == nil, errors.As(err, &code):
	case started:
		complain(err)
		code = exitFailure
	default:
		complain(err)
		fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		code = exitUsage
	}
	os.Exit(int(code))
}

func complain(err error) {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(os.Stderr, "ovn-bgp-agent:", printable.Escape(line))
	}
}

func newRootCommand() *cobra.Command {
	var sources config.Sources
	root := &cobra.Command{
		Use:   "ovn-bgp-agent",
		Short: "Announce this node's OVN addresses over BGP, and forward their traffic",
		Long: `Announce this node's OVN addresses over BGP, and forward their traffic.

Without a subcommand, the agent runs in the foreground. SIGHUP reloads the
configuration. SIGTERM stops the agent and leaves routes and wiring in place.`,
		Example:       "  ovn-bgp-agent --config-file /etc/ovn-bgp-agent/bgp-agent.conf\n  ovn-bgp-agent status",
		Args:          cobra.NoArgs,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE:          func(cmd *cobra.Command, _ []string) error { return run(cmd.Context(), &sources) },
	}
	sources.AddFlags(root.Flags())
	cobra.EnableCommandSorting = false
	root.AddCommand(newStatusCommand(), newExplainCommand(), newPlanCommand(), newCheckCommand())
	root.AddCommand(newDrainCommand(), newUndrainCommand(), newCleanupCommand(), newReportCommand(), newManCommand())
	root.AddCommand(&cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run:   func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), "ovn-bgp-agent", version) },
	}, &cobra.Command{
		Use:    agent.HelperCommand,
		Short:  "Do the privileged work of an agent that runs without capabilities",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(*cobra.Command, []string) error { return agent.ServeHelper(version) },
	})
	return root
}
