//go:build lab && full

package controlplane

import (
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m, lab.WithAgent()) }

// No figure is judged here but those that load cannot move.
func TestSmallRun(t *testing.T) {
	for name, args := range map[string]string{
		"ours":     "--agents ours --cases nb+tenants,sb --local 100 --measure port,churn,failover,reconnect,drift,traffic,fleet,resume,imports --imports 300",
		"growth":   "--agents ours --cases sb+tenants --ports 10000 --local 200 --measure port,growth --helper --rounds 2",
		"original": "--agents original --cases nb,sb --local 5 --measure port --cutoff 4m",
		"cut off":  "--agents original --cases nb --measure port --cutoff 10ms",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			opts, err := parseOptions(strings.Fields("--ports 1000 --starts 1 --samples 2 --churn 500ms " + args))
			if err != nil {
				t.Fatal(err)
			}
			results := benchmark(t, opts, func(*Results) {})
			for _, run := range results.Runs {
				if cut := name == "cut off"; run.ColdStart.AtLeast != cut || run.Memory.AtLeast != cut || (run.PortMedian == nil) != cut {
					t.Fatalf("%s: cold start %v, memory %v, one port %v", run.Case, run.ColdStart, run.Memory, run.PortMedian)
				}
				if name == "growth" && run.PortSamples != 4 {
					t.Errorf("%s: two rounds of two samples gave %d samples", run.Case, run.PortSamples)
				}
				if name == "ours" && (run.ChurnWrites.Value != 0 || run.ChurnPasses.Value != 0) {
					t.Errorf("%s: other nodes' ports caused %v writes and %v passes", run.Case, run.ChurnWrites, run.ChurnPasses)
				}
				if name == "ours" && (run.ChurnUpdates.Value != 0 || run.ResumeShare.Value > 10 || run.FleetTime == nil || run.ImportCPU == nil || run.Imports.PortChecked == nil) {
					t.Errorf("%s: %v updates of other nodes' ports, and %v%% of the download after a leader change", run.Case, run.ChurnUpdates, run.ResumeShare)
				}
				if name == "ours" && (run.TapPasses.Value != 0 || run.FIPPasses.Value != 0) {
					t.Errorf("%s: taps caused %v passes, and another node's floating IP %v", run.Case, run.TapPasses, run.FIPPasses)
				}
			}
			if rows := len(results.growth().Rows); name == "growth" && rows != 4 {
				t.Errorf("the table of growth has %d rows", rows)
			}
			if (len(results.Repairs) > len(drifts)) != (name == "ours") {
				t.Errorf("repairs = %v", results.Repairs)
			}
			for _, repair := range results.Repairs {
				if repair.Time.AtLeast {
					t.Errorf("%s: it was not repaired", repair.Drift)
				}
			}
			for _, table := range results.tables() {
				t.Log("\n" + table.Text())
			}
		})
	}
}
