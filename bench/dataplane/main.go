// Package dataplane measures what forwarding a packet costs. Each way to
// forward, an arm, gets a node of its own in one lab, and the arms take short
// turns on one core.
package dataplane

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"

	"ovn-bgp-agent/bench/dataplane/result"
	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/test/lab"
)

const jsonFile, chartFile = "dataplane.json", "dataplane.svg"

// Main runs the benchmark.
func Main(args []string) error {
	launch.ServeInLab(func(t lab.T, p plan) result.Rig { return carryOut(t, p, os.Stderr) })
	o, err := parseOptions(args, os.Stdout)
	if errors.Is(err, pflag.ErrHelp) {
		return nil
	} else if err != nil {
		return err
	}

	var run result.Run
	if o.from != "" {
		if err := launch.ReadJSON(o.from, &run); err != nil {
			return err
		}
		if err := run.Check(); err != nil {
			return fmt.Errorf("%s is not a result of this benchmark: %w", o.from, err)
		}
		return o.publish(run)
	}
	// A rig that fails does not take the results of an earlier one with it.
	run, err = o.measure()
	if len(run.Rigs) > 0 {
		err = errors.Join(err, o.publish(run))
	}
	return err
}

func (o options) measure() (result.Run, error) {
	run := result.Run{Date: time.Now().UTC().Truncate(time.Second)}
	agent, err := launch.Agent(o.agent)
	if err != nil {
		return run, err
	}
	leave, err := launch.EnterScratch(o.out)
	if err != nil {
		return run, fmt.Errorf("--out: %w", err)
	}
	defer leave()
	for _, p := range o.plans {
		rig, err := enter(p, agent)
		if err != nil {
			return run, err
		}
		run.Rigs = append(run.Rigs, rig)
	}
	return run, nil
}

// enter carries out a plan in the lab.
func enter(p plan, agent string) (result.Rig, error) {
	name, kernel := "native", lab.HostKernel
	if p.Guest {
		name, kernel = "guest", lab.Linux612
	}
	fmt.Fprintf(os.Stderr, "The %s rig:\n", name)
	rig, err := launch.Measure[result.Rig]("dataplane", p, lab.WithAgentBinary(agent), lab.WithKernel(kernel))
	if err != nil {
		return rig, fmt.Errorf("the %s rig failed: %w", name, err)
	}
	return rig, nil
}

func (o options) publish(run result.Run) error {
	tables := run.Text()
	if o.markdown {
		tables = run.Markdown()
	}
	fmt.Fprintln(os.Stderr)
	fmt.Println(tables)

	if err := os.MkdirAll(o.out, 0o755); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	if o.from == "" {
		path := filepath.Join(o.out, jsonFile)
		if err := launch.WriteJSON(path, run); err != nil {
			return err
		}
		fmt.Fprintln(os.Stderr, "Wrote", path)
	}
	if chart := run.Chart(); chart != "" {
		path := filepath.Join(o.out, chartFile)
		if err := os.WriteFile(path, []byte(chart), 0o644); err != nil {
			return err
		}
		fmt.Fprintln(os.Stderr, "Wrote", path)
	}
	return nil
}
