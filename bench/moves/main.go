// Package moves counts the packets that are lost when something moves between two
// nodes under a real Neutron. Each way to reach the cloud, an arm, gets a cloud of its own.
package moves

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/bench/report"
	"ovn-bgp-agent/test/lab"
)

const resultFile = "moves.json"

// A plan is one arm's part of a run.
type plan struct {
	Arm    string   `json:"arm"`
	Moves  []string `json:"moves"`
	Rounds int      `json:"rounds"`
}

type options struct {
	plan
	arms       []string
	agent, out string
	markdown   bool
}

func parseOptions(args []string) (o options, err error) {
	var armNames, moveNames []string
	for _, a := range arms {
		armNames = append(armNames, a.name)
	}
	for _, m := range moves {
		moveNames = append(moveNames, m.name)
	}
	flags := pflag.NewFlagSet("moves", pflag.ContinueOnError)
	flags.SetOutput(os.Stdout)
	flags.StringSliceVar(&o.arms, "arms", armNames, "the ways to reach the cloud")
	flags.StringSliceVar(&o.Moves, "measure", moveNames, "the moves")
	flags.IntVar(&o.Rounds, "rounds", 7, "times that each move is made, of which the median counts")
	flags.StringVar(&o.agent, "agent", "", launch.AgentUsage)
	flags.StringVar(&o.out, "out", "bench-results", "the directory for "+resultFile)
	flags.BoolVar(&o.markdown, "markdown", false, "print the table as Markdown")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if o.Rounds < 1 || o.Rounds > 100 {
		return o, fmt.Errorf("--rounds: %d is not between 1 and 100", o.Rounds)
	}
	return o, errors.Join(launch.Among("--arms", o.arms, armNames), launch.Among("--measure", o.Moves, moveNames))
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
	if o.markdown {
		fmt.Println(r.table().Markdown())
	} else {
		fmt.Println(r.table().Text())
	}
	return launch.WriteJSON(filepath.Join(o.out, resultFile), r)
}

// measure runs this program again for each arm, in the lab.
func (o options) measure() (all results, err error) {
	agent, err := launch.Agent(o.agent)
	if err != nil {
		return nil, err
	}
	leave, err := launch.EnterScratch(o.out)
	if err != nil {
		return nil, fmt.Errorf("--out: %w", err)
	}
	defer leave()
	progress := report.NewProgress(os.Stderr, len(o.arms))
	for _, o.Arm = range o.arms {
		progress.Step("%s", o.Arm)
		r, err := launch.Measure[results]("moves", o.plan, lab.WithAgentBinary(agent), lab.WithKernel(lab.HostKernel))
		if err != nil {
			return nil, fmt.Errorf("the rig of %s failed: %w", o.Arm, err)
		}
		all = append(all, r...)
	}
	return all, nil
}

func carryOut(t lab.T, p plan) (r results) {
	s := newSite(t, arms[slices.IndexFunc(arms, func(a arm) bool { return a.name == p.Arm })])
	for _, m := range moves {
		if !slices.Contains(p.Moves, m.name) {
			continue
		}
		f, round := figure{Arm: p.Arm, Move: m.name}, m.prepare(s)
		for len(f.Lost) < p.Rounds && !slices.Contains(f.Lost, never) {
			f.Lost = append(f.Lost, round())
		}
		t.Logf("%s: %v", m.name, f.Lost)
		r = append(r, f)
	}
	return r
}
