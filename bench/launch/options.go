// Package launch holds what all benchmarks have in common: their shared flags, the
// way into the lab, and the output of results.
package launch

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"ovn-bgp-agent/bench/report"
	"ovn-bgp-agent/test/lab"
)

// Options holds the values of the flags that every benchmark has.
type Options struct {
	// Agent is the path of the agent to measure. If it is empty, [FindAgent] looks for one.
	Agent string
	// Out is the directory for the result files.
	Out      string
	Markdown bool
}

// NewFlagSet returns an empty set of flags for a benchmark. Its help opens with the description.
func NewFlagSet(benchmark, description string) *pflag.FlagSet {
	flags := pflag.NewFlagSet(benchmark, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.Usage = func() {
		program := filepath.Base(os.Args[0])
		fmt.Printf("Usage: %s %s [FLAGS]\n\n%s\n", program, benchmark, description)
		fmt.Printf("\"%s help\" lists the other benchmarks.\n\n%s", program, flags.FlagUsages())
	}
	return flags
}

// AddReleaseFlag adds --release, for a benchmark that can run a released agent beside this tree's.
func AddReleaseFlag(flags *pflag.FlagSet, release *lab.Release) {
	flags.StringVar((*string)(release), "release", string(lab.LastRelease),
		`the commit of the released agent, which "make released" has built`)
}

// Parse adds the shared flags to a benchmark's own, and parses the arguments. For
// --help, it prints the usage and returns [pflag.ErrHelp].
func (o *Options) Parse(flags *pflag.FlagSet, args []string) error {
	flags.StringVar(&o.Agent, "agent", "",
		"the agent to measure (default: $LAB_AGENT, else the one beside this program, else the one on the PATH)")
	flags.StringVar(&o.Out, "out", "bench-results", "the directory for the result files")
	flags.BoolVar(&o.Markdown, "markdown", false, "print the tables as Markdown")

	err := flags.Parse(args)
	if err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	return nil
}

// CheckRelease fails if the lab would not find a released agent.
func (o Options) CheckRelease(release lab.Release) error {
	// The lab runs in the output directory, and sees the checkout only if that holds the directory.
	if !filepath.IsLocal(o.Out) {
		return fmt.Errorf("--out %s must be below the working directory when a released agent runs", o.Out)
	}
	return release.Built()
}

// Print writes tables to standard output, in the format that the user chose.
func (o Options) Print(tables ...report.Table) {
	for _, table := range tables {
		if o.Markdown {
			fmt.Println(table.Markdown())
		} else {
			fmt.Println(table.Text())
		}
	}
}

// Save writes results as JSON to a file of the output directory, which must exist.
func (o Options) Save(file string, results any) error {
	return WriteJSON(filepath.Join(o.Out, file), results)
}
