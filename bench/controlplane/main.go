// Package controlplane measures how fast, and at what cost, the agent follows a
// large cloud, beside OpenStack's Python agent.
//
// The code calls the Python agent "the original". Every agent gets the same real
// ovsdb-server and a fresh node with OVS and FRR. For every agent, an address counts
// as announced when the kernel reports it on bgp-nic.
package controlplane

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/bench/report"
	"ovn-bgp-agent/test/lab"
)

const resultsFile = "controlplane.json"

// Main runs the benchmark. It does not use launch.Measure, because the run in the lab
// is long and saves its results as it goes.
func Main(args []string) error {
	opts, err := parseOptions(args)
	if err != nil {
		return err
	}
	if opts.from != "" {
		results, err := load(opts.from)
		if err != nil {
			return err
		}
		opts.print(results)
		return nil
	}
	if !lab.Inside() {
		return enterLab(opts)
	}
	lab.Run(func(t lab.T) {
		save := func(r *Results) { launch.Must(t, opts.Save(resultsFile, r)) }
		opts.print(benchmark(t, opts, save))
		fmt.Printf("The figures are also in %s.\n", filepath.Join(opts.Out, resultsFile))
	})
	return nil
}

// enterLab starts this program again in the lab, with the same arguments.
func enterLab(opts options) error {
	agent, err := launch.FindAgent(opts.Agent)
	if err != nil {
		return err
	}
	if slices.Contains(opts.agents, released) {
		err = opts.release.Built()
		if err != nil {
			return err
		}
	}
	err = os.MkdirAll(opts.Out, 0o755)
	if err != nil {
		return err
	}
	return lab.Exec(os.Args[1:], lab.WithAgentBinary(agent), lab.WithKernel(lab.HostKernel))
}

func (o options) print(r *Results) {
	fmt.Printf("\n%s\n\n", r.Machine)
	o.Print(r.tables()...)
}

// benchmark carries out all runs that the options ask for. It calls save after each run,
// so that an interrupted benchmark keeps its earlier results.
func benchmark(t lab.T, opts options, save func(*Results)) *Results {
	results := &Results{Machine: report.ThisMachine(), Size: opts.size}
	plan := opts.plan()
	progress := report.NewProgress(os.Stderr, len(plan))
	for len(plan) > 0 {
		first := plan[0]
		within(t, func(t lab.T) {
			// Filling a database takes long, so consecutive runs share one if they can.
			var s *site
			var done []*Run
			for len(plan) > 0 && plan[0].sharesDatabaseWith(first) {
				run := plan[0]
				plan = plan[1:]
				progress.Step("%s, %s, %s ports", run.Agent, run.Case, report.Count(run.Size.Ports))
				if s == nil {
					s = newSite(t, run.Case, run.Size, 0)
				}
				s.measure(t, opts, run, results)
				results.Runs = append(results.Runs, run)
				save(results)
				done = append(done, run)
			}
			s.repeatOnePort(t, opts, done)
			save(results)
		})
	}
	return results
}

// newSite starts a database and fills it with a cloud. members is the size of the
// cluster, or zero for a standalone server.
func newSite(t lab.T, c Case, size Size, members int) *site {
	s := &site{lab: lab.New(t), schema: northbound{}, cloud: newCloud(size)}
	if c.database() == "sb" {
		s.schema = &southbound{}
	}
	s.db = s.lab.Database(lab.DatabaseSpec{Schema: s.schema.file(), Members: members})
	s.schema.fill(dial(t, s.db), s.cloud)
	// Compact now, or the server would do it by itself in the middle of a measurement.
	if members == 0 {
		s.lab.Local().Run("ovs-appctl", "-t", s.db.Servers[0].Control, "ovsdb-server/compact")
	}
	return s
}

