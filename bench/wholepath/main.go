// Package wholepath counts the instructions that a frame costs on each path through a
// node, with OVN and the kernel's OVS datapath. Each way to forward is called an arm,
// and one node is set up for each arm in turn.
package wholepath

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/test/lab"
)

// A plan says what to measure. It enters the lab as JSON.
type plan struct {
	Paths []string `json:"paths"`
	Arms  []string `json:"arms"`
	Loads []string `json:"loads"`
	// Timed measures nanoseconds in an ordinary guest, in place of instructions.
	Timed bool `json:"timed"`
	// Virtio has virtio NICs as uplinks, and taps under vhost-net, in place of veths.
	Virtio bool `json:"virtio"`
	// Sets is how often a measurement is repeated, each time with another set of flows.
	Sets int `json:"sets"`
	// TableFlows is the size of the flow cache's table under the load "flows".
	TableFlows int `json:"table_flows"`
}

// stretch lengthens a time that suits the counting guest, whose clock does not show how slow it is.
func (p plan) stretch(d time.Duration) time.Duration {
	if p.Timed {
		return lab.Scale(d)
	}
	return d
}

// longestTrip is how long a frame may take while OVS and OVN learn its way.
func (p plan) longestTrip() time.Duration { return p.stretch(300 * time.Millisecond) }

type options struct {
	launch.Options
	plan
}

func parseOptions(args []string) (options, error) {
	var pathNames, armNames, loadNames []string
	for _, p := range paths {
		pathNames = append(pathNames, p.name)
	}
	for _, a := range arms {
		armNames = append(armNames, a.name)
	}
	for _, l := range loads {
		loadNames = append(loadNames, l.name)
	}

	var o options
	flags := launch.NewFlagSet("wholepath", "Counts the instructions that a frame costs on each path through a node.")
	flags.Var(launch.SomeOf(&o.Paths, pathNames), "paths", "the paths through the node")
	flags.Var(launch.SomeOf(&o.Arms, armNames), "arms", "the ways to forward")
	flags.Var(launch.SomeOf(&o.Loads, loadNames), "measure", "the loads")
	flags.IntVar(&o.Sets, "sets", 11, "sets of flows, of which the median counts")
	flags.IntVar(&o.TableFlows, "table-flows", 2*concurrentFlows, `fastpath_flow_cache_flows under the load "flows"`)
	flags.BoolVar(&o.Timed, "timed", false, "take CPU time in place of instructions; for a machine with KVM")
	flags.BoolVar(&o.Virtio, "virtio", false, "count established flows with virtio NICs and vhost-net in place of veths")
	err := o.Parse(flags, args)
	if err != nil {
		return o, err
	}
	if o.Sets < 1 || o.Sets > 100 {
		return o, fmt.Errorf("--sets: %d is not between 1 and 100", o.Sets)
	}
	if o.TableFlows < concurrentFlows/10 || o.TableFlows > 20*concurrentFlows {
		return o, fmt.Errorf("--table-flows: %d is not between %d and %d", o.TableFlows, concurrentFlows/10, 20*concurrentFlows)
	}
	if o.Virtio {
		if o.Timed || (flags.Changed("measure") && !slices.Equal(o.Loads, loadNames[:1])) {
			return o, errors.New("--virtio only counts, and only the load " + loadNames[0])
		}
		o.Loads = loadNames[:1]
	}
	for _, a := range arms {
		if len(o.loadsOf(a)) > 0 {
			return o, nil
		}
	}
	return o, errors.New("--measure: none of these loads is measured with one of these arms")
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
	err = o.Save("wholepath.json", r)
	if len(r.Problems) > 0 {
		return errors.Join(err, fmt.Errorf("some measurements are not valid:\n%s", strings.Join(r.Problems, "\n")))
	}
	return err
}
