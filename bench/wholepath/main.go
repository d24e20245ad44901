// Package wholepath counts the instructions that a packet costs between a VM and
// the uplink, through OVN and the kernel's OVS datapath. One node takes each way
// to forward, an arm, in turn.
package wholepath

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/test/lab"
)

const resultFile = "wholepath.json"

// A plan says what to measure.
type plan struct {
	Arms  []string `json:"arms"`
	Loads []string `json:"loads"`
	// Timed takes nanoseconds in an ordinary guest, in place of instructions.
	Timed bool `json:"timed"`
	// Sets is how many sets of flows give each figure of a few flows.
	Sets int `json:"sets"`
}

type options struct {
	plan
	agent, out string
	markdown   bool
}

func parseOptions(args []string) (o options, err error) {
	var armNames, loadNames []string
	for _, a := range arms {
		armNames = append(armNames, a.name)
	}
	for _, l := range loads {
		loadNames = append(loadNames, l.name)
	}
	flags := pflag.NewFlagSet("wholepath", pflag.ContinueOnError)
	flags.SetOutput(os.Stdout)
	flags.StringSliceVar(&o.Arms, "arms", armNames, "the ways to forward")
	flags.StringSliceVar(&o.Loads, "measure", loadNames, "the loads")
	flags.IntVar(&o.Sets, "sets", 5, "sets of flows, of which the median counts")
	flags.BoolVar(&o.Timed, "timed", false, "take CPU time in place of instructions; for a machine with KVM")
	flags.StringVar(&o.agent, "agent", "", "the agent to measure")
	flags.StringVar(&o.out, "out", "bench-results", "the directory for "+resultFile)
	flags.BoolVar(&o.markdown, "markdown", false, "print the tables as Markdown")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if o.Sets < 1 || o.Sets > 100 {
		return o, fmt.Errorf("--sets: %d is not between 1 and 100", o.Sets)
	}
	return o, errors.Join(launch.Among("--arms", o.Arms, armNames), launch.Among("--measure", o.Loads, loadNames))
}

// Main runs the benchmark.
func Main(args []string) error {
	launch.ServeInLab(carryOut)
	o, err := parseOptions(args)
	if errors.Is(err, pflag.ErrHelp) {
		return nil
	} else if err != nil {
		return err
	}
	r, err := o.measure()
	if err != nil {
		return err
	}
	for _, table := range r.tables() {
		if o.markdown {
			fmt.Println(table.Markdown())
		} else {
			fmt.Println(table.Text())
		}
	}
	return launch.WriteJSON(filepath.Join(o.out, resultFile), r)
}

// measure runs this program again, in a guest.
func (o options) measure() (r results, err error) {
	agent, err := launch.Agent(o.agent)
	if err != nil {
		return r, err
	}
	leave, err := launch.EnterScratch(o.out)
	if err != nil {
		return r, fmt.Errorf("--out: %w", err)
	}
	defer leave()
	rig := []lab.Option{lab.WithAgentBinary(agent), lab.WithKernel(lab.Linux612)}
	if !o.Timed {
		rig = append(rig, lab.WithCounting())
	}
	if r, err = launch.Measure[results]("wholepath", o.plan, rig...); err != nil {
		return r, fmt.Errorf("the rig failed: %w", err)
	}
	return r, nil
}