// measure fills in the figures of a run. Each cold start gets a new node, and the
// agent of the last start is used for the other measurements.
func (s *site) measure(t lab.T, opts options, run *Run, results *Results) {
	run.Announced = len(s.cloud.exposed(run.Case.tenants()))
	if run.Agent == original {
		opts.starts = 1
	}
	took, size := dial(t, s.db).download(s.schema.columns())
	run.ServerSend = &Figure{Value: took.Seconds()}
	run.ServerBytes = size
	var starts, cpus, userCPUs, serverCPUs []Figure
	for i := range opts.starts {
		within(t, func(t lab.T) {
			tr := s.newTrial(t, opts, run, s.db.Remote())
			tr.writer.transact() // Once the server answers, it has cleaned up after the previous client.

			serverCPU := s.serverCPU()
			start := tr.coldStart()
			starts = append(starts, start)
			serverCPUs = append(serverCPUs, Figure{Value: (s.serverCPU() - serverCPU).Seconds(), AtLeast: start.AtLeast})
			user, kernel := tr.usage.cpuByMode()
			cpus = append(cpus, Figure{Value: (user + kernel).Seconds(), AtLeast: start.AtLeast})
			userCPUs = append(userCPUs, Figure{Value: user.Seconds(), AtLeast: start.AtLeast})
			if i == opts.starts-1 {
				tr.measureRest(!start.AtLeast, results)
			}
		})
	}
	run.ColdStart = quantile(starts, 0.5)
	run.StartCPU = quantile(cpus, 0.5)
	run.StartUserCPU = quantile(userCPUs, 0.5)
	run.StartServerCPU = quantile(serverCPUs, 0.5)

	if run.Agent != original && (opts.measures(measureTraffic) || opts.measures(measureFleet)) {
		within(t, func(t lab.T) { s.traffic(t, opts, run) })
	}
	if run.Agent != original && run.Size == opts.size && opts.measures(measureSpeaker) {
		s.speakerStarts(t, opts, run)
	}
	if run.Agent != original && run.Size == opts.size && opts.measures(measureImports) {
		within(t, func(t lab.T) { s.imports(t, opts, run) })
		if results.FRRImports == nil {
			within(t, func(t lab.T) { results.FRRImports = importsOfFRR(t, opts) })
		}
	}
	if run.Agent == ours && run.Size == opts.size && opts.measures(measureResume) {
		small := &Run{Agent: ours, Case: run.Case, Size: run.Size.smaller()}
		within(t, func(t lab.T) { leaderChange(t, opts, small) })
		run.ResumeShare = small.ResumeShare
		run.FleetResume = small.FleetTime
	}
}

// repeatOnePort times one port again in each round after the first, with a new node each time. The
// agents take turns, so that a machine whose speed drifts treats them alike.
func (s *site) repeatOnePort(t lab.T, opts options, runs []*Run) {
	for range opts.rounds - 1 {
		for _, run := range runs {
			if run.Agent == original || run.PortSamples == 0 {
				continue
			}
			within(t, func(t lab.T) {
				tr := s.newTrial(t, opts, run, s.db.Remote())
				tr.coldStart()
				tr.settle()
				tr.onePort()
			})
		}
	}
}

// measureRest takes the measurements that follow a cold start. Once the agent has
// fallen behind, the later ones are left out, because its backlog would distort them.
func (tr *trial) measureRest(started bool, results *Results) {
	full := tr.run.Size == tr.opts.size
	keptUp := started
	if tr.run.Agent != original {
		tr.settle()
		tr.run.StartMemory = &Figure{Value: tr.usage.peakMemory()}
	}
	step := func(m measurement, measure func() bool) {
		if keptUp && tr.opts.measures(m) {
			keptUp = measure()
		}
	}
	step(measurePort, tr.onePort)
	if full {
		step(measureChurn, tr.churn)
		step(measureFailover, tr.failover)
	}
	tr.run.Memory = &Figure{Value: tr.usage.peakMemory(), AtLeast: !started}
	if tr.run.Agent != original && tr.opts.measures(measureReconnect) {
		tr.reconnect()
	}
	if tr.run.Agent != ours || !full {
		return
	}
	if tr.opts.measures(measureGrowth) && tr.opts.measures(measurePort) {
		tr.lightNode()
	}
	if tr.opts.measures(measureDrift) && results.Repairs == nil {
		results.RepairCase = tr.run.Case
		results.Repairs = tr.drift()
	}
}
