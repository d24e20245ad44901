package report

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestFigure(t *testing.T) {
	for v, want := range map[float64]string{
		0: "0", 0.04567: "0.0457", 1: "1.00", 9.996: "10.0", 45.67: "45.7", 99.96: "100",
		1234: "1,230", 1005000.1: "1,010,000", -2346: "-2,350", -1.5: "-1.50",
	} {
		if got := Figure(v); got != want {
			t.Errorf("Figure(%v) = %q, want %q", v, got, want)
		}
	}
}

func TestTable(t *testing.T) {
	table := Table{Title: "Time", Header: []string{"Case", "µs"}, Labels: 1}
	table.Add("a", "1,000")
	table.Add("longer", "")
	if diff := cmp.Diff("Time\n  Case       µs\n  a       1,000\n  longer\n", table.Text()); diff != "" {
		t.Errorf("text (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff("Time:\n\n| Case | µs |\n|---|--:|\n| a | 1,000 |\n| longer |  |\n", table.Markdown()); diff != "" {
		t.Errorf("Markdown (-want +got):\n%s", diff)
	}
}
