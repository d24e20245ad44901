package main

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
)

// checkReport is the output of the subcommand check.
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
databases, privileges, kernel features, uplinks, forwarding, MTUs, OVS,
ovn-controller, FRR and the fast path. It changes no setting, and is safe beside
a running agent.

The exit status is 0 if there are at most warnings, and 1 if a check fails.`,
		Example: "  ovn-bgp-agent check --config-dir /etc/ovn-bgp-agent",
		Args:    cobra.NoArgs,
	}
	flags := addStandaloneFlags(cmd)
	succeeded := func(r checkReport) bool { return r.OK }
	printResult := addOutput(cmd, printCheck, succeeded)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, warnings, loadErr := flags.sources.Load()
		return printResult(flags.check(cmd.Context(), cfg, warnings, loadErr))
	}
	return cmd
}

// check reports on the results of loading the configuration. If it did load, check examines
// the node too.
func (f *standaloneFlags) check(
	ctx context.Context, cfg config.Config, warnings []config.Warning, loadErr error,
) checkReport {
	findings := configurationFindings(cfg, warnings, loadErr)
	if loadErr == nil {
		ctx, cancel := context.WithTimeout(ctx, f.timeout)
		defer cancel()
		findings = append(findings, newIdleAgent(cfg).Check(ctx)...)
	}
	return newCheckReport(findings)
}

// configurationFindings turns the results of loading the configuration into findings.
func configurationFindings(cfg config.Config, warnings []config.Warning, loadErr error) []state.Finding {
	var findings []state.Finding
	add := func(level state.Level, detail, remedy string) {
		finding := state.Finding{Subject: "configuration", Level: level, Detail: detail, Remedy: remedy}
		findings = append(findings, finding)
	}

	if loadErr == nil {
		files := strings.Join(cfg.Files, ", ")
		add(state.OK, "read "+cmp.Or(files, "no file, so every option has its default"), "")
	} else {
		// The error has one line for each mistake.
		for line := range strings.SplitSeq(loadErr.Error(), "\n") {
			add(state.Failure, line, "correct it; the agent would not start")
		}
	}
	for _, w := range warnings {
		add(state.Warning, w.String(), "correct or remove it")
	}
	return findings
}

var levelLabels = map[state.Level]string{
	state.OK:      "ok",
	state.Warning: "WARN",
	state.Failure: "FAIL",
}

func printCheck(w io.Writer, r checkReport) error {
	t := newTable(w)
	perLevel := map[state.Level]int{}
	for _, f := range r.Findings {
		perLevel[f.Level]++
		lines := strings.Split(f.Detail, "\n")
		t.row("%s\t%s\t%s", levelLabels[f.Level], f.Subject, lines[0])
		for _, line := range lines[1:] {
			t.row("\t\t%s", line)
		}
		if f.Remedy != "" {
			t.row("\t\tRemedy: %s", f.Remedy)
		}
	}

	failures := countOf(perLevel[state.Failure], "failure", "failures")
	warnings := countOf(perLevel[state.Warning], "warning", "warnings")
	t.row("\n%s, %s.", failures, warnings)
	return t.Flush()
}
