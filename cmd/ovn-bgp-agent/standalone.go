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

// standalone is the part of a subcommand that reads the configuration itself,
// and needs no running agent.
type standalone struct {
	sources config.Sources
	timeout time.Duration
}

func newStandalone(cmd *cobra.Command) *standalone {
	s := new(standalone)
	s.sources.AddFlags(cmd.Flags())
	// They are taken, so that the agent's own command line can be pasted, but
	// only the agent writes a log.
	for _, flag := range []string{"log-file", "log-dir", "watch-log-file", "use-json", "use-journal", "use-syslog", "syslog-log-facility", "debug"} {
		cmd.Flags().Lookup(flag).Hidden = true
	}
	cmd.Flags().DurationVar(&s.timeout, "timeout", 3*time.Minute, "give up after this `time`")
	return s
}

// run loads the configuration, and hands work an agent that has not been started.
func (s *standalone) run(ctx context.Context, work func(context.Context, *agent.Agent) error) error {
	cfg, warnings, err := s.sources.Load()
	printWarnings(warnings)
	if err != nil {
		return err
	}
	return s.runWith(ctx, cfg, work)
}

func (s *standalone) runWith(ctx context.Context, cfg config.Config, work func(context.Context, *agent.Agent) error) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	return work(ctx, agent.New(cfg, agent.Options{Log: slog.New(slog.DiscardHandler), Version: version}))
}

func printWarnings(warnings []config.Warning) {
	for _, w := range warnings {
		fmt.Fprintln(os.Stderr, "ovn-bgp-agent: warning:", w)
	}
}
