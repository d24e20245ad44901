package controlplane

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/test/lab"
)

// Agent names one of the agents that the benchmark compares.
type Agent string

const (
	// ours is the agent of this tree.
	ours Agent = "ours"
	// original is OpenStack's Python agent.
	original Agent = "original"
	// released is an earlier version of our agent, which "make released" builds.
	released Agent = "released"
)

// Case is a driver, with tenant exposure off or on.
type Case string

var allCases = []Case{"nb", "nb+tenants", "sb", "sb+tenants"}

func (c Case) tenants() bool { return strings.HasSuffix(string(c), "+tenants") }

func (c Case) database() string { return strings.TrimSuffix(string(c), "+tenants") }

// A measurement is a value of --measure. Cold start and memory are always measured.
type measurement string

const (
	measurePort      measurement = "port"
	measureChurn     measurement = "churn"
	measureFailover  measurement = "failover"
	measureReconnect measurement = "reconnect"
	measureGrowth    measurement = "growth"
	measureDrift     measurement = "drift"
	measureTraffic   measurement = "traffic"
	measureFleet     measurement = "fleet"
	measureResume    measurement = "resume"
	measureImports   measurement = "imports"
	measureSpeaker   measurement = "speaker"
)

var allMeasurements = []measurement{
	measurePort, measureChurn, measureFailover, measureReconnect, measureGrowth,
	measureDrift, measureTraffic, measureFleet, measureResume, measureImports, measureSpeaker,
}

// options holds the flags. parseOptions says what each one means.
type options struct {
	launch.Options
	size                 Size
	agents               []Agent
	release              lab.Release
	cases, originalCases []Case
	measure              []measurement
	cutoff, churn        time.Duration
	starts, samples      int
	rounds               int
	imports              int
	helper               bool
	from                 string
}

func parseOptions(args []string) (options, error) {
	o := options{agents: []Agent{ours, original}}
	flags := launch.NewFlagSet("controlplane", "Measures the agent's time and memory in a large cloud.")
	flags.IntVar(&o.size.Ports, "ports", 50_000, "VM ports in the cloud")
	flags.IntVar(&o.size.Local, "local", 0, "VM ports on the node (default: one in fifty)")
	flags.IntVar(&o.size.SmallRouters, "routers", 0, "further routers on the node, each with a network of one VM")
	flags.IntVar(&o.size.VLANs, "vlans", 0, "VLAN networks on a physical network that the node does not map")
	flags.Var(launch.List[Agent]{Chosen: &o.agents, All: []Agent{ours, original, released}}, "agents",
		"the agents to run; there is also released")
	launch.AddReleaseFlag(flags, &o.release)
	flags.Var(launch.SomeOf(&o.cases, allCases), "cases", "the drivers, with tenant exposure off or on")
	flags.Var(launch.AnyOf(&o.originalCases, allCases), "original-cases", "the cases in which the Python agent runs")
	flags.Var(launch.AnyOf(&o.measure, allMeasurements), "measure", "what to measure besides cold start and memory")
	flags.DurationVar(&o.cutoff, "cutoff", 10*time.Minute, "when to stop waiting for the original, and report a lower bound")
	flags.IntVar(&o.starts, "starts", 3, "cold starts of our agent, of which the median counts")
	flags.IntVar(&o.samples, "samples", 1000, "times that one port is plugged in, at most")
	flags.IntVar(&o.rounds, "rounds", 1, "turns that this agent and its release take at plugging in one port")
	flags.DurationVar(&o.churn, "churn", 10*time.Second, "how long other nodes' ports, and the imported routes, are updated")
	flags.IntVar(&o.imports, "imports", 50_000, "routes that a peer offers to the embedded speaker")
	flags.BoolVar(&o.helper, "helper", false, "run this agent and its release without privileges, beside the root helper")
	flags.StringVar(&o.from, "from", "", "measure nothing, and print the tables of this JSON file")
	if err := o.Parse(flags, args); err != nil {
		return o, err
	}
	if !flags.Changed("local") {
		o.size.Local = o.size.Ports / 50
	}
	return o, o.check()
}

func (o options) check() error {
	if err := o.size.check(); err != nil {
		return err
	}
	if err := o.size.tenth().check(); err != nil && o.measures(measureGrowth) {
		return fmt.Errorf("growth starts at a tenth of the size, where %w; leave it out with --measure", err)
	}
	switch {
	case !filepath.IsLocal(o.Out):
		return fmt.Errorf("--out %s is not below the working directory, which is all that the lab can write to", o.Out)
	case o.cutoff <= 0 || o.churn <= 0 || o.starts < 1 || o.samples < 1 || o.rounds < 1 || o.imports < 1:
		return errors.New("--cutoff, --churn, --starts, --samples, --rounds and --imports must be positive")
	case len(o.plan()) == 0:
		return errors.New("--agents, --cases and --original-cases leave nothing to run")
	}
	return nil
}

func (o options) measures(m measurement) bool { return slices.Contains(o.measure, m) }

// plan lists the runs, in an order in which runs that can share a database follow each other.
func (o options) plan() []*Run {
	var runs []*Run
	for _, database := range []string{"nb", "sb"} {
		add := func(agent Agent, size Size, cases []Case) {
			if !slices.Contains(o.agents, agent) {
				return
			}
			for _, c := range allCases {
				if c.database() == database && slices.Contains(o.cases, c) && slices.Contains(cases, c) {
					runs = append(runs, &Run{Agent: agent, Case: c, Size: size})
				}
			}
		}
		if o.measures(measureGrowth) {
			add(ours, o.size.tenth(), allCases)
		}
		if smaller := o.size.smaller(); smaller != o.size && o.measures(measureTraffic) {
			add(ours, smaller, allCases)
		}
		add(ours, o.size, allCases)
		add(released, o.size, allCases)
		add(original, o.size, o.originalCases)
	}
	return runs
}
