// Package cache times the flow cache on this machine's own CPUs, where cache misses and
// contention show that a count of instructions leaves out. It needs no Open vSwitch:
// the slow path is a router that translates addresses with the kernel's conntrack.
package cache

import (
	"fmt"
	"os"

	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/bench/report"
	"ovn-bgp-agent/test/lab"
)

// The words of --measure.
const (
	measureHits  = "hits"
	measureGuard = "guard"
)

// A plan says what to measure. It enters the lab as JSON.
type plan struct {
	Measure []string `json:"measure"`
	Rounds  int      `json:"rounds"`
	// Flows is the number of flows in the larger case.
	Flows int `json:"flows"`
}

type options struct {
	launch.Options
	plan
}

func parseOptions(args []string) (options, error) {
	var o options
	flags := launch.NewFlagSet("cache", "Times a hit of the flow cache, and its guard, on this machine's kernel.")
	flags.Var(launch.SomeOf(&o.Measure, []string{measureHits, measureGuard}), "measure", "what to measure")
	flags.IntVar(&o.Rounds, "rounds", 9, "turns that each arm takes for each figure")
	flags.IntVar(&o.Flows, "flows", 100_000, "the number of flows in the larger case")
	err := o.Parse(flags, args)
	if err != nil {
		return o, err
	}
	if o.Rounds < 1 {
		return o, fmt.Errorf("--rounds: %d is less than 1", o.Rounds)
	}
	if o.Flows <= fewFlows || o.Flows > 2*clientPorts {
		return o, fmt.Errorf("--flows: %d is not between %d and %d", o.Flows, fewFlows+1, 2*clientPorts)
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
	r, err := launch.Measure[results](o.Options, "cache", o.plan, lab.WithKernel(lab.HostKernel))
	if err != nil {
		return err
	}
	fmt.Printf("%v\n\n", r.Machine)
	o.Print(r.tables()...)
	return o.Save("cache.json", r)
}

func carryOut(t lab.T, p plan) results {
	s := newSite(t)
	r := results{Machine: report.ThisMachine()}
	progress := report.NewProgress(os.Stderr, 2*len(p.Measure))
	for _, what := range p.Measure {
		switch what {
		case measureHits:
			for _, flows := range []int{fewFlows, p.Flows} {
				progress.Step("%s flows", report.Count(flows))
				r.Hits = append(r.Hits, s.hits(flows, p.Rounds)...)
			}
		case measureGuard:
			r.Guard = s.guard(progress)
		}
	}
	return r
}
