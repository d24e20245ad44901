// Package wholepath counts the instructions that a packet costs between a VM and
// the uplink, through OVN and the kernel's OVS datapath. Each way to forward is called
// an arm, and one node is set up for each arm in turn.
package wholepath

import (
	"fmt"

	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/test/lab"
)

// A plan says what to measure. It enters the lab as JSON.
type plan struct {
	Arms  []string `json:"arms"`
	Loads []string `json:"loads"`
	// Timed measures nanoseconds in an ordinary guest, in place of instructions.
	Timed bool `json:"timed"`
	// Sets is how often a measurement is repeated, each time with another set of flows.
	Sets int `json:"sets"`
}

type options struct {
	launch.Options
	plan
}

func parseOptions(args []string) (options, error) {
	var armNames, loadNames []string
	for _, a := range arms {
		armNames = append(armNames, a.name)
	}
	for _, l := range loads {
		loadNames = append(loadNames, l.name)
	}

	var o options
	flags := launch.NewFlagSet("wholepath", "Counts the instructions that a packet costs between a VM and the uplink.")
	flags.Var(launch.SomeOf(&o.Arms, armNames), "arms", "the ways to forward")
	flags.Var(launch.SomeOf(&o.Loads, loadNames), "measure", "the loads")
	flags.IntVar(&o.Sets, "sets", 5, "sets of flows, of which the median counts")
	flags.BoolVar(&o.Timed, "timed", false, "take CPU time in place of instructions; for a machine with KVM")
	err := o.Parse(flags, args)
	if err != nil {
		return o, err
	}
	if o.Sets < 1 || o.Sets > 100 {
		return o, fmt.Errorf("--sets: %d is not between 1 and 100", o.Sets)
	}
	return o, nil
}

// Main runs the benchmark.
func Main(args []string) error {
	launch.ServeInLab(carryOut)
	o, err := parseOptions(args)
	if err != nil {
		return err
	}
	guest := lab.WithCounting()
	if o.Timed {
		guest = lab.WithKernel(lab.Linux612)
	}
	r, err := launch.Measure[results](o.Options, "wholepath", o.plan, guest)
	if err != nil {
		return err
	}
	o.Print(r.tables()...)
	return o.Save("wholepath.json", r)
}
