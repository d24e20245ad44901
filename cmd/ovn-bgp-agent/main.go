// Command ovn-bgp-agent announces a node's OVN addresses over BGP, and forwards
// their traffic.
//
// This package owns the command line and the output of the subcommands. Some of those ask
// the running agent, through agentQuery. The others read the configuration and the node
// themselves, through standaloneFlags.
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

// exitCode is the error of a command that has already printed why it failed. It only sets the
// exit status.
type exitCode int

// The exit codes, besides zero.
const (
	exitFailure    exitCode = 1
	exitUsage      exitCode = 2
	exitNotRunning exitCode = 3
)

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

func main() {
	os.Exit(int(execute(newRootCommand())))
}

// execute runs the command line, prints any error, and returns the exit status.
func execute(root *cobra.Command) exitCode {
	// Cobra returns usage errors and failures alike. It calls this hook only once it has
	// accepted the flags and the arguments.
	usageAccepted := false
	root.PersistentPreRun = func(*cobra.Command, []string) { usageAccepted = true }

	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return code
	}
	printError(err)
	if usageAccepted {
		return exitFailure
	}
	fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	return exitUsage
}

// printError writes an error to standard error, with the program's name before each line.
func printError(err error) {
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
		RunE:          func(cmd *cobra.Command, _ []string) error { return runAgent(cmd.Context(), &sources) },
	}
	sources.AddFlags(root.Flags())

	// The help lists the subcommands in the order below.
	cobra.EnableCommandSorting = false
	root.AddCommand(
		newStatusCommand(),
		newExplainCommand(),
		newPlanCommand(),
		newCheckCommand(),
		newDrainCommand(),
		newUndrainCommand(),
		newCleanupCommand(),
		newReportCommand(),
		newManCommand(),
		newVersionCommand(),
		newHelperCommand(),
	)
	return root
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run:   func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), "ovn-bgp-agent", version) },
	}
}

// newHelperCommand returns the subcommand with which an agent starts its root helper.
func newHelperCommand() *cobra.Command {
	return &cobra.Command{
		Use:    agent.HelperCommand,
		Short:  "Do the privileged work of an agent that runs without capabilities",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(*cobra.Command, []string) error { return agent.ServeHelper(version) },
	}
}
