// Package dataplane measures what forwarding a packet costs. Each way to forward is
// called an arm. Every arm gets a node of its own in one lab, and the arms take short
// turns on one core, so that a disturbance of the machine affects them alike.
package dataplane

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"ovn-bgp-agent/bench/dataplane/result"
	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/test/lab"
)

const jsonFile, chartFile = "dataplane.json", "dataplane.svg"

// Main runs the benchmark.
func Main(args []string) error {
	launch.ServeInLab(func(t lab.T, p plan) result.Rig { return carryOut(t, p, os.Stderr) })
	o, err := parseOptions(args)
	if err != nil {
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
	// If the guest rig fails, the results of the native rig are still published.
	run, err = o.measure()
	if len(run.Rigs) > 0 {
		err = errors.Join(err, o.publish(run))
	}
	return err
}

func (o options) measure() (result.Run, error) {
	run := result.Run{Date: time.Now().UTC().Truncate(time.Second)}
	for _, p := range o.plans {
		name := "native"
		kernel := lab.HostKernel
		if p.Guest {
			name = "guest"
			kernel = lab.Linux612
		}
		fmt.Fprintf(os.Stderr, "The %s rig:\n", name)
		rig, err := launch.Measure[result.Rig](o.Options, "dataplane", p, lab.WithKernel(kernel))
		if err != nil {
			return run, fmt.Errorf("the %s rig: %w", name, err)
		}
		run.Rigs = append(run.Rigs, rig)
	}
	return run, nil
}

// publish prints the tables, and writes the JSON file and the chart.
func (o options) publish(run result.Run) error {
	tables := run.Text()
	if o.Markdown {
		tables = run.Markdown()
	}
	fmt.Fprintln(os.Stderr)
	fmt.Println(tables)

	if err := os.MkdirAll(o.Out, 0o755); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	if o.from == "" {
		path := filepath.Join(o.Out, jsonFile)
		if err := launch.WriteJSON(path, run); err != nil {
			return err
		}
		fmt.Fprintln(os.Stderr, "Wrote", path)
	}
	if chart := run.Chart(); chart != "" {
		path := filepath.Join(o.Out, chartFile)
		if err := os.WriteFile(path, []byte(chart), 0o644); err != nil {
			return err
		}
		fmt.Fprintln(os.Stderr, "Wrote", path)
	}
	return nil
}
