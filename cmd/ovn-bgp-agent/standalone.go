package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/pkg/agent"
	"ovn-bgp-agent/pkg/config"
)

// standaloneFlags holds the flags of a subcommand that reads the configuration itself, and
// needs no running agent.
type standaloneFlags struct {
	sources config.Sources
	timeout time.Duration
}

// loggingFlags have no effect on a subcommand, because only the agent writes a log. They are
// accepted all the same, so that an operator can paste the agent's own command line.
var loggingFlags = []string{
	"log-file", "log-dir", "watch-log-file", "use-json", "use-journal", "use-syslog", "syslog-log-facility", "debug",
}

// addStandaloneFlags gives cmd the agent's own flags, and --timeout.
func addStandaloneFlags(cmd *cobra.Command) *standaloneFlags {
	f := new(standaloneFlags)
	f.sources.AddFlags(cmd.Flags())
	for _, name := range loggingFlags {
		cmd.Flags().Lookup(name).Hidden = true
	}
	cmd.Flags().DurationVar(&f.timeout, "timeout", 3*time.Minute, "give up after this `time`")
	return f
}

// withAgent returns a command's RunE, which loads the configuration and calls work with an
// agent that has not been started.
func (f *standaloneFlags) withAgent(
	work func(context.Context, *agent.Agent) error,
) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		cfg, warnings, err := f.sources.Load()
		printWarnings(warnings)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), f.timeout)
		defer cancel()
		return work(ctx, newIdleAgent(cfg))
	}
}

// newIdleAgent returns an agent that has not been started, and that logs nothing.
func newIdleAgent(cfg config.Config) *agent.Agent {
	return agent.New(cfg, agent.Options{Log: slog.New(slog.DiscardHandler), Version: version})
}

func printWarnings(warnings []config.Warning) {
	for _, w := range warnings {
		fmt.Fprintln(os.Stderr, "ovn-bgp-agent: warning:", w)
	}
}
