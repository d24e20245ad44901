//go:build lab

package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestDataplane runs the binary as a package installs it: beside the agent, and
// far from any checkout. It judges what arrived, never how fast.
func TestDataplane(t *testing.T) {
	bin, work := t.TempDir(), t.TempDir()
	build := func(name, pkg string) {
		cmd := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", filepath.Join(bin, name), pkg)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("build %s: %v\n%s", name, err, out)
		}
	}
	build("bench", ".")
	if agent := os.Getenv("LAB_AGENT"); agent == "" {
		build("ovn-bgp-agent", "../cmd/ovn-bgp-agent")
	} else if err := os.Symlink(agent, filepath.Join(bin, "ovn-bgp-agent")); err != nil {
		t.Fatal(err)
	}
	run := func(args ...string) string {
		var progress strings.Builder
		cmd := exec.CommandContext(t.Context(), filepath.Join(bin, "bench"), args...)
		cmd.Dir, cmd.Env, cmd.Stderr = work, append(os.Environ(), "LAB_AGENT="), &progress
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("bench %s: %v\n%s", args, err, &progress)
		}
		return string(out)
	}

	tables := run("--sizes=1,20", "--rounds=2", "--slice=1ms")
	for _, want := range []string{"rp_filter = 1", ", 0 were lost", "Classic ÷ eBPF", "TCP throughput", "p50 / p99", "To the host"} {
		if !strings.Contains(tables, want) {
			t.Errorf("the output lacks %q:\n%s", want, tables)
		}
	}
	results := filepath.Join(work, "bench-results", "dataplane.json")
	if again := run("--from", results); again != tables {
		t.Errorf("the tables from the JSON differ:\n%s\nfrom those of the run:\n%s", again, tables)
	}
	if left, _ := filepath.Glob(filepath.Join(work, "*", "*")); len(left) != 2 || filepath.Ext(left[1]) != ".svg" {
		t.Errorf("the run left %q, want the JSON and the chart", left)
	}

	data, err := os.ReadFile(results)
	if err != nil {
		t.Fatal(err)
	}
	var got struct {
		Rigs []struct {
			Packets []struct {
				Series map[string]struct{ Sent, Delivered int }
			}
		}
	}
	if err := json.Unmarshal(data, &got); err != nil {
		t.Fatal(err)
	}
	const cases = 2 * 2 * 2 // Sizes, families and directions.
	if len(got.Rigs) != 1 || len(got.Rigs[0].Packets) != cases {
		t.Fatalf("want one rig with %d cases: %s", cases, data)
	}
	for i, c := range got.Rigs[0].Packets {
		for _, arm := range []string{"classic", "bridge", "ebpf", "floor"} {
			if s := c.Series[arm]; s.Sent == 0 || s.Delivered != s.Sent {
				t.Errorf("case %d: %s delivered %d of %d frames", i, arm, s.Delivered, s.Sent)
			}
		}
	}
}
