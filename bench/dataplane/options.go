package dataplane

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"ovn-bgp-agent/bench/dataplane/result"
	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/bench/report"
)

// A measure is one kind of figure.
type measure string

const (
	measurePackets measure = "packets"
	measureTCP     measure = "tcp"
	measureLatency measure = "latency"
	measureHook    measure = "hook"
)

var measures = []measure{measurePackets, measureTCP, measureLatency, measureHook}

const (
	// maxAddresses is the largest size that fits into the subnet of an arm.
	maxAddresses = 16000
	// Beyond maxGuestAddresses, an emulated agent needs too long to write its rules.
	maxGuestAddresses = 1000

	anyCPU = -1
)

// A plan is what to measure on one rig. It enters the lab as JSON.
type plan struct {
	Guest      bool
	Sizes      []int // Ascending.
	Rounds     int
	Slice      time.Duration
	Arms       []result.Arm
	Measures   []measure
	Families   []result.Family
	Directions []result.Direction
	RPFilter   int
	CPU        int
}

var (
	nativeDefaults = plan{Sizes: []int{10, 100, 1000, 10000}, Rounds: 35, Slice: 20 * time.Millisecond}
	guestDefaults  = plan{Guest: true, Sizes: []int{1, 10, 100, 1000}, Rounds: 15, Slice: 40 * time.Millisecond}
)

type options struct {
	launch.Options
	// plans has one plan for each rig.
	plans []plan
	// from names a JSON file whose results are shown, in place of measuring.
	from string
}

func parseOptions(args []string) (options, error) {
	var o options
	var asked plan
	flags := launch.NewFlagSet("dataplane", "Measures what forwarding a packet costs, classic against eBPF.")
	native := flags.Bool("native", true, "measure on this machine's kernel")
	guest := flags.Bool("guest", false, "also measure in a QEMU guest, whose kernel has the OVS module")
	flags.IntSliceVar(&asked.Sizes, "sizes", nil,
		fmt.Sprintf("numbers of exposed addresses (default %v; guest %v)", nativeDefaults.Sizes, guestDefaults.Sizes))
	flags.IntVar(&asked.Rounds, "rounds", 0,
		fmt.Sprintf("turns that each arm takes at each figure (default %d; guest %d)", nativeDefaults.Rounds, guestDefaults.Rounds))
	flags.DurationVar(&asked.Slice, "slice", 0,
		fmt.Sprintf("the length of a turn (default %v; guest %v)", nativeDefaults.Slice, guestDefaults.Slice))
	flags.Var(launch.SomeOf(&asked.Measures, measures), "measure", "what to measure")
	flags.Var(launch.SomeOf(&asked.Arms, result.Arms), "arms", "what to compare")
	flags.Var(launch.SomeOf(&asked.Families, result.Families), "families", "address families")
	flags.Var(launch.SomeOf(&asked.Directions, result.Directions), "directions", "directions, as the VM sees them")
	flags.IntVar(&asked.RPFilter, "rp-filter", 1, "the nodes' rp_filter: 0 (off), 1 (strict) or 2 (loose)")
	flags.IntVar(&asked.CPU, "cpu", 0, "the CPU to measure on natively (default: the last)")
	flags.StringVar(&o.from, "from", "", "measure nothing: make the tables and the chart from this JSON file")
	if err := o.Parse(flags, args); err != nil {
		return o, err
	}

	switch {
	case !*native && !*guest:
		return o, errors.New("--native=false leaves nothing to measure without --guest")
	case flags.Changed("rounds") && asked.Rounds < 1:
		return o, fmt.Errorf("--rounds is %d: want at least 1", asked.Rounds)
	case flags.Changed("slice") && (asked.Slice < time.Millisecond || asked.Slice > time.Minute):
		return o, fmt.Errorf("--slice is %v: want 1ms to 1m", asked.Slice)
	case asked.RPFilter < 0 || asked.RPFilter > 2:
		return o, fmt.Errorf("--rp-filter is %d: want 0, 1 or 2", asked.RPFilter)
	case asked.CPU < 0:
		return o, fmt.Errorf("--cpu is %d: CPUs count from 0", asked.CPU)
	}
	for _, size := range asked.Sizes {
		if size < 1 || size > maxAddresses {
			return o, fmt.Errorf("--sizes has %d: want 1 to %s", size, report.Count(maxAddresses))
		}
	}
	if !flags.Changed("cpu") {
		asked.CPU = anyCPU
	}

	if *native {
		o.plans = append(o.plans, asked.withDefaults(nativeDefaults))
	}
	if *guest {
		o.plans = append(o.plans, asked.withDefaults(guestDefaults))
	}
	for _, p := range o.plans {
		if err := p.check(); err != nil {
			return o, err
		}
	}
	return o, nil
}

// withDefaults fills in what the user did not ask for, and leaves out what the rig cannot do.
func (p plan) withDefaults(defaults plan) plan {
	p.Guest = defaults.Guest
	p.Rounds = cmp.Or(p.Rounds, defaults.Rounds)
	p.Slice = cmp.Or(p.Slice, defaults.Slice)
	if len(p.Sizes) == 0 {
		p.Sizes = defaults.Sizes
	}
	p.Sizes = slices.Compact(slices.Sorted(slices.Values(p.Sizes)))
	if p.Guest {
		p.Sizes = slices.DeleteFunc(p.Sizes, func(size int) bool { return size > maxGuestAddresses })
		p.CPU = anyCPU
	}
	// The run time of a program means nothing under emulation, and only the arm ebpf has the program.
	if p.Guest || !slices.Contains(p.Arms, result.EBPF) {
		p.Measures = without(p.Measures, measureHook)
	}
	return p
}

func (p plan) check() error {
	switch {
	case len(p.Sizes) == 0:
		return fmt.Errorf("--sizes has none for the guest, which takes up to %s", report.Count(maxGuestAddresses))
	case len(p.Measures) == 0:
		return errors.New("--measure hook needs the arm ebpf, and does not run in the guest")
	}
	return nil
}

func without[T comparable](list []T, unwanted T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(v T) bool { return v == unwanted })
}
