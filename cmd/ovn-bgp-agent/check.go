package main

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/agent"
	"ovn-bgp-agent/pkg/config"
)

// checkReport is the output of check.
type checkReport struct {
	OK       bool            `json:"ok"`
	Findings []state.Finding `json:"findings"`
}

func newCheckReport(findings []state.Finding) checkReport {
	failed := slices.ContainsFunc(findings, func(f state.Finding) bool { return f.Level == state.Failure })
	return checkReport{OK: !failed, Findings: findings}
}

func newCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check the configuration and the node, and suggest remedies",
		Long: `Check the configuration and the node, and suggest remedies. It covers the
databases, privileges, kernel features, forwarding, OVS, FRR and the fast path.
It changes no setting, and is safe beside a running agent.

The exit status is 0 if there are at most warnings, and 1 if a check fails.`,
		Example: "  ovn-bgp-agent check --config-dir /etc/ovn-bgp-agent",
		Args:    cobra.NoArgs,
	}
	s := newStandalone(cmd)
	show := addOutput(cmd, printCheck, func(r checkReport) bool { return r.OK })
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, warnings, err := s.sources.Load()
		return show(s.check(cmd.Context(), cfg, warnings, err))
	}
	return cmd
}

// check takes what loading the configuration gave, and goes on to the node if that is good.
func (s *standalone) check(ctx context.Context, cfg config.Config, warnings []config.Warning, loadErr error) checkReport {
	findings := checkConfiguration(cfg, warnings, loadErr)
	if loadErr == nil {
		_ = s.runWith(ctx, cfg, func(ctx context.Context, a *agent.Agent) error { // Its error is that of the function.
			findings = append(findings, a.Check(ctx)...)
			return nil
		})
	}
	return newCheckReport(findings)
}

func checkConfiguration(cfg config.Config, warnings []config.Warning, err error) (findings []state.Finding) {
	add := func(level state.Level, detail, remedy string) {
		findings = append(findings, state.Finding{Subject: "configuration", Level: level, Detail: detail, Remedy: remedy})
	}
	if err == nil {
		add(state.OK, "read "+cmp.Or(strings.Join(cfg.Files, ", "), "no file, so every option has its default"), "")
	} else {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			add(state.Failure, line, "correct it; the agent would not start")
		}
	}
	for _, w := range warnings {
		add(state.Warning, w.String(), "correct or remove it")
	}
	return findings
}

func printCheck(w io.Writer, r checkReport) error {
	t := newTable(w)
	labels := map[state.Level]string{state.OK: "ok", state.Warning: "WARN", state.Failure: "FAIL"}
	levels := map[state.Level]int{}
	for _, f := range r.Findings {
		levels[f.Level]++
		lines := strings.Split(f.Detail, "\n")
		t.row("%s\t%s\t%s", labels[f.Level], f.Subject, lines[0])
		for _, line := range lines[1:] {
			t.row("\t\t%s", line)
		}
		if f.Remedy != "" {
			t.row("\t\tRemedy: %s", f.Remedy)
		}
	}
	t.row("\n%s, %s.", count(levels[state.Failure], "failure", "failures"), count(levels[state.Warning], "warning", "warnings"))
	return t.Flush()
}
